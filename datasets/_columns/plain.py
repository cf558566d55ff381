"""Columns that have been taken out of pandas, each of whose calls costs more than a small column.

A table is checked in many steps, and each asks the same few things of a column: its numbers, its
labels, its gaps. Each of those is worked out once. For a message, a column goes back to pandas.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from pandas.api import types

_ANY_LEVELS = pd.CategoricalDtype()  # the type of a column that is only taken for levels

_Found = TypeVar("_Found")


class PlainSeries:
    """A column's values, which never change, with what has been worked out from them.

    `array` is NumPy's, or one of pandas for a type that NumPy lacks. `index` names the rows.
    """

    __slots__ = "array", "dtype", "index", "known", "name"

    def __init__(self, array: Any, index: pd.Index, name: Hashable) -> None:
        self.array = array
        self.dtype = array.dtype
        self.index = index
        self.name = name
        self.known: dict[str, Any] = {}

    @classmethod
    def of(cls, values: "AnySeries") -> "PlainSeries":
        """Take a series out of pandas, without a copy."""
        if isinstance(values, cls):
            return values
        return cls(_array_of(values), values.index, values.name)

    def __len__(self) -> int:
        return len(self.array)

    @property
    def is_numeric(self) -> bool:
        """Whether its type is one of numbers or of booleans."""
        dtype = self.dtype
        return (
            dtype.kind in "fiubc" if isinstance(dtype, np.dtype) else types.is_numeric_dtype(dtype)
        )

    def _like(self, array: Any, index: pd.Index, name: Hashable) -> "PlainSeries":
        found = PlainSeries(array, index, name)
        found.dtype = self.dtype
        return found

    def rename(self, name: Hashable) -> "PlainSeries":
        """Give the same values another name. What is worked out for either then serves both."""
        return self if name == self.name else self._alias(name)

    def _alias(self, name: Hashable) -> "PlainSeries":
        found = self._like(self.array, self.index, name)
        found.known = self.known
        return found

    def as_levels(self) -> "PlainSeries":
        """Take the same values for levels, however they look, as a category's are."""
        if isinstance(self.dtype, pd.CategoricalDtype):
            return self
        found = self._alias(self.name)
        found.dtype = _ANY_LEVELS
        return found

    def take(self, rows: np.ndarray | slice, index: pd.Index | None = None) -> "PlainSeries":
        """Keep the rows at these places or under this mask, whose `index` may be known already."""
        return self._like(self.array[rows], self.index[rows] if index is None else index, self.name)

    def to_pandas(self) -> pd.Series:
        array = self.array
        values = pd.Series(array, self.index, array.dtype, self.name, copy=False)
        return as_category(values) if isinstance(self.dtype, pd.CategoricalDtype) else values


AnySeries: TypeAlias = pd.Series | PlainSeries


def _array_of(values: pd.Series) -> Any:
    dtype = values.dtype
    is_numpy = isinstance(dtype, np.dtype) and dtype.kind not in "mM"
    return values.values if is_numpy else values.array


def _column_at(frame: pd.DataFrame, place: int) -> pd.Series:
    """Take a column by its name where that is sure to find it, since `iloc` is slower."""
    name = frame.columns[place]
    return frame[name] if type(name) is str and frame.columns.is_unique else frame.iloc[:, place]


def as_category(values: pd.Series) -> pd.Series:
    """Make a column a category. One of lists is left, to be refused by name later."""
    if values.dtype == np.float16:  # which pandas cannot index
        values = values.astype(np.float32)
    try:
        return values.astype("category")
    except TypeError:
        return values


def in_pandas(values: AnySeries) -> pd.Series:
    return values.to_pandas() if isinstance(values, PlainSeries) else values


def once(read: Callable[[PlainSeries], _Found]) -> Callable[[AnySeries], _Found]:
    """Let a function of a column's values take any series, and run once for a plain one.

    What it returns is shared, and so must not be changed, nor depend on the column's name or on its
    being taken for levels.
    """

    name = read.__name__

    @wraps(read)
    def remembering(values: AnySeries) -> _Found:
        if type(values) is not PlainSeries:
            return read(PlainSeries.of(values))
        if name not in values.known:
            values.known[name] = read(values)
        return values.known[name]

    return remembering


@dataclass(frozen=True, eq=False)
class PlainFrame:
    """Columns of the same rows, by name."""

    series: Mapping[str, PlainSeries]
    index: pd.Index
    # The labels that a formula has made of them, by recipe.
    made: dict[Hashable, PlainSeries] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, frame: "AnyFrame") -> "PlainFrame":
        """Copy the columns of a frame of pandas, whose names are text and all differ."""
        if isinstance(frame, PlainFrame):
            return frame
        return cls.at(frame, {name: place for place, name in enumerate(names_of(frame))})

    @classmethod
    def at(cls, frame: "AnyFrame", places: Mapping[str, int]) -> "PlainFrame":
        """Take the columns at these places, under these names. Those of pandas are copied."""
        index = frame.index
        if isinstance(frame, PlainFrame):
            own = list(frame.series.values())
            return cls({name: own[place].rename(name) for name, place in places.items()}, index)
        arrays = {
            name: _array_of(_column_at(frame, place)).copy() for name, place in places.items()
        }
        return cls({name: PlainSeries(each, index, name) for name, each in arrays.items()}, index)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, name: Any) -> PlainSeries:
        return self.series[name]

    @property
    def columns(self) -> list[str]:
        return list(self.series)

    def items(self) -> Iterator[tuple[str, PlainSeries]]:
        return iter(self.series.items())

    def with_columns(self, columns: Iterable[PlainSeries]) -> "PlainFrame":
        """Add these columns, or put each in the place of the one that has its name."""
        return PlainFrame({**self.series, **{str(x.name): x for x in columns}}, self.index)

    def without(self, *names: str) -> "PlainFrame":
        return PlainFrame({k: x for k, x in self.series.items() if k not in names}, self.index)

    def take(self, rows: np.ndarray | slice) -> "PlainFrame":
        """Keep the rows at these places, or under this mask."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            if np.count_nonzero(rows) == len(self):
                return self
            rows = np.flatnonzero(rows)
        index = self.index[rows]
        return PlainFrame({name: x.take(rows, index) for name, x in self.series.items()}, index)

    @cached_property
    def in_pandas(self) -> pd.DataFrame:
        """The same columns as a frame of pandas."""
        # They are joined by position, since the index may repeat itself.
        columns = {name: x.to_pandas().reset_index(drop=True) for name, x in self.series.items()}
        return pd.DataFrame(columns, pd.RangeIndex(len(self))).set_axis(self.index)


AnyFrame: TypeAlias = pd.DataFrame | PlainFrame


def names_of(frame: AnyFrame) -> list[str]:
    """List a frame's columns, as text."""
    if isinstance(frame, PlainFrame):
        return frame.columns
    return list(map(str, frame.columns.tolist()))
