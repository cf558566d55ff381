"""The rows' columns, laid out for the products that each sweep of EP needs.

A task's rows are neighbours, and so are the entries of one column. Every inner loop then runs along
rows, and is vectorised however few the columns are.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from taskgrove._core import Float, bare_kernel, cores, for_kernels, threaded_map
from taskgrove.datasets._encoding import Design
from taskgrove.inference._gaussian import Site

PIECE = 16_384  # rows, which one thread takes at a time
_BLOCK = 256  # rows, whose columns stay in a core's nearest caches


class TaskColumns:
    """The columns of a design whose rows are in the order of their tasks."""

    def __init__(self, design: Design) -> None:
        self._columns = for_kernels(design.X.T)
        self.starts = np.searchsorted(design.task, np.arange(design.num_tasks + 1))
        firsts = design.task[PIECE::PIECE].tolist()
        self._pieces = list(pairwise([0, *firsts, design.num_tasks]))

    def _run(self, kernel: Callable, *arrays: np.ndarray) -> None:
        """Run a kernel over all the tasks, of which each belongs to one thread."""
        if len(self._pieces) == 1:
            kernel(*self._pieces[0], self.starts, self._columns, *arrays)
            return

        def run(piece: tuple[int, int]) -> None:
            kernel(*piece, self.starts, self._columns, *arrays)

        list(threaded_map(run, self._pieces, cores()))

    def times(self, vectors: Float[np.ndarray, "K D"]) -> Float[np.ndarray, " N"]:
        """Return each row's x·m, for its task's m."""
        found = np.zeros(self._columns.shape[1])
        self._run(_add_products, for_kernels(vectors), found)
        return found

    def variances(self, covariances: Float[np.ndarray, "K D D"]) -> Float[np.ndarray, " N"]:
        """Return each row's x·Σ x, for its task's Σ."""
        found = np.zeros(self._columns.shape[1])
        self._run(_add_quadratic_forms, for_kernels(covariances), found)
        return found

    def sums(self, precision: Float[np.ndarray, " N"], shift: Float[np.ndarray, " N"]) -> Site:
        """Return each task's J = Σ p x x' and h = Σ s x."""
        total = Site.zeros(len(self.starts) - 1, len(self._columns))
        self._run(_add_sites, precision, shift, *total)
        return total


@bare_kernel
def _add_products(
    first: int,
    last: int,
    starts: np.ndarray,
    columns: np.ndarray,
    vectors: np.ndarray,
    found: np.ndarray,
) -> None:
    for task in range(first, last):
        rows = range(np.uint64(starts[task]), np.uint64(starts[task + 1]))
        for i in range(len(columns)):
            entry = vectors[task, i]
            for n in rows:
                found[n] += entry * columns[i, n]


@bare_kernel
def _add_quadratic_forms(
    first: int,
    last: int,
    starts: np.ndarray,
    columns: np.ndarray,
    matrices: np.ndarray,
    found: np.ndarray,
) -> None:
    for task in range(first, last):
        for start in range(starts[task], starts[task + 1], _BLOCK):
            rows = range(np.uint64(start), np.uint64(min(start + _BLOCK, starts[task + 1])))
            for i in range(len(columns)):
                for j in range(i + 1):
                    entry = matrices[task, i, j] * (2 - (i == j))
                    for n in rows:
                        found[n] += entry * columns[i, n] * columns[j, n]


@bare_kernel
def _add_sites(
    first: int,
    last: int,
    starts: np.ndarray,
    columns: np.ndarray,
    precision: np.ndarray,
    shift: np.ndarray,
    total_precision: np.ndarray,
    total_shift: np.ndarray,
) -> None:
    for task in range(first, last):
        for start in range(starts[task], starts[task + 1], _BLOCK):
            rows = range(np.uint64(start), np.uint64(min(start + _BLOCK, starts[task + 1])))
            for i in range(len(columns)):
                total = 0.0
                for n in rows:
                    total += shift[n] * columns[i, n]
                total_shift[task, i] += total
                for j in range(i + 1):
                    total = 0.0
                    for n in rows:
                        total += precision[n] * columns[i, n] * columns[j, n]
                    total_precision[task, i, j] += total
                    total_precision[task, j, i] = total_precision[task, i, j]
