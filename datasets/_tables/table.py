"""What every table has, wherever its rows are, and the table that holds them in memory."""

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from taskgrove._core import plural
from taskgrove.datasets._columns import (
    AnyFrame,
    PlainFrame,
    PlainSeries,
    check_size,
    describe,
    factorise,
    gaps,
    numbers,
    respell,
    select,
)
from taskgrove.datasets._encoding import (
    Design,
    Rows,
    Scaling,
    Schema,
    Structure,
    Target,
    describe_target,
    scaling_of,
    with_term_bases,
)
from taskgrove.datasets._families import BINARY, RATINGS, SUCCESSES, family_named
from taskgrove.datasets._finding import found_terms
from taskgrove.datasets._stacks import with_other_scalings
from taskgrove.datasets._tables.companions import with_companions
from taskgrove.datasets._tables.parts import check_takes_part
from taskgrove.datasets._terms import SLOPES, SharedWeights, Smooth


class Table(ABC):
    schema: Schema
    doubts: tuple[str, ...]  # warnings about the values, which a fit keeps

    @abstractmethod
    def __len__(self) -> int:
        """With the unlabelled rows."""

    @property
    @abstractmethod
    def scaling(self) -> Scaling:
        """That of the labelled rows."""

    @property
    @abstractmethod
    def row_counts(self) -> np.ndarray:
        """Each task's number of labelled rows."""

    @abstractmethod
    def in_memory(self, purpose: str, other_way: str = "") -> "LocalTable":
        """This table, if it holds its rows. Otherwise an error says what needed them."""

    @abstractmethod
    def with_structure(self, **changes: Any) -> Self:
        """The same rows, with other features shared, or smooth."""

    @property
    def labelled_count(self) -> int:
        return int(self.row_counts.sum())

    def description(self) -> str:
        unlabelled = len(self) - self.labelled_count
        note = f" ({unlabelled:,} unlabelled)" if unlabelled else ""
        features = len(self.schema.weight_names[SLOPES])
        structure = self.schema.structure
        counts = Counter(term.noun for term in structure.terms)
        counts[SharedWeights.noun] = len(structure.shared)
        added = "".join(f", {plural(count, noun)}" for noun, count in counts.items() if count)
        tasks = f" {len(self.schema.tasks):,} tasks," if self.schema.has_tasks else ""
        return (
            f"{len(self):,} rows{note},{tasks} {features:,} features{added}; {self.schema.target}"
        )


class Origin(NamedTuple):
    """The user's frame, with all its columns, and where a table's rows stand in it."""

    frame: pd.DataFrame
    places: np.ndarray

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        return select(respell(self.frame, names), names).iloc[self.places]


