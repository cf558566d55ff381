"""The training rows of a fit under ar(), whose residuals its forecasts lean on."""

from dataclasses import replace
from typing import Any

import numpy as np

from taskgrove._storage.blocks import StoredArrays
from taskgrove.datasets._encoding import Design

# Each field of `Design` that is kept, with the name of any second dimension.
_FIELDS = {
    "X": ("weight",),
    "task": (),
    "y": (),
    "series": (),
    "times": (),
    "basis": ("row_curve",),
    "levels": ("row_grouping",),
    "level_columns": ("row_level_column",),
}


def history_to_stored(history: Design) -> StoredArrays:
    held = {name: getattr(history, name) for name in _FIELDS}
    return {f"row_{k}": (("row", *_FIELDS[k]), v) for k, v in held.items() if v is not None}


def history_from_stored(empty: Design, arrays: dict[str, Any]) -> Design:
    """Fill a design that has no rows, and refuse places that the fit does not have."""
    held: dict[str, Any] = {name: arrays.get(f"row_{name}") for name in _FIELDS}
    history = replace(empty, **held)
    levels = np.zeros((len(history), 0), int) if history.levels is None else history.levels
    places = np.column_stack([history.task, levels])
    if (places < 0).any() or (places >= [history.num_tasks, *history.layout.groupings]).any():
        raise ValueError("its rows do not fit its tasks and levels")
    return history
