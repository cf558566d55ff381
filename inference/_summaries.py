"""Each task's rows, summed up as a Gaussian site: exactly, or by EP."""

from typing import Protocol

import jax
import numpy as np

from taskgrove.datasets._scaling import Problem
from taskgrove.inference import _ep
from taskgrove.inference._diffusion import Diffusion, posterior
from taskgrove.inference._messages import Site
from taskgrove.inference._objective import Summary
from taskgrove.models._edges import Edges

_sweep = jax.jit(_ep.sweep)
_sum_rows = jax.jit(_ep.sum_rows)


class Summariser(Protocol):
    summary: Summary

    def refresh(self, diffusion: Diffusion, edges: Edges) -> float:
        """Bring the sites closer to the rows under this prior, and say how far off they were."""
        ...


class ExactSites:
    """Gaussian rows: J = X'X and h = X'y, at a noise of 1."""

    def __init__(self, problem: Problem) -> None:
        X, task, y, num_tasks, _ = problem
        ends = np.cumsum(np.bincount(task, minlength=num_tasks))
        members = np.split(np.argsort(task, kind="stable"), ends[:-1])
        sites = Site(
            jax.device_put(np.stack([X[rows].T @ X[rows] for rows in members])),
            jax.device_put(np.stack([y[rows] @ X[rows] for rows in members])),
        )
        self.summary = Summary(sites, float(-y @ y / 2), float(len(y)))

    def refresh(self, diffusion: Diffusion, edges: Edges) -> float:
        return 0.0


class EPSites:
    """Logistic rows."""

    def __init__(self, problem: Problem) -> None:
        blocks = _ep.make_blocks(problem.X, problem.y, problem.task, problem.num_tasks)
        self._blocks, self._rows = jax.device_put(
            (blocks, _ep.first_rows(blocks, problem.num_tasks))
        )
        self.summary = Summary(_sum_rows(self._blocks, self._rows), 0.0, 0.0)

    def refresh(self, diffusion: Diffusion, edges: Edges) -> float:
        marginals, _ = posterior(diffusion._replace(sites=self.summary.sites), edges)
        self._rows, sites, constant, change = _sweep(self._blocks, self._rows, marginals)
        self.summary = Summary(sites, float(constant), 0.0)
        return float(change)


def summariser(problem: Problem) -> Summariser:
    return ExactSites(problem) if problem.likelihood == "gaussian" else EPSites(problem)
