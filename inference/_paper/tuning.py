"""`laplace-em` and `hard-em`: held-out rows choose the iteration, σ and ρ."""

from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist

from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.inference._base.binding import priors_only, tree_and_inputs
from taskgrove.inference._base.holding_out import held_out_rows
from taskgrove.inference._base.job import Job, require_finite
from taskgrove.inference._base.joints import Approximation, GivenScales, OnTrees
from taskgrove.inference._base.methods import LaplaceEM, PaperEM
from taskgrove.inference._base.posterior import Mixture, Posterior, approximate_posterior
from taskgrove.inference._em.weights import new_leaf
from taskgrove.inference._gaussian.messages import Gaussian
from taskgrove.inference._mstep.evidence import over_noise
from taskgrove.inference._mstep.objective import log_prior, nearest_allowed
from taskgrove.inference._paper.steps import Estimate, Setting, iterations
from taskgrove.inference._sites.in_memory import members
from taskgrove.inference._sites.laplace import LaplaceSites, Rows
from taskgrove.models import LKJ, ScaleDiffusion
from taskgrove.models._likelihoods.observing import LEAST_NOISE
from taskgrove.models._likelihoods.sigmoid import expected_sigmoid
from taskgrove.models._priors.matrices import unit_diagonal
from taskgrove.models._priors.values import PositivePrior
from taskgrove.models._trees.edges import stacked
from taskgrove.models._zoo.diffusing import Diffusing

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


@jax.jit
def _ladder(prior: dist.Distribution, spacing: float) -> tuple:
    return log_prior(prior, nearest_allowed(prior, 0.7) + spacing * np.arange(-_REACH, _REACH + 1))


def _candidates(prior: PositivePrior, spacing: float) -> _Candidates:
    if not isinstance(prior, dist.Distribution):
        return _Candidates(np.array([float(prior)]), np.zeros(1))
    values, log_priors = jax.device_get(_ladder(prior, spacing))
    return _Candidates(values, np.nan_to_num(log_priors, nan=-np.inf))


def _climb(score: Callable[[Place], float], start: Place, sizes: Place) -> Place:
    """Walk uphill on a grid, along each axis in turn, until neither gains."""
    place, last = start, None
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


def _task_rows(problem: Problem, mask: np.ndarray) -> list[Rows]:
    X, y = problem.X[mask], problem.y[mask]
    each = members(problem.task[mask], problem.num_tasks)
    return [Rows(X[rows], y[rows], np.ones(len(rows))) for rows in each]


def _log_likelihood(tasks: list[Rows], weights: Gaussian, noise: float | None) -> float:
    total = 0.0
    for (X, y, _), mean, covariance in zip(tasks, *weights, strict=True):
        f, variance = X @ mean, np.maximum((X @ covariance * X).sum(1), 0)
        if noise is None:
            total += np.log(expected_sigmoid((2 * y - 1) * f, variance) + 1e-300).sum()
        else:
            spread = variance + noise**2
            total -= ((y - f) ** 2 / spread + np.log(2 * np.pi * spread)).sum() / 2
    return total if np.isfinite(total) else -np.inf


def _warn_of_unused_priors(model: Diffusing, job: Job) -> None:
    unused = model._changed("root_scale", "spread", "level", "level_spread", "noise_spread")
    if model.correlation is not None:
        unused += model._changed("correlation")
    if isinstance(getattr(model, "weight_correlation", None), LKJ):
        unused += model._changed("weight_correlation")
    if unused:
        job.warn(
            f"The paper's routines use the paper's priors, and so ignore {', '.join(unused)}. "
            "The methods 'em' and 'nuts' read every field."
        )


