"""Whether a target whose likelihood was not named holds counts."""

import numpy as np

from taskgrove._core import quoted
from taskgrove.datasets._encoding import Rows, Target, counted, is_named_a_log, rows_by_task
from taskgrove.datasets._families import not_counts

_LARGEST_LOG = 50.0
_FIRST_ROWS = 100  # which show most amounts to be no counts
_ERRORS = 2.0  # standard errors, to the end of a mean's interval


def reason_for_counts(labelled: Rows, target: Target) -> str | None:
    """Why the target is to be taken for counts, as a clause, or None if it is not."""
    if not target.may_be_counts:
        return None
    rows = counted(labelled)
    if not_counts(rows.y[:_FIRST_ROWS]).any() or not_counts(rows.y).any() or rows.y.max() >= 2**53:
        return None
    weights = rows.row_weights
    if rows.offset is not None:
        name = str(target.extras.offset)
        is_log = is_named_a_log(name) or _acts_as_a_log(rows.offset, rows.y, weights)
        return f"its offset {quoted(name)} is a log" if is_log else None
    # Amounts that are rounded to tens, or scores that go up in twos, count nothing.
    if np.gcd.reduce(rows.y.round().astype(np.int64)) > 1:
        return None
    parts = rows_by_task(rows.task, 0) if target.outcomes else [np.arange(len(rows))]
    is_skewed = all(_sd_passes_mean(rows.y[at], weights[at]) for at in parts if len(at))
    if is_skewed and _gaussian_goes_below_zero(rows, weights):
        return "its sd is above its mean, so that a Gaussian would put means below zero"
    return None


def _variance(values: np.ndarray, weights: np.ndarray) -> float:
    deviations = values - np.average(values, weights=weights)
    return float(np.average(np.square(deviations), weights=weights))


def _sd_passes_mean(y: np.ndarray, weights: np.ndarray) -> bool:
    return bool(_variance(y, weights) > np.average(y, weights=weights) ** 2)


def _acts_as_a_log(offset: np.ndarray, y: np.ndarray, weights: np.ndarray) -> bool:
    """Whether y ≈ rate · exp(offset) leaves less unexplained than y ≈ constant + offset."""
    if np.abs(offset).max() > _LARGEST_LOG or not np.ptp(offset):
        return False
    exposure = np.exp(offset)
    expected = exposure * (weights @ y) / (weights @ exposure)
    return _variance(y - expected, weights) < _variance(y - offset, weights)


def _level_means(values: np.ndarray, level: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the mean over the rows of its level."""
    return np.bincount(level, weights * values)[level] / np.bincount(level, weights)[level]


def least_squares_residuals(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What a weighted regression on these columns leaves of y. They may be collinear."""
    X = X / np.maximum(np.abs(X).max(0), 1e-300)
    weighted = X.T * weights
    return y - X @ np.linalg.lstsq(weighted @ X, weighted @ y, rcond=1e-12)[0]


def _gaussian_goes_below_zero(rows: Rows, weights: np.ndarray) -> bool:
    """Whether least squares, with an intercept for each task and level, gives some row a mean
    whose interval reaches below zero."""
    within = np.column_stack([rows.y, rows.X])
    for column in within.T:
        column -= _level_means(column, rows.task, weights)
    residuals = least_squares_residuals(within[:, 1:], within[:, 0], weights)
    for level in () if rows.levels is None else rows.levels.T:
        residuals = residuals - _level_means(residuals, level, weights)
    errors = np.sqrt(_variance(residuals, weights) / np.bincount(rows.task, weights)[rows.task])
    return bool((rows.y - residuals - _ERRORS * errors).min() <= 0)