@dataclass(frozen=True, eq=False)
class LocalTable(Table):
    schema: Schema
    columns: PlainFrame  # in the order of `Roles.names`
    rows: Rows
    doubts: tuple[str, ...] = ()
    origin: Origin | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def frame(self) -> pd.DataFrame:
        """Its columns, as pandas holds them."""
        return self.columns.in_pandas

    @cached_property
    def _units(self) -> Scaling:
        """The part of the scaling that no term changes."""
        return scaling_of(self.rows.only_labelled(), self.schema)

    @cached_property
    def scaling(self) -> Scaling:
        found = self.with_bases(self._units)
        return with_other_scalings(found, self.rows.only_labelled(), self.schema)

    def with_bases(self, scaling: Scaling) -> Scaling:
        """Add to a scaling what the curves and the groupings' slopes learn from these rows."""
        scaling = with_term_bases(scaling, self.rows.only_labelled(), self.schema)
        if not scaling.smooths or self.origin is None:
            return scaling
        return with_companions(scaling, self.schema, self.rows, self.as_given)

    @property
    def row_counts(self) -> np.ndarray:
        return np.bincount(self.rows.task[self.rows.labelled], minlength=len(self.schema.tasks))

    def in_memory(self, purpose: str, other_way: str = "") -> Self:
        return self

    def with_structure(self, **changes: Any) -> Self:
        return replace(self, schema=self.schema.with_structure(**changes))

    def with_found(self, found: Iterable[Smooth]) -> Self:
        """The same rows, with these terms taken as found."""
        structure = self.schema.structure.with_found(found)
        earlier = vars(self).get("searched")
        if earlier is not None and _are_the_same(earlier.schema.structure.terms, structure.terms):
            return earlier  # whose curves have their knots already
        changed = replace(self, schema=replace(self.schema, structure=structure))
        if not structure.smooths and not self.schema.structure.smooths:
            vars(changed)["scaling"] = self.scaling  # which need not be measured again
        elif "_units" in vars(self):
            vars(changed)["_units"] = self._units
        return changed

    @cached_property
    def searched(self) -> Self:
        """The same rows, with the terms that they call for. Every model's fit gets the same."""
        return self.with_found(found_terms(self.rows.only_labelled(), self.schema, self.scaling))

    def with_likelihood(self, likelihood: str) -> Self:
        """The same rows, with the target read for another likelihood."""
        old = self.schema.target
        if likelihood == old.likelihood:
            return self
        labelled = self.rows.labelled
        known = self.columns.take(labelled)
        values = known[old.name]
        kind = family_named(likelihood).target_kind
        positive = old.positive if kind in (BINARY, SUCCESSES) else None
        order = old.ratings if kind == RATINGS else None
        new = describe_target(values, likelihood, positive, extras=old.extras, order=order)
        for part in old.others:
            check_takes_part(new, part)
        new = replace(
            new,
            outcomes=old.outcomes,
            others=old.others,
            is_censored=old.is_censored,
            is_share=old.is_share,
            relative_weights=old.relative_weights,
            weight_unit=old.weight_unit,
        )
        y = self.rows.y.copy()
        y[labelled] = new.encode(known)
        schema = replace(self.schema, target=new)
        return replace(self, schema=schema, rows=replace(self.rows, y=y))

    def as_given(self) -> pd.DataFrame:
        """The columns that a fit of it reads: under a formula, before any transform."""
        if self.origin is None or (self.schema.formula is None and not self.schema.others):
            return self.frame
        schema = self.schema
        names = dict.fromkeys([*schema.task_inputs, *schema.input_names, *schema.extra_inputs])
        found = self.origin.columns([x for x in names if x != schema.target.name]).copy()
        found.insert(min(found.shape[1], 1), schema.target.name, self.frame.iloc[:, 1].array)
        return found

    def _origin_of(self, rows: np.ndarray) -> Origin | None:
        return self.origin and self.origin._replace(places=self.origin.places[rows])

    def design(self) -> Design:
        """The labelled rows. A task that has none keeps its place."""
        return self.scaling.standardise(self.rows.only_labelled(), self.schema)

    def seen_from(self, training: np.ndarray) -> Self:
        """The same rows, with any features that are learned from rows learned from these alone."""
        return self

    def take(self, rows: np.ndarray) -> Self:
        """These rows, as if they were all: with their own tasks and levels."""
        schema = self.schema
        features = [column.name for column in schema.columns]
        found = encoded(
            self.columns.take(rows), schema.target, schema.named, schema.structure, features
        )
        schema = replace(
            found.schema, formula=schema.formula, codes=schema.codes, missing=schema.missing
        )
        schema = replace(schema, others=self.schema.others)  # which keep the levels of the whole
        taken = replace(found.rows, others=tuple(each.take(rows) for each in self.rows.others))
        return replace(
            self, schema=schema, columns=found.columns, rows=taken, origin=self._origin_of(rows)
        )

    def part(self, rows: np.ndarray) -> Self:
        """These rows, with the levels of the whole, so that folds share compiled code."""
        chosen = self.rows.take(rows)
        present, task = np.unique(chosen.task, return_inverse=True)
        schema = replace(self.schema, tasks=tuple(self.schema.tasks[k] for k in present))
        return replace(
            self,
            schema=schema,
            columns=self.columns.take(rows),
            rows=replace(chosen, task=task),
            origin=self._origin_of(rows),
        )

    def without_labels(self, rows: np.ndarray) -> Self:
        """All the rows, with these unlabelled."""
        hidden = np.isin(np.arange(len(self)), rows)
        target = self.columns[self.schema.target.name].to_pandas().astype(object).mask(hidden)
        columns = self.columns.with_columns([PlainSeries.of(target)])
        y = np.where(hidden, np.nan, self.rows.y)
        return replace(self, columns=columns, rows=replace(self.rows, y=y))


def _are_the_same(first: Sequence[object], second: Sequence[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def encoded(
    frame: AnyFrame,
    target: Target,
    named: bool,
    structure: Structure | None = None,
    features: Sequence[str] | None = None,
) -> LocalTable:
    """Encode a frame like a `LocalTable`'s, which has been checked for gaps. The groupings get
    the levels that it has. The features must be named if one is also the task or a grouping."""
    frame = PlainFrame.of(frame)
    structure = structure or Structure()
    others = len(structure.groupings) + len(structure.covariates) + len(target.extras.columns)
    in_time = structure.autoregression
    others += len(in_time.own_columns(frame.columns[0])) if in_time else 0
    task_column, _, *between = frame.columns[: len(frame.columns) - others]
    features = between if features is None else features
    task, labels = factorise(frame[task_column])
    labelled = ~gaps(frame[target.name])
    y = np.full(len(frame), np.nan)
    y[labelled] = target.encode(frame.take(labelled))
    y.flags.writeable = False
    if target.relative_weights:
        weights = numbers(frame[target.extras.sample_weight])[labelled]
        positive = weights[weights > 0]  # a row of no weight is no row
        target = replace(target, weight_unit=float(positive.mean()) if len(positive) else 1.0)
    extras = target.encode_extras(frame, y)

    columns = tuple(describe(frame[name]) for name in features)
    check_size(len(frame), len(labels), {x.name: x.width for x in columns}, task_column)
    structure = structure.with_levels_of(frame, task)
    structure = structure.without_nesting() if target.parts else structure
    schema = Schema(target, task_column, labels, columns, named, structure)
    if schema.structure.autoregression is not None:
        extras |= schema.structure.autoregression.encode(frame)
    rows = Rows(schema.encode(frame), task, y, **schema.encode_terms(frame), **extras)
    # Each column's kind is settled here, so that a part of the rows is read the same way.
    settled = [frame[each.name].as_levels() for each in columns if each.levels is not None]
    amounts = zip(columns, schema.column_places().values(), strict=True)
    settled += [
        PlainSeries(rows.X[:, places.start - SLOPES.start], frame.index, each.name)
        for each, places in amounts
        if each.levels is None
    ]
    return LocalTable(schema, frame.with_columns(x for x in settled if x.name in between), rows)
