"""Each task's inputs, summed up for the kernels of `kernels`.

How much a column varies within and between tasks is estimated here, once, on the star.
"""

from typing import Any

import numpy as np
from scipy.special import chdtri, fdtri, logsumexp

from taskgrove._core import InputError, jax
from taskgrove.datasets._terms import SLOPES
from taskgrove.models._inputs.kernels import Belief, Inputs

# A column that differs between tasks no more than chance allows says nothing about the tree.
_SIGNIFICANCE = 0.01
_SILENT = 1e8
_LEAST_VARIANCE = 1e-4


def summarise_inputs(X: Any, task: Any, num_tasks: int) -> Inputs:
    if isinstance(X, jax.core.Tracer) or isinstance(task, jax.core.Tracer):
        raise InputError("inputs= needs the values of X and task, so do not trace them with jit.")
    continuous, discrete = _columns(np.asarray(X, float)[:, SLOPES])
    task = np.asarray(task)
    means, variances = np.zeros((2, num_tasks, len(continuous)))
    for c, values in enumerate(continuous):
        means[:, c], variances[:, c] = _task_means(values, task, num_tasks)

    width = max((marks.shape[1] for marks in discrete), default=0)
    levels = np.ones((num_tasks, len(discrete), width))
    shares = np.zeros((len(discrete), width))
    for g, marks in enumerate(discrete):
        counts = np.zeros((num_tasks, marks.shape[1]))
        np.add.at(counts, task, marks)
        shares[g, : marks.shape[1]] = marks.mean(0)
        levels[:, g, : marks.shape[1]] = _favoured_levels(counts)
    return Inputs(Belief(means, variances, levels), shares)


def tell_tasks_apart(inputs: Inputs) -> bool:
    return bool(np.any(inputs.leaves.mean) or np.any(inputs.leaves.levels != 1))


def _columns(X: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The continuous columns, and each discrete one as a one-hot matrix.

    A column of two values is discrete. A run of them with just one high in each row is one column.
    """
    low = X.min(0, initial=np.inf)
    high = X.max(0, initial=-np.inf)
    varies = high - low > 1e-9
    marks = high == X
    two_valued = varies & (marks | (low == X)).all(0)
    discrete = []
    start = 0
    while start < X.shape[1]:
        stop = start
        taken = np.zeros(len(X), bool)
        while stop < X.shape[1] and two_valued[stop] and not (taken & marks[:, stop]).any():
            taken = taken | marks[:, stop]
            stop = stop + 1
        if stop > start and taken.all():
            discrete.append(marks[:, start:stop])
            start = stop
            continue
        if two_valued[start]:
            discrete.append(np.column_stack([~marks[:, start], marks[:, start]]))
        start += 1
    return list(X.T[varies & ~two_valued]), discrete


def _task_means(values: np.ndarray, task: np.ndarray, count: int) -> tuple[Any, Any]:
    """Each task's mean and its sampling variance, in units of the sd between tasks."""
    rows = np.bincount(task, minlength=count)
    means = np.bincount(task, values - values.mean(), count) / np.maximum(rows, 1)
    tasks = np.count_nonzero(rows)
    total = len(values)
    if tasks < 2:
        return 0.0, _SILENT
    within = np.square(values - values.mean() - means[task]).sum() / max(total - tasks, 1)
    among = rows @ means**2 / (tasks - 1)
    if among <= within * fdtri(tasks - 1, max(total - tasks, 1), 1 - _SIGNIFICANCE):
        return 0.0, _SILENT
    between = (among - within) * (tasks - 1) / (total - rows @ rows / total)
    variances = np.maximum(within / between / np.maximum(rows, 1), _LEAST_VARIANCE)
    return means / np.sqrt(between), np.where(rows, variances, _SILENT)


def _favoured_levels(counts: np.ndarray) -> np.ndarray:
    """p(a task's rows | its favoured level). A row is one more mutation away from that level: it
    keeps the level with some probability, and is otherwise drawn from the shares."""
    shares = counts.sum(0) / counts.sum()
    kept = np.linspace(0.01, 0.99, 50)[:, None, None]
    gains = counts * np.log1p(kept / (1 - kept) / shares)
    gains += counts.sum(1, keepdims=True) * np.log1p(-kept)
    totals = logsumexp(gains, axis=2, b=shares, keepdims=True)
    best = np.argmax(totals.sum((1, 2)))
    if 2 * totals[best].sum() <= chdtri(1, _SIGNIFICANCE):
        return np.ones_like(counts)
    return np.exp(gains[best] - totals[best])
