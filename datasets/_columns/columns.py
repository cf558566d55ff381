"""Feature columns: deciding what each one is, and turning it into numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove.datasets._columns.dates import TIMES, refuse_dates
from taskgrove.datasets._columns.labels import factorise, label, positions, to_spell

_DRESSED_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?\d[\d.,'’\s]*([eE][-+]?\d+)? ?[%$€£¥)]?")
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]* ?(\D{1,8})")
FIRST_SEEN = "first seen"  # names the index of a tally, whose lines each stand for many rows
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

    def encode(self, values: pd.Series) -> np.ndarray:
        """The (rows, width) numbers of a column with no gaps."""
        if self.levels is None:
            return numbers(_unspelled(values))[:, None]
        return np.vstack([np.eye(self.width), self.shares])[self.places(values)]

    def indicator(self, values: pd.Series, place: int) -> np.ndarray:
        """One column of what `encode` gives for levels, without building the others."""
        places = self.places(values)
        return np.where(places < 0, self.shares[place], places == place)

    def places(self, values: pd.Series) -> np.ndarray:
        """Each row's place among the levels, or -1 for a new one."""
        levels = self.levels or ()
        codes, labels = factorise(values)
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


def rows_named(values: pd.Series, chosen: np.ndarray) -> str:
    """The first chosen rows, as the user knows them: by index, or by line in a file."""
    if values.index.name == FIRST_SEEN:
        return f"{values.index[chosen][0]}, for one"
    noun = "line" if values.index.name == "line" else "row"
    places = listing(values.index[chosen])
    return f"{noun}s {places}" if chosen.sum() > 1 else f"{noun} {places}"


def gaps(values: pd.Series) -> np.ndarray:
    """Which cells are missing, blank or infinite."""
    if types.is_numeric_dtype(values) and not types.is_complex_dtype(values):
        return ~np.isfinite(values.to_numpy(float, na_value=np.nan))
    try:
        codes, _ = factorise(values)
    except TypeError:
        raise InputError(
            f"Column {quoted(values.name)} holds lists or other containers. Give one value a cell."
        ) from None
    return (codes < 0) | values.isin([np.inf, -np.inf]).to_numpy()


def _unspelled(values: pd.Series) -> pd.Series:
    """A column of the words true and false, as a file holds booleans, in numbers."""
    if types.is_numeric_dtype(values):
        return values
    flags = values.astype(str).str.casefold().map(_BOOLEANS)
    return flags if flags.notna().all() else values


def parsed_numbers(values: pd.Series) -> np.ndarray:
    """Each cell as a number, or NaN."""
    if types.is_complex_dtype(values):
        raise InputError(f"Column {quoted(values.name)} holds complex numbers.")
    if types.is_numeric_dtype(values):
        return values.to_numpy(float, na_value=np.nan)
    codes, distinct = pd.factorize(values)
    return np.array([*map(_number, distinct), np.nan])[codes]


def _number(value: object) -> float:
    # Python reads "1_2" as twelve, and NumPy reads a date as a count of ticks.
    if isinstance(value, TIMES) or (isinstance(value, str) and "_" in value):
        return np.nan
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return np.nan


def numbers(values: pd.Series) -> np.ndarray:
    """A column that must hold finite numbers."""
    parsed = parsed_numbers(values)
    bad = ~np.isfinite(parsed)
    if bad.any():
        raise InputError(
            f"Column {quoted(values.name)} should hold numbers, but has "
            f"{listing(values[bad].unique())} in {rows_named(values, bad)}."
        )
    return parsed


def describe(values: pd.Series, counts: np.ndarray | None = None) -> Column:
    """Decide whether a column with no gaps holds numbers or levels. A doubtful one is refused.

    `counts` are the rows that each value stands for.
    """
    name = str(values.name)
    if types.is_numeric_dtype(values):
        return Column(name)
    codes, levels = factorise(values)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        refuse_dates(values, levels)
        if _holds_numbers(values, levels, counts):
            return Column(name)
    rows = np.bincount(codes, counts)
    first = next(iter(_in_own_order(values, levels)), 0)
    return Column(name, levels, tuple((rows / rows.sum()).tolist()), first)


def declared_order(values: pd.Series) -> tuple[str, ...]:
    """A category's labels in its own order, or none for any other column."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return ()
    return tuple(map(label, to_spell(values.dtype.categories)))


def _in_own_order(values: pd.Series, levels: tuple[str, ...]) -> list[int]:
    """Return the levels' places in a category's own order. One that is merely sorted has none, so
    the natural order holds."""
    dtype = values.dtype
    if not isinstance(dtype, pd.CategoricalDtype) or (
        not dtype.ordered and dtype.categories.equals(pd.Categorical(dtype.categories).categories)
    ):
        return list(range(len(levels)))
    known = positions(declared_order(values), levels)
    return list(dict.fromkeys(known[known >= 0].tolist()))


def level_order(values: pd.Series) -> tuple[str, ...]:
    """List the levels that a column has, from the one that the others are set against."""
    levels = factorise(values)[1]
    return tuple(levels[place] for place in _in_own_order(values, levels))


def warn_of_an_id(values: pd.Series, column: Column) -> None:
    if column.levels is not None:
        warn_of_distinct_levels(column, len(values))
    elif np.array_equal(amounts := numbers(values), np.floor(amounts)):
        warn_of_whole_numbers(column.name, len(pd.unique(amounts)), len(values), np.ptp(amounts))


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
    if count > 20 and (unique or _ID_NAME.fullmatch(name)):
        many = f"{count:,}" if over is None else f"over {over:,}"
        warn(
            f"Column {quoted(name)} looks like an ID, with {many} different whole numbers, but "
            "is read as an amount. If it is an ID, leave it out of the features."
        )


def _holds_numbers(values: pd.Series, levels: Sequence[str], counts: np.ndarray | None) -> bool:
    """Whether a column of text or objects is really numeric."""
    parsed = parsed_numbers(values)
    good = np.isfinite(parsed)
    if good.all():
        if not isinstance(values.iloc[0], str) or (parsed % 1).any():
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
    if dressed or measured or np.average(good, weights=counts) > 0.5:
        raise InputError(
            f"Column {quoted(values.name)} looks numeric, but has "
            f"{listing(values[~good].unique())} in {rows_named(values, ~good)}. Write plain "
            "numbers, such as 1234.5. If these are levels, make the column a category (on the "
            "command line, name it in --categorical)."
        )
    return False
