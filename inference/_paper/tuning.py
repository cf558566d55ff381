"""`laplace-em` and `hard-em`: held-out rows choose the iteration, σ and ρ."""

from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from taskgrove.datasets._families import Family, Forecast
from taskgrove.datasets._tables import held_out_rows
from taskgrove.inference._base import (
    Approximation,
    GivenScales,
    Job,
    LaplaceEM,
    Mixture,
    OnTrees,
    PaperEM,
    Posterior,
    approximate_posterior,
    mixture_of,
    over_noise,
    require_finite,
)
from taskgrove.inference._em import new_leaf
from taskgrove.inference._gaussian import Gaussian
from taskgrove.inference._paper.steps import Estimate, Setting, iterations
from taskgrove.inference._sites import LaplaceSites, TaskRows, task_rows
from taskgrove.inference._tree_search import tree_and_inputs
from taskgrove.models._likelihoods import LEAST_NOISE
from taskgrove.models._priors import (
    LKJ,
    InverseWishart,
    PositivePrior,
    as_prior,
    field_of,
    is_learned,
    sized,
    unit_diagonal,
)
from taskgrove.models._trees import stacked
from taskgrove.models._zoo import Diffusing, changed, traits_of

_SPACINGS = (np.log(2), np.log(2) / 3)  # between the candidates for σ, and for ρ
_REACH = 45

Place = tuple[int, int]


class _Candidates(NamedTuple):
    """Values in order, with their log priors."""

    values: np.ndarray
    log_priors: np.ndarray

    @property
    def middle(self) -> int:
        return len(self.values) // 2


@np.errstate(all="ignore")
def _candidates(field: PositivePrior, spacing: float) -> _Candidates:
    if not is_learned(field):
        return _Candidates(np.array([float(field)]), np.zeros(1))
    prior = as_prior(field)
    found = prior.at(prior.nearest_plausible(0.7) + spacing * np.arange(-_REACH, _REACH + 1))
    return _Candidates(found.value, np.nan_to_num(found.log_density, nan=-np.inf))


def _grid_ascent(score: Callable[[Place], float], start: Place, sizes: Place) -> Place:
    """Walk uphill on a grid, along each axis in turn, until neither gains."""
    place = start
    last = None
    while place != last:
        last = place
        for step in ((0, -1), (0, 1), (-1, 0), (1, 0)):
            while True:
                near = place[0] + step[0], place[1] + step[1]
                inside = 0 <= near[0] < sizes[0] and 0 <= near[1] < sizes[1]
                if not inside or not score(near) > score(place):
                    break
                place = near
    return place


def _log_likelihood(
    likelihood: Family, tasks: list[TaskRows], weights: Gaussian, noise: float
) -> float:
    total = 0.0
    residual_sd = np.full((1, 1), noise if likelihood.has_noise else 0.0)
    for (X, y, _), mean, covariance in zip(tasks, *weights, strict=True):
        variance = np.maximum((X @ covariance * X).sum(1, keepdims=True), 0)
        forecast = Forecast(X @ mean[:, None], variance, residual_sd)
        total += likelihood.predictive_log_density(forecast, y).sum()
    return total if np.isfinite(total) else -np.inf


def _warn_of_unused_priors(model: Diffusing, job: Job) -> None:
    unused = changed(model, "root_scale", "spread", "level", "level_spread", "noise_spread")
    if field_of(model, "tree_share") not in (None, 1.0):
        unused.append("tree_share")
    if model.correlation is not None:
        unused += changed(model, "correlation")
    if isinstance(field_of(model, "weight_correlation"), LKJ):
        unused += changed(model, "weight_correlation")
    if unused:
        job.warn(
            f"The paper's routines use the paper's priors, and so ignore {', '.join(unused)}. "
            "The methods 'em' and 'nuts' read every field."
        )