def paper_em(model: Diffusing, method: PaperEM, job: Job) -> Posterior:
    _warn_of_unused_priors(model, job)
    problem, priors = job.problem, priors_only(model, job.size)
    gaussian, wishart = problem.likelihood == "gaussian", priors.covariance
    sigmas = _candidates(wishart.scale if wishart else priors.scale, _SPACINGS[0])
    noises = _candidates(priors.noise if gaussian else 1.0, _SPACINGS[1])
    kind = "laplace" if isinstance(method, LaplaceEM) else "hard"
    kind = "scales" if isinstance(model, ScaleDiffusion) else kind
    shared = (
        float(getattr(wishart, "df", job.size + 1)),
        model.correlation is None,
        getattr(model, "weight_correlation", None) is not None,
        np.bincount(problem.task, minlength=problem.num_tasks) > 0,
        *tree_and_inputs(model, job.every_row),
    )

    held = held_out_rows(problem.task, method.held_out, np.random.default_rng(job.seed))
    if not held.any():
        job.warn("There are too few rows to hold any out, so the priors alone chose σ and ρ.")
    training, testing = _task_rows(problem, ~held), _task_rows(problem, held)

    def setting_at(place: Place) -> Setting:
        noise = max(float(noises.values[place[1]]), LEAST_NOISE) if gaussian else None
        return Setting(float(sigmas.values[place[0]]), noise, *shared)

    @cache
    def trial(place: Place, count: int) -> tuple[np.ndarray, int, Estimate]:
        """Each iteration's held-out log likelihood, and the best iteration, of `count`."""
        job.progress("Trying σ and ρ", trial.cache_info().currsize, None)
        setting, scores, estimates = setting_at(place), [], []
        steps = iterations(LaplaceSites(training, problem.likelihood), setting, kind)
        try:
            for estimate, weights in islice(steps, count + 1):
                scores.append(_log_likelihood(testing, weights, setting.noise))
                estimates.append(estimate)
        except np.linalg.LinAlgError:  # a collapsed Λ ends the run, whose earlier steps still count
            require_finite(0.0 if len(scores) > min(count, 1) else np.nan)
        best = max(range(min(count, 1), len(scores)), key=lambda i: (scores[i], i))
        return np.array(scores), best, estimates[best]

    def score(place: Place, count: int) -> float:
        scores, best, _ = trial(place, count)
        return scores[best] + sigmas.log_priors[place[0]] + noises.log_priors[place[1]]

    # Independent fits are cheap, and show where to begin.
    place, sizes = (sigmas.middle, noises.middle), (len(sigmas.values), len(noises.values))
    for count in (0, method.iterations):
        place = _climb(partial(score, count=count), place, sizes)
    scores, best, estimate = trial(place, method.iterations)
    require_finite(scores[best])
    return _on_all_rows(estimate, setting_at(place), scores, best, job)


def _on_all_rows(
    estimate: Estimate, setting: Setting, scores: np.ndarray, best: int, job: Job
) -> Posterior:
    """One more E-step, so that the held-out rows are not lost."""
    problem = job.problem
    rows = LaplaceSites(_task_rows(problem, np.ones(len(problem.y), bool)), problem.likelihood)
    estimate.settle(rows, setting)
    values: dict[str, Any] = {
        "scale": setting.sigma,
        "scales": np.sqrt(np.diagonal(estimate.covariance)),
    }
    values |= {"iteration": best} | ({} if setting.noise is None else {"noise": setting.noise})
    if not setting.diagonal:
        values["correlation"] = unit_diagonal(estimate.covariance)

    joint: Approximation
    if estimate.log_sds is None or estimate.correlation is None:
        diffusion = estimate.diffusion(rows.summary, setting)
        joint = OnTrees.single(diffusion, estimate.edges)
        new_task = new_leaf(diffusion, estimate.edges)
    else:
        sites, sds = over_noise(rows.summary.sites, setting.noise), np.exp(estimate.log_sds)
        joint = GivenScales(sites, estimate.log_sds[None], np.linalg.cholesky(estimate.correlation))
        moments = sds.T @ sds / len(sds) * estimate.correlation
        new_task = Mixture.of_one_task(np.zeros(job.size), moments)
        values["weight_correlation"] = estimate.correlation
    result = approximate_posterior(joint, new_task, values, (scores, True), job)
    return result._replace(trees=stacked([estimate.edges]))
