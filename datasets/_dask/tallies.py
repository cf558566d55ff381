"""Summaries of a part of a column, which merge into those of the whole."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove.datasets._columns import FIRST_SEEN, in_order, label, to_spell


class Moments(NamedTuple):
    """The sd is kept, not a sum of squares, which would cancel or overflow."""

    rows: float = 0
    mean: float = 0.0
    sd: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    between: bool = False  # whether any value is neither the least nor the greatest

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        if not len(values):
            return cls()
        low = float(values.min())
        high = float(values.max())
        middle = low / 2 + high / 2
        reach = high / 2 - low / 2 or 1.0
        shrunk = (values - middle) / reach
        between = ((values > low) & (values < high)).any()
        centre = float(np.average(shrunk, weights=weights))
        sd = reach * math.sqrt(np.average(np.square(shrunk - centre), weights=weights))
        rows = len(values) if weights is None else float(weights.sum())
        return cls(rows, middle + reach * centre, sd, low, high, bool(between))

    def merge(self, other: "Moments") -> "Moments":
        if not self.rows or not other.rows:
            return self if self.rows else other
        rows = self.rows + other.rows
        ends = {self.low, self.high, other.low, other.high}
        own = self.rows / rows
        share = other.rows / rows
        half_gap = other.mean / 2 - self.mean / 2
        apart = 2 * math.sqrt(own * share) * half_gap
        sd = math.hypot(math.sqrt(own) * self.sd, math.sqrt(share) * other.sd, apart)
        mean = self.mean + share * half_gap + share * half_gap
        between = self.between or other.between or len(ends) > 2
        return Moments(rows, mean, sd, min(ends), max(ends), between)

    @property
    def constant(self) -> bool:
        return bool(self.high - self.low <= 4 * np.spacing(self._size))

    @property
    def _size(self) -> float:
        return max(abs(self.low), abs(self.high)) or 1.0

    def centre_and_unit(self) -> tuple[float, float]:
        """What `scaling_of` finds from the values themselves."""
        if self.constant:
            return self.low, self._size
        return self.mean, self.sd if self.between else (self.high - self.low) / 2


class Entry(NamedTuple):
    value: Any  # as it first stands in the table
    place: str  # where that is
    rows: int
    labelled: int  # how many of the rows have a target


class Tally(NamedTuple):
    """The rows of each label, in the table's order, for up to `most` labels."""

    entries: dict[str, Entry]
    most: int
    complete: bool = True
    repeats: bool = False  # whether any label was seen twice

    @classmethod
    def of(cls, values: pd.Series, labelled: np.ndarray, partition: str, most: int) -> "Tally":
        """Of values with no gaps."""
        codes, distinct = pd.factorize(values)
        # Codes are given in order, so each first stands where their running maximum reaches it.
        firsts = np.searchsorted(np.maximum.accumulate(codes), np.arange(min(len(distinct), most)))
        kept = to_spell(distinct[:most])
        counts = (np.bincount(codes, by)[:most].astype(int).tolist() for by in (None, labelled))
        entries: dict[str, Entry] = {}
        for value, row, *count in zip(kept, values.index[firsts], *counts, strict=True):
            _add(entries, label(value), Entry(value, f"row {row} of {partition}", *count))
        return cls(entries, most, len(distinct) <= most, len(distinct) < len(values))

    def merge(self, other: "Tally") -> "Tally":
        entries = dict(self.entries)
        for text, entry in other.entries.items():
            if text in entries or len(entries) < self.most:
                _add(entries, text, entry)
        complete = self.complete and other.complete and other.entries.keys() <= entries.keys()
        repeats = self.repeats or other.repeats or not self.entries.keys().isdisjoint(other.entries)
        return Tally(entries, self.most, complete, repeats)

    @property
    def labels(self) -> tuple[str, ...]:
        return in_order(self.entries)

    @property
    def counts(self) -> np.ndarray:
        """The rows of each of `series`."""
        return np.array([entry.rows for entry in self.entries.values()])

    def series(self, name: str) -> pd.Series:
        """One value a label, for the checks that read a column."""
        places = pd.Index([entry.place for entry in self.entries.values()], name=FIRST_SEEN)
        return pd.Series([entry.value for entry in self.entries.values()], places, object, name)


def _add(entries: dict[str, Entry], text: str, entry: Entry) -> None:
    old = entries.get(text)
    if old is not None:
        entry = old._replace(rows=old.rows + entry.rows, labelled=old.labelled + entry.labelled)
    entries[text] = entry
