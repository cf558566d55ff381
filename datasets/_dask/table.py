"""A table whose rows stay on Dask. It holds the way to read the rows, and none of them."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd

from taskgrove._core import InputError, collected_warnings, listing, plural, warn
from taskgrove.datasets._columns import factorise, outlier_warnings, positions
from taskgrove.datasets._dask.decisions import feature_moments, scaling_from, schema_of
from taskgrove.datasets._dask.partitions import Partitions, dask_module, is_dask, merged, with_only
from taskgrove.datasets._dask.survey import Request, Survey, survey
from taskgrove.datasets._dask.tallies import Moments
from taskgrove.datasets._encoding import (
    BINARY,
    CONTINUOUS,
    TARGET_KINDS,
    Design,
    Roles,
    Rows,
    Scaling,
    Schema,
    counted,
    nothing_counts,
    shared_features,
    target_columns,
)
from taskgrove.datasets._tables import Table

_NEED_MEMORY = ("negative-binomial", "student-t", "ordinal")  # to learn their own parameters


def needs_memory(purpose: str, other_way: str = "") -> InputError:
    return InputError(
        f"{purpose} needs the rows in memory, and this table's stay on Dask. {other_way}"
        f"{'Or use' if other_way else 'Use'} a sample that fits: "
        "Tasks.from_frame(frame.sample(frac=0.01).compute(), ...), or on the command line a single "
        "file."
    )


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
    task, labels = factorise(frame[schema.task_column])
    present = positions(labels, schema.tasks)
    if (present < 0).any():
        raise table_changed(f"it has new tasks, {listing(np.array(labels)[present < 0])}")
    with collected_warnings() as new_levels:
        X = schema.encode(frame)
        y = schema.target.encode(frame[schema.target.name])
    if new_levels or (schema.target.is_binary and (y < 0).any()):
        raise table_changed("it has new levels or classes")
    return Rows(X, task, y, **schema.target.encode_extras(frame, y)), present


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


def _moments(partitions: Partitions, request: Request, schema: Schema, found: Survey) -> _Measured:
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


def check_served_on_dask(roles: Roles) -> None:
    asked = {
        "groupings=": roles.groupings,
        "smooth=": roles.smooth,
        "se=": roles.extras.se,
        "A list of targets": roles.outcomes,
    }
    for option in (name for name, value in asked.items() if value):
        raise needs_memory(option, "Leave it out. ")
    if roles.likelihood in _NEED_MEMORY:
        served = listing([name for name in TARGET_KINDS if name not in _NEED_MEMORY], 8)
        raise needs_memory(f"The likelihood {roles.likelihood!r}", f"Dask serves {served}. ")


class DaskTable(Table):
    """It is surveyed in one pass. `roles` names its features, which may be `every_column` else."""

    def __init__(self, partitions: Partitions, roles: Roles, *, every_column: bool) -> None:
        structure = shared_features(roles)
        request = Request(roles, every_column)
        found = survey(partitions, request)
        self.schema = schema = replace(schema_of(found, roles), structure=structure)
        features, of_target = _moments(partitions, request, schema, found)
        scaling = scaling_from(features, of_target)
        self.partitions = partitions
        self.reader = Reader(request, schema, scaling)
        self.constant = np.array([each.constant for each in features], bool)  # by feature
        self.exact_sums: Any = None  # which the first fit keeps for the others

        tasks = found.columns[roles.task].tally.entries
        self._row_counts = np.array([tasks[task].labelled for task in schema.tasks])
        self._length = found.kept
        extremes = {name: found.columns[name].extremes for name in schema.amounts}
        self.doubts = outlier_warnings(extremes, self.labelled_count)
        for message in self.doubts:
            warn(message)

    def __len__(self) -> int:
        return self._length

    @property
    def scaling(self) -> Scaling:
        return self.reader.scaling

    @property
    def row_counts(self) -> np.ndarray:
        return self._row_counts

    def in_memory(self, purpose: str, other_way: str = "") -> NoReturn:
        raise needs_memory(purpose, other_way)

    def with_structure(self, **changes: Any) -> Self:
        other = copy.copy(self)
        other.schema = self.schema.with_structure(**changes)
        return other

    def description(self) -> str:
        count = len(self.partitions.frames)
        return f"{super().description()}; on Dask, in {plural(count, 'partition')}"


def frame_table(frame: Any, roles: Roles) -> DaskTable:
    dask_module("dask.dataframe")
    if not is_dask(frame):
        raise InputError(
            f"Expected a Dask DataFrame, not {type(frame).__name__}. For a frame in memory, "
            "use Tasks.from_frame, and for a folder of Parquet files, Tasks.from_file."
        )
    check_served_on_dask(roles)
    named = roles.among(frame.columns)
    partitions = Partitions.of(with_only(frame, named.names))
    return DaskTable(partitions, named, every_column=roles.features is None)
