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
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import betaln, multigammaln

from taskgrove._core import Float
from taskgrove.models._priors.matrices import LKJ, Barnard, InverseWishart
from taskgrove.models._priors.tape import Taped

Factor: TypeAlias = Float[np.ndarray, "D D"]
_FLAT_BEYOND = 5.0  # tanh is so flat further out that a search could not come back


def _lkj_constant(eta: float, size: int) -> float:
    """This is the log normaliser of Lewandowski, Kurowicka and Joe (2009), negated."""
    ranks = np.arange(1, size)
    halves = eta + (ranks - 1) / 2
    return -float(ranks @ ((2 * halves - 1) * math.log(2) + betaln(halves, halves)))


@np.errstate(all="ignore")
def _of_the_trace(factor: Factor) -> tuple[float, Factor]:
    """Return -tr(C⁻¹) / 2, and its gradient in L."""
    inverse, is_singular = dtrtri(factor, lower=True)
    value = -math.inf if is_singular else -np.square(inverse).sum() / 2
    return value, inverse.T @ inverse @ inverse.T


class FactorPrior:
    """A prior on a matrix of a known size, over NumPyro's unbounded coordinates u for it."""

    def __init__(self, prior: LKJ | Barnard | InverseWishart, size: int) -> None:
        self._size = size
        self._below = np.tri(size, k=-1, dtype=bool).nonzero()
        self._is_correlation = not isinstance(prior, InverseWishart)
        self.count = len(self._below[0]) + (0 if self._is_correlation else size)
        self.reach = _FLAT_BEYOND if self._is_correlation else math.inf
        self._a, self._b, self._constant = 0.5, 1.0, 0.0
        if isinstance(prior, LKJ) and prior.eta is not None:
            self._a, self._b, self._constant = 1 - prior.eta, 0.0, _lkj_constant(prior.eta, size)
        if isinstance(prior, InverseWishart) and prior.df is not None:
            self._a = (prior.df + size + 1) / 2
            self._constant = -prior.df * size / 2 * math.log(2) - multigammaln(prior.df / 2, size)

    def factor(self, u: Taped) -> Taped:
        """Return L, and add log p(C) to the tape's total."""
        tape = u.tape
        factor, log_diagonal = self._correlation(u) if self._is_correlation else self._covariance(u)
        tape.add_to_total(self._constant)
        tape.add_to_total(-2 * self._a * log_diagonal)
        if self._b:
            tape.add_outside(factor, _of_the_trace)
        return factor

    def start_at(self, correlations: Float[np.ndarray, "D D"]) -> np.ndarray:
        """Return the u of a correlation matrix, or zeros under a prior on covariances."""
        if not self._is_correlation:
            return np.zeros(self.count)
        factor = np.linalg.cholesky(correlations + 1e-12 * np.eye(self._size))
        left = np.sqrt(np.cumsum(np.square(factor)[:, ::-1], 1)[:, ::-1])
        return np.arctanh(np.clip(factor[self._below] / left[self._below], -0.99, 0.99))

    def _lower(self, below: Taped, diagonal: Taped) -> Taped:
        """Lay out a lower triangular matrix."""
        places = np.diag(1 + below.size + np.arange(self._size))
        places[self._below] = 1 + np.arange(below.size)
        return below.tape.joined([0.0, below, diagonal], places)

    def _correlation(self, u: Any) -> tuple[Any, Any]:
        """Return L and the logs of its diagonal.

        With partial correlations r = tanh(u) and r_ii = 1, L_ij = r_ij Π_{k<j} sech(u_ik).
        """
        sums = u.tape.running_sums(math.log(2) - np.logaddexp(u, -u))
        rows = np.arange(self._size)
        firsts = rows * (rows - 1) // 2  # of each row's entries in u
        below = np.tanh(u) * np.exp(sums[:-1] - sums[firsts[self._below[0]]])
        log_diagonal = sums[firsts + rows] - sums[firsts]
        return self._lower(below, np.exp(log_diagonal)), log_diagonal

    def _covariance(self, u: Any) -> tuple[Any, Any]:
        """Do likewise, where u is L below its diagonal, and then the logs of that diagonal."""
        log_diagonal = u[-self._size :]
        return self._lower(u[: -self._size], np.exp(log_diagonal)), log_diagonal
