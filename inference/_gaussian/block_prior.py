"""The prior of the shared block: β ~ N(0, diag(σ) C diag(σ)).

The correlation matrix C is the identity, but among one level's coefficients for one bar. There it
is L L', with the same factor L for all the bar's levels.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.datasets._terms import Layout
from taskgrove.models._zoo import Hyperparameters, factors_of_bars


class CorrelatedBar(NamedTuple):
    """A bar that gives each level several coefficients."""

    places: Int[np.ndarray, "L Q"]  # in β
    factor: Float[np.ndarray, "Q Q"]

    @property
    def inverse_factor(self) -> Float[np.ndarray, "Q Q"]:
        """The matrix L⁻¹, which is not finite at a correlation of 1."""
        is_regular = self.factor.diagonal().all()
        return np.linalg.inv(self.factor) if is_regular else np.full_like(self.factor, np.nan)

    @property
    def excess_precision(self) -> Float[np.ndarray, "Q Q"]:
        """The matrix C⁻¹ - I."""
        inverse = self.inverse_factor
        return inverse.T @ inverse - np.eye(len(inverse))


class BlockPrior(NamedTuple):
    sds: Float[np.ndarray, " P"]
    bars: tuple[CorrelatedBar, ...] = ()

    @classmethod
    def of(cls, hyper: Hyperparameters, layout: Layout) -> "BlockPrior":
        """Read it from the hyperparameters. Without their `level_factors`, C is the identity."""
        if hyper.level_factors is None:
            return cls(np.zeros(0) if hyper.block_sds is None else hyper.block_sds)
        return cls(
            hyper.block_sds,
            tuple(map(CorrelatedBar._make, factors_of_bars(hyper.level_factors, layout))),
        )

    def part(self, start: int, stop: int) -> "BlockPrior":
        """Return the prior of these coefficients, numbered from 0. No term may be cut."""
        kept = [bar for bar in self.bars if start <= bar.places[0, 0] < stop]
        moved = (bar._replace(places=bar.places - start) for bar in kept)
        return BlockPrior(self.sds[start:stop], tuple(moved))

    @property
    def log_correlation(self) -> float:
        """The number log det C."""
        return sum(
            2 * len(places) * np.log(factor.diagonal()).sum() for places, factor in self.bars
        )

    def add_inverse_correlation(self, total: Float[np.ndarray, "P P"]) -> None:
        """Add C⁻¹ to a matrix, in place."""
        total[np.diag_indices(len(self.sds))] += 1
        for bar in self.bars:
            total[bar.places[:, :, None], bar.places[:, None]] += bar.excess_precision

    def write_factor(self, zeros: Float[np.ndarray, "P P"]) -> None:
        """Write the Cholesky factor of the prior's covariance into a matrix of zeros."""
        zeros.flat[:: len(zeros) + 1] = self.sds
        for places, factor in self.bars:
            zeros[places[:, :, None], places[:, None]] = self.sds[places][..., None] * factor

    def precisions(self, places: Int[np.ndarray, "L Q"]) -> Float[np.ndarray, "L Q Q"]:
        """Return the precision of each level's coefficients, for the bar that has these places."""
        own = [bar for bar in self.bars if bar.places[0, 0] == places[0, 0]]
        inverse = np.eye(places.shape[1]) + sum(bar.excess_precision for bar in own)
        sds = self.sds[places]
        return inverse / sds[:, :, None] / sds[:, None]

    def times_precision(self, values: Float[np.ndarray, "... P"]) -> Float[np.ndarray, "... P"]:
        """Multiply values of β by the prior's precision."""
        standard = values / self.sds
        for bar in self.bars:
            standard[..., bar.places] += standard[..., bar.places] @ bar.excess_precision
        return standard / self.sds

    def slopes(
        self,
        squares: Float[np.ndarray, " P"],
        products: Callable[[Int[np.ndarray, "L Q"]], Float[np.ndarray, "L Q Q"]],
    ) -> tuple[Float[np.ndarray, " P"], Float[np.ndarray, " F"]]:
        """Return the evidence's slopes in σ and in the factors, from the posterior's moments.

        Those are E[β²], and a function that gives E[β β'] for each level of a bar.
        By Fisher's identity, with M = E[s s'] for a level's s = β / σ,

            ∂/∂σ = (diag(C⁻¹ M) - 1) / σ,    ∂/∂L = L⁻ᵀ Σ_levels (L⁻¹ M L⁻ᵀ - I).
        """
        squares = squares / self.sds**2
        in_factors = np.zeros(0)
        for bar in self.bars:
            sds = self.sds[bar.places]
            moments = products(bar.places) / (sds[:, :, None] * sds[:, None])
            squares[bar.places] += (moments * bar.excess_precision).sum(2)
            inverse = bar.inverse_factor
            whitened = inverse @ moments.sum(0) @ inverse.T - len(sds) * np.eye(len(inverse))
            in_factors = np.append(in_factors, inverse.T @ whitened)
        return (squares - 1) / self.sds, in_factors
