"""Reading a partition's rows, and measuring them, once a survey has settled the schema."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, collected_warnings, listing
from taskgrove.datasets._columns import codes_among
from taskgrove.datasets._dask.decisions import feature_moments
from taskgrove.datasets._dask.partitions import Partitions, merged
from taskgrove.datasets._dask.survey import Request, Survey
from taskgrove.datasets._dask.tallies import Moments
from taskgrove.datasets._encoding import (
    Design,
    Rows,
    Scaling,
    Schema,
    counted,
    nothing_counts,
    target_columns,
)
from taskgrove.datasets._families import BINARY, CONTINUOUS


def table_changed(how: str) -> InputError:
    return InputError(
        f"The table changed after it was first read: {how}. It is read several times, and must "
        "give the same rows in the same order. If it is sampled or shuffled, write it to Parquet "
        "first. If its files were replaced, make the Tasks again."
    )


class Part(NamedTuple):
    """A partition's labelled rows, in standardised units."""

    design: Design  # whose tasks are places in `present`
    present: np.ndarray  # places among all the tasks, in order


class Reader(NamedTuple):
    request: Request
    schema: Schema
    scaling: Scaling

    def read(self, frame: pd.DataFrame) -> Part | None:
        """None where there are no labelled rows."""
        found = _rows_of(frame, self.request, self.schema)
        if found is None:
            return None
        rows, present = found
        design = self.scaling.standardise(rows, self.schema)
        return Part(replace(design, num_tasks=len(present)), present)


def _rows_of(
    frame: pd.DataFrame, request: Request, schema: Schema
) -> tuple[Rows, np.ndarray] | None:
    """A `Part`, but in the user's units."""
    if not len(frame):
        return None
    frame, labelled = request.usable(frame)
    if not labelled.any():
        return None
    frame = frame if labelled.all() else frame[labelled]
    rows = rows_of(frame, labelled[labelled], schema)
    has_rows = np.bincount(rows.task) > 0
    return replace(rows, task=(np.cumsum(has_rows) - 1)[rows.task]), np.flatnonzero(has_rows)


def rows_of(frame: pd.DataFrame, labelled: np.ndarray, schema: Schema) -> Rows:
    """Encode usable rows, whose tasks and levels must be among those that the survey found."""
    task, unseen = codes_among(frame[schema.task_column], schema.tasks)
    if unseen:
        raise table_changed(f"it has new tasks, {listing(unseen)}")
    y = np.full(len(frame), np.nan)
    with collected_warnings() as new_levels:
        X = schema.encode(frame)
        of_terms = schema.encode_terms(frame)
        y[labelled] = schema.target.encode(frame if labelled.all() else frame[labelled])
    if new_levels or (schema.target.is_binary and (y < 0).any()):
        raise table_changed("it has new levels or classes")
    return Rows(X, task, y, **of_terms, **schema.target.encode_extras(frame, y))


class _Measured(NamedTuple):
    """The moments of rows that count as often as their weights and trials say."""

    features: list[Moments]
    of_target: dict[str, Moments]


def _measured(frame: pd.DataFrame, _: str, common: tuple[Request, Schema]) -> _Measured | None:
    found = _rows_of(frame, *common)
    if found is None or not len(rows := counted(found[0])):
        return None
    weights = rows.multiplicity
    columns = target_columns(rows, common[1].target)
    return _Measured(
        [Moments.of(column, weights) for column in rows.X.T],
        {name: Moments.of(values, weights) for name, values in columns.items()},
    )


def _merge(first: _Measured | None, second: _Measured | None) -> _Measured | None:
    if first is None or second is None:
        return first or second
    return _Measured(
        list(map(Moments.merge, first.features, second.features)),
        {name: each.merge(second.of_target[name]) for name, each in first.of_target.items()},
    )


def moments_of(
    partitions: Partitions, request: Request, schema: Schema, found: Survey
) -> _Measured:
    """Extras and counts take a second pass, which also checks them."""
    target = schema.target
    if not target.extras.columns and target.kind in (CONTINUOUS, BINARY):
        y = found.columns[target.name].labelled
        of_target = {"offset": Moments.of(np.zeros(1))} if target.is_binary else {"net": y}
        return _Measured(feature_moments(found, schema), of_target)
    measured = merged(_merge, partitions.map(_measured, (request, schema))).compute()
    if measured is None:
        raise nothing_counts(target)
    return measured
