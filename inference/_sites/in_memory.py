"""EP on rows that are in memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from taskgrove._core import Float, cores, threaded_map
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.inference._base import FixedSites, Job, Summariser, Summary, TermRows, TermSites
from taskgrove.inference._gaussian import BlockMarginals, Gaussian, Site
from taskgrove.inference._sites.batches import in_single_trials, row_numbers
from taskgrove.inference._sites.ep import Cavities, Piece, Sweep, sweep
from taskgrove.inference._sites.serial import SerialRows
from taskgrove.inference._sites.sums import exact_summary
from taskgrove.inference._sites.whole_tasks import TaskCavities, sweep_of_tasks
from taskgrove.inference._stacked import StackedSites

_PIECE = 16_384  # rows
_FIRST_SWEEPS, _NEARLY_SETTLED = 20, 0.03  # row by row, which is cheaper


class EPSites:
    """The rows' sites by EP, under a `likelihood` that may be replaced between sweeps.

    The rows are swept a piece at a time, on every core, so that a piece's arrays stay in its core's
    cache. They are one piece if asked, where terms tie the tasks together, and where each task has
    its own likelihood.
    """

    def __init__(
        self, design: Design, likelihood: Family | None = None, *, one_piece: bool = False
    ) -> None:
        design = in_single_trials(design)
        self.likelihood = likelihood or design.family
        self.cavities: list[Cavities | TaskCavities] = []  # of each piece, in the last sweep
        self.whole_tasks = False  # whether each task's varying weights are integrated at once
        self._shape = design.num_tasks, design.size
        self._varying = design.layout.varying_places(design.size)
        self._terms = None
        if design.layout.has_terms:
            self._terms = TermRows(design)
            self._numbers, _ = row_numbers(design)
            # Padding has the number -1, and so sorts first.
            self._places = np.argsort(self._numbers, axis=None)[-len(design) :]

        self._tasks = []  # of each piece, which numbers its own from 0
        pieces = []
        if one_piece or design.layout.has_terms or self.likelihood.differs_by_task:
            self._tasks.append(np.arange(design.num_tasks))
            pieces.append(Piece.first(design, self.likelihood.of_task(0)))
        else:
            order = np.argsort(design.task, kind="stable")
            for rows in np.array_split(order, -(-len(order) // _PIECE)):
                tasks, local = np.unique(design.task[rows], return_inverse=True)
                part = replace(design.take(rows), task=local, num_tasks=len(tasks))
                self._tasks.append(tasks)
                pieces.append(Piece.first(part, self.likelihood))
        self._take(pieces, [piece.task_sites() for piece in pieces], 0.0)

    def _take(self, pieces: list[Piece], parts: list[Site], constant: float) -> None:
        """Keep these pieces, and add up their `parts` of the tasks' sites."""
        self._pieces = pieces
        total = Site.zeros(*self._shape)
        for tasks, part in zip(self._tasks, parts, strict=True):
            total.precision[tasks] += part.precision
            total.shift[tasks] += part.shift
        self.summary = Summary.of_sites(total, constant)
        if self._terms is not None:
            ((batches, rows),) = pieces
            precision = (batches.copies * rows.precision).ravel()[self._places]
            shift = (batches.copies * rows.shift).ravel()[self._places]
            self.summary = self.summary._replace(terms=TermSites(self._terms, precision, shift))

    def refresh(self, marginals: Callable[[Summary], Any]) -> float:
        """Sweep every row once, as `Summariser` says."""
        now = marginals(self.summary)
        weights = now if self._terms is None else now.weights

        def swept(number: int) -> Sweep:
            piece, tasks = self._pieces[number], self._tasks[number]
            own = Gaussian(weights.mean[tasks], weights.covariance[tasks])
            moments = piece.batches.moments(own, *self._added_by_terms(now))
            if self.whole_tasks:
                return sweep_of_tasks(self.likelihood, piece, moments, self._loadings(own, now))
            return sweep(self.likelihood, piece, moments)

        count = len(self._pieces)
        found = list(threaded_map(swept, range(count), min(cores(), count)))
        self.cavities = [each.cavities for each in found]
        constant = sum(each.constant for each in found)
        self._take([each.piece for each in found], [each.sites for each in found], constant)
        return float(np.max([each.change for each in found]))

    def _added_by_terms(self, now: BlockMarginals) -> list[Float[np.ndarray, "B R"]]:
        """Return what any terms add to the mean of each row's f, and to its variance."""
        if self._terms is None:
            return []
        real = self._pieces[0].batches.real
        return [part[self._numbers] * real for part in self._terms.moments(now)]

    def _loadings(self, weights: Gaussian, now: BlockMarginals) -> Float[np.ndarray, "B R V"]:
        """Return Cov(f, a) for each row, where a is its task's varying weights, whitened."""
        ((batches, _),) = self._pieces
        with_varying = weights.covariance[:, :, self._varying]
        cross = batches.X @ with_varying[batches.task]
        if self._terms is not None:
            of_terms = self._terms.with_weights(now)[:, self._varying]
            cross += of_terms[self._numbers] * batches.real[..., None]
        sizes, axes = np.linalg.eigh(with_varying[:, self._varying])
        return cross @ (axes / np.sqrt(np.maximum(sizes, 1e-12))[:, None] @ axes.mT)[batches.task]


def ep_sites(design: Design, likelihood: Family | None = None) -> EPSites | StackedSites:
    """Return EP's sites, for rows of one predictor or of several."""
    return (StackedSites if design.parts else EPSites)(design, likelihood)


def summariser(job: Job) -> Summariser:
    """Return the job's own sites, or else exact ones, or else EP's."""
    if job.rows is not None:
        return job.rows
    if job.design.times is not None:
        return SerialRows(job.design)
    if job.likelihood.is_conjugate:
        return FixedSites(exact_summary(job.design))
    return ep_sites(job.design)


def whole_task_sites(
    design: Design, marginals: Callable[[Summary], Any], likelihood: Family | None = None
) -> EPSites:
    """Return sites that integrate each task at once. `marginals` is as for their `refresh`."""
    rows = EPSites(design, likelihood, one_piece=True)
    for _ in range(_FIRST_SWEEPS):
        if rows.refresh(marginals) < _NEARLY_SETTLED:
            break
    rows.whole_tasks = True
    return rows
