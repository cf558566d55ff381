"""y ~ Poisson(exp(f))."""

from typing import Any

import numpy as np
from scipy.special import gammaincc

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.datasets._glm import (
    COUNTS,
    LARGEST_COUNT,
    LARGEST_LOG,
    CountingFamily,
    Expansion,
    Log,
    range_of_log_ratio,
)


class Poisson(CountingFamily):
    name = "poisson"
    link = Log("log rate", "rate ratio")
    target_kind = COUNTS

    def distribution(self, f: Array) -> Distribution:
        return dist.Poisson(self.mean(f))

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f)

    def first_guess(self, y: EitherArray) -> EitherArray:
        return namespace(y).log(y + 0.5)

    def _facts(self, y: EitherArray) -> tuple:
        """Measure the kernel from the count's own log, or a large one would lose its digits."""
        size = namespace(y).maximum(y, 1)
        return y, size, namespace(y).log(size)

    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion:
        y, size, log_size = facts
        xp = namespace(f)
        gap = f - log_size
        excess = size * xp.expm1(xp.minimum(gap, LARGEST_LOG))
        return Expansion(y * gap - excess, y - size - excess, size + excess)

    def _constant(self, y: EitherArray) -> EitherArray:
        _, size, log_size = self._facts(y)
        return y * log_size - size - special_functions(y).gammaln(y + 1)

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return gammaincc(y + 1, self.mean(f))

    def step(self, y: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> tuple[Any, Any]:
        return range_of_log_ratio(np.log(y + 1), y + 1, np.inf)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(rng.poisson(np.minimum(self.mean(f), LARGEST_COUNT)))
