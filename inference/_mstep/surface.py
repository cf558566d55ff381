"""EM's objective, log evidence + log prior, as a function of one vector."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from taskgrove._core import is_distribution, jax
from taskgrove.inference._base import Job, with_fields
from taskgrove.inference._mstep.block import BlockScales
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
    Packed,
    compiled_once,
    packed,
)
from taskgrove.models._priors import fields_with_leaf, is_zero, specs_of
from taskgrove.models._zoo import Model, active_specs

_T = TypeVar("_T")

FIRST_SCALE = 0.4


def _remembering(
    method: Callable[["Surface", np.ndarray], _T],
) -> Callable[["Surface", np.ndarray], _T]:
    """The search often asks twice running about one point."""

    def remembered(self: "Surface", x: np.ndarray) -> _T:
        if self._latest.get(method, (None,))[0] != x.tobytes():
            self._latest[method] = x.tobytes(), method(self, x)
        return self._latest[method][1]

    return remembered


def _check_all_are_sites(model: Model, absent: set[str], job: Job) -> None:
    """A prior that the story draws only after its hyperparameters would never be learned."""
    for name in absent & active_specs(model, job.likelihood).keys():
        raise NotImplementedError(f"{name} is not among the hyperparameters, so has no gradient.")


class Surface:
    """The vector has all the free hyperparameters: the story's, and then any block's. `places` has
    each one's entries, by site name."""

    def __init__(self, model: Model, job: Job) -> None:
        story, priors = with_placeholders(model, job.size, job.design.num_tasks)
        story = with_fields(story, **dict.fromkeys(fields_with_leaf(story, "block")))
        self._model = jax.device_put(packed(story))
        self.scale_prior = priors.get("scale", 1.0)
        # With one noise for all, tables of any number of tasks can share compiled code.
        tasks = 0 if is_zero(model.noise_spread) else job.design.num_tasks
        self._shape = StoryShape(job.size, tasks, job.design.likelihood)
        upper = dict(jax.device_get(free_bounds(story, self._shape)))
        _check_all_are_sites(model, priors.keys() - upper.keys(), job)
        scalars = {name: priors[name] for name in upper if name in priors}
        fixed = {k: v for k, v in scalars.items() if not is_distribution(v)}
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
        self.start = position.vector
        self._count = len(self.start)  # of the story's
        self.places = position.holding(np.arange(len(self.start))).unpacked()
        self._offered: AnyEvidence | None = None
        self._scalars = np.array([self.places[name] for name in drawn], int)
        self.bounds = np.stack(
            [packed({k: each[k] for k in start}).vector for each in (lower, upper)]
        )
        self._block = BlockScales(model, job.design.layout) if job.design.layout else None
        if self._block is not None:
            self._add_block(self._block.start(job.start, FIRST_SCALE))
        self._latest: dict[Callable, tuple] = {}
        self._story, self._gradient = (
            compiled_once(f, "shape", optimised=True) for f in (packed_point, objective_gradient)
        )

    def _add_block(self, first: np.ndarray) -> None:
        self.start = np.append(self.start, first)
        self.bounds = np.hstack([self.bounds, np.outer([-np.inf, np.inf], np.ones(len(first)))])
        if len(first):
            self.places["block"] = np.arange(self._count, len(self.start))

    def block_places(self, name: str) -> list[int]:
        """Those of the block's sds that have this field for their prior, if they are free."""
        drawn = {} if self._block is None else self._block.drawn
        owners = [field for field, (_, count) in drawn.items() for _ in range(count)]
        return [self._count + place for place, field in enumerate(owners) if field == name]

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
        if "noise_spread" not in self.places:
            return 0.0, 0.0
        spread = at.values["noise_spread"]
        information = 2 * np.asarray(self._evidence.rows)
        slope = -(information * spread / (1 + information * spread**2)).sum()
        return -np.log1p(information * spread**2).sum() / 2, slope

    @_remembering
    @np.errstate(invalid="ignore", over="ignore")  # the line search backs off from such a point
    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        at, given, scalars = self._at(x)
        value, outer = value_and_gradient(self._evidence, at.hyper)
        in_story = packed(outer._replace(block_sds=None))
        gradient = self._gradient(given, self._model, in_story, shape=self._shape)
        term, slope = self._spread_term(at)
        gradient = np.asarray(gradient)[self._is_free]
        if slope:
            gradient[self.places["noise_spread"]] += slope
        gradient[self._scalars] = gradient[self._scalars] * scalars[:, 0] + scalars[:, 1]
        if self._block is not None:
            gradient = np.append(gradient, self._block.gradient(self._block_at(x), outer.block_sds))
        return float(value + at.log_prior + term), gradient

    @np.errstate(invalid="ignore", over="ignore")
    def value(self, x: np.ndarray) -> float:
        at = self._at(x)[0]
        return float(value_of(self._evidence, at.hyper) + at.log_prior + self._spread_term(at)[0])

    def point(self, x: np.ndarray) -> Point:
        return self._at(x)[0]

    def take(self, evidence: AnyEvidence) -> None:
        """In place of the last."""
        if evidence is not self._offered:
            self._offered = evidence
            self._evidence = evidence.laid_out() if isinstance(evidence, TreeEvidence) else evidence
            self._latest = {}
