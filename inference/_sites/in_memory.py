"""Each task's rows, summed up as a Gaussian site: exactly, or by EP."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import numpy as np

from taskgrove._core.backend import has_accelerator
from taskgrove._core.cpus import cores
from taskgrove._core.threads import in_order
from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.inference._base.job import Job
from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.inference._mstep.evidence import Summariser, Summary
from taskgrove.inference._sites import ep as _ep

_PIECE = 16_384  # rows
_compiled = cache(jax.jit)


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


class _Piece(NamedTuple):
    """Some rows, whose blocks number their own few tasks from 0."""

    tasks: np.ndarray
    blocks: _ep.Blocks
    rows: _ep.RowSites


class EPSites:
    """Logistic rows. On the host they are swept a piece at a time, on every core, and a piece's
    arrays stay in its core's cache. A GPU takes them all at once."""

    def __init__(self, problem: Problem) -> None:
        X, task, y, self._count, _ = problem
        self._size, order = X.shape[1], np.argsort(task, kind="stable")
        on_device = has_accelerator()
        self._sweep = _compiled(_ep.sweep) if on_device else _ep.sweep
        sum_rows = _compiled(_ep.sum_rows) if on_device else _ep.sum_rows
        self._pieces = []
        for rows in np.array_split(order, 1 if on_device else -(-len(order) // _PIECE)):
            tasks, local = np.unique(task[rows], return_inverse=True)
            blocks = _ep.make_blocks(X[rows], y[rows], local, len(tasks))
            arrays = blocks, _ep.first_rows(blocks, len(tasks))
            self._pieces.append(_Piece(tasks, *(jax.device_put(arrays) if on_device else arrays)))
        self._threads = min(cores(), len(self._pieces))
        self._add_up([sum_rows(blocks, rows) for _, blocks, rows in self._pieces], 0.0)

    def _add_up(self, parts: list[Site], constant: float) -> None:
        shape = (self._count, self._size)
        sites = Site(np.zeros((*shape, self._size)), np.zeros(shape))
        for piece, part in zip(self._pieces, parts, strict=True):
            sites.precision[piece.tasks] += np.asarray(part.precision)
            sites.shift[piece.tasks] += np.asarray(part.shift)
        self.summary = Summary.of_logistic(sites, constant)

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        mean, covariance = map(np.asarray, marginals(self.summary))

        def sweep(piece: _Piece) -> _ep.Sweep:
            own = Gaussian(mean[piece.tasks], covariance[piece.tasks])
            return self._sweep(piece.blocks, piece.rows, own)

        found = list(in_order(sweep, self._pieces, self._threads))
        self._pieces = [p._replace(rows=f.rows) for p, f in zip(self._pieces, found, strict=True)]
        self._add_up([each.sites for each in found], sum(float(each.constant) for each in found))
        return float(np.max([each.change for each in found]))


def summariser(job: Job) -> Summariser:
    if job.rows is not None:
        return job.rows
    if job.problem.likelihood == "gaussian":
        return FixedSites(exact_summary(job.problem))
    return EPSites(job.problem)
