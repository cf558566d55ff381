"""Step 1 of `em`: the search for the hyperparameters' mode."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from taskgrove.inference._base import Job, require_finite
from taskgrove.inference._mstep.block import BlockEvidence
from taskgrove.inference._mstep.evidence import Evidence
from taskgrove.inference._mstep.objective import Objective, Point
from taskgrove.inference._mstep.scale_draws import scale_ratios
from taskgrove.inference._runtime import (
    Curvature,
    RecentCurvature,
    WholeCurvature,
    aitken_extrapolation,
    is_stationary,
    lbfgs_ascent,
    measured_curvature,
    preconditioner,
    quasi_newton_ascent,
)
from taskgrove.models._priors import PositivePrior
from taskgrove.models._zoo import Hyperparameters, Model

_SITE_TOLERANCE = 1e-3  # in sds of a row's f
_SWEEPS = 4  # of EP, in a round
_QUICK_ROUNDS = 40
_UNDER_WAY = 0.3  # a change in the sites, below which a quick round has no more sweeps
_ROUGH_CHANGE, _ROUGH_GAIN = 0.05, 0.5  # of a round that is near the mode
_MOST_STALLS = 3
_FEW = 16  # hyperparameters, whose whole curvature is worth measuring
_MOST_GUESSED = 250  # hyperparameters
_LEAST_COSTLY_GAIN = 1e-4  # which is that of a step of 0.014 standard errors
_MOST_WARM_ASCENTS = 8
_NEAR = 10.0  # a gain after which an ascent leaves little over
_PATIENCE = 5  # rounds between two extrapolations


class Expectation(Protocol):
    """A model's E-step."""

    @property
    def evidence(self) -> Evidence: ...

    def refresh(self, hyper: Hyperparameters) -> float:
        """Bring the evidence closer to the rows, and say how far off it was."""
        ...


