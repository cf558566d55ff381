"""Step 1 of `em`: the search for the hyperparameters' mode."""

from typing import Protocol

import numpy as np

from taskgrove._core import jax
from taskgrove.inference._base import Job, require_finite
from taskgrove.inference._mstep.block import BlockEvidence
from taskgrove.inference._mstep.evidence import AnyEvidence
from taskgrove.inference._mstep.objective import Point
from taskgrove.inference._mstep.surface import Surface
from taskgrove.inference._runtime import (
    InverseHessian,
    aitken_extrapolation,
    is_stationary,
    laplace_draws,
    lbfgs_ascent,
    preconditioner,
    quasi_newton_ascent,
)
from taskgrove.models._priors import PositivePrior
from taskgrove.models._zoo import Hyperparameters, Model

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


class Search:
    """Where the evidence is `steady`, one round learns the curvature for the next. Monte Carlo
    evidence is not. Where it is `costly`, the curvature is measured once, and whole, and on a rough
    stand-in if there is one."""

    def __init__(
        self, model: Model, job: Job, *, steady: bool = True, costly: bool = False
    ) -> None:
        self._job = job
        self._steady = steady
        self._costly = costly
        self._surface = Surface(model, job)
        self._objective = self._surface.value_and_gradient
        self._bounds = self._surface.bounds
        self._x = self._surface.start
        self._units = np.ones(len(self._x))
        self._curvature = InverseHessian(len(self._x))
        self._is_new = True
        self._needed_care = False  # whether the last step was left to SciPy

    @property
    def point(self) -> Point:
        return self.point_at(self._x)

    @property
    def mode(self) -> np.ndarray:
        """The free hyperparameters, as far as the search has got."""
        return self._x

    @property
    def places(self) -> dict[str, np.ndarray]:
        """Each site's entries among those."""
        return self._surface.places

    def block_places(self, name: str) -> list[int]:
        """Likewise, of the groupings' or the curves' sds, by their field."""
        return self._surface.block_places(name)

    def point_at(self, x: np.ndarray) -> Point:
        return jax.tree.map(np.array, self._surface.point(x))

    def gradient_at(self, x: np.ndarray, evidence: AnyEvidence) -> np.ndarray:
        """The objective's."""
        self._surface.take(evidence)
        return self._objective(x)[1]

    def improve(self, evidence: AnyEvidence, *, measure: bool = True) -> tuple[float, float]:
        """An M-step, which first measures the curvature if asked. Returns the objective before
        and after."""
        if measure and self._costly and self._is_new and isinstance(evidence, BlockEvidence):
            measure = not self._rehearse(evidence)
        self._is_new = False
        self._surface.take(evidence)
        before, _ = self._objective(self._x)
        require_finite(before)
        if measure:
            self._measure()
        return before, self._ascend(before)

    def _measure(self) -> None:
        if self._costly and 0 < len(self._x) <= _FEW:
            self._units = self._curvature.measure(self._objective, self._x)
        else:
            parts = [places.ravel() for places in self._surface.places.values()]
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
        self._surface.take(rough)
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
        return self._surface.scale_prior, float(self.point.values["scale"])

    def scale_ratios(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Plausible values of each weight's scale, as multiples of its value at the mode."""
        places = self._surface.places
        at_mode = self.point.values["scales"]
        moving = [places[k].ravel() for k in ("scale", "scale_offsets", "variances") if k in places]
        if "covariance" in places:
            moving.append(places["covariance"][-len(at_mode) :])  # its factor's diagonal, in logs
        draws = laplace_draws(
            self._objective, self._surface.value, self._x, np.concatenate(moving), count, rng
        )
        return np.stack([self._surface.point(x).values["scales"] / at_mode for x in draws])
