"""The sites of a star, laid out once for many evaluations.

Task k's own weights w and the shared block β have the site exp(-u·A_k u / 2), for u = (w, β, -1):

    A_k = [J  C  h]
          [C' G  b]
          [h' b' 0]

Only the first row of blocks is kept for each task, since the rest can be added up. The tasks are
the last axis, so that a small matrix's loops run along them. Any nested levels are part of β.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import uint64  # an index that cannot be negative lets a loop be vectorised

from taskgrove._core import Float, Int, bare_kernel
from taskgrove.datasets._terms import Layout
from taskgrove.inference._gaussian import NestedSums, Site, TermSums
from taskgrove.models._trees import Edges

MOST_VARYING = 24  # weights
_MOST_IN_BLOCK = 100
_MOST_DENSE_WORK = 3e6  # multiplications, past which it pays that a task meets few levels
_LANES = 64  # tasks in a bundle, whose matrices stay in the cache


@dataclass(frozen=True)
class StarSites:
    """The sites at a noise of 1, for D weights that vary and P coefficients in β."""

    own: Float[np.ndarray, "D+P+1 D K"]  # the columns of each task's [J C h]
    among: Float[np.ndarray, "P+1 P+1"]  # the sum of the rest
    lengths: Float[np.ndarray, " K"]
    varying: Int[np.ndarray, " D"]  # places among the weights
    shared: Int[np.ndarray, " S"]
    dense: slice  # the places in (w, β, -1) of all of β but the nested levels
    sites: Site
    terms: TermSums | None

    @staticmethod
    def serve(sites: Site, layout: Layout, edges: Edges) -> bool:
        """Say whether the tree is a star, and the weights and the block are few enough."""
        count, size = sites.shift.shape
        size -= len(layout.shared)
        if len(edges.parents) != count or size > MOST_VARYING or layout.width > _MOST_IN_BLOCK:
            return False
        return not layout.groupings or count * size * layout.width**2 < _MOST_DENSE_WORK

    @classmethod
    def of(cls, sites: Site, terms: TermSums | None, layout: Layout, edges: Edges) -> "StarSites":
        """Lay out sites that this class can `serve`."""
        precision, shift = map(np.asarray, sites)
        count, weights = shift.shape
        shared, varying = layout.shared_places(), layout.varying_places(weights)
        order = np.concatenate([varying, shared])
        size = len(varying)
        width = size + layout.width + 1

        own = np.zeros((width, size, count))
        own[:weights] = precision.T[order[:, None], varying]
        own[-1] = shift.T[varying]
        among = np.zeros((width - size, width - size))
        if len(shared):
            among[: len(shared), : len(shared)] = precision.sum(0)[shared[:, None], shared]
            among[-1, : len(shared)] = among[: len(shared), -1] = shift.sum(0)[shared]
        lengths = np.array(edges.lengths, float)
        dense = slice(size, size + layout.dense_width)
        found = cls(own, among, lengths, varying, shared, dense, Site(precision, shift), terms)
        if terms is not None:
            found._add_terms(terms)
        return found

    def _add_terms(self, terms: TermSums) -> None:
        cross, site, nested = terms
        first = len(self.shared)
        dense = slice(first, first + len(site.shift))
        in_own = len(self.varying) + first + cross.columns
        self.own[in_own, :, cross.tasks] = cross.values[:, self.varying]
        np.add.at(self.among[dense, :first], cross.columns, cross.values[:, self.shared])
        self.among[:first, dense] = self.among[dense, :first].T
        self.among[dense, dense] = site.precision
        self.among[dense, -1] = self.among[-1, dense] = site.shift
        if nested is not None:
            self._add_nested(nested, dense.stop)

    def _add_nested(self, nested: NestedSums, first: int) -> None:
        """Spread out the nested levels' sparse sums. Their coefficients start at `first` in β."""
        starts, unknowns, owners, entry_columns, _ = nested.pattern
        size, count = len(self.varying), len(owners)
        # Each unknown's place in β, where a weight that varies counts from -D.
        of_weights = np.argsort(np.concatenate([self.varying, self.shared])) - size
        places = np.concatenate(
            [first + np.arange(count), of_weights, len(self.shared) + entry_columns]
        )
        levels = np.arange(count).repeat(np.diff(starts))
        rows, columns, values = first + levels, places[unknowns], nested.precision
        is_own = columns < 0
        tasks = owners[levels[is_own]]
        self.own[size + rows[is_own], size + columns[is_own], tasks] = values[is_own]
        rows, columns = rows[~is_own], columns[~is_own]
        self.among[rows, columns] = self.among[columns, rows] = values[~is_own]
        self.among[first:-1, -1] = self.among[-1, first:-1] = nested.shift

    @cached_property
    def among_by_task(self) -> Float[np.ndarray, "K _"]:
        """Each task's part of `among`, flat. It is known only where there are no terms."""
        assert self.terms is None
        precision, shift = self.sites
        found = np.zeros((len(shift), *self.among.shape))
        found[:, :-1, :-1] = precision[:, self.shared[:, None], self.shared]
        found[:, -1, :-1] = found[:, :-1, -1] = shift[:, self.shared]
        return found.reshape(len(shift), -1)

    @cached_property
    def ones(self) -> Float[np.ndarray, " K"]:
        """A product with these adds up the tasks, in a third of the time of `sum`."""
        return np.ones(len(self.lengths))

    @cached_property
    def identity(self) -> Float[np.ndarray, "D+P+1 D+P+1"]:
        return np.eye(len(self.own))

    @cached_property
    def placings(self) -> tuple[Float[np.ndarray, "D W"], Float[np.ndarray, "D+P+1 W"]]:
        """These take the weights that vary, and the shared ones of (w, β, -1), to their places."""
        size, count = len(self.varying), len(self.shared)
        of_weights = self.identity[: size + count, : size + count]
        of_shared = self.identity[:, size : size + count].dot(of_weights[self.shared])
        return of_weights[self.varying], of_shared

    @cached_property
    def has_unit_edges(self) -> bool:
        return bool((self.lengths == 1).all())


