"""The task's bars as a model sees them, where they are more than one bar with fixed effects.

The weights that vary by task are w_k = root + step_k. Each bar is a block of the step's covariance
Λ, and the root has a prior only along the directions that have a fixed effect:

    Λ = diag(Λ₁, …, Λ_B),    root = root_scale · R z,    z ~ Normal(0, I).
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import betainc

from taskgrove._core import Bool, Float, Int

_CHANCE = 0.01
Matrix = tuple[tuple[float, ...], ...]


def as_matrix(rows: Any) -> Matrix:
    """Hold a matrix so that it can be hashed, as compiled code needs of what is static."""
    return tuple(tuple(map(float, row)) for row in rows)


@dataclass(frozen=True)
class TaskBars:
    """All that inference needs of them. There are D weights, of which V vary."""

    owners: tuple[int, ...]  # the bar of each weight that varies
    has_level: tuple[bool, ...]  # whether its column is uncentred, and so moves a task's level
    root: Matrix  # R, which is V by V and lower triangular
    # A row for each direction of the varying weights that no fixed effect can stand in for. The
    # population's mean is zero along those.
    unfixed: Matrix
    # D by V. It restates any other direction by the fixed effects that give the same predictor.
    as_fixed: Matrix
    constant: tuple[float, ...]  # the fixed effects that add 1 to every row, or zeros if none do

    @property
    def members(self) -> list[Int[np.ndarray, " Q"]]:
        """Each bar's places among the weights that vary."""
        return [np.flatnonzero(np.equal(self.owners, bar)) for bar in sorted(set(self.owners))]

    @property
    def together(self) -> Bool[np.ndarray, "V V"]:
        """Whether two weights are of one bar, and so may be correlated."""
        return np.equal.outer(self.owners, self.owners)

    def projection(self, covariance: Float[np.ndarray, "... V V"]) -> Float[np.ndarray, "... V V"]:
        """Return the P that takes the tasks' mean weights to the population's, given Λ.

        It is generalised least squares under N·mean = 0, for N the `unfixed` directions:
        P = I - Λ N' (N Λ N')⁻¹ N.
        """
        return np.eye(len(self.owners)) - covariance @ self.unfixed_precision(covariance)

    def unfixed_precision(self, covariance: np.ndarray) -> Float[np.ndarray, "... V V"]:
        """Return N' (N Λ N')⁻¹ N."""
        unfixed = np.reshape(self.unfixed, (-1, len(self.owners)))
        return unfixed.T @ np.linalg.inv(unfixed @ covariance @ unfixed.T) @ unfixed

    def mean_strays(self, weights: Float[np.ndarray, "K V"]) -> bool:
        """Say whether the tasks' weights clearly have a mean where the population's must be zero.

        This is Hotelling's test: for r unfixed directions u, ū'(Σ u u' / K)⁻¹ ū is
        Beta(r / 2, (K - r) / 2) if their mean is zero.
        """
        unfixed = weights @ np.reshape(self.unfixed, (-1, len(self.owners))).T
        tasks, count = unfixed.shape
        if not 0 < count < tasks:
            return False
        explained = np.mean(unfixed @ np.linalg.lstsq(unfixed, np.ones(tasks))[0])
        left = np.clip(1 - explained, 0, 1)
        return bool(betainc((tasks - count) / 2, count / 2, left) < _CHANCE)

    def to_json(self) -> dict[str, Any]:
        """Spell out each key, so that renaming a field changes no file."""
        return {
            "owners": self.owners,
            "has_level": self.has_level,
            "root": self.root,
            "unfixed": self.unfixed,
            "as_fixed": self.as_fixed,
            "constant": self.constant,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            owners=tuple(stored["owners"]),
            has_level=tuple(stored["has_level"]),
            root=as_matrix(stored["root"]),
            unfixed=as_matrix(stored["unfixed"]),
            as_fixed=as_matrix(stored["as_fixed"]),
            constant=tuple(stored["constant"]),
        )
