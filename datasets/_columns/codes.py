"""Codes for a missing value: those that the user names, and those that a column gives away."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing, quoted, suggestion
from taskgrove.datasets._columns.columns import as_number, parsed_numbers
from taskgrove.datasets._columns.headers import spellings
from taskgrove.datasets._columns.labels import distinct_values, factorise, label
from taskgrove.datasets._columns.outliers import MOST_AT_AN_END, Extremes, extremes_of
from taskgrove.datasets._columns.plain import AnyFrame, PlainFrame, PlainSeries

# Under this key of its `attrs`, a file's frame lists the columns of labels that held a bare NA.
HELD_BARE_NA = "held a bare NA"
IF_REAL = "If such values are real, read the table with na=[] (on the command line, --na '')."
_USUAL_CODE = re.compile(r"-9|-?(9{2,}(\.9+)?|9+[78]|8{2,}|7{3,})")
_LEAST_CODE = 8  # in size, below which that pattern need not be tried
_MANY_NINES = re.compile(r"-?9{3,}(\.9+)?|-99(\.9+)?")  # which few real values happen to be
# The least gap from the other values, as a multiple of their range.
_GAP_TO_A_CODE = 2.0
_GAP_TO_MANY_NINES = 0.5
_LEAST_REPEATS = 3  # of -9, where it is near the other values but the only one below zero

_Frame = TypeVar("_Frame", pd.DataFrame, PlainFrame)


@dataclass(frozen=True)
class Codes:
    """What means missing in a table's columns, besides an empty cell."""

    # As the user named them. A column for which none are named, not even [], is searched.
    everywhere: tuple[str, ...] | None = None
    by_column: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # What the search found: codes, and round numbers between which the other values lie.
    found: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    ranges: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # a sentence for each choice that the user did not make

    @classmethod
    def of(cls, na: Any) -> Self:
        """Read a user's `na=`, which is one code, a list, or a dict of those by column."""
        if isinstance(na, cls):
            return na
        if isinstance(na, Mapping):
            return cls(by_column={str(name): _listed(codes) for name, codes in na.items()})
        return cls(None if na is None else _listed(na))

    def named(self, column: str) -> tuple[str, ...] | None:
        """The user's codes for a column, or None where the defaults hold."""
        if not self.by_column:
            return self.everywhere
        names = spellings(self.by_column, [column])
        return dict(zip(names, self.by_column.values(), strict=True)).get(column, self.everywhere)

    def check_columns(self, columns: Iterable[object]) -> None:
        """Refuse codes for a column that the table lacks."""
        if not self.by_column:
            return
        present = spellings(columns, self.by_column)
        for name in self.by_column.keys() - present:
            raise InputError(
                f"na= names {quoted(name)}, which is no column in use. {suggestion(name, present)}"
            )

    def masked(self, frame: _Frame) -> _Frame:
        """The frame, with a gap in place of each code."""
        if not (self.everywhere or self.by_column or self.found):
            return frame
        if isinstance(frame, PlainFrame):
            return PlainFrame.of(self.masked(frame.in_pandas))
        frame = frame.copy(deep=False)
        for place, name in enumerate(map(str, frame.columns)):
            values = frame.iloc[:, place]
            coded = are_among(values, self.named(name) or ())
            if name in self.found:
                coded |= np.isin(parsed_numbers(values), self.found[name])
            if coded.any():
                # As floats, long IDs would merge.
                wide = values.astype("Int64") if values.dtype.kind == "i" else values
                frame.isetitem(place, wide.mask(coded))
        return frame

    def searched(self, frame: AnyFrame, labels: Iterable[str] = ()) -> Self:
        """Add what the frame's numbers give away. The columns in `labels` hold no amounts."""
        extremes = {}
        for name, values in frame.items():
            if name not in labels and self.named(str(name)) is None:
                extremes[str(name)] = _extremes_of_amounts(PlainSeries.of(values))
        return self.with_found(extremes) if extremes else self

    def with_found(self, columns: Mapping[str, Extremes]) -> Self:
        """Add the codes among these columns' least and greatest values."""
        found, ranges, notes = dict(self.found), dict(self.ranges), list(self.notes)
        for name, extremes in columns.items():
            if self.named(name) is not None or not extremes.counts:
                continue
            # New rows are judged beside the training rows, since they may be few.
            known = self.ranges.get(name, ())
            if known:
                extremes = extremes.merge(Extremes(dict.fromkeys(known, 0)))
            codes = _codes_among(extremes, known)
            rest = [value for value in extremes.counts if value not in codes]
            ranges[name] = _round_range(rest[0], rest[-1])
            if codes:
                found[name] = tuple(dict.fromkeys([*found.get(name, ()), *codes]))
                notes.append(
                    f"In {quoted(name)}, {' or '.join(map(_written, codes))} is taken to mean "
                    f"missing, since the other values lie from {rest[0]:.6g} to {rest[-1]:.6g}."
                )
        return replace(self, found=found, ranges=ranges, notes=tuple(notes))

    def with_bare_na(self, frame: object) -> Self:
        """Add a note, if the file that the frame was read from had a bare NA among labels."""
        names = frame.attrs.get(HELD_BARE_NA) if isinstance(frame, pd.DataFrame) else None
        if not names:
            return self
        note = f"In {listing(names)}, NA without quotes is taken to mean missing, as R writes it."
        return replace(self, notes=(*self.notes, note))

    def without_notes(self) -> Self:
        """Return what a fit keeps, once the user has been told."""
        return replace(self, notes=()) if self.notes else self

    @property
    def explanation(self) -> str:
        """What a message about gaps adds, where some of them were not empty cells."""
        return " ".join(["", *self.notes, IF_REAL]) if self.notes else ""


