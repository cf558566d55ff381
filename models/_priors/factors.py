"""Priors on a matrix C = L L', as EM sees them: through the Cholesky factor L.

All three are of the form log p(C) = constant - a log det C - b tr(C⁻¹) / 2:

    LKJ(η)                 a = 1 - η               b = 0
    inverse-Wishart(ν, I)  a = (ν + D + 1) / 2     b = 1
    Barnard's              a = 1 / 2               b = 1

The last is not Barnard's density, which is unbounded near singular matrices and so has no mode. It
adds one observation of scatter I. For data of scatter S, with equal entries on the diagonal, the
top is then the inverse-Wishart's mode I + S, rescaled to a unit diagonal.

No Jacobian is added, since with one the mode would depend on the order of the columns.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import betaln, multigammaln

from taskgrove._core import Float
from taskgrove.models._priors.matrices import LKJ, Barnard, InverseWishart

Factor: TypeAlias = Float[np.ndarray, "D D"]
_FLAT_BEYOND = 5.0  # tanh is so flat further out that a search could not come back


def _lkj_constant(eta: float, size: int) -> float:
    """This is the log normaliser of Lewandowski, Kurowicka and Joe (2009), negated."""
    ranks = np.arange(1, size)
    halves = eta + (ranks - 1) / 2
    return -float(ranks @ ((2 * halves - 1) * math.log(2) + betaln(halves, halves)))


class FactorPrior:
    """A prior on a matrix of a known size, over NumPyro's unbounded coordinates u for it."""

    def __init__(self, prior: LKJ | Barnard | InverseWishart, size: int) -> None:
        self._size = size
        self._below = np.tril_indices(size, -1)
        self._is_correlation = not isinstance(prior, InverseWishart)
        self.count = len(self._below[0]) + (0 if self._is_correlation else size)
        self.reach = _FLAT_BEYOND if self._is_correlation else math.inf
        self._a, self._b, self._constant = 0.5, 1.0, 0.0
        if isinstance(prior, LKJ) and prior.eta is not None:
            self._a, self._b, self._constant = 1 - prior.eta, 0.0, _lkj_constant(prior.eta, size)
        if isinstance(prior, InverseWishart) and prior.df is not None:
            self._a = (prior.df + size + 1) / 2
            self._constant = -prior.df * size / 2 * math.log(2) - multigammaln(prior.df / 2, size)

    def at(self, u: np.ndarray) -> tuple[Factor, float, Callable[[Factor], np.ndarray]]:
        """Return L, log p(C), and a function that takes a gradient in L to one in u.

        That function adds the gradient of log p(C).
        """
        factor, in_u = self._correlation(u) if self._is_correlation else self._covariance(u)
        diagonal = factor.diagonal()
        log_density = self._constant - 2 * self._a * np.log(diagonal).sum()
        own = np.diag(-2 * self._a / diagonal)
        if self._b and diagonal.all():
            inverse = np.linalg.inv(factor)
            log_density -= np.square(inverse).sum() / 2
            own += inverse.T @ inverse @ inverse.T
        return factor, log_density, lambda in_factor: in_u(in_factor + own)

    def start_at(self, correlations: Float[np.ndarray, "D D"]) -> np.ndarray:
        """Return the u of a correlation matrix, or zeros under a prior on covariances."""
        if not self._is_correlation:
            return np.zeros(self.count)
        factor = np.linalg.cholesky(correlations + 1e-12 * np.eye(self._size))
        left = np.sqrt(np.cumsum(np.square(factor)[:, ::-1], 1)[:, ::-1])
        return np.arctanh(np.clip(factor[self._below] / left[self._below], -0.99, 0.99))

    def _correlation(self, u: np.ndarray) -> tuple[Factor, Callable[[Factor], np.ndarray]]:
        """With partial correlations r = tanh(u) and r_ii = 1, L_ij = r_ij Π_{k<j} √(1 - r_ik²)."""
        partial = np.eye(self._size)
        partial[self._below] = np.tanh(u)
        unexplained = 1 - np.square(partial)
        left = np.ones_like(partial)
        np.cumprod(np.sqrt(unexplained[:, :-1]), 1, out=left[:, 1:])
        factor = partial * left

        def in_u(in_factor: Factor) -> np.ndarray:
            # u_ij moves L_ij, and shrinks each later entry of the row at the rate r_ij.
            moments = in_factor * factor
            later = np.cumsum(moments[:, ::-1], 1)[:, ::-1] - moments
            return (in_factor * unexplained * left - partial * later)[self._below]

        return factor, in_u

    def _covariance(self, u: np.ndarray) -> tuple[Factor, Callable[[Factor], np.ndarray]]:
        """The coordinates are L below its diagonal, and then the logs of that diagonal."""
        diagonal = np.exp(u[-self._size :])
        factor = np.diag(diagonal)
        factor[self._below] = u[: -self._size]
        return factor, lambda slope: np.append(slope[self._below], slope.diagonal() * diagonal)
