"""Each task's rows, summed up as a Gaussian site: exactly, or by EP."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import cores, for_kernels, numba_kernel, threaded_map
from taskgrove.datasets._encoding import Design, rows_by_task
from taskgrove.inference._base import FixedSites, Job, Summariser, Summary, TermRows, TermSites
from taskgrove.inference._gaussian import Gaussian, Site
from taskgrove.inference._sites import ep as _ep
from taskgrove.inference._sites.all_at_once import EPAtOnce
from taskgrove.models._likelihoods import Likelihood, likelihood_named

_PIECE = 16_384  # rows
_FEW_PRODUCTS = 10_000  # in a task, for which a call of BLAS would cost more than it saves
_FIRST_SWEEPS, _NEARLY_SETTLED = 20, 0.03  # row by row, which is cheaper


@numba_kernel
def _add_rows(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    tasks: np.ndarray,
    precision: np.ndarray,
    shift: np.ndarray,
) -> None:
    for row in range(len(X)):
        task = tasks[row]
        for i in range(X.shape[1]):
            multiple = weights[row] * X[row, i]
            shift[task, i] += multiple * y[row]
            for j in range(X.shape[1]):
                precision[task, i, j] += multiple * X[row, j]


def exact_summary(design: Design) -> Summary:
    """Gaussian rows: J = X'X and h = X'y, at a noise of 1."""
    X = design.X
    y = design.net
    weights = np.ones(len(y)) if design.sample_weight is None else design.sample_weight
    shape = design.num_tasks, design.size
    sites = Site(np.zeros((*shape, design.size)), np.zeros(shape))
    if X.size * design.size < _FEW_PRODUCTS * design.num_tasks:
        _add_rows(*map(for_kernels, (X, y, weights)), for_kernels(design.task, int), *sites)
    else:
        for task, rows in enumerate(rows_by_task(design.task, design.num_tasks)):
            own = X[rows]
            weighted = own if design.sample_weight is None else weights[rows, None] * own
            sites.precision[task], sites.shift[task] = weighted.T @ own, y[rows] @ weighted
    terms = TermSites(TermRows(design), weights, weights * y) if design.layout.has_terms else None
    return Summary(sites, -design.weighted_totals(y**2) / 2, design.totals(weights), terms)


def target_squares(design: Design) -> np.ndarray:
    """Each task's sum of y², which for a binary target counts its positives."""
    is_net = likelihood_named(design.likelihood).has_identity_link
    return design.weighted_totals(np.square(design.net if is_net else design.y))


def residual_sums(design: Design, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each task's sums of its residuals' sizes and of their squares, under a likelihood that has no
    parameter of its own."""
    likelihood = likelihood_named(design.likelihood).given(trials=design.trials)
    sizes = np.abs(likelihood.residuals(design.y, design.predictor(weights)))
    return design.weighted_totals(sizes), design.weighted_totals(sizes**2)


class _Piece(NamedTuple):
    """Some rows, whose blocks number their own few tasks from 0."""

    tasks: np.ndarray
    blocks: _ep.Blocks
    rows: _ep.RowSites


class EPSites:
    """The rows are swept a piece at a time, on every core, and a piece's
    arrays stay in its core's cache."""

    def __init__(self, design: Design, likelihood: Likelihood | None = None) -> None:
        self._count = design.num_tasks
        self._size = design.size
        self.likelihood = likelihood or likelihood_named(design.likelihood)
        self.cavities: list[_ep.Cavities] = []
        order = np.argsort(design.task, kind="stable")
        self._pieces = []
        for rows in np.array_split(order, -(-len(order) // _PIECE)):
            tasks, local = np.unique(design.task[rows], return_inverse=True)
            blocks = _ep.make_blocks(replace(design.take(rows), task=local, num_tasks=len(tasks)))
            arrays = blocks, _ep.first_rows(self.likelihood, blocks, len(tasks))
            self._pieces.append(_Piece(tasks, *arrays))
        self._threads = min(cores(), len(self._pieces))
        self._add_up([_ep.sum_rows(blocks, rows) for _, blocks, rows in self._pieces], 0.0)

    def _add_up(self, parts: list[Site], constant: float) -> None:
        shape = (self._count, self._size)
        sites = Site(np.zeros((*shape, self._size)), np.zeros(shape))
        for piece, part in zip(self._pieces, parts, strict=True):
            sites.precision[piece.tasks] += np.asarray(part.precision)
            sites.shift[piece.tasks] += np.asarray(part.shift)
        self.summary = Summary.of_sites(sites, constant)

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        mean, covariance = map(np.asarray, marginals(self.summary))

        def sweep(piece: _Piece) -> _ep.Sweep:
            own = Gaussian(mean[piece.tasks], covariance[piece.tasks])
            return _ep.sweep(self.likelihood, piece.blocks, piece.rows, own)

        found = list(threaded_map(sweep, self._pieces, self._threads))
        self._pieces = [p._replace(rows=f.rows) for p, f in zip(self._pieces, found, strict=True)]
        self.cavities = [
            _ep.Cavities(p.blocks, *f.cavities) for p, f in zip(self._pieces, found, strict=True)
        ]
        self._add_up([each.sites for each in found], sum(float(each.constant) for each in found))
        return float(np.max([each.change for each in found]))


def summariser(job: Job) -> Summariser:
    if job.rows is not None:
        return job.rows
    if job.likelihood.is_conjugate:
        return FixedSites(exact_summary(job.design))
    design = _ep.in_single_trials(job.design)
    return ep_sites(design, likelihood_named(design.likelihood))


def ep_sites(design: Design, likelihood: Likelihood) -> EPSites | EPAtOnce:
    at_once = design.layout.has_terms or likelihood.differs_by_task
    return (EPAtOnce if at_once else EPSites)(design, likelihood)


def whole_task_sites(
    design: Design, marginals: Callable[[Summary], Any], likelihood: Likelihood | None = None
) -> EPAtOnce:
    """Sites that integrate each task at once. `marginals` is as for their `refresh`."""
    design = _ep.in_single_trials(design)
    rows = EPAtOnce(design, likelihood or likelihood_named(design.likelihood))
    for _ in range(_FIRST_SWEEPS):
        if rows.refresh(marginals) < _NEARLY_SETTLED:
            break
    rows.whole_tasks = True
    return rows
