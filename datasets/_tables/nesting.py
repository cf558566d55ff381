"""Labels that are reused inside another column's levels, as casks a, b and c are in each batch."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from taskgrove._core import quoted
from taskgrove.datasets._encoding import Rows, Schema, counted
from taskgrove.datasets._tables.counts import least_squares_residuals

_EVERYWHERE = 0.8  # the share of one column's levels in which a label of the other must recur
_PAIRS_DIFFER = 1e-4  # p-values
_LEVELS_DIFFER = 0.01
_SWEEPS = 20


class _Cells(NamedTuple):
    """The pairs of two columns' levels that have rows."""

    of_row: np.ndarray
    first: np.ndarray  # each pair's level in the first column
    second: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray) -> "_Cells":
        count = second.max() + 1
        of_row, pairs = pd.factorize(first * count + second)
        return cls(of_row, *(pd.factorize(each)[0] for each in np.divmod(pairs, count)))


def _recurs(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether one inner label is found in nearly every outer level."""
    return bool(np.bincount(inner).max() >= max(_EVERYWHERE * (outer.max() + 1), 2))


def _left_by(means: np.ndarray, *columns: np.ndarray) -> float:
    """The sum of squares that these columns' additive effects leave, by backfitting."""
    for _ in range(_SWEEPS):
        for level in columns:
            means = means - (np.bincount(level, means) / np.bincount(level))[level]
    return float(means @ means)


def _p_value(squares: float, freedom: int, error: float, error_freedom: int) -> float:
    """The tail of the F ratio of two mean squares."""
    ratio = max(squares, 0) / freedom / max(error / error_freedom, 1e-300)
    return float(fdtrc(freedom, error_freedom, ratio))


def _inner_column(cells: _Cells, residuals: np.ndarray) -> int | None:
    """Which of the two columns, 0 or 1, the rows say is nested in the other.

    By an analysis of variance of the pairs' means: the pairs differ by more than the rows within
    them explain, and the inner labels by no more than the pairs explain.
    """
    columns = cells.first, cells.second
    counts = [int(each.max()) + 1 for each in columns]
    sizes = np.bincount(cells.of_row)
    pair_freedom = len(sizes) - sum(counts) + 1
    row_freedom = len(residuals) - len(sizes)
    if min(pair_freedom, row_freedom) < 1:
        return None
    means = np.bincount(cells.of_row, residuals) / sizes
    noise = np.square(residuals - means[cells.of_row]).sum() * np.mean(1 / sizes)
    pairs = _left_by(means, *columns)
    if pairs < 1e-12 or _p_value(pairs, pair_freedom, noise, row_freedom) > _PAIRS_DIFFER:
        return None
    for inner in np.argsort(counts, kind="stable").tolist():  # reused labels are mostly the fewer
        outer = columns[1 - inner]
        own = _left_by(means, outer) - pairs
        is_idle = _p_value(own, counts[inner] - 1, pairs, pair_freedom) > _LEVELS_DIFFER
        if is_idle and _recurs(columns[inner], outer):
            return inner
    return None


def _residuals(rows: Rows, schema: Schema) -> np.ndarray:
    """The target as a share or a rate, standardised, less what the features explain."""
    y = rows.net if schema.target.is_continuous else rows.y
    if rows.trials is not None:
        y = y / rows.trials
    elif rows.offset is not None and not (schema.target.is_continuous or schema.target.is_binary):
        y = y * np.exp(-rows.offset)
    if not (schema.target.is_continuous or schema.target.ratings):
        y = np.sqrt(y)  # which evens the scatter of counts
    y = (y - y.mean()) / (np.ptp(y) or 1.0)
    return least_squares_residuals(rows.X - rows.X.mean(0), y, np.ones(len(y)))


def on_nesting(labelled: Rows, schema: Schema) -> tuple[str, ...]:
    """Warn of each two columns of labels that are fitted as crossed, but look nested."""
    if labelled.levels is None or schema.target.outcomes:
        return ()
    rows = counted(labelled)
    assert rows.levels is not None
    names = [schema.task_column, *(each.name for each in schema.structure.groupings)]
    codes = dict(zip(names, [rows.task, *rows.levels.T], strict=True))
    found = []
    for pair in combinations(names, 2):
        cells = _Cells.of(*(codes[name] for name in pair))
        if not (_recurs(cells.first, cells.second) or _recurs(cells.second, cells.first)):
            continue
        # A column whose every level lies within one pair already gives the pairs their effects.
        if any(_lies_within(level, cells.of_row) for level in codes.values()):
            continue
        inner = _inner_column(cells, _residuals(rows, schema))
        if inner is not None:
            found.append(_advice(pair[inner], pair[1 - inner]))
    return tuple(found)


def _lies_within(level: np.ndarray, cell: np.ndarray) -> bool:
    one_cell = np.zeros(level.max() + 1, int)
    one_cell[level] = cell
    return bool((one_cell[level] == cell).all())


def _advice(inner: str, outer: str) -> str:
    a, b = (
        x if x.replace(".", "_").replace(":", "_").isidentifier() else f"`{x}`"
        for x in (outer, inner)
    )
    return (
        f"{quoted(inner)} looks nested in {quoted(outer)}: its labels recur in every level of "
        f"{quoted(outer)}, but the rows say that a label means something else in each. They are "
        f"fitted as crossed, which gives wrong variances and intervals. Write (1 | {a}/{b}), which "
        f"is (1 | {a}) + (1 | {a}:{b}). Without a formula, join the two labels in one column."
    )
