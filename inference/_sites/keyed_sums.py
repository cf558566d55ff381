"""A partition's rows as sums that add up over partitions, and the posterior that goes back to it.

A row loads on u, which is its task's weights and then the curves' coefficients, and on its levels'
coefficients. An *entry* is one such coefficient in one task, and a *pair* is two that meet in a
row. Kept by task, the sums serve any noise for each task without another read of the rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from scipy.linalg import block_diag

from taskgrove._core import Float, Int
from taskgrove.datasets._dask import Part
from taskgrove.inference._base import Loadings, TermLoadings
from taskgrove.inference._sites.sums import task_sites


class Keyed(NamedTuple):
    """Some arrays, each with a line for each of the sorted `keys`."""

    keys: Int[np.ndarray, " L"]
    arrays: tuple[np.ndarray, ...]

    def spread(self, places: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        """Put the arrays' lines at these places, among lines of zeros."""
        wide = tuple(np.zeros((count, *array.shape[1:])) for array in self.arrays)
        for target, array in zip(wide, self.arrays, strict=True):
            target[places] = array
        return wide

    def plus(self, other: "Keyed") -> "Keyed":
        keys = np.union1d(self.keys, other.keys)
        arrays = self.spread(np.searchsorted(keys, self.keys), len(keys))
        for total, more in zip(arrays, other.arrays, strict=True):
            total[np.searchsorted(keys, other.keys)] += more
        return Keyed(keys, arrays)

    def at(self, keys: np.ndarray) -> tuple[np.ndarray, ...]:
        """Look up keys that it has."""
        places = np.searchsorted(self.keys, keys)
        return tuple(array[places] for array in self.arrays)


class ByKey(NamedTuple):
    """As sums, each part has a precision and then a shift, and a pair has no shift. As a posterior,
    it has a covariance and a mean in their places."""

    tasks: Keyed  # of u with itself, by the task's place k
    entries: Keyed  # with u, by k T + the coefficient's place among the T of γ
    pairs: Keyed  # by the first's key times T, plus the second's place

    def plus(self, other: "ByKey") -> "ByKey":
        return ByKey(*map(Keyed.plus, self, other))

    def mixed(self, basis: Float[np.ndarray, "D D"]) -> "ByKey":
        """Turn sums of the rows x into those of x·T."""
        precision, shift = self.tasks.arrays
        with_u, own_shift = self.entries.arrays
        whole = block_diag(basis, np.eye(shift.shape[1] - len(basis)))
        tasks = self.tasks._replace(arrays=(whole.T @ precision @ whole, shift @ whole))
        return ByKey(tasks, self.entries._replace(arrays=(with_u @ whole, own_shift)), self.pairs)


class KeyedRows:
    """A partition's rows, with the keys of what each loads on."""

    def __init__(self, part: Part) -> None:
        design, self._present = part
        z = TermLoadings.of(design)
        count = design.layout.term_count
        self._on_u = replace(design, X=np.hstack([design.X, z.dense]) if count else design.X)
        self._values = z.values
        self._entries = self._present[design.task, None] * count + z.places
        self._pairs = self._entries[:, :, None] * count + z.places[:, None]
        self._products = z.values[:, :, None] * z.values[:, None]

    def sums(self, precision: Float[np.ndarray, " N"] | None, shift: np.ndarray) -> ByKey:
        """Sum the rows' sites (p, s) on f. Without a `precision`, each p is 1."""
        on_u = self._on_u
        tasks = Keyed(self._present, tuple(task_sites(on_u, precision, shift)))
        precision = np.ones(len(shift)) if precision is None else precision
        keys, places = np.unique(self._entries, return_inverse=True)
        starts = self._entries.shape[1] * np.arange(len(shift) + 1)
        by_entry = scipy.sparse.csc_array(
            (self._values.ravel(), places.ravel(), starts), (len(keys), len(shift))
        )
        entries = Keyed(keys, (by_entry.multiply(precision) @ on_u.X, by_entry @ shift))
        keys, places = np.unique(self._pairs, return_inverse=True)
        products = np.bincount(places.ravel(), (precision[:, None, None] * self._products).ravel())
        return ByKey(tasks, entries, Keyed(keys, (products,)))

    def moments(self, posterior: ByKey) -> tuple[Float[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        """Return the mean and the variance of each row's f, but for its offset."""
        u = Loadings(self._on_u.layout, self._on_u.task, self._on_u.X)
        covariance, mean = posterior.tasks.at(self._present)
        means = u.at_one(mean, None)
        variances = u.variances(covariance, covariance[:1])
        for keys, values in zip(self._entries.T, self._values.T, strict=True):
            with_u, own_mean = posterior.entries.at(keys)
            means += values * own_mean
            variances += 2 * values * np.einsum("nu,nu->n", with_u, u.on_weights)
        (among,) = posterior.pairs.at(self._pairs)
        return means, np.maximum(variances + (among * self._products).sum((1, 2)), 0)
