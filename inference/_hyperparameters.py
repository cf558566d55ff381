"""Step 1 of `em`: the hyperparameters on one tree, with the weights integrated out."""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np

from taskgrove.datasets._errors import InputError
from taskgrove.datasets._scaling import Problem
from taskgrove.inference._objective import Free, Point, objective, point, starting_point
from taskgrove.inference._progress import Progress
from taskgrove.inference._search import climb, is_level, laplace_draws, natural_units
from taskgrove.inference._summaries import summariser
from taskgrove.models import WeightDiffusion
from taskgrove.models._base import Model
from taskgrove.models._edges import Edges

_GAIN_TOLERANCE = 1e-5  # of the objective, in a whole round
_SITE_TOLERANCE = 1e-3  # in sds of a row's f
_SWEEPS = 4  # of EP, in a round
_MOST_STALLS = 3


def require_finite(*values: np.ndarray | float) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise InputError(
            "The model has no finite fit to these data. Look for a prior or a fixed value that is "
            "extreme in standardised units, or a tree with extreme lengths."
        )


class Search:
    """The search for the mode. Its position is one vector of all the free hyperparameters."""

    def __init__(self, model: Model, problem: Problem, edges: Edges) -> None:
        if isinstance(model, WeightDiffusion):
            model = replace(model, tree=None)  # it comes as `edges`, and would compile anew
        # Leaves of one type, so that a prior's new value is no new signature for the compiler.
        model = jax.tree.map(lambda leaf: np.array(leaf, np.float64), model)
        self._model, self._edges = jax.device_put((model, edges))
        self._likelihood, self._rows = problem.likelihood, summariser(problem)

        start, lower, upper = starting_point(self._model, problem.X.shape[1], problem.likelihood)
        self._places, used = {}, 0
        for name, value in start.items():
            self._places[name] = used + np.arange(value.size).reshape(value.shape)
            used += value.size
        self._x, self._bounds = self._pack(start), np.stack([self._pack(lower), self._pack(upper)])

    def _pack(self, free: Free) -> np.ndarray:
        return np.concatenate([[], *(np.asarray(free[name]).ravel() for name in self._places)])

    def _unpack(self, x: np.ndarray) -> Free:
        return {name: np.asarray(x[places]) for name, places in self._places.items()}

    def _objective(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        summary = self._rows.summary
        value, slopes = objective(
            self._unpack(x), self._model, summary, self._edges, self._likelihood
        )
        return float(value), self._pack(slopes)

    def _point(self, x: np.ndarray) -> Point:
        return point(self._unpack(x), self._model, self._rows.summary, self._likelihood)

    @property
    def point(self) -> Point:
        return self._point(self._x)

    def run(self, most_rounds: int, progress: Progress) -> tuple[np.ndarray, bool]:
        """Refresh the sites, and climb at fixed sites, in turn. Returns the objective's trace, and
        whether it converged.

        At EP's fixed point the gradient at fixed sites is the whole gradient, so the end is a mode.
        """
        trace: list[float] = []
        parts, stalls = [places.ravel() for places in self._places.values()], 0
        for done in range(most_rounds):
            progress("Fitting the scales", done, None)
            diffusion = self.point.diffusion
            for _ in range(_SWEEPS):
                if settled := self._rows.refresh(diffusion, self._edges) < _SITE_TOLERANCE:
                    break
            before, _ = self._objective(self._x)
            require_finite(before)
            if done < 2 or stalls or trace[-1] - trace[-2] > 1:
                units = natural_units(self._objective, self._x, parts)
            self._x, after = climb(self._objective, self._x, before, self._bounds, units)
            trace += [after] if trace else [before, after]
            if settled and after - before < _GAIN_TOLERANCE:
                if is_level(self._objective, self._x, self._bounds, units):
                    return np.array(trace), True
                if (stalls := stalls + 1) == _MOST_STALLS:
                    break
        return np.array(trace), False

    def scale_ratios(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Plausible values of each weight's scale, as multiples of its value at the mode."""
        names = [name for name in ("scale", "scale_offsets") if name in self._places]
        moving = np.concatenate([self._places[name].ravel() for name in names])
        at_mode = np.asarray(self.point.values["scales"])
        for x in laplace_draws(self._objective, self._x, moving, count, rng):
            yield np.asarray(self._point(x).values["scales"]) / at_mode
