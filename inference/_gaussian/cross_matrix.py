"""A sparse matrix C_k for each task, of its weights by the shared block's coefficients.

It holds the cross precision, which ties the two in a site exp(-w_k·C_k β), or their covariance. A
task has a column, or *entry*, only for the levels that its rows have.
The loops check no index.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64  # an index that cannot be negative needs no check

from taskgrove._core import Float, Int, bare_kernel, segment_sum


class CrossMatrix(NamedTuple):
    starts: Int[np.ndarray, " K+1"]  # of each task's entries
    columns: Int[np.ndarray, " L"]  # which rise within each task
    values: Float[np.ndarray, "L D"]

    @property
    def tasks(self) -> Int[np.ndarray, " L"]:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def holding(self, values: np.ndarray) -> "CrossMatrix":
        """Return a matrix with the same entries and other values."""
        return self._replace(values=np.ascontiguousarray(values, float))

    def _is_full(self, width: int) -> bool:
        """Say whether every task has every entry, as without groupings, so that BLAS serves."""
        return 0 < len(self.columns) == (len(self.starts) - 1) * width

    def times(self, coefficients: Float[np.ndarray, "P W"]) -> Float[np.ndarray, "K D W"]:
        """Return each task's C_k β, for W values of β."""
        found = np.zeros((len(self.starts) - 1, self.values.shape[1], coefficients.shape[1]))
        self.add_times(coefficients, found)
        return found

    def add_times(self, coefficients: np.ndarray, total: Float[np.ndarray, "K D W"]) -> None:
        """Add `times` to a total, in place."""
        _times(*self, np.ascontiguousarray(coefficients), total)

    def transposed_times(self, weights: Float[np.ndarray, "K D"], width: int) -> np.ndarray:
        """Return Σ C_k' w_k, over `width` coefficients."""
        products = np.einsum("ed,ed->e", self.values, weights[self.tasks])
        return segment_sum(products, self.columns, width)

    def transformed(self, matrices: Float[np.ndarray, "K D D"]) -> "CrossMatrix":
        """Return each task's M_k C_k."""
        found = np.zeros_like(self.values)
        _transform(self.starts, self.values, np.ascontiguousarray(matrices), found)
        return self.holding(found)

    def outer_sums(self, other: "CrossMatrix") -> Float[np.ndarray, "K D D"]:
        """Return each task's C_k B_k', where B has the same entries."""
        size = self.values.shape[1]
        found = np.zeros((len(self.starts) - 1, size, size))
        _outer_sums(self.starts, self.values, other.values, found)
        return found

    def subtract_inner_sum(self, other: "CrossMatrix", total: Float[np.ndarray, "P P"]) -> None:
        """Take Σ C_k' B_k from a matrix's upper triangle at least, in place."""
        if self._is_full(len(total)):
            total -= _stacked(self, len(total)).T @ _stacked(other, len(total))
            return
        left, right = (np.ascontiguousarray(each.values.T) for each in (self, other))
        _subtract_inner_sum(self.starts, self.columns, left, right, total)

    def times_matrix(self, matrix: Float[np.ndarray, "P P"]) -> "CrossMatrix":
        """Return C_k Σ, for a symmetric Σ, at the entries that C has."""
        size = self.values.shape[1]
        if self._is_full(len(matrix)):
            product = (_stacked(self, len(matrix)) @ matrix).reshape(-1, size, len(matrix))
            return self.holding(product.mT.reshape(-1, size))
        values = np.ascontiguousarray(self.values.T)
        found = np.zeros_like(values)
        _times_matrix(self.starts, self.columns, values, np.ascontiguousarray(matrix), found)
        return self.holding(found.T)

    def add_to(self, totals: Float[np.ndarray, "I D P"], places: Int[np.ndarray, " K"]) -> None:
        """Add each task's dense C_k to the total at its place."""
        _add_to(*self, np.ascontiguousarray(places), totals)


def _stacked(cross: CrossMatrix, width: int) -> Float[np.ndarray, "K*D P"]:
    """Put each C_k under the one before, where they are full."""
    return cross.values.reshape(-1, width, cross.values.shape[1]).mT.reshape(-1, width)


@bare_kernel
def _times(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, by: np.ndarray, out: np.ndarray
) -> None:
    """Add C_k β to `out`, four entries at a time, since writing is the cost."""
    for task in range(len(out)):
        stop = starts[task + 1]
        for i in range(values.shape[1]):
            total = out[task, i]
            entry = starts[task]
            while entry + 4 <= stop:
                a, b, c, d = values[entry : entry + 4, i]
                p, q, r, s = columns[entry : entry + 4]
                for j in range(len(total)):
                    total[j] += a * by[p, j] + b * by[q, j] + c * by[r, j] + d * by[s, j]
                entry += 4
            for rest in range(entry, stop):
                multiple = values[rest, i]
                row = by[columns[rest]]
                for j in range(len(total)):
                    total[j] += multiple * row[j]


@bare_kernel
def _transform(starts: np.ndarray, values: np.ndarray, by: np.ndarray, out: np.ndarray) -> None:
    size = values.shape[1]
    for task in range(len(starts) - 1):
        for entry in range(starts[task], starts[task + 1]):
            for i in range(size):
                total = 0.0
                for j in range(size):
                    total += by[task, i, j] * values[entry, j]
                out[entry, i] = total


@bare_kernel
def _outer_sums(starts: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    size = left.shape[1]
    for task in range(len(out)):
        for entry in range(starts[task], starts[task + 1]):
            for i in range(size):
                multiple = left[entry, i]
                for j in range(size):
                    out[task, i, j] += multiple * right[entry, j]


@bare_kernel
def _subtract_inner_sum(
    starts: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray, total: np.ndarray
) -> None:
    """Take Σ C_k' B_k from `total`, where `left` and `right` are transposed."""
    for task in range(len(starts) - 1):
        stop = uint64(starts[task + 1])
        for entry in range(uint64(starts[task]), stop):
            row = total[columns[entry]]
            for i in range(len(left)):
                multiple = left[i, entry]
                for other in range(entry, stop):
                    row[uint64(columns[other])] -= multiple * right[i, other]


@bare_kernel
def _times_matrix(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, by: np.ndarray, out: np.ndarray
) -> None:
    """Add C_k Σ to `out`, with both transposed. Only half of Σ is read, since that is the cost."""
    for task in range(len(starts) - 1):
        stop = uint64(starts[task + 1])
        for entry in range(uint64(starts[task]), stop):
            row = by[columns[entry]]
            for i in range(len(values)):
                own = values[i, entry]
                total = row[columns[entry]] * own
                for other in range(entry + uint64(1), stop):
                    multiple = row[uint64(columns[other])]
                    total += multiple * values[i, other]
                    out[i, other] += multiple * own
                out[i, entry] += total


@bare_kernel
def _add_to(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    for task in range(len(places)):
        for entry in range(starts[task], starts[task + 1]):
            for i in range(values.shape[1]):
                out[places[task], i, columns[entry]] += values[entry, i]
