"""Each task's rows, summed up as a Gaussian site: exactly, or by EP."""

from collections.abc import Callable

import jax
import numpy as np

from taskgrove.datasets._scaling import Problem
from taskgrove.inference import _ep
from taskgrove.inference._evidence import Summariser, Summary
from taskgrove.inference._job import Job
from taskgrove.inference._messages import Gaussian, Site

_sweep = jax.jit(_ep.sweep)
_sum_rows = jax.jit(_ep.sum_rows)


class FixedSites:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        return 0.0


def members(task: np.ndarray, num_tasks: int) -> list[np.ndarray]:
    """Each task's row numbers."""
    ends = np.cumsum(np.bincount(task, minlength=num_tasks))
    return np.split(np.argsort(task, kind="stable"), ends[:-1])


def exact_summary(problem: Problem) -> Summary:
    """Gaussian rows: J = X'X and h = X'y, at a noise of 1."""
    X, task, y, num_tasks, _ = problem
    each = members(task, num_tasks)
    sites = Site(
        np.stack([X[rows].T @ X[rows] for rows in each]),
        np.stack([y[rows] @ X[rows] for rows in each]),
    )
    squares, rows = (np.bincount(task, part, num_tasks) for part in (y**2, np.ones(len(y))))
    return Summary(sites, -squares / 2, rows)


class EPSites:
    """Logistic rows."""

    def __init__(self, problem: Problem) -> None:
        blocks = _ep.make_blocks(problem.X, problem.y, problem.task, problem.num_tasks)
        self._blocks, self._rows = jax.device_put(
            (blocks, _ep.first_rows(blocks, problem.num_tasks))
        )
        self.summary = Summary.of_logistic(jax.device_get(_sum_rows(self._blocks, self._rows)))

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        found = _sweep(self._blocks, self._rows, marginals(self.summary))
        self._rows = found.rows
        self.summary = Summary.of_logistic(jax.device_get(found.sites), float(found.constant))
        return float(found.change)


def summariser(job: Job) -> Summariser:
    if job.rows is not None:
        return job.rows
    if job.summary is not None:
        return FixedSites(job.summary)
    if job.problem.likelihood == "gaussian":
        return FixedSites(exact_summary(job.problem))
    return EPSites(job.problem)
