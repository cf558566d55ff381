"""The linear response: how the fit moves under a small change in each variance component.

Unless the target is Gaussian, the sites follow each change. Held still, they would pass for data
that fix the variances far better than the rows do.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import (
    Job,
    LinearResponse,
    Moments,
)
from taskgrove.inference._em.expectation import WeightsExpectation
from taskgrove.inference._em.likelihood_parameters import LearningSites
from taskgrove.inference._mstep import Search
from taskgrove.inference._runtime import laplace_root
from taskgrove.inference._sites import typical_variance
from taskgrove.inference._tree_search import Forest
from taskgrove.models._zoo import Hyperparameters, correlation_names, level_covariance

_MANY_LEVELS = 200  # whose variance is as good as known, where the sites do not follow it
_FEW_WEIGHTS = 3  # whose scales and correlations are each in doubt. More move together
_FEW_UNCORRELATED = 8  # likewise, where each is a bar of its own
_FEW_CURVES = 4  # whose smoothness is in doubt
_UNSURE = 0.1  # a variance of a task's f, below which its site hardly moves with θ
_STEP, _FOLLOWED_STEP = 1e-3, 0.04  # in the log of an sd
_SLIGHT_RATE = 0.01  # of a log scale in its offset, as under a spread near zero
_MOST_SWEEPS, _SETTLED = 25, 2e-4


def _places_of_groupings(places: dict[str, list[int]], layout: Layout, follows: bool) -> list[int]:
    """Return the places of the groupings' sds and correlations that are in doubt."""
    sds = zip(
        places.get("grouping_scale", []),
        np.repeat(layout.groupings, layout.level_sizes),
        strict=False,
    )
    found = [place for place, levels in sds if follows or levels < _MANY_LEVELS]
    for name, bar in zip(correlation_names(layout), layout.correlated_bars, strict=True):
        levels, size = bar.shape
        if (follows or levels < _MANY_LEVELS) and size <= _FEW_WEIGHTS:
            found += places.get(name, [])
    return found


def _places_in_doubt(
    search: Search, job: Job, follows: bool, is_needed: bool
) -> tuple[list[int], list[int]]:
    """Return the places of Λ's hyperparameters that are in doubt, and then those of the others."""
    places = {name: each.tolist() for name, each in search.objective.places.items()}
    design = job.design
    of_tasks = []
    in_time = places.get("autocorrelation", [])  # which trades against the tasks' variance
    if follows or is_needed or in_time or design.num_tasks < _MANY_LEVELS:
        own = places.get("scale_offsets", []) + places.get("variances", [])
        matrices = [name for name in places if name.startswith(("correlation", "covariance"))]
        whole = own + [place for name in matrices for place in places[name]]
        is_diagonal = design.layout.task_bars is not None and not matrices
        are_few = job.size <= (_FEW_UNCORRELATED if is_diagonal else _FEW_WEIGHTS)
        of_tasks = places.get("scale", []) + (whole if are_few else own[:1])
    others = _places_of_groupings(places, design.layout, follows) + in_time
    curves = places.get("curve_scale", [])
    others += curves if len(curves) <= _FEW_CURVES else []
    doubts_noise = of_tasks or others or design.num_tasks == 1
    return of_tasks, others + (places.get("noise", []) if doubts_noise else [])


class _Probe:
    """The fit at other values of some hyperparameters, and then of the likelihood's parameters."""

    def __init__(
        self,
        search: Search,
        expectation: WeightsExpectation,
        job: Job,
        is_loose: bool,
        is_needed: bool,
    ) -> None:
        self._search = search
        self._expectation = expectation
        rows = expectation.rows
        self._job = job
        self._varying = job.design.layout.varying_places(job.design.size)
        self._learner = rows if isinstance(rows, LearningSites) else None
        sways = self._learner is not None and job.likelihood.sways_weights
        self._follows = sways or (is_loose and bool(len(search.mode)) and job.sites_can_move)
        self.of_tasks, others = _places_in_doubt(search, job, self._follows, is_needed)
        self._places = self.of_tasks + others
        own = self._learner.free if self._learner and sways else np.zeros(0)
        self._followed: np.ndarray | None = None
        self.mode = np.append(search.mode[self._places], own)

    def _hyperparameters(self, x: np.ndarray) -> np.ndarray:
        found = self._search.mode.copy()
        found[self._places] = x[: len(self._places)]
        return found

    def steps(self) -> Float[np.ndarray, "n n"]:
        """Choose a step for each entry, of which none moves a scale by much in its log.

        The common scale of Λ and all the scales' offsets are one entry too many. So where the sites
        follow, its step takes the offsets back by as much: Λ stays, and the sites need no sweep.
        """
        if not self._follows:
            return _STEP * np.eye(len(self.mode))

        def log_scales(x: np.ndarray) -> np.ndarray:
            at = self._search.objective.point(self._hyperparameters(x))
            return np.log(at.values.get("scales", 1))

        at_mode = np.log(self._search.point.values.get("scales", 1))
        nudged = self.mode + _STEP * np.eye(len(self.of_tasks), len(self.mode))
        rates = np.ones(len(self.mode))
        rates[: len(nudged)] = [np.abs(log_scales(x) - at_mode).max() / _STEP for x in nudged]
        steps = np.diag(_FOLLOWED_STEP / np.maximum(rates, 1))
        places = self._search.objective.places
        offsets = places.get("scale_offsets", np.zeros(0)).tolist()
        own = slice(1, 1 + len(offsets))
        has_all = "scale" in places and offsets and self.of_tasks[own] == offsets
        if has_all and rates[own].min() > _SLIGHT_RATE:
            steps[0, own] = -steps[0, 0] * rates[0] / rates[own]
            steps[0] *= min(_FOLLOWED_STEP / np.abs(steps[0]).max(), 1)
        return steps

    def _follow(self, hyper: Hyperparameters, own: np.ndarray) -> None:
        """Let the sites settle at these values, unless they last did so."""
        values = np.concatenate([own, *(each for each in hyper if each is not None)], axis=None)
        if (
            self._followed is not None
            and (abs(values - self._followed) <= 1e-9 * abs(values)).all()
        ):
            return
        self._followed = values
        for _ in range(_MOST_SWEEPS):
            if self._expectation.refresh(hyper) < _SETTLED:
                break

    @np.errstate(all="ignore")
    def at(self, x: np.ndarray) -> tuple[Moments, np.ndarray]:
        """Return the moments, and the objective's gradient in x."""
        free = self._hyperparameters(x)
        hyper, values, _ = self._search.objective.point(free)
        own = x[len(self._places) :]
        learner = self._learner
        if learner is not None:
            learner.hold(own if len(own) else learner.free)
        if self._follows:
            self._follow(hyper, own)
        gradient = np.zeros(0)
        if self._places:
            self._search.objective.use(self._expectation.evidence)
            gradient = self._search.objective.value_and_gradient(free)[1][self._places]
        log_parameters = np.zeros(0)
        if learner is not None and len(own):
            gradient = np.append(gradient, learner.gradient())
            log_parameters = learner.log_parameters()

        weights, terms, mean_covariance = self._expectation.read(hyper)
        step_factor = np.zeros((weights.shape[1], len(hyper.step_factor)))
        step_factor[self._varying] = hyper.step_factor
        moments = Moments(
            weights,
            terms,
            log_parameters,
            mean_covariance,
            step_factor.dot(step_factor.T),
            level_covariance(values, self._job.design.layout),
            np.square(values.get("noise", np.zeros(()))),
            np.ravel(values.get("autocorrelation", [])),
        )
        return moments, gradient


