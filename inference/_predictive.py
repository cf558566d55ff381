"""Predictions from a `Posterior`, in standardised units. NumPy only, so nothing is compiled."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize.elementwise import find_root
from scipy.special import expit, ndtr, ndtri

from taskgrove.inference._posterior import Posterior
from taskgrove.inference._sigmoid import expected_sigmoid

_CHUNK = 8192


def _linear_predictors(
    posterior: Posterior, X: Float[np.ndarray, "N D"], task: Int[np.ndarray, " N"]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For a chunk of rows at a time: their numbers, and the component means and the variance of
    f = x·w. Task -1 is a new task."""
    order = np.argsort(task, kind="stable")
    for start in range(0, len(order), _CHUNK):
        rows = order[start : start + _CHUNK]
        means = np.empty((len(rows), len(posterior.weights.means)))
        variance = np.empty(len(rows))
        codes, firsts = np.unique(task[rows], return_index=True)
        for code, first, end in zip(codes, firsts, [*firsts[1:], len(rows)], strict=True):
            mixture, x = posterior.new_task if code < 0 else posterior.weights, X[rows[first:end]]
            means[first:end] = x @ mixture.means[:, code].T
            variance[first:end] = (x @ mixture.covariance[code] * x).sum(1)
        yield rows, means, np.maximum(variance, 0)


def mean(posterior: Posterior, X: np.ndarray, task: np.ndarray, likelihood: str) -> np.ndarray:
    """The posterior mean of y."""
    result = np.empty(len(X))
    for rows, means, variance in _linear_predictors(posterior, X, task):
        if likelihood == "logistic":
            means = expected_sigmoid(means, variance[:, None])
        result[rows] = means.mean(1)
    if likelihood == "logistic":
        # Rounding to 0 or 1 would claim certainty, and make a log loss infinite.
        return np.clip(result, np.finfo(float).tiny, 1 - np.finfo(float).eps)
    return result


def interval(
    posterior: Posterior, X: np.ndarray, task: np.ndarray, likelihood: str, prob: float
) -> np.ndarray:
    """The central interval for a new y if Gaussian, and for the probability if logistic."""
    result, tail = np.empty((len(X), 2)), (1 - prob) / 2
    for rows, means, variance in _linear_predictors(posterior, X, task):
        sd = np.sqrt(np.maximum(variance + posterior.noise[task[rows]] ** 2, 1e-24))
        result[rows, 0] = _quantile(means, sd, tail)
        result[rows, 1] = -_quantile(-means, sd, tail)
    return expit(result) if likelihood == "logistic" else result


def _quantile(means: Float[np.ndarray, "N C"], sd: np.ndarray, level: float) -> np.ndarray:
    """A quantile of each row's equal mixture of Gaussians."""
    least = means.min(1)
    offsets, z = (means - least[:, None]) / sd[:, None], ndtri(level)
    if not offsets.any():
        return least + z * sd

    def excess(x: np.ndarray, row: np.ndarray) -> np.ndarray:
        return ndtr(x[:, None] - offsets[row]).mean(1) - level

    # The mixture's quantile lies between its components' least and greatest.
    bracket = (np.full(len(sd), z - 0.01), z + offsets.max(1) + 0.01)
    found = find_root(excess, bracket, args=(np.arange(len(sd)),), tolerances={"xatol": 1e-9})
    return least + found.x * sd
