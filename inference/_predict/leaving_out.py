"""What a fit would have forecast for each of its own rows, had it not seen that row.

That is the row's cavity: the posterior N(m, v) of its f, divided by its site exp(s f − p f² / 2).

    variance = v / (1 − p v),    mean = (m − v s) / (1 − p v).

Where the posterior is a mixture, each component has its cavity, and counts in inverse proportion
to how well that foretold the row.

The variance components θ have seen the row too. If g is the slope in θ of its log density ℓ, then
without the row they move by −H⁻¹ g, and ℓ falls by g'H⁻¹ g. That is called the row's pull.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family, Forecast
from taskgrove.datasets._joint import is_joint
from taskgrove.inference._base import Posterior, Predictor, variances
from taskgrove.inference._predict.neighbours import given_neighbours, has_neighbours
from taskgrove.inference._predict.predictive import Predictions, each_row
from taskgrove.inference._sites import LEAST_REMAINDER, row_sites
from taskgrove.inference._stacked import JointPredictor, joint_cavity

_PRIOR_ROWS = 3.0  # that a task's own noise is worth, where no spread says
_LEAST_VARIANCE = 0.1  # that is left of a noise's, as a share, once its worst row is out
_NUDGE = 1e-4
_MOST_PULL = 2.0  # past which a first-order step says nothing


class Leaving(NamedTuple):
    """What a posterior does not say of how its rows are to be left out."""

    are_repeats: bool  # whether a weight stands for copies of its row, of which one is left out
    fixed: frozenset[str]  # the model's fields that hold a number, on which no row pulls


class Cavity(NamedTuple):
    """Each row's forecast from the other rows."""

    forecast: Any  # a `Forecast` of one component, or a `JointForecast`
    leverage: Float[np.ndarray, " N"]  # p v, the share of what is known of its f that the row gave
    pull: Float[np.ndarray, " N"]


def _fitted_noise(posterior: Posterior, task: np.ndarray) -> Float[np.ndarray, " N"]:
    """Return the noise that the sites were made with, which that of predictions may exceed."""
    values = posterior.hyperparameters
    noise = np.asarray(values.get("task_noise", values.get("noise", 0.0)))
    return noise[task] if noise.ndim else np.full(len(task), noise)


def _follows_response(posterior: Posterior) -> bool:
    """Say whether a row's pull is worked out. A mixture's components hold that doubt already."""
    is_plain = len(posterior.weights.means) == 1 and posterior.history is None
    return is_plain and posterior.response is not None


def _follows_cuts(posterior: Posterior, design: Design) -> bool:
    """Say whether the pull on any cut points is part of that on the variance components."""
    has_cuts = design.rating_shares is not None and _follows_response(posterior)
    return bool(has_cuts and posterior.response and posterior.response.slopes.log_parameters.size)


def _slopes_by_cuts(
    posterior: Posterior, family: Family, rows: Design, forecast: Forecast, in_mean: np.ndarray
) -> Float[np.ndarray, "P N"]:
    """Return what the cut points' moves add to ∂ℓ/∂z, given ∂ℓ/∂m.

    To move a row's two cut points together is to move its f the other way. The rest is their gap's.
    """
    assert posterior.response is not None
    cuts = np.asarray(family.parameter)
    around = np.clip(rows.y.astype(int)[:, None] + [-1, 0], 0, len(cuts) - 1)
    before = family.predictive_log_density(forecast, rows.y)
    moves = _NUDGE * posterior.response.slopes.log_parameters
    found = []
    for moved in posterior.moved_parameters(rows, moves)[str(family.site)]:
        together = (moved - cuts)[around].mean(1)
        along = forecast._replace(means=forecast.means + together[:, None])
        after = family.given(parameter=moved).predictive_log_density(along, rows.y)
        found.append((after - before - in_mean * together) / _NUDGE)
    return np.array(found)


