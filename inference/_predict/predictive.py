"""Predictions from a `Posterior`, in standardised units, a chunk of rows at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from taskgrove._core import cores, threaded_map
from taskgrove.datasets._encoding import COUNTS, Block, Design, rows_by_task
from taskgrove.inference._base import (
    Mixture,
    Posterior,
    Terms,
    degrees_of_freedom,
    half_width,
    sparse_rows,
    term_variance,
)
from taskgrove.models._likelihoods import Forecast, Likelihood, likelihood_named

_MOST_VALUES = 150_000  # rows times components, in one chunk
_NODES = 16  # about as many as an integral takes


class Predictions(NamedTuple):
    """Of rows whose y is known."""

    mean: Float[np.ndarray, " N"]
    log_density: Float[np.ndarray, " N"]
    quantile: Float[np.ndarray, " N"]  # of y, in its predictive distribution


def _term_rows(design: Design) -> tuple[Block, np.ndarray, np.ndarray, np.ndarray]:
    """The block; which of each row's levels are known; and the places and the values of its terms,
    in which a new level counts for nothing."""
    block = design.block
    known = np.ones(block.levels.shape, bool) if design.levels is None else design.levels >= 0
    block = replace(block, levels=np.where(known, block.levels, 0))
    curves = np.broadcast_to(np.arange(block.basis.shape[1]), block.basis.shape)
    return block, known, np.hstack([curves, block.levels]), np.hstack([block.basis, known])


def _variance_of_drift(posterior: Posterior, design: Design) -> np.ndarray | float:
    """What the doubt about the variances adds to that of f.

    Cut points drift with the weights, and so cancel most of it. Predictions hold both at the mode.
    """
    doubt = posterior.doubt
    if doubt is None or doubt.slopes.log_parameters.size:
        return 0.0
    by_task = doubt.slopes.weights
    by_row = by_task[:, design.task]
    by_row[:, design.task < 0] = by_task.mean(1, keepdims=True)
    drift = np.einsum("pnd,nd->np", by_row, design.X)
    if design.layout.has_terms:
        *_, columns, values = _term_rows(design)
        drift += sparse_rows(values, columns, design.layout.term_count) @ doubt.slopes.terms.T
    return np.square(drift).sum(1)


def _widened(forecast: Forecast, posterior: Posterior, design: Design, prob: float) -> Forecast:
    """With the variances that give a Gaussian's interval the width of Student's t. Its degrees of
    freedom come from the doubt about the noise, and about how far tasks and new levels stray."""
    if posterior.doubt is None:
        return forecast
    slopes = posterior.doubt.slopes
    merged = forecast.merged()
    total = merged.sds()[:, 0] ** 2
    in_total = np.outer(slopes.noise_variance, np.ones(len(design)))
    # The rows of a task leave a share of a new task's variance, and its square of the doubt.
    X = design.X
    new = (X @ posterior.new_task.covariance[0] * X).sum(1)
    own = np.einsum("ni,nij,nj->n", X, posterior.weights.covariance[design.task], X)
    share = np.where(design.task < 0, 1, np.minimum(own / np.maximum(new, 1e-300), 1))
    in_total += share**2 * (X @ (slopes.step_covariance + slopes.mean_covariance) * X).sum(2)
    if design.levels is not None:
        in_total += slopes.level_variances @ (design.levels < 0).T
    ratio = half_width(np.ones(()), degrees_of_freedom(total, in_total), prob) / ndtri(
        (1 + prob) / 2
    )
    return forecast._replace(variance=forecast.variance + (total * (ratio**2 - 1))[:, None])


def _of_terms(terms: Terms, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """What they add to each component's mean, and to the variance. A new level adds only its sd."""
    layout = design.layout
    block, known, columns, values = _term_rows(design)
    rows = sparse_rows(values, columns, layout.term_count)
    variance = ~known @ terms.level_sds**2
    if terms.spread is not None:
        covariance, with_varying, with_shared = terms.spread
        varying = design.X[:, layout.varying_places(design.size)]
        cross = np.einsum(
            "nw,nwd,nd->n", values, with_varying[design.task[:, None], :, columns], varying
        )
        cross += np.einsum("ns,ns->n", rows @ with_shared.T, design.X[:, layout.shared_places()])
        variance += 2 * cross + term_variance(block, known, covariance)
    return rows @ terms.means.T, variance


