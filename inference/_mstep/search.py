"""Step 1 of `em`: the search for the hyperparameters' mode."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import jax
import numpy as np
import numpyro.distributions as dist

from taskgrove.inference._base import Job, require_finite, with_fields
from taskgrove.inference._mstep.block import BlockEvidence, BlockScales
from taskgrove.inference._mstep.evidence import (
    AnyEvidence,
    TreeEvidence,
    value_and_gradient,
    value_of,
)
from taskgrove.inference._mstep.objective import (
    Free,
    Point,
    StoryShape,
    free_bounds,
    objective_gradient,
    packed_point,
)
from taskgrove.inference._mstep.positives import PositivePoint
from taskgrove.inference._mstep.scalars import scalar_terms, tabulated, with_placeholders
from taskgrove.inference._runtime import (
    InverseHessian,
    Packed,
    aitken_extrapolation,
    compiled_once,
    is_stationary,
    laplace_draws,
    lbfgs_ascent,
    packed,
    preconditioner,
    quasi_newton_ascent,
)
from taskgrove.models._priors import PositivePrior, fields_with_leaf, is_zero, specs_of
from taskgrove.models._zoo import Hyperparameters, Model, active_specs

_T = TypeVar("_T")

FIRST_SCALE = 0.4
_SITE_TOLERANCE = 1e-3  # in sds of a row's f
_SWEEPS = 4  # of EP, in a round
_MOST_STALLS = 3
_FEW = 16  # hyperparameters
_LEAST_COSTLY_GAIN = 1e-4  # which is that of a step of 0.014 standard errors
_MOST_REHEARSALS = 8
_NEAR = 10.0  # a gain after which an ascent leaves little over
_PATIENCE = 5  # rounds between two extrapolations


class Expectation(Protocol):
    """A story's E-step."""

    @property
    def evidence(self) -> AnyEvidence: ...

    def refresh(self, hyper: Hyperparameters) -> float:
        """Bring the evidence closer to the rows, and say how far off it was."""
        ...


def _remembering(
    method: Callable[["Search", np.ndarray], _T],
) -> Callable[["Search", np.ndarray], _T]:
    """The search often asks twice running about one point."""

    def remembered(self: "Search", x: np.ndarray) -> _T:
        if self._latest.get(method, (None,))[0] != x.tobytes():
            self._latest[method] = x.tobytes(), method(self, x)
        return self._latest[method][1]

    return remembered


def _check_all_are_sites(model: Model, absent: set[str], job: Job) -> None:
    """A prior that the story draws only after its hyperparameters would never be learned."""
    for name in absent & active_specs(model, job.likelihood).keys():
        raise NotImplementedError(f"{name} is not among the hyperparameters, so has no gradient.")


