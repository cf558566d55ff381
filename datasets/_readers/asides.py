"""Rows that are not data: units under the header, notes under the table, and totals."""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from taskgrove._core import listing, quoted, warn
from taskgrove.datasets._columns import is_number, parse, rows_named

_MOST_NOTES = 20
_TOTAL = r"(grand |sub[- ]?)?total(s|e|es)?|sum|summe|gesamt|insgesamt|totaal|overall"
_MEAN = re.compile(r"(average|mean|avg\.?|mittelwert|moyenne):?", re.IGNORECASE)
_SUMMARY = re.compile(rf"({_TOTAL}|median|count):?|{_MEAN.pattern}", re.IGNORECASE)
_SUBTOTAL = re.compile(rf"({_TOTAL}):? .+|.+ ({_TOTAL}):?", re.IGNORECASE)


def without_units(source: str, frame: pd.DataFrame, task: str | None) -> pd.DataFrame:
    """Leave out a first row that has no task and no number, and has words above numbers."""
    if len(frame) < 2:
        return frame
    first, second = frame.iloc[:2].to_numpy()
    units = [cell for cell, below in zip(first, second, strict=True) if cell and is_number(below)]
    if not units or any(map(is_number, first)) or any(first[frame.columns == task]):
        return frame
    where = f"{frame.index.name} {frame.index[0]}"
    warn(f"{source}: left out {where}, which seems to hold units: {listing(units)}.")
    return frame.iloc[1:]


def without_notes(source: str, frame: pd.DataFrame, used: np.ndarray) -> pd.DataFrame:
    """Leave out the last rows that hold one new piece of text, and so cannot be data."""
    cells = frame.to_numpy()
    end = len(frame)
    while end > max(1, len(frame) - _MOST_NOTES):
        filled = cells[end - 1] != ""
        *above, text = cells[:end, filled.argmax()]
        if filled.sum() > 1 or filled[used].all() or is_number(text) or text in above:
            break
        end -= 1
    notes = np.arange(len(frame)) >= end
    if notes.any():
        texts = listing(cells[notes][cells[notes] != ""], 2)
        warn(f"{source}: left out {_named(frame, notes)}, a note under the table: {texts}.")
    return frame.iloc[:end]


def without_totals(
    source: str, frame: pd.DataFrame, amounts: np.ndarray, mark: str, task: str | None
) -> pd.DataFrame:
    """Leave out the rows that sum up others. The numbers decide: a task may be called Total."""
    suspects = _suspects(frame, task)
    if not suspects:
        return frame.copy()
    marked = np.unique(np.concatenate(list(suspects.values())))
    values = parse(frame.iloc[:, amounts].to_numpy().ravel(), mark).reshape(len(frame), -1)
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
    return frame[~totals].copy()


def _suspects(frame: pd.DataFrame, task: str | None) -> dict[str, list[int]]:
    """The rows that may be totals, by the words that mark them."""
    found: dict[str, list[int]] = {}
    for column in frame.to_numpy().T:
        texts = (cell for cell in pd.unique(column) if isinstance(cell, str))
        words = {t for t in texts if _SUMMARY.fullmatch(t) or _SUBTOTAL.fullmatch(t)}
        if words:
            for row, cell in enumerate(column):
                if cell in words:
                    found.setdefault(cell, []).append(row)
    # A total in any other language still stands last, under a task that is seen nowhere else.
    tasks = frame.loc[:, frame.columns == task].to_numpy()
    last = len(frame) - 1
    unmarked = not any(last in rows for rows in found.values())
    if last >= 5 and unmarked and (tasks[:-1] != tasks[-1]).all():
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