def _forecast(posterior: Posterior, design: Design) -> Forecast:
    """Of rows that are sorted by task. Task -1 is a new task."""
    means = np.empty((len(design), len(posterior.weights.means)))
    variance = np.empty((len(design), 1))
    tasks, firsts = np.unique(design.task, return_index=True)
    for task, first, end in zip(tasks, firsts, [*firsts[1:], len(design)], strict=True):
        mixture = posterior.new_task if task < 0 else posterior.weights
        x = design.X[first:end]
        means[first:end] = x @ mixture.means[:, task].T
        variance[first:end, 0] = (x @ mixture.covariance[task] * x).sum(1)
    if posterior.terms is not None:
        added_means, added_variance = _of_terms(posterior.terms, design)
        means += added_means
        variance[:, 0] += added_variance
    variance[:, 0] += _variance_of_drift(posterior, design)
    if design.offset is not None:
        means += design.offset[:, None]
    noise = np.atleast_2d(posterior.noise)[:, design.task].T
    if design.se is not None:
        noise = np.hypot(noise, design.se[:, None])
    return Forecast(means, np.maximum(variance, 0), noise)


def _each_row(
    posterior: Posterior,
    design: Design,
    function: Callable[[Likelihood, Forecast, Design], np.ndarray],
    *shape: int,
) -> np.ndarray:
    """`function(likelihood, forecast, rows)` gives this shape for each row."""
    family = likelihood_named(design.likelihood).at(posterior.hyperparameters)

    def at(rows: np.ndarray) -> np.ndarray:
        chunk = design.take(rows)
        trials = None if chunk.trials is None else chunk.trials[:, None]
        own = family.of_task(chunk.task[0]).given(trials=trials)
        return function(own, _forecast(posterior, chunk), chunk)

    order = np.argsort(design.task, kind="stable")
    widths = len(posterior.weights.means), design.size, sum(design.layout.curves)
    step = max(_MOST_VALUES // max(*widths, 1 if family.is_conjugate else _NODES), 1)
    runs = rows_by_task(design.task, design.num_tasks) if family.differs_by_task else [order]
    chunks = [run[start : start + step] for run in runs for start in range(0, len(run), step)]
    result = np.empty((len(design), *shape))
    threads = min(cores(), len(chunks))
    for rows, found in zip(chunks, threaded_map(at, chunks, threads), strict=True):
        result[rows] = found
    return result


def _averaged(posterior: Posterior) -> Posterior:
    """With one component, which is all that a linear function of the weights needs."""
    weights, new_task = (
        Mixture(each.means.mean(0, keepdims=True), each.covariance)
        for each in (posterior.weights, posterior.new_task)
    )
    noise = posterior.mean_noise
    terms = posterior.terms
    if terms is not None:
        terms = terms._replace(means=terms.means.mean(0, keepdims=True), spread=None)
    return posterior._replace(
        weights=weights, new_task=new_task, noise=noise, terms=terms, doubt=None
    )


def _for_means(design: Design) -> Design:
    """Leave a curve's doubt beyond its rows out of the mean of a count.

    That mean is exp(m + v / 2), which a doubt that grows without bound would take over.
    """
    places = list(design.layout.beyond)
    is_count = likelihood_named(design.likelihood).target_kind == COUNTS
    if design.basis is None or not is_count or not design.basis[:, places].any():
        return design
    basis = design.basis.copy()
    basis[:, places] = 0
    return replace(design, basis=basis)


def predictive_mean(posterior: Posterior, design: Design) -> Float[np.ndarray, " N"]:
    if likelihood_named(design.likelihood).has_identity_link:
        posterior = _averaged(posterior)
    return _each_row(
        posterior, _for_means(design), lambda family, forecast, _: family.predictive_mean(forecast)
    )


def predictive_interval(
    posterior: Posterior, design: Design, prob: float
) -> Float[np.ndarray, "N 2"]:
    def at(likelihood: Likelihood, forecast: Forecast, rows: Design) -> np.ndarray:
        return likelihood.predictive_interval(_widened(forecast, posterior, rows, prob), prob)

    return _each_row(posterior, design, at, 2)


def probabilities(posterior: Posterior, design: Design, levels: int) -> Float[np.ndarray, "N L"]:
    def at(likelihood: Likelihood, forecast: Forecast, rows: Design) -> np.ndarray:
        return likelihood.probabilities(forecast)

    return _each_row(posterior, design, at, levels)


def predictions(posterior: Posterior, design: Design) -> Predictions:
    def at(likelihood: Likelihood, forecast: Forecast, rows: Design) -> np.ndarray:
        sure = _for_means(rows)
        mean = likelihood.predictive_mean(forecast if sure is rows else _forecast(posterior, sure))
        log_density = likelihood.predictive_log_density(forecast, rows.y)
        return np.column_stack([mean, log_density, likelihood.predictive_cdf(forecast, rows.y)])

    return Predictions(*_each_row(posterior, design, at, 3).T)
