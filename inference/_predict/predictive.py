"""Predictions from a `Posterior`, in standardised units, a chunk of rows at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize.elementwise import find_root
from scipy.special import expit, logsumexp, ndtr, ndtri

from taskgrove._core.cpus import cores
from taskgrove._core.threads import in_order
from taskgrove.inference._base.posterior import Mixture, Posterior
from taskgrove.models._likelihoods.sigmoid import expected_sigmoid

_MOST_VALUES = 150_000  # rows times components, in one chunk


class _Chunk(NamedTuple):
    """Some rows' numbers, and the component means and the variance of their f = x·w."""

    rows: Int[np.ndarray, " N"]
    means: Float[np.ndarray, "N C"]
    variance: Float[np.ndarray, " N"]


def _each_row(
    posterior: Posterior,
    X: Float[np.ndarray, "N D"],
    task: Int[np.ndarray, " N"],
    function: Callable[[_Chunk], np.ndarray],
    *shape: int,
) -> np.ndarray:
    """Task -1 is a new task."""

    def at(rows: np.ndarray) -> np.ndarray:
        means, variance = np.empty((len(rows), components)), np.empty(len(rows))
        codes, firsts = np.unique(task[rows], return_index=True)
        for code, first, end in zip(codes, firsts, [*firsts[1:], len(rows)], strict=True):
            mixture, x = posterior.new_task if code < 0 else posterior.weights, X[rows[first:end]]
            means[first:end] = x @ mixture.means[:, code].T
            variance[first:end] = (x @ mixture.covariance[code] * x).sum(1)
        return function(_Chunk(rows, means, np.maximum(variance, 0)))

    order, components = np.argsort(task, kind="stable"), len(posterior.weights.means)
    step, result = max(_MOST_VALUES // max(components, X.shape[1]), 1), np.empty((len(X), *shape))
    chunks = [order[start : start + step] for start in range(0, len(order), step)]
    for rows, found in zip(chunks, in_order(at, chunks, min(cores(), len(chunks))), strict=True):
        result[rows] = found
    return result


def mean(posterior: Posterior, X: np.ndarray, task: np.ndarray, likelihood: str) -> np.ndarray:
    """The posterior mean of y."""
    if likelihood != "logistic":
        weights, new = (
            Mixture(each.means.mean(0, keepdims=True), each.covariance)
            for each in (posterior.weights, posterior.new_task)
        )
        averaged = posterior._replace(weights=weights, new_task=new)
        return _each_row(averaged, X, task, lambda chunk: chunk.means[:, 0])

    def probability(chunk: _Chunk) -> np.ndarray:
        _, means, variance = chunk
        return (
            expected_sigmoid(means, variance[:, None]) if variance.any() else expit(means)
        ).mean(1)

    # Rounding to 0 or 1 would claim certainty, and make a log loss infinite.
    found = _each_row(posterior, X, task, probability)
    return np.clip(found, np.finfo(float).tiny, 1 - np.finfo(float).eps)


def _with_noise(posterior: Posterior, chunk: _Chunk, task: np.ndarray) -> np.ndarray:
    return chunk.variance[:, None] + np.atleast_2d(posterior.noise)[:, task[chunk.rows]].T ** 2


def _standardised(
    posterior: Posterior, chunk: _Chunk, task: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each component's z and sd, for a continuous y."""
    sds = np.sqrt(np.maximum(_with_noise(posterior, chunk, task), 1e-24))
    return (y[chunk.rows, None] - chunk.means) / sds, sds


def log_density(posterior: Posterior, X: np.ndarray, task: np.ndarray, y: np.ndarray) -> np.ndarray:
    def at(chunk: _Chunk) -> np.ndarray:
        z, sds = _standardised(posterior, chunk, task, y)
        return logsumexp(-(z**2) / 2 - np.log(sds * np.sqrt(2 * np.pi) * z.shape[1]), 1)

    return _each_row(posterior, X, task, at)


def cdf(posterior: Posterior, X: np.ndarray, task: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _each_row(
        posterior, X, task, lambda chunk: ndtr(_standardised(posterior, chunk, task, y)[0]).mean(1)
    )


def interval(
    posterior: Posterior, X: np.ndarray, task: np.ndarray, likelihood: str, prob: float
) -> np.ndarray:
    """The central interval for a new y if Gaussian, and for the probability if logistic."""

    def ends(chunk: _Chunk) -> np.ndarray:
        means, variances, tail = chunk.means, _with_noise(posterior, chunk, task), (1 - prob) / 2
        if not variances.any():
            return np.quantile(means, [tail, 1 - tail], axis=1).T
        sds = np.sqrt(np.maximum(variances, 1e-24))
        return np.column_stack([_quantile(means, sds, tail), -_quantile(-means, sds, tail)])

    result = _each_row(posterior, X, task, ends, 2)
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