NO_CODES = Codes(())


def are_among(values: pd.Series, codes: tuple[str, ...]) -> np.ndarray:
    """Which cells are one of these codes, which are spelled as labels are."""
    if codes and values.dtype.kind in "iuf":
        numbers = parsed_numbers(pd.Series(codes, dtype=object))
        own = numbers.astype(np.float32) if values.dtype == np.float32 else numbers
        return np.isin(parsed_numbers(values), own)
    if codes:
        with suppress(TypeError):  # a column of lists is refused by name later
            places, labels = factorise(values)
            return np.isin(places, [place for place, x in enumerate(labels) if x in codes])
    return np.zeros(len(values), bool)


def _listed(codes: Any) -> tuple[str, ...]:
    given = [codes] if np.isscalar(codes) else codes
    if isinstance(codes, bool) or not isinstance(given, Iterable):
        raise InputError(
            f"na takes a list of the codes that mean missing, or [] for none, not {codes!r}."
        )
    return tuple(map(label, given))


def _extremes_of_amounts(values: PlainSeries) -> Extremes:
    """Find the extremes of a column's finite numbers. One that holds levels has none."""
    if values.dtype.kind in "iuf":
        return extremes_of(values)
    if types.is_string_dtype(values.dtype):
        with suppress(TypeError):
            codes, distinct = distinct_values(values)
            if len(distinct) and math.isnan(as_number(distinct[0])):  # as in any column of words
                return Extremes({})
            parsed = parsed_numbers(values)[codes >= 0]
            is_text = types.infer_dtype(values.array) == "string"
            # Whole numbers that are written as text are levels.
            if np.isfinite(parsed).all() and (not is_text or (parsed % 1).any()):
                return extremes_of(values)
    return Extremes({})


def _written(value: float) -> str:
    """A number as it was typed, though it may have been held in single precision."""
    is_single = not value.is_integer() and float(np.float32(value)) == value
    return f"{value:.7g}" if is_single else f"{value:.12g}"


def _is_usual(value: float) -> bool:
    return abs(value) > _LEAST_CODE and bool(_USUAL_CODE.fullmatch(_written(value)))


def _codes_among(extremes: Extremes, real: tuple[float, ...]) -> tuple[float, ...]:
    """Take from the ends as many usual codes as are far from all the values that remain. Those in
    `real` stay."""
    values = list(extremes.counts)
    if len(values) < 3 or not (_is_usual(values[0]) or _is_usual(values[-1])):
        return ()
    usual = set(filter(_is_usual, values)) - set(real)
    found: tuple[float, ...] = ()
    for low, high in product(range(MOST_AT_AN_END + 1), repeat=2) if usual else ():
        rest = values[low : max(len(values) - high, 0)]
        taken = tuple(value for value in values if value not in rest)
        if len(rest) > 1 and usual.issuperset(taken):
            are_far = all(_is_far(x, extremes.counts[x], rest[0], rest[-1]) for x in taken)
            found = max(found, taken, key=len) if are_far else found
    return found


def _is_far(code: float, rows: int, low: float, high: float) -> bool:
    """Whether a usual code stands apart from other values that lie from `low` to `high`."""
    has_many_nines = bool(_MANY_NINES.fullmatch(_written(code)))
    if code < 0 <= low and (has_many_nines or (code == -9 and rows >= _LEAST_REPEATS)):
        return True
    gap = max(low - code, code - high) / (high - low)
    return gap > (_GAP_TO_MANY_NINES if has_many_nines else _GAP_TO_A_CODE)


def _round_range(low: float, high: float) -> tuple[float, ...]:
    """Round outwards, so that a saved fit holds no row's own value."""
    if not 1e-300 < high - low < 1e300:
        return ()
    step = 10.0 ** math.floor(math.log10(high - low))
    return math.floor(low / step) * step, math.ceil(high / step) * step