def _slopes(
    posterior: Posterior, f: Predictor, p: np.ndarray, s: np.ndarray, scales_sites: bool
) -> Float[np.ndarray, "P N"]:
    """Return ∂ℓ/∂z in the linear response's directions z, for sites on f less its mean.

    With r = 1 − p v and q = s² / (p r), 2 ∂ℓ = 2 s ∂m / r + (1 − q) ∂ log p + (1 + q) ∂ log r.
    """
    response = posterior.response
    if response is None or not _follows_response(posterior):
        return np.zeros((0, len(p)))
    slopes = response.slopes
    r = np.maximum(1 - p * f.within, LEAST_REMAINDER)
    q = s**2 / np.maximum(p * r, 1e-300)
    in_mean = f.loadings.changes(slopes.weights, slopes.terms).T
    in_log_p = np.zeros((len(in_mean), 1))
    in_variance = f.variance_slopes(response)
    if scales_sites:  # so that p v depends only on the ratio of Λ to the noise
        in_log_p = -slopes.noise_variance[:, None] / posterior.mean_noise[0] ** 2
        of_new = variances(f.loadings.on_weights, posterior.new_task.covariance[0])
        in_variance += f.within * np.minimum(f.within / np.maximum(of_new, 1e-300), 1) * in_log_p
    return s * in_mean / r + (1 - q) * in_log_p / 2 - (1 + q) * p * in_variance / (2 * r)


def _cavity(posterior: Posterior, family: Family, rows: Design, are_repeats: bool) -> Cavity:
    if is_joint(family):
        predictors = JointPredictor(posterior, rows)
        without, leverage = joint_cavity(family, rows, predictors.at_mode, are_repeats)
        return Cavity(without, leverage, np.minimum(predictors.pull(family, without), _MOST_PULL))
    noise = posterior.mean_noise[rows.task]
    fitted = _fitted_noise(posterior, rows.task)
    if has_neighbours(posterior, rows):  # its factor is then its density given theirs
        f, means, shares, *_ = given_neighbours(posterior, rows, are_left_out=True)
        noise, fitted = noise * shares.mean(1), fitted * shares.mean(1)
    else:
        f = posterior.predictor(rows)
        means = f.means
    within = np.maximum(f.within, 0)
    if rows.se is not None:
        noise, fitted = np.hypot(noise, rows.se), np.hypot(fitted, rows.se)
    centre = means.mean(1)
    apart = means - centre[:, None]
    if family.is_conjugate:
        precision = rows.row_weights / fitted**2
        shift = precision * (rows.y - centre)
    else:
        own = family.given(noise=fitted[0] if family.has_noise else None)
        precision, shift = row_sites(rows, own, centre, within + apart.var(1))
    if are_repeats:
        precision, shift = (part / np.maximum(rows.row_weights, 1) for part in (precision, shift))

    remainder = np.maximum(1 - precision * within, LEAST_REMAINDER)[:, None]
    p, s, v = precision[:, None], shift[:, None], within[:, None]
    cavity_means = (apart - v * s) / remainder
    # The log of ∫ N(f; m, v) / site(f) df, but for what is the same in all components.
    shares = softmax((p * apart - 2 * s) * apart / (2 * remainder), axis=1)
    mean = (shares * cavity_means).sum(1, keepdims=True)
    variance = v / remainder + (shares * (cavity_means - mean) ** 2).sum(1, keepdims=True)
    forecast = Forecast(centre[:, None] + mean, variance, noise[:, None])
    scales_sites = family.is_conjugate and rows.se is None and not np.ptp(posterior.mean_noise)
    slopes = _slopes(posterior, f, precision, shift, scales_sites)
    if _follows_cuts(posterior, rows):
        slopes += _slopes_by_cuts(posterior, family, rows, forecast, shift / remainder[:, 0])
    pull = np.minimum(np.square(slopes).sum(0), _MOST_PULL)
    return Cavity(forecast, np.minimum(precision * (within + apart.var(1)), 1), pull)


def each_left_out(
    posterior: Posterior,
    design: Design,
    are_repeats: bool,
    function: Callable[[Family, Design, Cavity], np.ndarray],
    *shape: int,
) -> np.ndarray:
    """Apply `function(likelihood, rows, cavity)`, which gives this shape for each training row.

    Where the weights `are_repeats`, only one of a row's copies is left out.
    """

    def at(likelihood: Family, rows: Design) -> np.ndarray:
        return function(likelihood, rows, _cavity(posterior, likelihood, rows, are_repeats))

    return each_row(posterior, design, at, *shape)


