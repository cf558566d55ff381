"""Predictions from a `Posterior`, in standardised units, a chunk of rows at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from taskgrove._core import Float, cores, threaded_map
from taskgrove.datasets._encoding import Design, rows_by_task
from taskgrove.datasets._families import Family, Forecast
from taskgrove.datasets._joint import JointFamily, is_joint
from taskgrove.inference._base import Posterior, degrees_of_freedom
from taskgrove.inference._predict.neighbours import forecast_in_series, has_neighbours
from taskgrove.inference._stacked import JointPredictor

_MOST_VALUES = 150_000  # rows times components, in one chunk
_NODES = 16  # about as many as an integral takes


class Predictions(NamedTuple):
    """What a fit says of rows whose y is known."""

    mean: Float[np.ndarray, " N"]
    log_density: Float[np.ndarray, " N"]
    quantile: Float[np.ndarray, " N"]  # of y, in its predictive distribution


def _forecast(posterior: Posterior, design: Design, prob: float | None = None) -> Any:
    """Return the posterior of each row's f, with its noise, or that of its several.

    For an interval of probability `prob`, the variance is widened until a Gaussian's interval has
    the width of Student's t, whose degrees of freedom come from the linear response.
    """
    if design.parts:
        return JointPredictor(posterior, design).forecast
    if has_neighbours(posterior, design):
        forecast, slopes = forecast_in_series(posterior, design)
        return forecast if prob is None or slopes is None else _widened(forecast, slopes, prob)
    f = posterior.predictor(design)
    noise = np.atleast_2d(posterior.noise)[:, design.task].T
    if design.se is not None:
        noise = np.hypot(noise, design.se[:, None])
    forecast = Forecast(f.means, np.maximum(f.within + f.response_variance, 0)[:, None], noise)
    response = posterior.response
    if prob is None or response is None:
        return forecast
    slopes = f.variance_slopes(response) + response.slopes.noise_variance[:, None]
    return _widened(forecast, slopes, prob)


def _widened(forecast: Forecast, slopes: Float[np.ndarray, "P N"], prob: float) -> Forecast:
    """Give an interval the width of Student's t, for these slopes of the whole variance."""
    total = forecast.merged().sds()[:, 0] ** 2
    level = (1 + prob) / 2
    ratio = stdtrit(degrees_of_freedom(total, slopes), level) / ndtri(level)
    return forecast._replace(variance=forecast.variance + (total * (ratio**2 - 1))[:, None])


def each_row(
    posterior: Posterior,
    design: Design,
    function: Callable[[Family, Design], np.ndarray],
    *shape: int,
) -> np.ndarray:
    """Apply `function(likelihood, rows)`, which gives this shape for each row, to each chunk."""
    family = design.family.at(posterior.hyperparameters)

    def at(rows: np.ndarray) -> np.ndarray:
        chunk = design.take(rows)
        facts = {name: values[:, None] for name, values in chunk.facts().items()}
        own = family.of_task(chunk.task[0]).given(**facts)
        return function(own, chunk)

    order = np.argsort(design.task, kind="stable")
    widths = len(posterior.weights.means), design.size, design.layout.basis_width
    width = max(*widths, 1 if family.is_conjugate else _NODES) * (1 + len(design.parts))
    step = max(_MOST_VALUES // width, 1)
    runs = rows_by_task(design.task, design.num_tasks) if family.differs_by_task else [order]
    chunks = [run[start : start + step] for run in runs for start in range(0, len(run), step)]
    result = np.empty((len(design), *shape))
    threads = min(cores(), len(chunks))
    for rows, found in zip(chunks, threaded_map(at, chunks, threads), strict=True):
        result[rows] = found
    return result


def _for_means(design: Design) -> Design:
    """Leave a curve's doubt beyond its rows out of the mean under a log link.

    That mean is exp(m + v / 2), which a doubt that grows without bound would take over.
    """
    places = design.layout.beyond
    if design.basis is None or not design.family.has_log_link or not design.basis[:, places].any():
        return design
    basis = design.basis.copy()
    basis[:, places] = 0
    return replace(design, basis=basis)


def _joint_means(posterior: Posterior, likelihood: JointFamily, rows: Design) -> np.ndarray:
    """Average over MCMC's own draws if it can, since a rare zero's log odds are very skewed."""
    found = JointPredictor(posterior, rows)
    if (draws := found.draws) is None:
        return likelihood.outcome_means(found.forecast)
    return np.mean(likelihood.given(trials=rows.trials).mean(draws), 0)


def predictive_mean(posterior: Posterior, design: Design) -> Float[np.ndarray, " N"]:
    """Return the mean of each row's y."""
    if design.family.has_identity_link and not (design.parts or has_neighbours(posterior, design)):
        return posterior.predictor(design).mean

    def at(likelihood: Family, rows: Design) -> np.ndarray:
        if is_joint(likelihood):
            return _joint_means(posterior, likelihood, rows)
        return likelihood.predictive_mean(_forecast(posterior, rows))

    return each_row(posterior, _for_means(design), at)


def predictive_interval(
    posterior: Posterior, design: Design, prob: float
) -> Float[np.ndarray, "N *C 2"]:
    """Return the central interval of each row's y, or of each of its classes' probabilities."""

    def at(likelihood: Family, rows: Design) -> np.ndarray:
        return likelihood.predictive_interval(_forecast(posterior, rows, prob), prob)

    return each_row(posterior, design, at, *design.outcome_shape, 2)


def probabilities(posterior: Posterior, design: Design, levels: int) -> Float[np.ndarray, "N L"]:
    """Return each row's probability of each class, or of each rating."""

    def at(likelihood: Family, rows: Design) -> np.ndarray:
        if is_joint(likelihood):
            return _joint_means(posterior, likelihood, rows)
        return likelihood.probabilities(_forecast(posterior, rows))

    return each_row(posterior, design, at, levels)


def predictions(posterior: Posterior, design: Design) -> Predictions:
    """Predict rows whose y is known, and set each y against its prediction."""

    def at(likelihood: Family, rows: Design) -> np.ndarray:
        forecast = _forecast(posterior, rows)
        sure = _for_means(rows)
        mean = likelihood.predictive_mean(forecast if sure is rows else _forecast(posterior, sure))
        log_density = likelihood.predictive_log_density(forecast, rows.y)
        return np.column_stack([mean, log_density, likelihood.predictive_cdf(forecast, rows.y)])

    return Predictions(*each_row(posterior, design, at, 3).T)
