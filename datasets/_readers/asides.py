"""Rows that are not data: units under the header, notes under the table, and totals."""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from taskgrove._core import listing, quoted, warn
from taskgrove.datasets._columns import distinct_values, is_number, parse, rows_named
from taskgrove.datasets._readers.arrow_cells import is_in_arrow

_MOST_NOTES = 20
_TOTAL = r"(grand |sub[- ]?)?total(s|e|es)?|sum|summe|gesamt|insgesamt|totaal|overall"
_MEAN = re.compile(r"(average|mean|avg\.?|mittelwert|moyenne):?", re.IGNORECASE)
_SUMMARY = re.compile(rf"({_TOTAL}|median|count):?|{_MEAN.pattern}", re.IGNORECASE)
_SUBTOTAL = re.compile(rf"({_TOTAL}):? .+|.+ ({_TOTAL}):?", re.IGNORECASE)


def _cells(rows: pd.DataFrame) -> np.ndarray:
    """Give some rows as objects. Where Arrow holds them, a null is NA without quotes."""
    return rows.to_numpy(object, na_value="NA")


def without_units(source: str, frame: pd.DataFrame, task: str | None) -> pd.DataFrame:
    """Leave out a first row that has no task and no number, and has words above numbers."""
    if len(frame) < 2:
        return frame
    first, second = _cells(frame.iloc[:2])
    units = [cell for cell, below in zip(first, second, strict=True) if cell and is_number(below)]
    if not units or any(map(is_number, first)) or any(first[frame.columns == task]):
        return frame
    where = f"{frame.index.name} {frame.index[0]}"
    warn(f"{source}: left out {where}, which seems to hold units: {listing(units)}.")
    return frame.iloc[1:]


def without_notes(source: str, frame: pd.DataFrame, used: np.ndarray) -> pd.DataFrame:
    """Leave out the last rows that hold one new piece of text, and so cannot be data."""
    end = len(frame)
    while end > max(1, len(frame) - _MOST_NOTES):
        last = _cells(frame.iloc[end - 1 : end])[0]
        filled = last != ""
        text = last[filled.argmax()]
        if filled.sum() > 1 or filled[used].all() or is_number(text):
            break
        if text in _cells(frame.iloc[: end - 1, [filled.argmax()]]):
            break
        end -= 1
    if end < len(frame):
        cells = _cells(frame.iloc[end:])
        where = _named(frame, np.arange(len(frame)) >= end)
        warn(
            f"{source}: left out {where}, a note under the table: {listing(cells[cells != ''], 2)}."
        )
    return frame.iloc[:end]


def without_totals(
    source: str, frame: pd.DataFrame, amounts: list[int], mark: str, task: str | None
) -> pd.DataFrame:
    """Leave out the rows that sum up others. The numbers decide: a task may be called Total."""
    suspects = _suspects(frame, task)
    if not suspects:
        return frame
    marked = np.unique(np.concatenate(list(suspects.values())))
    values = np.empty((len(frame), len(amounts)))
    for number, place in enumerate(amounts):
        values[:, number] = _amounts(frame.iloc[:, place], mark)
    everything = _Sums.of(np.delete(values, marked, axis=0))
    starts = dict(zip(marked, [0, *(marked[:-1] + 1)], strict=True))

    def sums_up(row: int, text: str) -> bool:
        blocks = (everything, _Sums.of(values[starts[row] : row]))
        return any(block.match(values[row], bool(_MEAN.fullmatch(text))) for block in blocks)

    totals = np.zeros(len(frame), bool)
    for text, rows in suspects.items():
        if all(sums_up(row, text) for row in rows):
            totals[rows] = True
        elif len(rows) == 1 and _SUMMARY.fullmatch(text):
            warn(
                f"{source}: {frame.index.name} {frame.index[rows[0]]} is marked {quoted(text)}, "
                "but is read as data. Remove it if it sums up other rows."
            )
    if totals.any():
        warn(f"{source}: left out {_named(frame, totals)}, with totals of other rows.")
    return frame[~totals]


def _amounts(cells: pd.Series, mark: str) -> np.ndarray:
    if cells.dtype == float:
        return cells.to_numpy()
    codes, distinct = distinct_values(cells)
    return np.append(parse(distinct, mark), np.nan)[codes]


def _may_mark_a_total(cell: object) -> bool:
    if not isinstance(cell, str) or cell.isdigit():
        return False
    return bool(_SUMMARY.fullmatch(cell) or (" " in cell and _SUBTOTAL.fullmatch(cell)))


def _suspects(frame: pd.DataFrame, task: str | None) -> dict[str, list[int]]:
    """The rows that may be totals, by the words that mark them."""
    found: dict[str, list[int]] = {}
    for _, cells in frame.items():
        if cells.dtype == float or is_in_arrow(cells):  # and so is known to hold numbers
            continue
        is_category = isinstance(cells.dtype, pd.CategoricalDtype)
        distinct = cells.dtype.categories.tolist() if is_category else pd.unique(cells.to_numpy())
        if words := list(filter(_may_mark_a_total, distinct)):
            rows = np.flatnonzero(cells.isin(words))
            for row, word in zip(rows.tolist(), cells.iloc[rows], strict=True):
                found.setdefault(word, []).append(row)
    # A total in any other language still stands last, under a task that is seen nowhere else.
    tasks = [cells.array for name, cells in frame.items() if name == task]
    last = len(frame) - 1
    unmarked = not any(last in rows for rows in found.values())
    if last >= 5 and unmarked and all((each[:-1] != each[-1]).all() for each in tasks):
        found[""] = [last]
    return found


class _Sums(NamedTuple):
    """What a block of rows comes to, in each column."""

    total: np.ndarray
    mean: np.ndarray
    largest: np.ndarray

    @classmethod
    def of(cls, block: np.ndarray) -> Self:
        known = np.isfinite(block)
        terms = np.where(known, block, 0)
        total = terms.sum(axis=0)
        return cls(total, total / np.maximum(known.sum(axis=0), 1), abs(terms).max(0, initial=0))

    def match(self, row: np.ndarray, means: bool) -> bool:
        """Whether a row's numbers are these, and could hardly be so by chance."""
        # What was added up may have had more digits than the file shows.
        is_total = abs(row - self.total) <= 2e-3 * abs(self.total)
        is_mean = abs(row - self.mean) <= 1e-2 * abs(self.mean)
        telling = (
            is_mean & (abs(row) < self.largest) if means else is_total & (abs(row) > self.largest)
        )
        return bool(telling.any() and (is_total | is_mean).sum() >= np.isfinite(row).sum() / 2)


def _named(frame: pd.DataFrame, chosen: np.ndarray) -> str:
    return rows_named(frame.index.to_series(), chosen)
