"""The rows' part in the curves and the groupings, whose coefficients γ add z·γ to a row's f."""

from functools import cached_property

import numpy as np

from taskgrove._core import Bool, Float, bare_kernel, for_kernels
from taskgrove.datasets._encoding import Design, rows_by_task
from taskgrove.inference._base.loadings import Loadings, TermLoadings
from taskgrove.inference._gaussian import (
    BlockMarginals,
    CrossMatrix,
    NestedRows,
    NestedSums,
    Pattern,
    Site,
    TermSums,
    pattern_of,
)

_MOST_BY_TASK = 1e7  # numbers in the tasks' own sites on the curves
_BLOCK = 2048  # rows, whose curves' columns stay in a core's cache


class TermRows:
    """The rows' vectors z, laid out for sums. The curves' part is dense, and levels stay codes.

    They are the design's own, unless others are given. One of them may have a place twice.
    """

    def __init__(self, design: Design, loadings: TermLoadings | None = None) -> None:
        self.design = design
        self._whole = loadings or TermLoadings.of(design)
        count = design.layout.term_count - design.layout.nested_count
        z = self._whole.before(count)
        self._z = z = TermLoadings(
            for_kernels(z.dense), for_kernels(z.places, int), for_kernels(z.values)
        )
        width = z.dense.shape[1]
        self._count = count

        # Every task has an entry for every curve, and then for the levels that it has.
        tasks = np.arange(design.num_tasks)[:, None]
        of_curves = tasks * count + np.arange(width)
        of_levels = design.task[:, None] * count + z.places
        keys, places = np.unique(np.append(of_curves, of_levels), return_inverse=True)
        starts = np.searchsorted(keys, np.arange(design.num_tasks + 1) * count)
        self._cross = CrossMatrix(starts, keys % max(count, 1), np.zeros((len(keys), design.size)))
        self._curve_entries = places[: of_curves.size].reshape(of_curves.shape)
        level_entries = places[of_curves.size :].reshape(z.places.shape)
        self._levels = z.values, for_kernels(level_entries, int)
        self._by_row = []  # where there are curves
        if width:
            self._by_row = [
                for_kernels(design.task, int),
                *map(for_kernels, (design.X, z.dense)),
            ]
        self._nested = self._nested_rows(level_entries) if design.layout.nested_count else None

    def _nested_rows(self, level_entries: np.ndarray) -> tuple[Pattern, NestedRows]:
        """Number the rows' unknowns as `nested_loops` does, and find the factor's pattern."""
        design = self.design
        layout = design.layout
        first = layout.term_count - layout.nested_count
        is_nested = (self._whole.places >= first).all(0)
        first_entry = layout.nested_count + design.size
        unknowns = np.hstack(
            [self._whole.places[:, is_nested] - first, first_entry + level_entries]
        )
        rows = NestedRows(
            for_kernels(design.task, int),
            for_kernels(design.X),
            for_kernels(self._z.dense),
            for_kernels(first_entry + self._cross.starts[:-1], int),
            for_kernels(unknowns, int),
            for_kernels(np.hstack([self._whole.values[:, is_nested], self._z.values])),
        )
        ends = np.zeros(layout.term_count, int)
        for places in layout.level_places():
            ends[places] = places[:, -1:] + 1
        return pattern_of(rows, ends[first:] - first, self._cross.columns), rows

    def sums(self, precision: Float[np.ndarray, " N"], shift: Float[np.ndarray, " N"]) -> TermSums:
        """Sum the rows' sites (p, s) on f into Σ p z z' and Σ s z, and each task's Σ p x z'."""
        design = self.design
        basis = self._z.dense
        width = basis.shape[1]
        precision, shift = for_kernels(precision), for_kernels(shift)
        site = Site(np.zeros((self._count, self._count)), np.zeros(self._count))
        values = np.zeros(self._cross.values.shape)
        if self._z.places.size:
            columns = for_kernels(design.X), basis, self._z.places
            _add_levels(*columns, *self._levels, precision, shift, *site, values)
            site.precision[:width, width:] = site.precision[width:, :width].T
        for start in range(0, len(basis) if width else 0, _BLOCK):
            rows = slice(start, start + _BLOCK)
            # No site's precision is below zero but by rounding. A'A takes half the work of A'B.
            rooted = np.sqrt(np.maximum(precision[rows], 0))[:, None] * basis[rows]
            site.precision[:width, :width] += rooted.T @ rooted
            site.shift[:width] += shift[rows] @ basis[rows]
        if self._by_row:
            with_curves = np.zeros((design.num_tasks, design.size, width))
            _add_outer_products(*self._by_row, precision, with_curves)
            values[self._curve_entries] = with_curves.mT
        nested = self._nested and NestedSums.of(*self._nested, precision, shift)
        return TermSums(self._cross.holding(values), site, nested)

    def on_curves(self, precision: np.ndarray, shift: np.ndarray) -> Site | None:
        """Return each task's own site on the dense block, if that is a few curves alone."""
        basis, design = self._z.dense, self.design
        width = basis.shape[1]
        if self._z.places.size or design.num_tasks * width**2 > _MOST_BY_TASK:
            return None
        found = Site.zeros(design.num_tasks, width)
        for task, rows in enumerate(rows_by_task(design.task, design.num_tasks) if width else ()):
            own = basis[rows]
            found.precision[task], found.shift[task] = (
                own.T * precision[rows] @ own,
                shift[rows] @ own,
            )
        return found

    def means(self, marginals: BlockMarginals) -> Float[np.ndarray, " N"]:
        """Return what the terms add to the mean of each row's f."""
        return self._whole.times(marginals.term_means[None])[:, 0]

    def _of_levels(self, values: Float[np.ndarray, "L D"]) -> Float[np.ndarray, "N D"]:
        """Return each row's C_k z, over its levels, for a cross matrix with these values."""
        found = np.zeros(self.design.X.shape)
        if self._z.places.size:
            _add_entries(*self._levels, for_kernels(values), found)
        return found

    def moments(self, marginals: BlockMarginals) -> tuple[np.ndarray, np.ndarray]:
        """Return what the terms add to the mean of each row's f, and to its variance."""
        values = marginals.cross_covariance.values
        cross = np.einsum("nd,nd->n", self._of_levels(values), self.design.X)
        if self._by_row:
            with_curves = np.ascontiguousarray(values[self._curve_entries].mT)
            _add_bilinear_forms(*self._by_row, with_curves, cross)
        variance = self._z.variances(marginals.terms.covariance) + 2 * cross
        if self._nested and marginals.nested:
            variance += marginals.nested.of_rows(self._nested[1])[0]
        return self.means(marginals), variance

    def with_weights(self, marginals: BlockMarginals) -> Float[np.ndarray, "N D"]:
        """Return the covariance of what the terms add to each row's f with its task's weights."""
        values = marginals.cross_covariance.values
        found = self._of_levels(values)
        for column, entries in zip(self._z.dense.T, self._curve_entries.T, strict=True):
            found += column[:, None] * values[entries[self.design.task]]
        if self._nested and marginals.nested:
            found += marginals.nested.of_rows(self._nested[1])[1]
        return found


