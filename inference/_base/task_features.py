"""Shared weights of features of the task, such as its arm in a trial.

Within a task, such a column is a mix of those that vary: X_shared u = X_varying C_k. So only the
prior says how much of the arms' gap is the shared weight's, and how much their tasks' own. A tree
would take a few far tasks out of the gap. An effect is a gap between means, as it is in lme4, so
the population takes back the regression of the tasks' own weights on C_k. On a star that is zero.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._terms import Layout

_ROUNDING = 1e-9  # of a sum of squares


class TaskFeatures(NamedTuple):
    """The Q directions u of the shared weights that are features of the task."""

    # What one more of each does to the weights of the average task: u, less the mean of the C_k.
    directions: Float[np.ndarray, "D Q"]
    loadings: Float[np.ndarray, "K V Q"]  # each C_k, less that mean; zero for a task with no rows

    @classmethod
    def of(cls, moments: Float[np.ndarray, "K D D"], layout: Layout) -> "TaskFeatures | None":
        """Find any, from each task's X'W X. The rows' weights W do not matter."""
        shared, varying = layout.shared_places(), layout.varying_places(moments.shape[1])
        with_varying = moments[:, varying[:, None], shared]
        sizes, axes = np.linalg.eigh(moments[:, varying[:, None], varying])
        is_told = sizes > _ROUNDING * sizes.max(1).mean()  # a column may be zero in a whole task
        inverse_sizes = is_told / np.where(is_told, sizes, 1)
        coefficients = axes @ (inverse_sizes[..., None] * (axes.mT @ with_varying))

        sizes, axes = np.linalg.eigh(moments[:, shared[:, None], shared].sum(0))
        is_seen = sizes > _ROUNDING * sizes.max()
        whitening = axes[:, is_seen] / np.sqrt(sizes[is_seen])
        explained = np.tensordot(with_varying, coefficients, ((0, 1), (0, 1)))
        shares, axes = np.linalg.eigh(whitening.T @ explained @ whitening)
        found = whitening @ axes[:, shares > 1 - 100 * _ROUNDING]
        if not found.size:
            return None

        has_rows = is_told.any(1)
        loadings = coefficients @ found
        mean = loadings[has_rows].mean(0)
        directions = np.empty((moments.shape[1], found.shape[1]))
        directions[shared] = found
        directions[varying] = -mean
        return cls(directions, (loadings - mean) * has_rows[:, None, None])

    def _regression(self, between: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
        """Return each B⁻¹ C_k, and the covariance (Σ_k C_k' B⁻¹ C_k)⁻¹ of least squares."""
        varying = layout.varying_places(len(between))
        precision = np.linalg.pinv(between[np.ix_(varying, varying)], hermitian=True)
        weighted = precision @ self.loadings
        information = np.tensordot(self.loadings, weighted, ((0, 1), (0, 1)))
        return weighted, np.linalg.pinv(information, hermitian=True)

    def taken_back(
        self, weights: Float[np.ndarray, "... K D"], between: np.ndarray, layout: Layout
    ) -> Float[np.ndarray, "... 1 D"]:
        """Return what the regression adds to the tasks' mean, where their covariance is B."""
        weighted, covariance = self._regression(between, layout)
        own = weights[..., layout.varying_places(len(between))]
        return (np.tensordot(own, weighted, 2) @ covariance @ self.directions.T)[..., None, :]

    def sampling(self, between: np.ndarray, layout: Layout) -> Float[np.ndarray, "D D"]:
        """Return the covariance that this has because the tasks are only a sample."""
        return self.directions @ self._regression(between, layout)[1] @ self.directions.T
