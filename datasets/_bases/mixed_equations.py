"""Henderson's equations for a quick linear mixed model, by which terms and bases are chosen.

    z = A β + Z b_task + noise,    where row i has the precision p_i

Each coefficient has a Gaussian prior, whose precision is its *ridge*. The tasks are eliminated
first: with L_k L_k' = Z_k' P Z_k + ridges, task k explains (L_k⁻¹ Z_k' P B)' (L_k⁻¹ Z_k' P B) of
any columns' B' P B.
"""

from collections.abc import Callable

import numpy as np

from taskgrove._core import Float, Int, bare_kernel, for_kernels


class MixedRows:
    """The rows' sums, which do not depend on the ridges."""

    def __init__(
        self,
        shared: Float[np.ndarray, "N P"],
        own: Float[np.ndarray, "N V"],
        task: Int[np.ndarray, " N"],
        precisions: Float[np.ndarray, " N"],
    ) -> None:
        self.shared = shared
        self.own = own
        self.task = for_kernels(task, int)
        self._num_tasks = self.task.max() + 1
        self._roots = np.sqrt(precisions)[:, None]
        self.rooted_shared = self.rooted(shared)
        self.rooted_own = self.rooted(own)
        self.gram = self.rooted_shared.T @ self.rooted_shared
        self.own_gram = self.by_task(self.rooted_own, self.rooted_own)
        self.cross = self.by_task(self.rooted_own, self.rooted_shared)

    def rooted(self, columns: Float[np.ndarray, "N M"]) -> Float[np.ndarray, "N M"]:
        """Multiply each row by the root of its precision."""
        return np.multiply(columns, self._roots, order="C")

    def by_task(self, left: np.ndarray, right: np.ndarray) -> Float[np.ndarray, "K V M"]:
        """Return each task's left' right."""
        totals = np.zeros((self._num_tasks, left.shape[1], right.shape[1]))
        _add_outer_products(self.task, for_kernels(left), for_kernels(right), totals)
        return totals


def whiteners(grams: Float[np.ndarray, "K V V"], ridges: Float[np.ndarray, " V"]) -> np.ndarray:
    """Return each task's L⁻¹, where L L' is its matrix plus the ridges."""
    found = np.zeros(grams.shape)
    _invert_factors(for_kernels(grams), for_kernels(ridges), np.empty(len(ridges)), found)
    return found


class MixedSolution:
    """The posterior of β and b, given each row's `shift` p z."""

    def __init__(
        self,
        rows: MixedRows,
        shift: Float[np.ndarray, " N"],
        ridges: Float[np.ndarray, " P"],
        own_ridges: Float[np.ndarray, " V"],
        inverse: Callable[[np.ndarray], np.ndarray] = np.linalg.inv,
    ) -> None:
        self.rows = rows
        self.ridges = ridges
        self.own_ridges = own_ridges
        self._whiteners = whiteners(rows.own_gram, own_ridges)
        self._cross = self._whitened(rows.cross)
        self.precision = rows.gram - self._cross.T @ self._cross + np.diag(ridges)  # of β
        self.covariance = inverse(self.precision)

        of_tasks = self._whitened(rows.by_task(rows.own, shift[:, None]))[:, 0]
        self.beta = self.covariance @ (shift @ rows.shared - of_tasks @ self._cross)
        left = (of_tasks - self._cross @ self.beta).reshape(-1, len(own_ridges))
        self.b = np.einsum("kuv,ku->kv", self._whiteners, left)
        self.of_tasks = np.einsum("nv,nv->n", rows.own, self.b.take(rows.task, 0))  # Z b
        self.fitted = rows.shared @ self.beta + self.of_tasks

    def _whitened(self, sums: Float[np.ndarray, "K V M"]) -> Float[np.ndarray, "K*V M"]:
        return (self._whiteners @ sums).reshape(-1, sums.shape[2])

    def freedom(self) -> Float[np.ndarray, " P"]:
        """Return each shared coefficient's effective number, which is from 0 to 1."""
        return 1 - self.ridges * self.covariance.diagonal()

    def own_freedom(self) -> Float[np.ndarray, " V"]:
        """Return the same for each column of Z, summed over the tasks."""
        moved = self._whiteners.mT @ self._cross.reshape(self.rows.cross.shape)
        spread = (moved.reshape(self._cross.shape) @ self.covariance).reshape(moved.shape)
        doubts = np.einsum("kuv,kuv->v", self._whiteners, self._whiteners)
        doubts += np.einsum("kvp,kvp->v", spread, moved)
        return len(self.b) - self.own_ridges * doubts

    def beside_tasks(self, columns: Float[np.ndarray, "N M"]) -> tuple[np.ndarray, np.ndarray]:
        """Return B'C⁻¹B and A'C⁻¹B, where C is the covariance of Z b + noise."""
        rows = self.rows
        rooted = rows.rooted(columns)
        explained = self._whitened(rows.by_task(rows.rooted_own, rooted))
        return (
            rooted.T @ rooted - explained.T @ explained,
            rows.rooted_shared.T @ rooted - self._cross.T @ explained,
        )


@bare_kernel
def _add_outer_products(
    tasks: np.ndarray, left: np.ndarray, right: np.ndarray, totals: np.ndarray
) -> None:
    for row in range(len(tasks)):
        task = tasks[row]
        for i in range(left.shape[1]):
            multiple = left[row, i]
            for j in range(right.shape[1]):
                totals[task, i, j] += multiple * right[row, j]


@bare_kernel
def _invert_factors(
    grams: np.ndarray, ridges: np.ndarray, lower: np.ndarray, inverses: np.ndarray
) -> None:
    """Each row of L⁻¹ follows from those above it. `lower` is room for that row of L."""
    for task in range(len(grams)):
        for i in range(len(ridges)):
            left = grams[task, i, i]
            for j in range(i):
                entry = 0.0
                for m in range(j + 1):
                    entry += inverses[task, j, m] * grams[task, i, m]
                lower[j] = entry
                left -= entry * entry
            # What earlier columns leave of one is below zero only by rounding.
            scale = 1 / np.sqrt(ridges[i] + (left if left > 0 else 0.0))
            inverses[task, i, i] = scale
            for j in range(i):
                multiple = scale * lower[j]
                for m in range(j + 1):
                    inverses[task, i, m] -= multiple * inverses[task, j, m]
