"""Predictions for rows that stay on Dask, a partition at a time."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, TaskgroveWarning, collected_warnings
from taskgrove.datasets._dask import (
    DaskTable,
    Request,
    Sealed,
    dask_module,
    is_dask,
    named_in_errors,
    shared,
    with_only,
)
from taskgrove.datasets._encoding import Schema
from taskgrove.datasets._tasks import Tasks, table_of

Predictor = Callable[[pd.DataFrame, Any], Any]  # of rows, and any `task`
_GIVEN = "(the task that was given)"


def stays_on_dask(X: object) -> bool:
    return _dask_table(X) is not None or is_dask(X)


def _dask_table(X: object) -> DaskTable | None:
    table = table_of(X) if isinstance(X, Tasks) else None
    return table if isinstance(table, DaskTable) else None


def lazily(
    predict: Predictor, columns: list[str], schema: Schema, X: Any, task: Any, given: dict[str, Any]
) -> Any:
    """A Dask frame with these columns, and the index and partitions of `X`."""
    for role in (k for k, values in given.items() if not (values is None or np.isscalar(values))):
        raise InputError(f"For rows on Dask, {role}= takes one number. Put values in its column.")
    if schema.target.outcomes and task is None:
        raise InputError("For rows on Dask, name one of the fit's targets, with task=.")
    if not (task is None or np.isscalar(task) or (is_dask(X) and is_dask(task, "Series"))):
        raise InputError(
            "For rows on Dask, task= takes one label for all, or a Dask series of the same frame."
        )
    meta = pd.DataFrame(columns=columns, dtype=float)
    known = [*schema.input_names, *schema.extra_inputs]
    table = _dask_table(X)
    names = X.columns if table is None else table.reader.request.of_given.names
    with collected_warnings():  # an absent column is reported now, and not at the first compute
        predict(pd.DataFrame(columns=list(names)), [] if is_dask(task, "Series") else task)
    if table is not None:
        common = predict, columns, table.reader.request, task
        parts = table.partitions.map(_predict_usable, common)
        return dask_module("dask.dataframe").from_delayed(parts, meta, verify_meta=False)
    if is_dask(task, "Series"):
        # Apart, Dask may merge the files of a frame and of its own column in different ways.
        X = X.assign(**{_GIVEN: task})
        task = None
    return with_only(X, [*schema.task_inputs, _GIVEN, *known]).map_partitions(
        _predict_partition,
        shared((predict, columns)),
        task,
        meta=meta.set_axis(X._meta.index),  # noqa: SLF001  (Dask documents it)
        enforce_metadata=False,
    )


def _predict_usable(
    frame: pd.DataFrame, _: str, common: tuple[Predictor, list[str], Request, Any]
) -> pd.DataFrame:
    predict, columns, request, task = common
    return _predicted(predict, columns, request.given(frame) if len(frame) else frame, task)


def _predict_partition(
    frame: pd.DataFrame, common: Sealed, task: Any, partition_info: Any = None
) -> pd.DataFrame:
    with named_in_errors(f"partition {partition_info['number']}"):
        predict, columns = common.value
        if _GIVEN in frame:
            frame, task = frame.drop(columns=_GIVEN), frame[_GIVEN]
        return _predicted(predict, columns, frame, task)


def _predicted(
    predict: Predictor, columns: list[str], frame: pd.DataFrame, task: Any
) -> pd.DataFrame:
    with collected_warnings() as messages:
        values = predict(frame, task) if len(frame) else np.zeros((0, len(columns)))
    for message in messages:
        # On a cluster, an ordinary warning would stay in the worker's log.
        getattr(sys.modules.get("distributed"), "warn", warnings.warn)(message, TaskgroveWarning)
    return pd.DataFrame(np.asarray(values), frame.index, columns)