def paper_em(model: Diffusing, method: PaperEM, job: Job) -> Posterior:
    _warn_of_unused_priors(model, job)
    design = job.design
    wishart = sized(model.covariance or InverseWishart(scale=model.scale), job.size)
    sigmas = _candidates(wishart.scale, _SPACINGS[0])
    noises = _candidates(model.noise if job.likelihood.has_noise else 1.0, _SPACINGS[1])
    kind = "laplace" if isinstance(method, LaplaceEM) else "hard"
    kind = "scales" if traits_of(model).diffuses_scales else kind
    shared = (
        wishart.df,
        model.correlation is None,
        field_of(model, "weight_correlation") is not None,
        design.totals() > 0,
        *tree_and_inputs(model, job.every_row),
    )

    is_held = held_out_rows(design.task, method.held_out, np.random.default_rng(job.seed))
    if not is_held.any():
        job.warn("There are too few rows to hold any out, so the priors alone chose σ and ρ.")
    training = task_rows(design.take(~is_held))
    testing = task_rows(design.take(is_held))

    def setting_at(place: Place) -> Setting:
        noise = max(float(noises.values[place[1]]), LEAST_NOISE)
        return Setting(float(sigmas.values[place[0]]), noise, *shared)

    @cache
    def trial(place: Place, count: int) -> tuple[np.ndarray, int, Estimate]:
        """Each iteration's held-out log likelihood, and the best iteration, of `count`."""
        job.progress("Trying σ and ρ", trial.cache_info().currsize, None)
        setting = setting_at(place)
        scores = []
        estimates = []
        steps = iterations(LaplaceSites(training, job.likelihood), setting, kind)
        try:
            for estimate, weights in islice(steps, count + 1):
                scores.append(_log_likelihood(job.likelihood, testing, weights, setting.noise))
                estimates.append(estimate)
        except np.linalg.LinAlgError:  # a collapsed Λ ends the run, whose earlier steps still count
            require_finite(0.0 if len(scores) > min(count, 1) else np.nan)
        best = max(range(min(count, 1), len(scores)), key=lambda i: (scores[i], i))
        return np.array(scores), best, estimates[best]

    def score(place: Place, count: int) -> float:
        scores, best, _ = trial(place, count)
        return scores[best] + sigmas.log_priors[place[0]] + noises.log_priors[place[1]]

    # Independent fits are cheap, and show where to begin.
    place = (sigmas.middle, noises.middle)
    sizes = (len(sigmas.values), len(noises.values))
    for count in (0, method.iterations):
        place = _grid_ascent(partial(score, count=count), place, sizes)
    scores, best, estimate = trial(place, method.iterations)
    require_finite(scores[best])
    return _on_all_rows(estimate, setting_at(place), scores, best, job)


def _on_all_rows(
    estimate: Estimate, setting: Setting, scores: np.ndarray, best: int, job: Job
) -> Posterior:
    """One more E-step, so that the held-out rows are not lost."""
    rows = LaplaceSites(task_rows(job.design), job.likelihood)
    estimate.settle(rows, setting)
    values: dict[str, Any] = {
        "scale": setting.sigma,
        "scales": np.sqrt(np.diagonal(estimate.covariance)),
        "iteration": best,
    }
    if job.likelihood.has_noise:
        values["noise"] = setting.noise
    if not setting.diagonal:
        values["correlation"] = unit_diagonal(estimate.covariance)

    joint: Approximation
    if estimate.log_sds is None or estimate.correlation is None:
        diffusion = estimate.diffusion(rows.summary, setting)
        joint = OnTrees.single(diffusion, estimate.edges)
        new_task = new_leaf(diffusion, estimate.edges)
    else:
        sites = over_noise(rows.summary.sites, setting.noise)
        sds = np.exp(estimate.log_sds)
        joint = GivenScales(sites, estimate.log_sds[None], np.linalg.cholesky(estimate.correlation))
        moments = sds.T @ sds / len(sds) * estimate.correlation
        new_task = Mixture.of_one_task(np.zeros(job.size), moments)
        values["weight_correlation"] = estimate.correlation
    result = approximate_posterior(joint, mixture_of(joint, job), new_task, values, (scores, True))
    return result._replace(trees=stacked([estimate.edges]))