def _rows_behind_noise(
    posterior: Posterior, design: Design, leaving: Leaving
) -> Float[np.ndarray, " K"] | None:
    """Return ν, how many rows each task's noise is worth, unless the linear response covers it."""
    if not design.family.is_conjugate or design.se is not None:
        return None
    if np.ptp(posterior.mean_noise):
        spread = posterior.hyperparameters.get("noise_spread")
        return design.weighted_totals() + (_PRIOR_ROWS if spread is None else 0.5 / spread**2)
    if "noise" in leaving.fixed or _follows_response(posterior):
        return None
    return np.full(design.num_tasks, design.row_weights.sum())


def _log_density(
    likelihood: Family, rows: Design, cavity: Cavity, worth: np.ndarray | None
) -> Float[np.ndarray, " N"]:
    """The noise has seen the row too. Without it, its square is (ν − z²) / (ν − 1) times as large,
    for the row's standardised error z."""
    forecast = cavity.forecast
    if worth is not None:
        count = np.maximum(worth[rows.task, None], 2)
        errors = (rows.y[:, None] - forecast.means) / forecast.sds()
        ratio = np.maximum((count - errors**2) / (count - 1), _LEAST_VARIANCE)
        forecast = forecast._replace(noise=forecast.noise * np.sqrt(ratio))
    return likelihood.predictive_log_density(forecast, rows.y) - cavity.pull


def parameter_scores(likelihood: Family, y: np.ndarray, f: np.ndarray) -> Float[np.ndarray, "N Q"]:
    """Return the slopes of log p(y | f) in the log of a family's own parameter, or in its entries
    but the first, whose place the intercept takes."""
    own = np.asarray(likelihood.parameter)
    steps = np.eye(len(own))[1:] if own.ndim else [own]
    nudged = [likelihood.given(parameter=own + _NUDGE * step) for step in steps]
    each = [family.log_density(y[:, None], f) for family in (likelihood, *nudged)]
    return (np.hstack(each)[:, 1:] - each[0]) / _NUDGE


def _scored(
    posterior: Posterior, design: Design, leaving: Leaving, is_whole: bool
) -> Float[np.ndarray, "3_or_1 N"]:
    """Return the rows' log densities, and if `is_whole` their means and quantiles.

    A row also pulls a family's own parameter its way, by s'(Σ s s')⁻¹ s for its score s in that.
    """
    worth = _rows_behind_noise(posterior, design, leaving)
    family = design.family.at(posterior.hyperparameters)
    has_parameter = family.field not in {None, *leaving.fixed} and not family.differs_by_task
    has_parameter = has_parameter and not _follows_cuts(posterior, design)
    has_parameter = has_parameter and not design.parts  # whose pull holds that already
    width = np.size(family.parameter) - np.ndim(family.parameter) if has_parameter else 0

    def at(likelihood: Family, rows: Design, cavity: Cavity) -> np.ndarray:
        forecast = cavity.forecast
        found = [_log_density(likelihood, rows, cavity, worth)]
        if is_whole:
            found += [likelihood.predictive_mean(forecast)]
            found += [likelihood.predictive_cdf(forecast, rows.y)]
        if has_parameter:
            own = likelihood.given(noise=forecast.noise)
            found += [parameter_scores(own, rows.y, forecast.means)]
        return np.column_stack(found)

    count = 3 if is_whole else 1
    found = each_left_out(posterior, design, leaving.are_repeats, at, count + width)
    scores = found[:, count:]
    of_prior = np.eye(width)  # roughly
    information = scores.T * design.row_weights @ scores + of_prior
    found[:, 0] -= variances(scores, np.linalg.inv(information))
    return found[:, :count].T


def left_out_log_densities(
    posterior: Posterior, design: Design, leaving: Leaving
) -> Float[np.ndarray, " N"]:
    """Return log p(y_i | the other rows) for each training row."""
    return _scored(posterior, design, leaving, is_whole=False)[0]


def left_out_predictions(posterior: Posterior, design: Design, leaving: Leaving) -> Predictions:
    """Predict each training row from the others, and set its y against that prediction."""
    log_density, mean, quantile = _scored(posterior, design, leaving, is_whole=True)
    return Predictions(mean, log_density, quantile)
