"""Rows summed into sites. Rows whose sites on f = x·w are exp(s f - p f² / 2) give w the site

J = Σ p x x',    h = Σ s x.
"""

import numpy as np

from taskgrove._core import Float, bare_kernel, for_kernels
from taskgrove.datasets._encoding import Design, rows_by_task
from taskgrove.inference._base import Loadings, Summary, TermLoadings, TermRows, TermSites
from taskgrove.inference._gaussian import Site

_FEW_PRODUCTS = 10_000  # in a task, for which a call of BLAS would cost more than it saves


def gram(X: Float[np.ndarray, "*B N D"], precision: np.ndarray | None) -> np.ndarray:
    """Return J. Without a `precision` each p is 1, and BLAS takes half the work."""
    return (X.mT if precision is None else X.mT * precision[..., None, :]) @ X


def site_of_rows(
    X: Float[np.ndarray, "*B N D"], precision: np.ndarray | None, shift: Float[np.ndarray, "*B N"]
) -> Site:
    """Return J and h for one set of rows, or for each of a stack of them."""
    return Site(gram(X, precision), (shift[..., None, :] @ X)[..., 0, :])


@bare_kernel
def _add_rows(
    X: np.ndarray, precision: np.ndarray, shift: np.ndarray, tasks: np.ndarray, total: Site
) -> None:
    for row in range(len(X)):
        task = tasks[row]
        for i in range(X.shape[1]):
            multiple = precision[row] * X[row, i]
            total.shift[task, i] += shift[row] * X[row, i]
            for j in range(X.shape[1]):
                total.precision[task, i, j] += multiple * X[row, j]


def task_sites(design: Design, precision: np.ndarray | None, shift: np.ndarray) -> Site:
    """Return each task's J and h, from a p and an s for each of the design's rows."""
    X = design.X
    total = Site.zeros(design.num_tasks, design.size)
    if X.size * design.size < _FEW_PRODUCTS * design.num_tasks:
        precision = np.ones(len(X)) if precision is None else precision
        _add_rows(*map(for_kernels, (X, precision, shift)), for_kernels(design.task, int), total)
        return total
    for task, rows in enumerate(rows_by_task(design.task, design.num_tasks)):
        own = None if precision is None else precision[rows]
        total.precision[task], total.shift[task] = site_of_rows(X[rows], own, shift[rows])
    return total


def exact_summary(design: Design, on_terms: TermLoadings | None = None) -> Summary:
    """Sum up Gaussian rows at a noise of 1, where p is a row's weight and s is p y.

    Their loadings on the terms are the design's own, unless others are given.
    """
    y = design.net
    weights = design.row_weights
    shift = weights * y
    sites = task_sites(design, design.sample_weight, shift)
    terms = None
    if design.layout.has_terms:
        terms = TermSites(TermRows(design, on_terms), weights, shift)
    return Summary(sites, -design.weighted_totals(y**2) / 2, design.totals(weights), terms)


def target_squares(design: Design) -> np.ndarray:
    """Return each task's sum of y², which for a binary target counts its positives."""
    is_net = design.family.has_identity_link
    return design.weighted_totals(np.square(design.net if is_net else design.y))


def residual_sums(
    design: Design, weights: np.ndarray, terms: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each task's sums of its residuals' sizes and of their squares.

    The likelihood must have no parameter of its own.
    """
    likelihood = design.family.given(**design.facts())
    sizes = np.abs(likelihood.residuals(design.y, Loadings.of(design).at_one(weights, terms)))
    return design.weighted_totals(sizes), design.weighted_totals(sizes**2)
