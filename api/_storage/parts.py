"""The scaling of each further predictor, such as the zeros', as JSON."""

from typing import Any

import numpy as np

from taskgrove.datasets._encoding import Scaling, Schema
from taskgrove.datasets._terms import TaskBars

_ARRAYS = "centre", "unit", "basis", "root"
_BY_GROUPING = "level_bases", "level_means"


def part_to_json(scaling: Scaling) -> dict[str, Any]:
    arrays = {name: getattr(scaling, name) for name in _ARRAYS}
    return {
        **{name: values.tolist() for name, values in arrays.items() if values is not None},
        **{key: {k: x.tolist() for k, x in getattr(scaling, key).items()} for key in _BY_GROUPING},
        "target_centre": scaling.target_centre,
        "task_bars": scaling.task_bars and scaling.task_bars.to_json(),
    }


def part_from_json(stored: dict[str, Any], schema: Schema) -> Scaling:
    found: dict[str, Any] = {name: np.array(stored[name]) for name in _ARRAYS if name in stored}
    found |= {key: {k: np.array(x) for k, x in stored[key].items()} for key in _BY_GROUPING}
    return Scaling(
        target_centre=stored["target_centre"],
        target_unit=1.0,
        smooths=schema.structure.smooths,
        task_bars=stored["task_bars"] and TaskBars.from_json(stored["task_bars"]),
        **found,
    )
