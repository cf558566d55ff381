"""A table whose rows stay on Dask. It holds the way to read the rows, and none of them."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np

from taskgrove._core import InputError, listing, plural, warn
from taskgrove.datasets._columns import outlier_warnings
from taskgrove.datasets._dask.decisions import scaling_from, schema_of
from taskgrove.datasets._dask.partitions import Partitions, dask_module, is_dask, with_only
from taskgrove.datasets._dask.reading import Reader, moments_of
from taskgrove.datasets._dask.survey import Request, survey
from taskgrove.datasets._dask.terms import check_sums_fit, sampled_table, with_levels
from taskgrove.datasets._encoding import (
    Design,
    Roles,
    Scaling,
    Schema,
    at_own_zero,
    structure_of,
)
from taskgrove.datasets._families import FAMILIES, Family, family_named
from taskgrove.datasets._joint import CLASSES, OPTIONS
from taskgrove.datasets._tables import Table, check_terms, on_nesting


def needs_memory(purpose: str, other_way: str = "") -> InputError:
    return InputError(
        f"{purpose} needs the rows in memory, and this table's stay on Dask. {other_way}"
        f"{'Or use' if other_way else 'Use'} a sample that fits: "
        "Tasks.from_frame(frame.sample(frac=0.01).compute(), ...), or on the command line a single "
        "file."
    )


def _is_served(family: Family) -> bool:
    return family.field is None and family.target_kind != CLASSES


def check_served_on_dask(roles: Roles) -> None:
    asked = {
        "ar()": roles.autoregression,
        "A curve for each task": any(term.is_by_task for term in roles.smooths),
        "se=": roles.extras.se,
        "Censoring": roles.extras.censored,
        "order=": roles.order,
        "A list of targets": roles.outcomes,
        **{f"{OPTIONS[kind]}=": text for kind, text in roles.part_formulas.items()},
    }
    for option in (name for name, value in asked.items() if value):
        raise needs_memory(option, "Leave it out. ")
    # A family's own parameter is learned from rows in memory.
    if roles.likelihood is not None and not _is_served(family_named(roles.likelihood)):
        served = listing([name for name, family in FAMILIES.items() if _is_served(family)], 8)
        raise needs_memory(f"The likelihood {roles.likelihood!r}", f"Dask serves {served}. ")


class DaskTable(Table):
    """It is surveyed in one pass, and its terms learn what they need in up to two more.

    Under a formula, `described` adds that to the schema of the columns that it has made.
    """

    def __init__(
        self,
        partitions: Partitions,
        request: Request,
        described: Callable[[Schema], Schema] = lambda schema: schema,
    ) -> None:
        roles = request.roles
        structure = structure_of(roles)
        found, request = survey(partitions, request)
        schema = described(replace(schema_of(found, request.roles), structure=structure))
        schema, self._ties = with_levels(partitions, request, schema, found)
        features, of_target = moments_of(partitions, request, schema, found)
        scaling = at_own_zero(scaling_from(features, of_target), schema)
        doubts: tuple[str, ...] = ()
        if structure.groupings or structure.smooths:
            sample = sampled_table(partitions, request, schema, found.kept)
            schema = sample.schema
            check_terms(sample, self._ties, found.kept)
            scaling = sample.with_bases(scaling)
            check_sums_fit(schema, scaling)
            doubts = on_nesting(sample.rows.only_labelled(), schema)
        self.schema = schema
        self.partitions = partitions
        self.reader = Reader(request, schema, scaling)
        self.constant = np.array([each.constant for each in features], bool)  # by feature
        self.exact_sums: Any = None  # which the first fit keeps for the others

        tasks = found.columns[roles.task].tally.entries
        self._row_counts = np.array([tasks[task].labelled for task in schema.tasks])
        self._length = found.kept
        extremes = {name: found.columns[name].extremes for name in schema.amounts}
        self.doubts = outlier_warnings(extremes, self.labelled_count) + doubts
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

    @property
    def ties(self) -> Design:
        """Rows of zeros, which hold every pair of a task and a level, or of two levels, that any
        real row does."""
        empty = self.scaling.without_rows(self.schema)
        count = len(self._ties)
        task, levels = self._ties[:, 0], self._ties[:, 1:]
        return replace(
            empty, X=np.zeros((count, empty.size)), task=task, y=np.zeros(count), levels=levels
        )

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
    return DaskTable(partitions, Request(named, every_column=roles.features is None))
