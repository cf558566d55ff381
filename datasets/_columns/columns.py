"""Feature columns: deciding what each one is, and turning it into numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove.datasets._columns.dates import TIMES, refuse_dates
from taskgrove.datasets._columns.labels import (
    distinct_values,
    factorise,
    label,
    positions,
    to_spell,
)
from taskgrove.datasets._columns.plain import AnySeries, PlainSeries, in_pandas, once

_DRESSED_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?\d[\d.,'’\s]*([eE][-+]?\d+)? ?[%$€£¥)]?")
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]* ?(\D{1,8})")
FIRST_SEEN = "first seen"  # names the index of a tally, whose lines each stand for many rows
_FEW_WHOLE_NUMBERS = 20  # different ones, which are no ID
_INFINITIES = {"inf", "-inf", "Infinity", "-Infinity"}  # as floats and decimals are labelled
_BOOLEANS = {"false": 0.0, "true": 1.0}
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uid)|id[\W_].*)|.*[a-z](Id|ID)")
_COUNTER_NAME = re.compile(
    r"(.*[\W_])?(no\.?|nr\.?|number|key|code)|index|idx|row|record|serial|#|unnamed: 0",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Column:
    """A column of numbers, or one of levels with each level's share of the training rows."""

    name: str
    levels: tuple[str, ...] | None = None
    shares: tuple[float, ...] = ()
    first: int = field(default=0, compare=False)  # the level that the others are set against

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    def encode(self, values: AnySeries) -> np.ndarray:
        """The (rows, width) numbers of a column with no gaps."""
        if self.levels is None:
            return numbers(_unspelled(values))[:, None]
        lines = np.eye(self.width + 1, self.width)
        lines[-1] = self.shares  # for a new level
        return lines.take(self.places(values), 0)

    def indicator(self, values: AnySeries, place: int) -> np.ndarray:
        """One column of what `encode` gives for levels, without building the others."""
        places = self.places(values)
        return np.where(places < 0, self.shares[place], places == place)

    def places(self, values: AnySeries) -> np.ndarray:
        """Each row's place among the levels, or -1 for a new one."""
        levels = self.levels or ()
        codes, labels = factorise(values)
        if labels == levels:
            return codes
        known = positions(labels, levels)
        # Excel writes TRUE, pandas True and polars true, and new rows may have 1.
        folded = [level.casefold() for level in levels]
        if sorted(folded) == list(_BOOLEANS):
            words = {"0": "false", "1": "true"}
            known = positions((words.get(text, text.casefold()) for text in labels), folded)
        unseen = [text for text, place in zip(labels, known, strict=True) if place < 0]
        if unseen:
            warn(
                f"Column {quoted(self.name)} has levels not seen in training: {listing(unseen)}. "
                "Their rows get the average of the levels that were."
            )
        return known[codes]


def feature_names(columns: Sequence[Column]) -> tuple[str, ...]:
    """One name a weight, all different, and none of them `intercept`."""
    names = {"intercept": None}
    for column in columns:
        levels = column.levels
        for name in [column.name] if levels is None else [f"{column.name}={x}" for x in levels]:
            while name in names:
                name += " (column)"
            names[name] = None
    return tuple(names)[1:]


def rows_named(values: AnySeries, chosen: np.ndarray) -> str:
    """The first chosen rows, as the user knows them: by index, or by line in a file."""
    if values.index.name == FIRST_SEEN:
        return f"{values.index[chosen][0]}, for one"
    noun = "line" if values.index.name == "line" else "row"
    places = listing(values.index[chosen])
    return f"{noun}s {places}" if chosen.sum() > 1 else f"{noun} {places}"


@once
def gaps(values: PlainSeries) -> np.ndarray:
    """Which cells are missing, blank or infinite."""
    if values.is_numeric and values.dtype.kind != "c":
        return ~np.isfinite(parsed_numbers(values))
    try:
        codes, labels = factorise(values)
    except TypeError:
        raise InputError(
            f"Column {quoted(values.name)} holds lists or other containers. Give one value a cell."
        ) from None
    if _INFINITIES.isdisjoint(labels):
        return codes < 0
    return (codes < 0) | values.to_pandas().isin([np.inf, -np.inf]).to_numpy()


def _unspelled(values: AnySeries) -> AnySeries:
    """A column of the words true and false, as a file holds booleans, in numbers."""
    values = PlainSeries.of(values)
    if values.is_numeric:
        return values
    flags = values.to_pandas().astype(str).str.casefold().map(_BOOLEANS)
    return flags if flags.notna().all() else values


@once
def parsed_numbers(values: PlainSeries) -> np.ndarray:
    """Each cell as a number, or NaN."""
    array = values.array
    if array.dtype.kind == "c":
        raise InputError(f"Column {quoted(values.name)} holds complex numbers.")
    if not values.is_numeric:
        codes, distinct = distinct_values(values)
        return np.array([*map(as_number, distinct), np.nan])[codes]
    if isinstance(array, np.ndarray):
        return array.astype(float, copy=False)
    return values.to_pandas().to_numpy(float, na_value=np.nan)


@once
def are_all_numbers(values: PlainSeries) -> bool:
    """Whether every cell is a finite number."""
    return bool(np.isfinite(parsed_numbers(values)).all())