class Search:
    """The position is one vector of all the free hyperparameters: the story's, and then any
    block's. Where the evidence is `steady`, one round learns the curvature for the next. Monte
    Carlo evidence is not. Where it is `costly`, the curvature is measured once, and whole, and on
    a rough stand-in if there is one."""

    def __init__(
        self, model: Model, job: Job, *, steady: bool = True, costly: bool = False
    ) -> None:
        story, priors = with_placeholders(model, job.size)
        story = with_fields(story, **dict.fromkeys(fields_with_leaf(story, "block")))
        self._model = jax.device_put(packed(story))
        self._job = job
        self._scale_prior = priors.get("scale", 1.0)
        # With one noise for all, tables of any number of tasks can share compiled code.
        tasks = 0 if is_zero(model.noise_spread) else job.design.num_tasks
        self._shape = StoryShape(job.size, tasks, job.design.likelihood)
        upper = dict(jax.device_get(free_bounds(story, self._shape)))
        _check_all_are_sites(model, priors.keys() - upper.keys(), job)
        scalars = {name: priors[name] for name in upper if name in priors}
        fixed = {k: v for k, v in scalars.items() if not isinstance(v, dist.Distribution)}
        drawn = {name: prior for name, prior in scalars.items() if name not in fixed}
        self._priors = jax.device_put(packed(list(drawn.values())))

        lower = {name: -reach for name, reach in upper.items() if name not in fixed}
        start = {name: np.zeros_like(value) for name, value in lower.items()}
        for name, prior in drawn.items():
            first, floor, *_ = tabulated(prior, float(job.start.get(name, FIRST_SCALE)))
            lower[name] = floor if name == "noise" else lower[name]
            start[name] = np.maximum(first, lower[name])
        offsets = {spec.offsets for spec in specs_of(model).values() if spec.offsets}
        for name in offsets & start.keys() & job.start.keys():
            if start[name].shape == job.start[name].shape:  # a new tree may bring new tasks
                start[name] = job.start[name]

        # The story is given the fixed numbers too, in their places among the free ones.
        self._given = packed(start | fixed)
        position = packed(start)
        self._is_free = (
            packed({**jax.tree.map(np.ones_like, start), **dict.fromkeys(fixed, 0)}).vector > 0
        )
        self._x = position.vector
        self._count = len(self._x)  # of the story's
        self._places = position.holding(np.arange(len(self._x))).unpacked()
        self._steady = steady
        self._costly = costly
        self._is_new = True
        self._offered: AnyEvidence | None = None
        self._needed_care = False  # whether the last step was left to SciPy
        self._scalars = np.array([self._places[name] for name in drawn], int)
        self._bounds = np.stack(
            [packed({k: each[k] for k in start}).vector for each in (lower, upper)]
        )
        self._block = BlockScales(model, job.design.layout) if job.design.layout else None
        if self._block is not None:
            self._add_block(self._block.start(job.start, FIRST_SCALE))
        self._units = np.ones(len(self._x))
        self._curvature = InverseHessian(len(self._x))
        self._latest: dict[Callable, tuple] = {}
        self._story, self._gradient = (
            compiled_once(f, "shape", optimised=True) for f in (packed_point, objective_gradient)
        )

    def _add_block(self, first: np.ndarray) -> None:
        self._x = np.append(self._x, first)
        self._bounds = np.hstack([self._bounds, np.outer([-np.inf, np.inf], np.ones(len(first)))])
        if len(first):
            self._places["block"] = np.arange(self._count, len(self._x))

    @_remembering
    def _block_at(self, x: np.ndarray) -> PositivePoint:
        assert self._block is not None
        return self._block.at(x[self._count :])

    @_remembering
    def _at(self, x: np.ndarray) -> tuple[Point, Packed[Free], np.ndarray]:
        """The point, with the whole of its log prior; what the story was given; and the slopes of
        each single number's value and of its term."""
        found = np.array(scalar_terms(self._priors, x[self._scalars]))
        values = x[: self._count].copy()
        vector = self._given.vector.copy()
        values[self._scalars] = found[:, 0]
        vector[self._is_free] = values
        given = self._given.holding(vector)
        at = self._story(given, self._model, shape=self._shape).unpacked()
        at = at._replace(log_prior=at.log_prior + found[:, 1].sum())
        if self._block is not None:
            block = self._block_at(x)
            hyper = at.hyper._replace(block_sds=self._block.sds(block))
            at = Point(hyper, at.values | block.values, at.log_prior + block.log_prior)
        return at, given, found[:, 2:]

    def _spread_term(self, at: Point) -> tuple[float, float]:
        """At the joint mode with its offsets, a free `noise_spread` would be far too large. This is
        Laplace's term for integrating them out, and its slope: n rows give a log sd the
        information 2n."""
        if "noise_spread" not in self._places:
            return 0.0, 0.0
        spread = at.values["noise_spread"]
        information = 2 * np.asarray(self._evidence.rows)
        slope = -(information * spread / (1 + information * spread**2)).sum()
        return -np.log1p(information * spread**2).sum() / 2, slope

    @_remembering
    @np.errstate(invalid="ignore", over="ignore")  # the line search backs off from such a point
    def _objective(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        at, given, scalars = self._at(x)
        value, outer = value_and_gradient(self._evidence, at.hyper)
        in_story = packed(outer._replace(block_sds=None))
        gradient = self._gradient(given, self._model, in_story, shape=self._shape)
        term, slope = self._spread_term(at)
        gradient = np.asarray(gradient)[self._is_free]
        if slope:
            gradient[self._places["noise_spread"]] += slope
        gradient[self._scalars] = gradient[self._scalars] * scalars[:, 0] + scalars[:, 1]
        if self._block is not None:
            gradient = np.append(gradient, self._block.gradient(self._block_at(x), outer.block_sds))
        return float(value + at.log_prior + term), gradient

    @np.errstate(invalid="ignore", over="ignore")
    def _value(self, x: np.ndarray) -> float:
        at = self._at(x)[0]
        return float(value_of(self._evidence, at.hyper) + at.log_prior + self._spread_term(at)[0])

    @property
    def point(self) -> Point:
        return jax.tree.map(np.array, self._at(self._x)[0])

    def _take(self, evidence: AnyEvidence) -> None:
        if evidence is not self._offered:
            self._offered = evidence
            self._evidence = evidence.laid_out() if isinstance(evidence, TreeEvidence) else evidence
            self._latest = {}

    def improve(self, evidence: AnyEvidence, *, measure: bool = True) -> tuple[float, float]:
        """An M-step, which first measures the curvature if asked. Returns the objective before
        and after."""
        if measure and self._costly and self._is_new and isinstance(evidence, BlockEvidence):
            measure = not self._rehearse(evidence)
        self._is_new = False
        self._take(evidence)
        before, _ = self._objective(self._x)
        require_finite(before)
        if measure:
            self._measure()
        return before, self._ascend(before)

    def _measure(self) -> None:
        if self._costly and 0 < len(self._x) <= _FEW:
            self._units = self._curvature.measure(self._objective, self._x)
        else:
            parts = [places.ravel() for places in self._places.values()]
            self._units = preconditioner(self._objective, self._x, parts)

    def _ascend(self, before: float) -> float:
        found = None
        if self._steady:
            least_gain = _LEAST_COSTLY_GAIN * self._costly
            found = quasi_newton_ascent(
                self._objective, self._x, self._bounds, self._units, self._curvature, least_gain
            )
        self._needed_care = found is None
        if found is None:
            self._curvature = InverseHessian(len(self._x))
            found = lbfgs_ascent(self._objective, self._x, before, self._bounds, self._units)
        self._x, after = found
        return after

    def _rehearse(self, evidence: BlockEvidence) -> bool:
        """Go to the mode of the rough evidence, and learn its curvature. Says whether it could."""
        rough = evidence.rough(self.point.hyper)
        if rough is None:
            return False
        self._take(rough)
        value, gradient = self._objective(self._x)
        if not np.isfinite([value, *gradient]).all():
            return False
        self._measure()
        for _ in range(_MOST_REHEARSALS):
            before = value
            value = self._ascend(before)
            if value < before + _NEAR:
                break
        self._measure()
        return True

    def run(
        self, expectation: Expectation, most_rounds: int, tolerance: float = 1e-5
    ) -> tuple[np.ndarray, bool]:
        """Refresh the sites, and maximise at fixed sites, until a round gains under `tolerance`.

        Returns the objective's trace, and whether it converged.

        At EP's fixed point the gradient at fixed sites is the whole gradient, so the end is a mode.
        """
        trace: list[float] = []
        stalls = 0
        sweeps = _SWEEPS
        path = [self._x]
        for done in range(most_rounds):
            self._job.progress("Fitting the scales", done, None)
            hyper = self.point.hyper
            for _ in range(sweeps):
                settled = expectation.refresh(hyper) < _SITE_TOLERANCE
                if settled:
                    break
            unsure = done < 2 or trace[-1] - trace[-2] > 1
            is_stale = unsure and self._needed_care and not self._costly
            measure = done == 0 or stalls > 0 or is_stale
            before, after = self.improve(expectation.evidence, measure=measure)
            trace += [after] if trace else [before, after]
            if settled and after - before < tolerance:
                if is_stationary(self._objective, self._x, self._bounds, self._units):
                    return np.array(trace), True
                stalls = stalls + 1
                if stalls == _MOST_STALLS:
                    break
            path = [*path, self._x]
            sweeps = _SWEEPS
            if len(path) > _PATIENCE and (ahead := aitken_extrapolation(*path[-3:])) is not None:
                self._x = np.clip(ahead, *self._bounds)
                sweeps = 8 * _SWEEPS
                path = [self._x]
        return np.array(trace), False

    def scale(self) -> tuple[PositivePrior, float]:
        return self._scale_prior, float(self.point.values["scale"])

    def scale_ratios(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Plausible values of each weight's scale, as multiples of its value at the mode."""
        places = self._places
        at_mode = self.point.values["scales"]
        moving = [places[k].ravel() for k in ("scale", "scale_offsets", "variances") if k in places]
        if "covariance" in places:
            moving.append(places["covariance"][-len(at_mode) :])  # its factor's diagonal, in logs
        draws = laplace_draws(
            self._objective, self._value, self._x, np.concatenate(moving), count, rng
        )
        return np.stack([self._at(x)[0].values["scales"] / at_mode for x in draws])