def _with_level_means(slopes: Moments, at_mode: Moments, layout: Layout) -> Moments:
    """Add one more direction for each grouping, in which its levels rise and the intercepts fall.

    The rows cannot see that, so its variance is σ² / L for L levels. It has no slope in θ, but the
    mean of a lognormal σ² is above its mode, by a factor exp(var(log σ²) / 2).
    """
    variances, in_z = (each.level_covariance.diagonal(0, -2, -1) for each in (at_mode, slopes))
    doubts = np.square(in_z / np.maximum(variances, 1e-300)).sum(0)
    excesses = variances * np.expm1(np.minimum(doubts, 1) / 2)
    constant = layout.constant(slopes.weights.shape[2])
    firsts = np.cumsum([0, *layout.level_sizes])
    constants = np.tile(constant, (len(excesses), 1))
    if (stack := layout.stack) is not None:  # where each grouping has its own predictor's
        constants *= np.equal.outer(stack.of_levels, stack.of_weights)
    listed = zip(layout.level_shapes, layout.level_places(), firsts, strict=False)
    intercepts = [
        (places[:, 0], excesses[first], constants[first])
        for shape, places, first in listed
        if shape.has_intercept and constants[first].any()
    ]
    more = Moments(*(np.zeros((len(intercepts), *each.shape[1:])) for each in slopes))
    for number, (places, excess, constant) in enumerate(intercepts):
        more.terms[number, places] = np.sqrt(excess / len(places))
        more.weights[number] = -np.sqrt(excess / len(places)) * constant
    return Moments(*map(np.concatenate, zip(slopes, more, strict=True)))


def _slopes(path: Sequence[Moments], multiples: np.ndarray) -> Moments:
    """Add up the changes from each point to the next, by each row of multiples."""
    flat = np.array([np.concatenate(moments, None) for moments in path])
    found = multiples @ (flat[1:] - flat[:-1])
    ends = accumulate(each.size for each in path[0])
    return Moments._make(
        found[:, end - each.size : end].reshape(len(found), *each.shape).copy()
        for end, each in zip(ends, path[0], strict=True)
    )


def linear_response(
    search: Search, expectation: WeightsExpectation, forest: Forest, job: Job, is_needed: bool
) -> LinearResponse | None:
    """Move the fit a step along each variance component, and read its slopes by differences.

    Returns None where every one is as good as known, unless the response `is_needed` for its
    covariances. This leaves the sites moved.
    """
    unsure = _UNSURE * max(job.size / _FEW_WEIGHTS, 1)  # many small parts are nearly Gaussian
    is_loose = job.likelihood.is_discrete and typical_variance(forest.joint.diffusion) > unsure
    probe = _Probe(search, expectation, job, is_loose, is_needed)
    if not len(probe.mode):
        return None
    steps = probe.steps()
    # Each step starts from the last, where the sites have settled already.
    path = probe.mode + np.tri(len(steps) + 1, len(steps), -1).dot(steps)
    moments, gradients = zip(*map(probe.at, path), strict=True)
    by_entry = np.linalg.inv(steps)
    curvature = -by_entry.dot(np.diff(gradients, axis=0))
    if not np.isfinite(curvature).all():
        return None
    root = laplace_root(curvature)
    # In Cholesky's factor only the first directions move Λ, since its entries come first.
    directions = np.linalg.cholesky(root @ root).T
    slopes = _slopes(moments, directions.dot(by_entry))
    if (forest.joint.scale_ratios != 1).any():  # the components hold the doubt about Λ already
        slopes.weights[: len(probe.of_tasks)] = 0
        slopes.terms[: len(probe.of_tasks)] = 0
    at_mode = moments[0]
    if job.design.layout.groupings:
        slopes = _with_level_means(slopes, at_mode, job.design.layout)
    return LinearResponse(slopes, at_mode.mean_covariance, at_mode.step_covariance)