def as_number(value: object) -> float:
    """Read one cell as a number, or NaN."""
    # Python reads "1_2" as twelve, and NumPy reads a date as a count of ticks.
    if isinstance(value, TIMES) or (isinstance(value, str) and "_" in value):
        return np.nan
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return np.nan


def numbers(values: AnySeries) -> np.ndarray:
    """A column that must hold finite numbers."""
    values = PlainSeries.of(values)
    if not are_all_numbers(values):
        bad = ~np.isfinite(parsed_numbers(values))
        raise InputError(
            f"Column {quoted(values.name)} should hold numbers, but has "
            f"{listing(values.to_pandas()[bad].unique())} in {rows_named(values, bad)}."
        )
    return parsed_numbers(values)


def describe(values: AnySeries, counts: np.ndarray | None = None) -> Column:
    """Decide whether a column with no gaps holds numbers or levels. A doubtful one is refused.

    `counts` are the rows that each value stands for.
    """
    values = PlainSeries.of(values)
    name = str(values.name)
    if values.is_numeric:
        return Column(name)
    codes, levels = factorise(values)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        refuse_dates(values, levels)
        if _holds_numbers(values, levels, counts):
            return Column(name)
    rows = np.bincount(codes, counts)
    first = next(iter(_in_own_order(values, levels)), 0)
    return Column(name, levels, tuple((rows / rows.sum()).tolist()), first)


def declared_order(values: AnySeries) -> tuple[str, ...]:
    """A category's labels in its own order, or none for any other column."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return ()
    return tuple(map(label, to_spell(in_pandas(values).dtype.categories)))


def _is_merely_sorted(dtype: pd.CategoricalDtype) -> bool:
    if dtype.categories is None:  # as of a column that is only taken for levels
        return True
    own = dtype.categories
    return not dtype.ordered and own.equals(pd.Categorical(own).categories)


def _in_own_order(values: AnySeries, levels: tuple[str, ...]) -> list[int]:
    """Return the levels' places in a category's own order. One that is merely sorted has none, so
    the natural order holds."""
    if not isinstance(values.dtype, pd.CategoricalDtype) or _is_merely_sorted(values.dtype):
        return list(range(len(levels)))
    known = positions(declared_order(values), levels)
    return list(dict.fromkeys(known[known >= 0].tolist()))


def level_order(values: AnySeries) -> tuple[str, ...]:
    """List the levels that a column has, from the one that the others are set against."""
    levels = factorise(values)[1]
    return tuple(levels[place] for place in _in_own_order(values, levels))


def warn_of_an_id(values: AnySeries, column: Column) -> None:
    if column.levels is not None:
        return warn_of_distinct_levels(column, len(values))
    amounts = numbers(values)
    if not (amounts[0].is_integer() and (amounts == np.floor(amounts)).all()):
        return None
    span = amounts.max() - amounts.min()
    may_count_rows = span + 1 >= len(values)
    if span >= _FEW_WHOLE_NUMBERS and (may_count_rows or _ID_NAME.fullmatch(column.name)):
        warn_of_whole_numbers(column.name, len(pd.unique(amounts)), len(values), span)


def warn_of_distinct_levels(column: Column, rows: int) -> None:
    if column.width == rows > 20:
        warn(
            f"Column {quoted(column.name)} differs in every row, like an ID. It is better left out."
        )


def warn_of_whole_numbers(
    name: str, count: int, rows: int, span: float, over: int | None = None
) -> None:
    """Whole numbers give an ID away only by the column's name, or by counting many rows.

    Where `count`, of the different ones, is a guess, it is known to be `over` something.
    """
    counts_rows = count >= 1000 and span == count - 1
    unique = count == rows and (counts_rows or _COUNTER_NAME.fullmatch(name))
    if count > _FEW_WHOLE_NUMBERS and (unique or _ID_NAME.fullmatch(name)):
        many = f"{count:,}" if over is None else f"over {over:,}"
        warn(
            f"Column {quoted(name)} looks like an ID, with {many} different whole numbers, but "
            "is read as an amount. If it is an ID, leave it out of the features."
        )


def _holds_numbers(values: PlainSeries, levels: Sequence[str], counts: np.ndarray | None) -> bool:
    """Whether a column of text or objects is really numeric."""
    parsed = parsed_numbers(values)
    good = np.isfinite(parsed)
    if good.all():
        if not isinstance(values.array[0], str) or (parsed % 1).any():
            return True
        warn(
            f"Column {quoted(values.name)} holds whole numbers written as text, such as "
            f"{quoted(levels[0])}, so they are taken for levels. Convert it to numbers if they are "
            "amounts, or to a category to confirm."
        )
        return False
    dressed = sum(bool(_DRESSED_NUMBER.fullmatch(text)) for text in levels) > len(levels) / 2
    units = Counter(found[1] for text in levels if (found := _WITH_UNIT.fullmatch(text)))
    measured = max(units.values(), default=0) > max(len(levels) / 2, 10)
    if dressed or measured or (good.any() and np.average(good, weights=counts) > 0.5):
        raise InputError(
            f"Column {quoted(values.name)} looks numeric, but has "
            f"{listing(values.to_pandas()[~good].unique())} in {rows_named(values, ~good)}. Write "
            "plain numbers, such as 1234.5. If these are levels, make the column a category (on "
            "the command line, name it in --categorical)."
        )
    return False
