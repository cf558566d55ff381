"""Which column is the target, which the task, and which are the features."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from taskgrove._core.errors import InputError, listing
from taskgrove.datasets._encoding.frames import select
from taskgrove.datasets._encoding.headers import respell


def check_task_column(task: object) -> None:
    if _is_list_of_names(task):
        raise InputError(
            f"task takes one column's name, not a list. For a task for each combination of "
            f"{listing(task)}, join those columns into one first, as in frame['task'] = "
            "frame[names].astype(str).agg(' / '.join, axis=1). For one label a row, use "
            "Tasks.from_arrays."
        )


def check_roles(target: object, task: object) -> None:
    check_task_column(task)
    if _is_list_of_names(target):
        raise InputError(
            "target takes one column's name, not a list. Fit each target by itself, or make them "
            "the tasks of one table, with pandas.melt."
        )
    if not isinstance(target, Hashable) or not isinstance(task, Hashable):
        raise InputError("target and task name columns. For values, use Tasks.from_arrays.")


def _is_list_of_names(value: object) -> TypeGuard[list[str]]:
    """Values for every row would repeat, or be more than a few."""
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        return False
    return len(set(value)) == len(value) < 20


def in_roles(
    frame: pd.DataFrame, target: Hashable, task: Hashable, features: Sequence[Hashable] | None
) -> pd.DataFrame:
    """The task, the target, and then the features."""
    check_roles(target, task)
    roles = [str(task), str(target)]
    chosen = [] if features is None else column_names(features)
    frame = respell(frame, [*roles, *chosen])
    if features is None:
        chosen = list(dict.fromkeys(name for name in frame.columns if name not in roles))
    names = pd.Index([*roles, *chosen])
    if names.has_duplicates:
        raise InputError(
            f"Column {listing(names[names.duplicated()])} is used twice. A column is the "
            "target, or the task, or one feature."
        )
    return select(frame, names)


def column_names(names: Any) -> list[str]:
    """The names of some columns, or of one."""
    return [str(name) for name in ([names] if np.isscalar(names) else names)]
