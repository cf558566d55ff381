"""What the families with a density share: their tails, which a censored row has in its place."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from taskgrove._core import Array, Distribution, EitherArray, namespace
from taskgrove.datasets._glm.family import Family
from taskgrove.datasets._glm.quadrature import Expansion, differentiated
from taskgrove.datasets._glm.tilting import tilted_by_quadrature

LEAST_AMOUNT = float(np.finfo(float).tiny)  # of a draw that must be positive, and would round to 0


def by_functions(log_density: Callable, draw: Callable, mean: Array) -> Distribution:
    """Make a distribution that NumPyro lacks, from `log_density(y)` and `draw(key, shape)`."""
    from taskgrove.datasets._glm.lacking import ByFunctions

    return ByFunctions(log_density, draw, mean)


class ContinuousFamily(Family):
    """y has a density, and no value has a probability of its own."""

    @abstractmethod
    def log_tail(self, y: EitherArray, f: EitherArray, above: bool) -> EitherArray:
        """Return log P(Y > y | f), or else log P(Y < y | f), even far out. JAX runs it too."""

    @abstractmethod
    def tail_width(self, y: EitherArray) -> Any:
        """Return roughly how far f must move, about the link of y, to change that tail by much."""

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return np.exp(self.log_tail(y, f, above=False))

    def tail(self, y: EitherArray, f: EitherArray, above: bool) -> Expansion:
        """Expand `log_tail` in f."""
        unit = namespace(f).minimum(self.tail_width(y), 1)
        found = differentiated(lambda t: self.log_tail(y, t * unit, above), f / unit)
        return Expansion(found.value, found.slope / unit, found.curvature / unit**2)

    def tilted_tail(self, y: Any, mean: Any, variance: Any, power: Any, above: bool) -> Expansion:
        """Return `powered`, for rows that are only known to be above y, or below it.

        The integral is over f / `tail_width`, since quadrature expects a cliff about 1 wide.
        """
        unit = np.minimum(self.tail_width(y), 1)
        by_row = self.by_row()

        def log_tail(t: Any, y: Any, unit: Any, power: Any, *facts: Any) -> Expansion:
            own = self.given(**dict(zip(by_row, facts, strict=True)))
            return differentiated(lambda t: power * own.log_tail(y, t * unit, above), t)

        found = tilted_by_quadrature(
            log_tail,
            (y, unit, power, *by_row.values()),
            self.link.forward(y) / unit,
            mean / unit,
            variance / unit**2,
            is_concave=self.is_log_concave,
        )
        return Expansion(found.value, found.slope / unit, found.curvature / unit**2)
