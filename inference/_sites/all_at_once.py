"""EP that sweeps all the rows at once: where curves or groupings tie the tasks together, where each
task has its own likelihood, and where whole tasks are integrated."""

from collections.abc import Callable

import numpy as np

from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Summary, TermRows, TermSites
from taskgrove.inference._gaussian import BlockMarginals, Gaussian, Site
from taskgrove.inference._sites import ep as _ep
from taskgrove.inference._sites.whole_tasks import TaskCavities, sweep_of_tasks
from taskgrove.models._likelihoods import Likelihood


class EPAtOnce:
    def __init__(self, design: Design, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.cavities: list[_ep.Cavities | TaskCavities] = []
        self.whole_tasks = False  # whether each task's varying weights are integrated at once
        self._varying = design.layout.varying_places(design.size)
        self._term_rows = TermRows(design) if design.layout.has_terms else None
        self._blocks = _ep.make_blocks(design)
        self._numbers, _ = _ep.layout_of(design)
        # Padding has the number -1, and so sorts first.
        self._places = np.argsort(self._numbers, axis=None)[-len(design) :]
        rows = _ep.first_rows(likelihood.of_task(0), self._blocks, design.num_tasks)
        self._take(rows, _ep.sum_rows(self._blocks, rows), 0.0)

    def _take(self, rows: _ep.RowSites, sites: Site, constant: float) -> None:
        self._rows = rows
        self.summary = Summary.of_sites(sites, constant)
        if self._term_rows is not None:
            by_row = ((self._blocks.copies * part).ravel()[self._places] for part in rows[:2])
            self.summary = self.summary._replace(terms=TermSites(self._term_rows, *by_row))

    def _loadings(self, weights: Gaussian, now: BlockMarginals | Gaussian) -> np.ndarray:
        """Each row's covariance of f with its task's varying weights, once those are whitened."""
        blocks = self._blocks
        with_varying = np.asarray(weights.covariance)[:, :, self._varying]
        cross = blocks.X @ with_varying[blocks.task]
        if self._term_rows is not None and isinstance(now, BlockMarginals):
            of_terms = self._term_rows.with_weights(now)[:, self._varying]
            cross += of_terms[self._numbers] * blocks.real[..., None]
        sizes, axes = np.linalg.eigh(with_varying[:, self._varying])
        return cross @ (axes / np.sqrt(np.maximum(sizes, 1e-12))[:, None] @ axes.mT)[blocks.task]

    def refresh(self, marginals: Callable[[Summary], BlockMarginals | Gaussian]) -> float:
        blocks = self._blocks
        now = marginals(self.summary)
        weights = now.weights if isinstance(now, BlockMarginals) else now
        added: tuple = (0.0, 0.0)
        if self._term_rows is not None and isinstance(now, BlockMarginals):
            added = tuple(x[self._numbers] * blocks.real for x in self._term_rows.moments(now))
        if self.whole_tasks:
            moments = _ep.row_moments(blocks, weights, added)
            tasks = TaskCavities.of(blocks, self._rows, moments, self._loadings(weights, now))
            found = sweep_of_tasks(self.likelihood, tasks, moments)
            self.cavities = [tasks]
        else:
            found = _ep.sweep(self.likelihood, blocks, self._rows, weights, added)
            self.cavities = [_ep.Cavities(blocks, *found.cavities)]
        self._take(found.rows, found.sites, float(found.constant))
        return float(found.change)
