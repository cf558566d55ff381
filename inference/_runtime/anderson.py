"""Anderson's (1965) acceleration of an iteration x ← G(x).

Near the fixed point G is nearly linear. So the mixture Σ a_i G(x_i) of the last few results is
taken, with the shares a that add up to 1 and make the same mixture of their residuals least.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_DEPTH = 6  # results that are kept
_NEAR = 0.1  # the largest change at which G is taken to be linear
_RIDGE = 1e-4  # which bounds a leap at some tens of steps


class Move(NamedTuple):
    """One part of G(x), and of its residual G(x) − x, in units in which the parts compare."""

    result: np.ndarray
    residual: np.ndarray
    change: float  # how far off this part was


class Anderson:
    """The history of one iteration.

    It is dropped whenever the residual grows. Then either G has been changed, or the steps lead
    away from a fixed point, to which the mixture would go back.
    """

    def __init__(self) -> None:
        self._count = 0  # of the results since it was dropped. They take turns in the arrays
        self._results = self._residuals = np.zeros((_DEPTH, 0))
        self._products = np.zeros((_DEPTH, _DEPTH))
        self._last_size = 0.0

    def extrapolate(self, moves: Sequence[Move]) -> bool:
        """Replace these results by the mixture, in place, and say whether there was one."""
        size = sum(np.vdot(move.residual, move.residual) for move in moves)
        if not 0 < size < self._last_size:
            self._count = 0
        self._last_size = size
        if not all(move.change < _NEAR for move in moves):
            self._count = 0
            return False
        kept = self._remember(moves)
        if kept == 1:
            return False
        shares = np.linalg.solve(self._products[:kept, :kept], np.ones(kept))
        mixture = shares / shares.sum() @ self._results[:kept]
        for result, _, _ in moves:
            result[...] = mixture[: result.size].reshape(result.shape)
            mixture = mixture[result.size :]
        return True

    def _remember(self, moves: Sequence[Move]) -> int:
        """Put these in place of the oldest, and return how many are kept."""
        results, residuals, _ = zip(*moves, strict=True)
        length = sum(each.size for each in results)
        if length != self._results.shape[1]:
            self._results, self._residuals = np.empty((2, _DEPTH, length))
            self._count = 0
        place = self._count % _DEPTH
        self._count += 1
        kept = min(self._count, _DEPTH)
        np.concatenate(results, axis=None, out=self._results[place])
        np.concatenate(residuals, axis=None, out=self._residuals[place])
        products = self._residuals[:kept] @ self._residuals[place]
        products[place] *= 1 + _RIDGE
        self._products[place, :kept] = self._products[:kept, place] = products
        return kept
