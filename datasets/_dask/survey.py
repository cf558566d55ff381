"""One pass over a table's partitions, which gathers all that is needed to decide how to read it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing
from taskgrove.datasets._columns import (
    MOST_BYTES,
    MOST_WEIGHTS,
    Extremes,
    check_unlabelled,
    declared_order,
    estimated_bytes,
    gaps,
    in_order,
    level_order,
    parsed_numbers,
    respell,
    rows_named,
    select,
)
from taskgrove.datasets._dask.partitions import Partitions, merged, named_in_errors
from taskgrove.datasets._dask.tallies import Moments, Tally
from taskgrove.datasets._encoding import Roles

_MOST_LEVELS = 2 * MOST_WEIGHTS
_MOST_GROUP_LEVELS = 1_000_000
_MOST_CLASSES = 20
_MOST_STRAYS = 5
NO_TASK = "\0task"  # stands for the task, while a formula's own columns are surveyed
NUMERIC = frozenset({"number", "boolean"})


class Derivation(NamedTuple):
    """How a formula makes a partition's columns from those that it was given."""

    inputs: "Request"
    make: Callable[[pd.DataFrame, np.ndarray], pd.DataFrame]  # of usable rows, and which have a y


class Request(NamedTuple):
    """Which columns and rows to use."""

    roles: Roles  # with the features named
    every_column: bool  # whether the features are all the others
    tallied: frozenset[str] = frozenset()  # features that may be levels, though some are numbers
    derivation: Derivation | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.roles.names

    def columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self.derivation is not None:
            frame, labelled = self.derivation.inputs.usable(frame)
            is_empty = not len(frame)
            return (
                pd.DataFrame(columns=self.names)
                if is_empty
                else self.derivation.make(frame, labelled)
            )
        frame = respell(frame, self.names)
        frame = frame.assign(**{NO_TASK: 0}) if self.roles.task == NO_TASK else frame
        chosen = select(frame, self.names)
        if self.every_column and (more := [x for x in frame.columns if x not in self.names]):
            raise InputError(f"It has columns that the table as a whole lacks: {listing(more)}.")
        return self.roles.na.masked(chosen)

    def gaps(self, frame: pd.DataFrame) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The gaps that spoil a row, for each column that has any, and which rows have a target."""
        found = {name: gaps(frame[name]) for name in self.names}
        labelled = ~found[self.roles.target]
        if self.roles.missing == "unlabelled":
            del found[self.roles.target]
        return {name: where for name, where in found.items() if where.any()}, labelled

    def usable(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """A partition's rows that are kept, and which of them have a target."""
        frame = self.columns(frame)
        return _without(frame, *self.gaps(frame))

    @property
    def of_given(self) -> "Request":
        """The request for the table's own columns, before any formula's transforms."""
        return self if self.derivation is None else self.derivation.inputs

    def given(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows that are kept, with those columns."""
        return self.of_given.usable(frame)[0].drop(columns=NO_TASK, errors="ignore")


def _without(
    frame: pd.DataFrame, spoilt: dict[str, np.ndarray], labelled: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    if not spoilt:
        return frame, labelled
    kept = ~np.any([*spoilt.values()], 0)
    return frame[kept], labelled[kept]


class Contents(NamedTuple):
    """What a column holds."""

    kinds: dict[str, str]  # each of number, boolean, category and text, with its first partition
    tally: Tally
    strays: Tally  # of the values that are no numbers
    whole: bool  # whether no number has a fraction
    numbers: Moments
    labelled: Moments  # of the numbers in rows that have a target
    extremes: Extremes  # likewise
    categories: tuple[str, ...]  # in their own order, from the partition that declares the most
    order: tuple[str, ...]  # likewise, but empty if they are merely sorted

    def merge(self, other: "Contents") -> "Contents":
        return Contents(
            other.kinds | self.kinds,
            self.tally.merge(other.tally),
            self.strays.merge(other.strays),
            self.whole and other.whole,
            self.numbers.merge(other.numbers),
            self.labelled.merge(other.labelled),
            self.extremes.merge(other.extremes),
            max(self.categories, other.categories, key=len),
            max(self.order, other.order, key=len),
        )


def _kind(values: pd.Series) -> str:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_bool_dtype(values):
        return "boolean"
    return "number" if types.is_numeric_dtype(values) else "text"


def own_order(dtype: Any) -> tuple[str, ...]:
    """List a category's labels in its own order, or none if it is merely sorted."""
    order = level_order(pd.Series(dtype.categories).astype(dtype))
    return () if order == in_order(order) and not dtype.ordered else order


def _contents(values: pd.Series, labelled: np.ndarray, partition: str, most: int) -> Contents:
    """With `most` at 0, the labels are counted only where they may be levels or IDs."""
    kind = _kind(values)
    parsed = parsed_numbers(values)
    good = np.isfinite(parsed)
    amounts = parsed[good]
    whole = bool((amounts == np.floor(amounts)).all())
    tally = Tally({}, _MOST_LEVELS, complete=False)
    if most or whole or kind not in NUMERIC:
        tally = Tally.of(values, labelled, partition, most or _MOST_LEVELS)
    strays = Tally({}, _MOST_STRAYS)
    if not good.all():
        strays = Tally.of(values[~good], labelled[~good], partition, _MOST_STRAYS)
    every = Moments.of(amounts)
    known = every if labelled.all() else Moments.of(parsed[good & labelled])
    extremes = Extremes.of(parsed[good & labelled])
    categories = declared_order(values) if most == _MOST_CLASSES else ()
    order = own_order(values.dtype) if kind == "category" and most <= _MOST_LEVELS else ()
    found = whole, every, known, extremes, categories, order
    return Contents({kind: partition}, tally, strays, *found)


class Gap(NamedTuple):
    first: str  # the rows, in the first partition that has any
    rows: int
    later: int = 0

    def merge(self, other: "Gap") -> "Gap":
        return Gap(self.first, self.rows + other.rows, self.later + other.rows)

    def __str__(self) -> str:
        return f"{self.first}, and {self.later:,} in later ones" if self.later else self.first


class Survey(NamedTuple):
    rows: int  # with those that are dropped
    kept: int
    gaps: dict[str, Gap]
    columns: dict[str, Contents]
    error: str = ""  # the first, which is not the one that a worker happens to meet first

    def merge(self, other: "Survey") -> "Survey":
        return Survey(
            self.rows + other.rows,
            self.kept + other.kept,
            _merged_by_name(self.gaps, other.gaps),
            _merged_by_name(self.columns, other.columns),
            self.error or other.error,
        )


def _merged_by_name(first: dict, second: dict) -> dict:
    return first | {k: first[k].merge(v) if k in first else v for k, v in second.items()}


def _survey(frame: pd.DataFrame, partition: str, request: Request) -> Survey:
    try:
        with named_in_errors(partition):
            return _survey_rows(frame, partition, request) if len(frame) else Survey(0, 0, {}, {})
    except InputError as error:
        return Survey(0, 0, {}, {}, str(error))


def _survey_rows(whole: pd.DataFrame, partition: str, request: Request) -> Survey:
    whole = request.columns(whole)
    roles = request.roles
    task, target, features = roles.task, roles.target, roles.features or ()
    spoilt, labelled = request.gaps(whole)
    if request.roles.missing == "unlabelled":
        check_unlabelled(whole[target])
    holes = {
        name: Gap(f"{rows_named(whole[name], where)} of {partition}", int(where.sum()))
        for name, where in spoilt.items()
    }
    frame, labelled = _without(whole, spoilt, labelled)
    if not len(frame):
        return Survey(len(whole), 0, holes, {})
    others = [*features, *request.names[2:]]
    most = {name: _MOST_LEVELS * (name in request.tallied) for name in others}
    most |= dict.fromkeys(roles.groupings, _MOST_GROUP_LEVELS)
    most[task] = int(MOST_BYTES / estimated_bytes(0, 1, len(features) + 1)) + 1
    columns = {name: _contents(frame[name], labelled, partition, most[name]) for name in most}
    if labelled.any():
        known = frame[target][labelled]
        columns[target] = _contents(known, labelled[labelled], partition, _MOST_CLASSES)
    return Survey(len(whole), len(frame), holes, columns)


def survey(partitions: Partitions, request: Request) -> tuple[Survey, Request]:
    """Also returns the request, with any codes for missing. Finding some takes a second pass."""
    roles = request.roles
    roles.na.check_columns(roles.names)
    found = _surveyed(partitions, request)
    amounts = {
        name: column.extremes
        for name, column in found.columns.items()
        if name not in (roles.task, *roles.groupings) and column.kinds.keys() == {"number"}
    }
    codes = roles.na.with_found(amounts)
    request = request._replace(roles=replace(roles, na=codes))
    return _surveyed(partitions, request) if codes.found else found, request


def _surveyed(partitions: Partitions, request: Request) -> Survey:
    """A feature that is numbers in one partition and text in another takes a second pass."""
    found: Survey = merged(Survey.merge, partitions.map(_survey, request)).compute()
    if found.error:
        raise InputError(found.error)
    mixed = frozenset(
        name
        for name, column in found.columns.items()
        if name in request.names[2:] and column.kinds.keys() & NUMERIC
        if column.kinds.keys() - NUMERIC and column.strays.entries and not column.tally.complete
    )
    if mixed and not request.tallied:
        return _surveyed(partitions, request._replace(tallied=mixed))
    return found
