"""Between stacked rows and their tasks: sites are summed one way, and moments read the other.

Column j of a row adds x_j w_j to the predictor r(j) alone. So a site (P, h) on the row's predictors
gives its weights J_jl = x_j P[r(j), r(l)] x_l, and the predictors have the covariance
V_rs = Σ x_j Σ_jl x_l, over the columns j of r and l of s. The terms' columns do likewise.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, Int, for_kernels, numba_kernel
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._joint import JointForecast
from taskgrove.inference._base import Summary, TermLoadings, TermSites
from taskgrove.inference._gaussian import BlockMarginals, CrossMatrix, Gaussian, Site, TermSums


class Columns(NamedTuple):
    """The rows' columns, as the kernels read them. Each row has E entries among the terms."""

    task: Int[np.ndarray, " N"]
    X: Float[np.ndarray, "N D"]
    of_weights: Int[np.ndarray, " D"]
    places: Int[np.ndarray, "N E"]  # in γ
    values: Float[np.ndarray, "N E"]
    of_terms: Int[np.ndarray, " E"]
    entries: Int[np.ndarray, "N E"]  # among the pairs of a task and a term

    @classmethod
    def of(cls, design: Design) -> "Columns":
        """Read a stacked design. Each entry of each row is a pair of its own."""
        stack = design.layout.stack
        assert stack is not None
        places, values = TermLoadings.of(design).entries()
        return cls(
            for_kernels(design.task, int),
            for_kernels(design.X),
            np.array(stack.of_weights, int),
            for_kernels(places, int),
            for_kernels(values),
            np.array(stack.of_basis + stack.of_levels, int),
            np.arange(places.size).reshape(places.shape),
        )


@numba_kernel
def _add_sites(rows: Columns, own: Site, tasks: Site, cross: np.ndarray, terms: Site) -> None:
    X, values = rows.X, rows.values
    for n in range(len(X)):
        task = rows.task[n]
        for i in range(X.shape[1]):
            precision = own.precision[n, rows.of_weights[i]]
            tasks.shift[task, i] += X[n, i] * own.shift[n, rows.of_weights[i]]
            for j in range(X.shape[1]):
                tasks.precision[task, i, j] += X[n, i] * precision[rows.of_weights[j]] * X[n, j]
        for e in range(values.shape[1]):
            precision = own.precision[n, rows.of_terms[e]]
            place = rows.places[n, e]
            terms.shift[place] += values[n, e] * own.shift[n, rows.of_terms[e]]
            for j in range(X.shape[1]):
                cross[rows.entries[n, e], j] += (
                    values[n, e] * precision[rows.of_weights[j]] * X[n, j]
                )
            for j in range(values.shape[1]):
                product = values[n, e] * precision[rows.of_terms[j]] * values[n, j]
                terms.precision[place, rows.places[n, j]] += product


@numba_kernel
def add_covariances(
    rows: Columns, of_tasks: np.ndarray, cross: np.ndarray, of_terms: np.ndarray, total: np.ndarray
) -> None:
    """Add each row's V, given the covariances of the weights, of those with γ, and of γ."""
    X, values = rows.X, rows.values
    for n in range(len(X)):
        own = of_tasks[rows.task[n]]
        for i in range(X.shape[1]):
            line = total[n, rows.of_weights[i]]
            for j in range(X.shape[1]):
                line[rows.of_weights[j]] += X[n, i] * own[i, j] * X[n, j]
        for e in range(values.shape[1]):
            r = rows.of_terms[e]
            for j in range(X.shape[1]):
                product = values[n, e] * cross[rows.entries[n, e], j] * X[n, j]
                total[n, r, rows.of_weights[j]] += product
                total[n, rows.of_weights[j], r] += product
            line = of_terms[rows.places[n, e]]
            for j in range(values.shape[1]):
                total[n, r, rows.of_terms[j]] += (
                    values[n, e] * line[rows.places[n, j]] * values[n, j]
                )


class _SummedTerms(TermSites):
    """The terms' part of some sites that have been summed already, and that no noise scales."""

    def __init__(self, sums: TermSums) -> None:
        self._sums = sums


class StackedRows:
    """A stacked design, laid out for many sweeps."""

    def __init__(self, design: Design) -> None:
        stack = design.layout.stack
        assert stack is not None
        self._stack = stack
        self._shape = design.num_tasks, design.size
        self._width = count = design.layout.term_count
        columns = Columns.of(design)
        # Every task has an entry for every curve, and then for the levels that it has.
        of_curves = np.arange(design.num_tasks)[:, None] * count + np.arange(len(stack.of_basis))
        of_rows = design.task[:, None] * count + columns.places
        keys = np.union1d(of_curves, of_rows[:, len(stack.of_basis) :])
        starts = np.searchsorted(keys, np.arange(design.num_tasks + 1) * count)
        self._cross = CrossMatrix(starts, keys % max(count, 1), np.zeros((len(keys), design.size)))
        self._columns = columns._replace(entries=np.searchsorted(keys, of_rows))

    def summary(self, sites: Site, constant: float) -> Summary:
        """Sum the rows' sites into the tasks' and the terms'."""
        tasks = Site.zeros(*self._shape)
        cross = np.zeros_like(self._cross.values)
        terms = Site(np.zeros((self._width, self._width)), np.zeros(self._width))
        _add_sites(self._columns, Site(*map(for_kernels, sites)), tasks, cross, terms)
        found = Summary.of_sites(tasks, constant)
        if not self._width:
            return found
        return found._replace(terms=_SummedTerms(TermSums(self._cross.holding(cross), terms)))

    def moments(self, marginals: Gaussian | BlockMarginals) -> JointForecast:
        """Return the posterior of each row's predictors, but for its offset."""
        rows, stack = self._columns, self._stack
        if isinstance(marginals, BlockMarginals):
            weights, terms, cross = *marginals[:2], marginals.cross_covariance.values
        else:
            weights, terms, cross = (
                marginals,
                Gaussian(np.zeros(0), np.zeros((0, 0))),
                self._cross.values,
            )
        means = (rows.X * weights.mean[rows.task]) @ stack.members(stack.of_weights)
        means += (rows.values * terms.mean[rows.places]) @ np.eye(stack.count)[rows.of_terms]
        total = np.zeros((*means.shape, stack.count))
        add_covariances(
            rows, *map(for_kernels, (weights.covariance, cross, terms.covariance)), total
        )
        return JointForecast(means, total)
