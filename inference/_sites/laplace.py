"""Sites from weighted rows, by Laplace's method: the likelihood's expansion at the mode."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit, log_expit

from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.inference._mstep.evidence import Summary

_LONGEST_STEP = 2.0  # in a row's log odds. Beyond that, Newton's method can overshoot for ever.
_TOLERANCE = 1e-6
_MOST_STEPS = 100


class Rows(NamedTuple):
    """The rows that one task is fitted to."""

    X: Float[np.ndarray, "N D"]
    y: Float[np.ndarray, " N"]
    weights: Float[np.ndarray, " N"]


class LaplaceSites:
    """For Gaussian rows the expansion is exact."""

    def __init__(
        self, tasks: Sequence[Rows], likelihood: str, start: np.ndarray | None = None
    ) -> None:
        self._tasks, self._exact = tasks, likelihood == "gaussian"
        self._modes = np.zeros((len(tasks), tasks[0].X.shape[1])) if start is None else start
        self._expand()

    def _expand(self) -> None:
        precisions, shifts, constants, counts = [], [], [], []
        for (X, y, weights), mode in zip(self._tasks, self._modes, strict=True):
            if self._exact:
                curvature, shift = np.ones(len(y)), y
                constants.append(-weights @ y**2 / 2)
            else:
                f = X @ mode
                curvature = expit(f) * expit(-f)
                shift = y - expit(f) + curvature * f
                at_mode = log_expit((2 * y - 1) * f)
                constants.append(weights @ (at_mode - shift * f + curvature * f**2 / 2))
            counts.append(weights.sum() * self._exact)
            precisions.append(X.T * (weights * curvature) @ X)
            shifts.append((weights * shift) @ X)
        sites = Site(np.stack(precisions), np.stack(shifts))
        self.summary = Summary(sites, np.array(constants), np.array(counts, float))

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        """One step of Newton's method."""
        if self._exact:
            return 0.0
        steps = np.asarray(marginals(self.summary).mean) - self._modes
        pairs = zip(self._tasks, steps, strict=True)
        lengths = np.array([np.abs(rows.X @ step).max(initial=0) for rows, step in pairs])
        self._modes = self._modes + steps / np.maximum(lengths / _LONGEST_STEP, 1)[:, None]
        self._expand()
        return float(lengths.max())

    def settle(self, marginals: Callable[[Summary], Gaussian]) -> None:
        """Find the mode."""
        for _ in range(_MOST_STEPS):
            if not self.refresh(marginals) > _TOLERANCE:
                return
