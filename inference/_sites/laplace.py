"""Sites from weighted rows, by Laplace's method: the likelihood's expansion at the mode."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design, rows_by_task
from taskgrove.datasets._families import Family
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import Gaussian, Site
from taskgrove.inference._sites.sums import site_of_rows

_LONGEST_STEP = 2.0  # in a row's f. Beyond that, Newton's method can overshoot for ever.
_TOLERANCE = 1e-6
_MOST_STEPS = 100


class TaskRows(NamedTuple):
    """The rows that one task is fitted to."""

    X: Float[np.ndarray, "N D"]
    y: Float[np.ndarray, " N"]
    weights: Float[np.ndarray, " N"]


def task_rows(design: Design) -> list[TaskRows]:
    """Return each task's own rows, at full weight."""
    each = rows_by_task(design.task, design.num_tasks)
    return [TaskRows(design.X[rows], design.y[rows], np.ones(len(rows))) for rows in each]


class LaplaceSites:
    """Each task's log likelihood to second order, which for Gaussian rows is exact."""

    def __init__(self, tasks: Sequence[TaskRows], likelihood: Family) -> None:
        self._tasks = tasks
        self._likelihood = likelihood
        self._modes = np.zeros((len(tasks), tasks[0].X.shape[1]))
        self._expand()

    def _expand(self) -> None:
        sites = Site.zeros(*self._modes.shape)
        constants = []
        counts = []
        for task, (X, y, weights) in enumerate(self._tasks):
            f = X @ self._modes[task]
            at_mode, slope, curvature = self._likelihood.expansion(y, f)
            shift = slope + curvature * f
            constants.append(weights @ (at_mode - shift * f + curvature * f**2 / 2))
            counts.append(weights.sum() if self._likelihood.has_noise else 0)
            own = site_of_rows(X, weights * curvature, weights * shift)
            sites.precision[task], sites.shift[task] = own
        self.summary = Summary(sites, np.array(constants), np.array(counts, float))

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        """Take one step of Newton's method."""
        if self._likelihood.is_conjugate:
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