class Search:
    """The search for the mode of EM's objective, which is the empirical Bayes estimate.

    Args:
        steady: Whether one round can learn the curvature for the next. On Monte Carlo evidence it
            cannot.
        costly: Whether each evaluation counts. The curvature is then measured once, and whole, and
            on a rough stand-in if there is one.
    """

    def __init__(
        self, model: Model, job: Job, *, steady: bool = True, costly: bool = False
    ) -> None:
        self._job = job
        self._steady = steady
        self._costly = costly
        self.objective = Objective(model, job)
        self._function = self.objective.value_and_gradient
        self._bounds = self.objective.bounds
        self._x = self.objective.start
        self._curvature: Curvature = RecentCurvature(np.ones(len(self._x)))
        self._point: tuple[np.ndarray, Point] | None = None
        self._is_new = True
        self._needed_care = False  # whether the last step was left to SciPy

    @property
    def point(self) -> Point:
        """These are the hyperparameters, as far as the search has got."""
        if self._point is None or self._point[0] is not self._x:
            self._point = self._x, self.objective.point(self._x)
        return self._point[1]

    @property
    def mode(self) -> np.ndarray:
        """This is the same point, as the objective's unbounded vector."""
        return self._x

    def improve(self, evidence: Evidence, *, measure: bool = True) -> tuple[float, float]:
        """Take an M-step, after measuring the curvature if asked. At first a guess may serve.

        Returns the objective before and after it.
        """
        is_new, self._is_new = self._is_new, False
        if measure and self._costly and is_new and isinstance(evidence, BlockEvidence):
            measure = not self._warm_start(evidence)
        self.objective.use(evidence)
        before, _ = self._function(self._x)
        require_finite(before)
        if measure and not (is_new and self._guess()):
            self._measure()
        return before, self._ascend(before)

    def _guess(self) -> bool:
        """Start from a guess at the curvature. Says whether there is one."""
        if not self._steady or not 0 < len(self._x) <= _MOST_GUESSED:
            return False
        guess = self.objective.guessed_information(self._x)
        if guess is not None:
            self._curvature = WholeCurvature(guess)
        return guess is not None

    def _measure(self) -> None:
        if self._costly and 0 < len(self._x) <= _FEW:
            self._curvature = measured_curvature(self._function, self._x)
        else:
            self._curvature.units = preconditioner(self._function, self._x, self.objective.parts)

    def _ascend(self, before: float) -> float:
        found = None
        if self._steady:
            least_gain = _LEAST_COSTLY_GAIN * self._costly
            found = quasi_newton_ascent(
                self._function,
                self._x,
                self._bounds,
                self._curvature,
                least_gain,
                self.objective.rounding(self.point.hyper),
            )
        self._needed_care = found is None
        if found is None:
            units = self._curvature.units
            self._curvature = RecentCurvature(units)
            found = lbfgs_ascent(self._function, self._x, before, self._bounds, units)
        has_come_far = np.abs(found[0] - self._x).max(initial=0) > 1
        self._x, after = found
        if has_come_far and self._is_steep():
            self._guess()  # since what was learned so far from the mode would mislead
        return after

    def _is_steep(self) -> bool:
        slopes = self._curvature.units * self._function(self._x)[1]
        return bool(slopes @ slopes > _NEAR)

    def _warm_start(self, evidence: BlockEvidence) -> bool:
        """Go to the mode of the rough evidence, and learn its curvature. Says whether it could."""
        rough = evidence.rough(self.point.hyper)
        if rough is None:
            return False
        self.objective.use(rough)
        value, gradient = self._function(self._x)
        if not np.isfinite([value, *gradient]).all():
            return False
        if not self._guess():
            self._measure()
        for _ in range(_MOST_WARM_ASCENTS):
            before = value
            value = self._ascend(before)
            if value < before + _NEAR:
                break
        self._measure()
        return True

    def run(
        self,
        expectation: Expectation,
        most_rounds: int,
        tolerance: float = 1e-5,
        *,
        quick_rounds: int = _QUICK_ROUNDS,
        when_near: Callable[[Hyperparameters], bool] | None = None,
    ) -> tuple[np.ndarray, bool]:
        """Refresh the sites, and maximise at fixed sites, until a round gains under `tolerance`.

        Returns the objective's trace, and whether it converged. At EP's fixed point the gradient at
        fixed sites is the whole gradient, so the end is a mode.

        Args:
            quick_rounds: So many have one sweep each, as a rule, since sites that extrapolate do
                best so. Later ones have several, and leap ahead where the hyperparameters creep.
            when_near: It is called once, near the mode, and says whether it changed the E-step.
        """
        trace: list[float] = []
        stalls = 0
        sweeps = _SWEEPS
        path = [self._x]
        for done in range(most_rounds):
            self._job.progress("Fitting the scales", done, None)
            hyper = self.point.hyper
            is_quick = done < quick_rounds
            for _ in range(sweeps):
                change = expectation.refresh(hyper)
                if change < (_UNDER_WAY if is_quick else _SITE_TOLERANCE):
                    break
            unsure = done < 2 or trace[-1] - trace[-2] > 1
            is_stale = unsure and self._needed_care and not self._costly
            measure = (
                (done == 0 and not isinstance(self._curvature, WholeCurvature))
                or stalls > 0
                or is_stale
            )
            before, after = self.improve(expectation.evidence, measure=measure)
            trace += [after] if trace else [before, after]
            if when_near and change < _ROUGH_CHANGE and after - before < _ROUGH_GAIN:
                has_changed, when_near = when_near(self.point.hyper), None
                if has_changed:
                    continue
            if change < _SITE_TOLERANCE and after - before < tolerance:
                if is_stationary(self._function, self._x, self._bounds, self._curvature.units):
                    return np.array(trace), True
                stalls = stalls + 1
                if stalls == _MOST_STALLS:
                    break
            path = [self._x] if is_quick else [*path, self._x]
            sweeps = _SWEEPS
            if len(path) > _PATIENCE and (ahead := aitken_extrapolation(*path[-3:])) is not None:
                self._x = np.clip(ahead, *self._bounds)
                sweeps = 8 * _SWEEPS
                path = [self._x]
        return np.array(trace), False

    def scale(self) -> tuple[PositivePrior, float]:
        """Return the prior on the scale of all of Λ, and that scale at the mode."""
        return self.objective.prior.variables["scale"].prior, float(self.point.values["scale"])

    def scale_ratios(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw plausible values of each weight's scale, as multiples of its value at the mode."""
        return scale_ratios(self.objective, self._x, count, rng, self._costly)
