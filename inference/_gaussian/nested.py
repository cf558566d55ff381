"""Levels that are nested in a task are that task's own, and are integrated out before it.

Their coefficients u are tied only to their own task's weights and to the dense block, which
together are r. The precision H of u has a sparse factor, and

    u | r ~ N(H⁻¹ (h - B r), H⁻¹),    log Z = log Z_r + (h·H⁻¹h - log det H - log det prior) / 2,

where Z_r is the evidence of r's sites, less B' H⁻¹ [B h]. None of this depends on the tree.
Time and memory grow as the levels do.
"""

from typing import NamedTuple

import numpy as np
import scipy

from taskgrove._core import Float, Int, for_kernels
from taskgrove.inference._gaussian import nested_loops as loops
from taskgrove.inference._gaussian.block_prior import BlockPrior
from taskgrove.inference._gaussian.cross_matrix import CrossMatrix
from taskgrove.inference._gaussian.messages import Site
from taskgrove.inference._gaussian.nested_loops import NestedRows, Pattern


def pattern_of(
    rows: NestedRows, level_ends: Int[np.ndarray, " n"], entry_columns: Int[np.ndarray, " L"]
) -> Pattern:
    """Find where the factor has entries. `level_ends` has the end of each coefficient's level."""
    count = len(level_ends)
    size = rows.X.shape[1]
    total = count + size + len(entry_columns)
    firsts = rows.unknowns.shape[1] * np.arange(len(rows.task) + 1)
    shape = len(rows.task), total
    marks = np.ones(rows.unknowns.size, bool), rows.unknowns.ravel(), firsts
    of_rows = scipy.sparse.csr_array(marks, shape)
    among_levels = (of_rows[:, :count].T @ of_rows).tocoo()

    owners = np.full(count, -1)
    for unknowns in rows.unknowns.T:
        owners[unknowns[unknowns < count]] = rows.task[unknowns < count]
    used = np.flatnonzero(owners >= 0)
    of_weights = np.tile(count + np.arange(size), (len(used), 1))
    of_basis = rows.first_entries[owners[used], None] + np.arange(rows.basis.shape[1])
    dense = np.hstack([of_weights, of_basis])
    # The prior ties a level's own coefficients, even if it has no rows.
    own = np.arange(count)[:, None] + np.arange((level_ends - np.arange(count)).max())
    own = np.minimum(own, level_ends[:, None] - 1)

    columns = [among_levels.row, used.repeat(dense.shape[1]), np.arange(count).repeat(own.shape[1])]
    places = np.concatenate(columns), np.concatenate([among_levels.col, dense.ravel(), own.ravel()])
    tied = scipy.sparse.csr_array((np.ones(len(places[0]), bool), places), (count, total))
    starts, unknowns = loops.filled(*_indices(tied), total)
    whole = scipy.sparse.csr_array((np.ones(len(unknowns), bool), unknowns, starts), (count, total))
    starts, unknowns = _indices(whole.sorted_indices())
    at_basis = np.flatnonzero(unknowns == count)[:, None] + size + np.arange(rows.basis.shape[1])
    return Pattern(starts, unknowns, owners, for_kernels(entry_columns, int), at_basis)


def _indices(matrix: "scipy.sparse.csr_array") -> tuple[np.ndarray, np.ndarray]:
    return for_kernels(matrix.indptr, int), for_kernels(matrix.indices, int)


def _within_levels(pattern: Pattern, places: Int[np.ndarray, "L Q"]) -> Int[np.ndarray, "L Q Q"]:
    """Find the entry for each pair of these coefficients, which are neighbours in their levels."""
    first, second = places[:, :, None], places[:, None]
    return pattern.starts[np.minimum(first, second)] + np.abs(first - second)


class NestedMarginals(NamedTuple):
    """The posterior of u."""

    pattern: Pattern
    mean: Float[np.ndarray, " n"]
    covariance: Float[np.ndarray, " E"]  # at the pattern's entries

    def covariances(self, places: Int[np.ndarray, "L Q"]) -> Float[np.ndarray, "L Q Q"]:
        """Return the covariance of each of these sets of one level's coefficients."""
        return self.covariance[_within_levels(self.pattern, places)]

    def of_rows(self, rows: NestedRows) -> tuple[Float[np.ndarray, " N"], Float[np.ndarray, "N W"]]:
        """Return what u adds to the variance of each row's f, and to its covariance with w."""
        found = np.zeros(len(rows.X)), np.zeros(rows.X.shape)
        loops.add_row_covariances(self.pattern, rows, self.covariance, *found)
        return found