def solve_side_by_side(precisions: np.ndarray, lengths: np.ndarray, columns: np.ndarray) -> float:
    """Multiply each task's columns by (I + t J)⁻¹, in place, and return Σ log det(I + t J).

    This is Gauss-Jordan elimination, which on a positive definite matrix needs no exchange of rows.
    """
    width, size, _ = columns.shape
    work = np.empty((size + width, size, _LANES))  # the columns of I + t J, and then those given
    return _eliminate(precisions, lengths, columns, work, np.empty(_LANES))


@bare_kernel
def _eliminate(
    precisions: np.ndarray,
    lengths: np.ndarray,
    columns: np.ndarray,
    work: np.ndarray,
    multiples: np.ndarray,
) -> float:
    width, size, count = columns.shape
    product, logs = 1.0, 0.0
    for first in range(0, count, _LANES):
        start, lanes = uint64(first), uint64(count - first if count - first < _LANES else _LANES)
        for i in range(size):
            for a in range(size):
                for k in range(lanes):
                    work[a, i, k] = (a == i) + lengths[start + k] * precisions[a, i, start + k]
            for a in range(width):
                for k in range(lanes):
                    work[size + a, i, k] = columns[a, i, start + k]
        for pivot in range(size):
            for i in range(size):
                if i != pivot:
                    for k in range(lanes):
                        multiples[k] = work[pivot, i, k] / work[pivot, pivot, k]
                    for a in range(uint64(pivot + 1), uint64(size + width)):
                        for k in range(lanes):
                            work[a, i, k] -= multiples[k] * work[a, pivot, k]
        for i in range(size):
            for k in range(lanes):
                multiples[k] = 1 / work[i, i, k]
                product *= work[i, i, k]
                if not 1e-100 < product < 1e100:  # a negative pivot gives NaN, as it should
                    product, logs = 1.0, logs + np.log(product)
            for a in range(width):
                for k in range(lanes):
                    columns[a, i, start + k] = multiples[k] * work[size + a, i, k]
    return logs + np.log(product)
