"""Whether successes in trials, whose likelihood was not named, scatter too much for a binomial.

A pilot logistic regression has every weight that the model will have, under a wide prior. Its
Pearson's χ² is set against the rows that it leaves spare, which is their number less the trace of
its hat matrix.
"""

import numpy as np
import scipy
from scipy.special import expit, logit, ndtr

from taskgrove.datasets._encoding import Design

_MOST_ROWS = 10_000  # that the pilot reads, a whole task at a time
_PRECISION, _FIXED_PRECISION = 0.25, 1e-4  # of a task's or a level's weight, and of any other
_STEPS = 8
_PROBES = 32  # random vectors, by which the trace is estimated
_LEAST_SPARE = 5.0
_NOTABLE = 1.25  # χ² over the spare rows. Standard errors are then a tenth too small
_CHANCE = 1e-3
_RAREST = 0.05  # successes or failures expected in a row, below which one alone would rule χ²


def _sample(design: Design) -> Design:
    design = design if design.multiplicity is None else design.take(design.multiplicity > 0)
    if len(design) <= _MOST_ROWS:
        return design
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(len(design)), rng.permutation(design.num_tasks)[design.task]))
    return design.take(order[:_MOST_ROWS])


def _columns(design: Design) -> tuple["scipy.sparse.csr_array", np.ndarray]:
    """Return the model's columns as one sparse matrix, with the prior's precision for each."""
    block = design.block
    varying = design.X[:, design.layout.varying_places(design.size)]
    size = varying.shape[1]

    def spread(values: np.ndarray, places: np.ndarray) -> "scipy.sparse.csr_array":
        rows = np.repeat(np.arange(len(design)), values.shape[1])
        present, columns = np.unique(places.ravel(), return_inverse=True)
        return scipy.sparse.csr_array(
            (values.ravel(), (rows, columns)), (len(design), len(present))
        )

    parts = [
        scipy.sparse.csr_array(np.hstack([design.X, block.basis])),
        spread(varying, size * design.task[:, None] + np.arange(size)),
        spread(block.level_columns, block.levels),
    ]
    columns = scipy.sparse.hstack(parts, "csr")
    return columns, np.where(
        np.arange(columns.shape[1]) < design.size, _FIXED_PRECISION, _PRECISION
    )


def excess_scatter(design: Design) -> float | None:
    """Return how many times the binomial's variance the rows have, if that is clearly too many."""
    design = _sample(design)
    y, trials, weights = design.y, design.trials, design.row_weights
    if trials is None or trials.max() < 2:
        return None
    columns, precisions = _columns(design)
    offset = 0.0 if design.offset is None else design.offset
    f = logit((y + 0.5) / (trials + 1))
    for _ in range(_STEPS):  # iteratively reweighted least squares
        variance = trials * expit(f) * expit(-f)
        information = columns.T @ (columns * (weights * variance)[:, None])
        matrix = scipy.sparse.csc_array(information + scipy.sparse.diags_array(precisions))
        solve = scipy.sparse.linalg.splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
        working = variance * (f - offset) + y - trials * expit(f)
        f += np.clip(columns @ solve(columns.T @ (weights * working)) + offset - f, -2, 2)

    roots = np.sqrt(weights * variance)[:, None]
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(y), _PROBES))
    leverage = (probes * roots * (columns @ solve(columns.T @ (roots * probes)))).mean(1)
    variance = trials * expit(f) * expit(-f)
    tells = (trials > 1) & (variance > _RAREST)
    spare = (weights - leverage)[tells].sum()
    if spare < _LEAST_SPARE:
        return None
    weights, variance = weights[tells], variance[tells]
    ratio = weights @ ((y - trials * expit(f))[tells] ** 2 / variance) / spare
    # A squared residual has the variance 2, and more where events are rare. The cube root of their
    # mean is nearly normal, as Wilson and Hilferty found.
    spread = np.average(2 + np.maximum(1 / variance - 6 / trials[tells], 0), weights=weights)
    error = np.sqrt(spread / spare) / 3
    is_clear = ndtr((1 - error**2 - np.cbrt(ratio)) / error) < _CHANCE
    return float(ratio) if is_clear and ratio > _NOTABLE else None