class NestedFactor(NamedTuple):
    """The Gaussian of u given the rest."""

    pattern: Pattern
    factor: Float[np.ndarray, " E"]  # D, with L below it
    shift: Float[np.ndarray, " n"]  # L⁻¹ h

    @property
    def pivots(self) -> Float[np.ndarray, " n"]:
        """The diagonal D."""
        return self.factor[self.pattern.starts[:-1]]

    @property
    def quadratic(self) -> float:
        """The form h·H⁻¹h."""
        return float(self.shift @ (self.shift / self.pivots))

    def fits(self, tasks: int, size: int) -> bool:
        """Say whether its arrays are safe for the loops, beside so many tasks and weights."""
        starts, unknowns, owners, entry_columns, _ = self.pattern
        count = len(self.shift)
        shapes = [each.shape for each in (starts, owners, unknowns)]
        if shapes != [(count + 1,), (count,), self.factor.shape] or (np.diff(starts) < 1).any():
            return False
        if (starts[0], starts[-1]) != (0, len(unknowns)):
            return False
        rises = np.diff(unknowns, prepend=0) > 0
        rises[starts[:-1]] = unknowns[starts[:-1]] == np.arange(count)
        is_within = unknowns.max() < count + size + len(entry_columns)
        return bool(rises.all() and is_within and -1 <= owners.min() <= owners.max() < tasks)

    def given(
        self,
        weights: Float[np.ndarray, "S K W"],
        terms: Float[np.ndarray, "S T"],
        normals: Float[np.ndarray, "S n"] | None = None,
    ) -> Float[np.ndarray, "S n"]:
        """Return u's mean at each value of the rest, or with standard `normals` a draw."""
        found = np.tile(self.shift / self.pivots, (len(weights), 1))
        if normals is not None:
            found += normals / np.sqrt(self.pivots)
        rest = for_kernels(weights), for_kernels(terms)
        loops.substitute(self.pattern, self.factor, *rest, found, found, -1.0)
        return found

    def distances(
        self, weights: np.ndarray, terms: np.ndarray, values: Float[np.ndarray, "S n"]
    ) -> Float[np.ndarray, " S"]:
        """Return (u - m)·H (u - m) for each draw, where m is u's mean given the rest of it."""
        errors = values - self.shift / self.pivots
        arrays = map(for_kernels, (weights, terms, values))
        loops.substitute(self.pattern, self.factor, *arrays, errors, 1.0)
        return errors**2 @ self.pivots

    def covariance(
        self, weights: Float[np.ndarray, "K W W"], cross: CrossMatrix, terms: np.ndarray
    ) -> Float[np.ndarray, " E"]:
        """Return u's covariances at the pattern's entries, from those among the rest."""
        rest = map(for_kernels, (weights, cross.values, terms))
        at_basis = self.pattern.of_basis
        width = at_basis.shape[1]
        found = np.zeros(len(self.factor))
        found[at_basis] = -self.factor[at_basis] @ terms[:width, :width]
        loops.selected_inverse(self.pattern, self.factor, *rest, found)
        return found

    def most_levels(self, size: int, basis_width: int) -> int:
        """Count the most coefficients of other levels that one of u is tied to."""
        return max(int(np.diff(self.pattern.starts).max()) - 1 - size - basis_width, 0)

    def passed_on(
        self,
        loadings: tuple[np.ndarray, np.ndarray],
        on_weights: Float[np.ndarray, "M W"],
        on_basis: Float[np.ndarray, "M B"],
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Replace the `loadings` on u, which are places and values, by loadings on the rest.

        Those on the weights and the basis are added in place. Returns the places and the values
        of those on other levels, and the variance that is left over.
        """
        room = loadings[0].shape[1] * self.most_levels(on_weights.shape[1], on_basis.shape[1])
        places, values = np.zeros((len(on_weights), room), int), np.zeros((len(on_weights), room))
        given = for_kernels(loadings[0], int), for_kernels(loadings[1])
        left = loops.pass_on(
            self.pattern, self.factor, given, on_weights, on_basis, (places, values)
        )
        used = values.any(0)
        return places[:, used], values[:, used], left


class NestedSums(NamedTuple):
    """The rows' sites, as far as they concern u."""

    pattern: Pattern
    precision: Float[np.ndarray, " E"]
    shift: Float[np.ndarray, " n"]

    @classmethod
    def of(
        cls, pattern: Pattern, rows: NestedRows, precision: np.ndarray, shift: np.ndarray
    ) -> "NestedSums":
        """Sum the rows' sites (p, s) on f."""
        totals = np.zeros(len(pattern.unknowns)), np.zeros(len(pattern.owners))
        loops.add_rows(pattern, rows, for_kernels(precision), for_kernels(shift), *totals)
        return cls(pattern, *totals)

    def by_task(self, multiples: Float[np.ndarray, " K"]) -> "NestedSums":
        """Raise each task's sites to its own power."""
        own = multiples[self.pattern.owners]
        precision = self.precision * own.repeat(np.diff(self.pattern.starts))
        return NestedSums(self.pattern, precision, own * self.shift)

    def traces(self, covariance: Float[np.ndarray, " E"], tasks: int) -> Float[np.ndarray, " K"]:
        """Return what u adds to each task's Σ p Var(f), from the covariance at the same entries."""
        products = self.precision * covariance
        firsts = self.pattern.starts[:-1]
        each = 2 * np.add.reduceat(products, firsts) - products[firsts]
        return np.bincount(np.maximum(self.pattern.owners, 0), each, tasks)

    @np.errstate(all="ignore")
    def eliminated(
        self, prior: BlockPrior, tasks: Site, cross: CrossMatrix, terms: Site
    ) -> tuple[NestedFactor, Site, CrossMatrix, Site]:
        """Integrate u out under its prior. Returns its factor, and the sites that are left."""
        values = self.precision + _prior_precision(self.pattern, prior)
        shift = self.shift.copy()
        tasks, cross, terms = _swept(self.pattern, values, shift, (tasks, cross, terms), undo=False)
        factor = NestedFactor(self.pattern, values, shift)
        if width := self.pattern.of_basis.shape[1]:
            pivots = factor.pivots[self.pattern.owners >= 0]
            rooted = np.sqrt(pivots)[:, None] * values[self.pattern.of_basis]
            terms.precision[:width, :width] -= rooted.T @ rooted
        return factor, tasks, cross, terms

    @classmethod
    def restored(
        cls, nested: NestedFactor, prior: BlockPrior, tasks: Site, cross: CrossMatrix, terms: Site
    ) -> tuple["NestedSums", Site, CrossMatrix, Site]:
        """Undo `eliminated`."""
        pattern = nested.pattern._replace(of_basis=np.zeros((0, 0), int))
        values, shift = nested.factor.copy(), nested.shift.copy()
        others = _swept(pattern, values, shift, (tasks, cross, terms), undo=True)
        return cls(nested.pattern, values - _prior_precision(pattern, prior), shift), *others


def _prior_precision(pattern: Pattern, prior: BlockPrior) -> Float[np.ndarray, " E"]:
    """Return the precision of u's prior, at the pattern's entries."""
    values = np.zeros(len(pattern.unknowns))
    values[pattern.starts[:-1]] = prior.sds**-2.0
    for bar in prior.bars:
        first, second = np.triu_indices(len(bar.factor))
        sds = prior.sds[bar.places]
        more = bar.excess_precision[first, second] / sds[:, first] / sds[:, second]
        values[pattern.starts[bar.places[:, first]] + second - first] += more
    return values


def _swept(
    pattern: Pattern,
    values: np.ndarray,
    shift: np.ndarray,
    others: tuple[Site, CrossMatrix, Site],
    *,
    undo: bool,
) -> tuple[Site, CrossMatrix, Site]:
    """Run `eliminate` on u's own arrays in place, and on copies of the others, which it returns."""
    tasks, terms = (Site(*(np.array(x, order="C") for x in each)) for each in others[::2])
    cross = others[1].holding(others[1].values.copy())
    loops.eliminate(pattern, values, shift, tuple(tasks), cross.values, tuple(terms), undo)
    return tasks, cross, terms
