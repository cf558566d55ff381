"""Predictions from a `Posterior`, in standardised units. NumPy only, so nothing is compiled."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize.elementwise import find_root
from scipy.special import expit, logsumexp, ndtr, ndtri

from taskgrove.inference._posterior import Posterior
from taskgrove.inference._sigmoid import expected_sigmoid

_MOST_VALUES = 600_000  # rows times components, in one chunk


def _linear_predictors(
    posterior: Posterior, X: Float[np.ndarray, "N D"], task: Int[np.ndarray, " N"]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For a chunk of rows at a time: their numbers, and the component means and the variance of
    f = x·w. Task -1 is a new task."""
    order, components = np.argsort(task, kind="stable"), len(posterior.weights.means)
    chunk = max(_MOST_VALUES // components, 1)
    for start in range(0, len(order), chunk):
        rows = order[start : start + chunk]
        means, variance = np.empty((len(rows), components)), np.empty(len(rows))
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
            means = expected_sigmoid(means, variance[:, None]) if variance.any() else expit(means)
        result[rows] = means.mean(1)
    if likelihood == "logistic":
        # Rounding to 0 or 1 would claim certainty, and make a log loss infinite.
        return np.clip(result, np.finfo(float).tiny, 1 - np.finfo(float).eps)
    return result


def _with_noise(posterior: Posterior, variance: np.ndarray, task: np.ndarray) -> np.ndarray:
    return variance[:, None] + np.atleast_2d(posterior.noise)[:, task].T ** 2


def _standardised(
    posterior: Posterior, X: np.ndarray, task: np.ndarray, y: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For a chunk of rows: their numbers, and each component's z and sd for a continuous y."""
    for rows, means, variance in _linear_predictors(posterior, X, task):
        sds = np.sqrt(np.maximum(_with_noise(posterior, variance, task[rows]), 1e-24))
        yield rows, (y[rows, None] - means) / sds, sds


def log_density(posterior: Posterior, X: np.ndarray, task: np.ndarray, y: np.ndarray) -> np.ndarray:
    result = np.empty(len(X))
    for rows, z, sds in _standardised(posterior, X, task, y):
        result[rows] = logsumexp(-(z**2) / 2 - np.log(sds * np.sqrt(2 * np.pi) * z.shape[1]), 1)
    return result


def cdf(posterior: Posterior, X: np.ndarray, task: np.ndarray, y: np.ndarray) -> np.ndarray:
    result = np.empty(len(X))
    for rows, z, _ in _standardised(posterior, X, task, y):
        result[rows] = ndtr(z).mean(1)
    return result


def interval(
    posterior: Posterior, X: np.ndarray, task: np.ndarray, likelihood: str, prob: float
) -> np.ndarray:
    """The central interval for a new y if Gaussian, and for the probability if logistic."""
    result, tail = np.empty((len(X), 2)), (1 - prob) / 2
    for rows, means, variance in _linear_predictors(posterior, X, task):
        variances = _with_noise(posterior, variance, task[rows])
        if variances.any():
            sds = np.sqrt(np.maximum(variances, 1e-24))
            result[rows, 0] = _quantile(means, sds, tail)
            result[rows, 1] = -_quantile(-means, sds, tail)
        else:
            result[rows] = np.quantile(means, [tail, 1 - tail], axis=1).T
    return expit(result) if likelihood == "logistic" else result


def _quantile(means: Float[np.ndarray, "N C"], sds: np.ndarray, level: float) -> np.ndarray:
    """A quantile of each row's equal mixture of Gaussians."""
    # It lies between the least and the greatest of the components' own quantiles.
    each, unit = means + ndtri(level) * sds, sds.mean(1, keepdims=True)
    least = each.min(1, keepdims=True)
    reach = ((each - least) / unit).max(1)
    if not reach.any():
        return least[:, 0]
    offsets, widths = (means - least) / unit, sds / unit

    def excess(x: np.ndarray, row: np.ndarray) -> np.ndarray:
        return ndtr((x[:, None] - offsets[row]) / widths[row]).mean(1) - level

    bracket = (np.full(len(means), -0.01), reach + 0.01)
    found = find_root(excess, bracket, args=(np.arange(len(means)),), tolerances={"xatol": 1e-9})
    return least[:, 0] + found.x * unit[:, 0]