@bare_kernel
def _add_outer_products(
    tasks: np.ndarray, X: np.ndarray, basis: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    """Add each row's weight · x z' to its task's total."""
    for row in range(len(X)):
        for i in range(X.shape[1]):
            total = totals[tasks[row], i]
            multiple = weights[row] * X[row, i]
            for j in range(len(total)):
                total[j] += multiple * basis[row, j]


@bare_kernel
def _add_bilinear_forms(
    tasks: np.ndarray, X: np.ndarray, basis: np.ndarray, matrices: np.ndarray, totals: np.ndarray
) -> None:
    """Add x·M z to each row's total, for its task's M."""
    for row in range(len(X)):
        for i in range(X.shape[1]):
            own = matrices[tasks[row], i]
            product = 0.0
            for j in range(len(own)):
                product += own[j] * basis[row, j]
            totals[row] += X[row, i] * product


@bare_kernel
def _add_levels(
    X: np.ndarray,
    basis: np.ndarray,
    places: np.ndarray,
    z: np.ndarray,
    entries: np.ndarray,
    precision: np.ndarray,
    shift: np.ndarray,
    gram: np.ndarray,
    total_shift: np.ndarray,
    cross: np.ndarray,
) -> None:
    """Add to the levels' rows of Σ p z z', to their Σ s z, and to their entries of Σ p x z'."""
    for row in range(len(X)):
        for i in range(z.shape[1]):
            place, multiple = places[row, i], precision[row] * z[row, i]
            total_shift[place] += shift[row] * z[row, i]
            for j in range(basis.shape[1]):
                gram[place, j] += multiple * basis[row, j]
            for j in range(z.shape[1]):
                gram[place, places[row, j]] += multiple * z[row, j]
            for j in range(X.shape[1]):
                cross[entries[row, i], j] += multiple * X[row, j]


@bare_kernel
def _add_entries(z: np.ndarray, entries: np.ndarray, values: np.ndarray, found: np.ndarray) -> None:
    for row in range(len(z)):
        for i in range(z.shape[1]):
            for j in range(found.shape[1]):
                found[row, j] += z[row, i] * values[entries[row, i], j]


class TermSites:
    """The rows' sites on f at a noise of 1, as they bear on the terms."""

    def __init__(self, rows: TermRows, precision: np.ndarray, shift: np.ndarray) -> None:
        self._rows = rows
        self._precision = precision
        self._shift = shift

    @cached_property
    def _sums(self) -> TermSums:
        return self._rows.sums(self._precision, self._shift)

    @cached_property
    def _on_curves(self) -> Site | None:
        """With these, a noise for each task needs no pass over the rows."""
        return self._rows.on_curves(self._precision, self._shift)

    def _by_task(self, multiples: Float[np.ndarray, " K"]) -> TermSums:
        """Sum the sites, with each task's raised to its own power."""
        if self._on_curves is None:
            by_row = multiples[self._rows.design.task]
            return self._rows.sums(self._precision * by_row, self._shift * by_row)
        cross, _, nested = self._sums
        site = Site(*(np.tensordot(multiples, part, 1) for part in self._on_curves))
        cross = cross.holding(cross.values * multiples[cross.tasks, None])
        return TermSums(cross, site, nested and nested.by_task(multiples))

    def _traces(self, marginals: BlockMarginals) -> Float[np.ndarray, " K"]:
        """Return what the terms add to each task's Σ p Var(f)."""
        design = self._rows.design
        if self._on_curves is None:
            return design.totals(self._precision * self._rows.moments(marginals)[1])
        cross, _, nested = self._sums
        with_weights = (cross.values * marginals.cross_covariance.values).sum(1)
        found = np.tensordot(self._on_curves.precision, marginals.terms.covariance)
        found += 2 * np.bincount(cross.tasks, with_weights, design.num_tasks)
        if nested is not None and marginals.nested is not None:
            found += nested.traces(marginals.nested.covariance, design.num_tasks)
        return found

    def over_noise(self, noise: np.ndarray) -> TermSums:
        """Sum the sites over the variance of the noise, which is one sd or each task's."""
        if np.ndim(noise):
            return self._by_task(noise**-2.0)
        return self._sums if noise == 1 else self._sums.times(noise**-2.0)

    def of_tasks(self, kept: Bool[np.ndarray, " K"]) -> "TermSites":
        """Empty the sites of the rows of all but these tasks."""
        counts = kept[self._rows.design.task]
        return TermSites(self._rows, counts * self._precision, counts * self._shift)

    def squares_by_task(self, marginals: BlockMarginals) -> Float[np.ndarray, " K"]:
        """Return what the terms add to each task's expected sum of squared residuals.

        For Gaussian rows that is Σ p E[g² + 2 g x·w] - 2 s E[g], where g = z·γ.
        """
        design = self._rows.design
        mean = self._rows.means(marginals)
        own = Loadings.of(design).changes(marginals.weights.mean[None], None)[:, 0]
        of_means = mean * (self._precision * (mean + 2 * own) - 2 * self._shift)
        return design.totals(of_means) + self._traces(marginals)
