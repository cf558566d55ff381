"""What a quasi-Newton search knows of a function's curvature, which is minus its Hessian.

It is kept from one ascent to the next. SciPy's would forget it, and take most of each to learn it.
"""

from typing import Protocol

import numpy as np
from scipy.linalg.blas import dtrsv

_MEMORY = 60  # steps
_NEARBY = 0.25
_LEAST_SIZE = 1e-12  # of a step times the gradient's fall, from which anything is learned


class Curvature(Protocol):
    units: np.ndarray  # roughly one over the root of its diagonal

    def is_sure_at(self, x: np.ndarray) -> bool:
        """Say whether the whole curvature was measured nearby."""

    def learn(self, step: np.ndarray, fall: np.ndarray) -> None:
        """Take in a step, where `fall` is the gradient before it, minus that after."""

    def ascent(self, gradient: np.ndarray) -> np.ndarray:
        """Return the quasi-Newton step."""


class WholeCurvature:
    """BFGS on the whole inverse, from a positive definite matrix that was guessed or measured."""

    def __init__(self, matrix: np.ndarray, measured_at: np.ndarray | None = None) -> None:
        self.units = np.maximum(matrix.diagonal(), 1) ** -0.5
        self._inverse = np.linalg.inv(matrix)
        self._measured_at = measured_at

    def is_sure_at(self, x: np.ndarray) -> bool:
        return self._measured_at is not None and np.abs(x - self._measured_at).max() < _NEARBY

    def learn(self, step: np.ndarray, fall: np.ndarray) -> None:
        """Add s a' + a s' to the inverse B, for a = (e - s e·y / (2 s·y)) / s·y and e = s - B y."""
        size = float(step @ fall)
        if size > _LEAST_SIZE:
            error = step - self._inverse @ fall
            half = (step / size)[:, None] * (error - float(error @ fall) / (2 * size) * step)
            self._inverse += half + half.T

    def ascent(self, gradient: np.ndarray) -> np.ndarray:
        return self._inverse @ gradient


class RecentCurvature:
    """L-BFGS, which keeps only the latest steps, and so serves a vector of any length."""

    def __init__(self, units: np.ndarray) -> None:
        self.units = units
        self._steps, self._changes = np.zeros((2, 0, len(units)))

    def is_sure_at(self, x: np.ndarray) -> bool:
        return False

    def learn(self, step: np.ndarray, fall: np.ndarray) -> None:
        size = step @ fall
        if size > _LEAST_SIZE:
            self._steps = np.vstack([self._steps[1 - _MEMORY :], step / np.sqrt(size)])
            self._changes = np.vstack([self._changes[1 - _MEMORY :], fall / np.sqrt(size)])

    def ascent(self, gradient: np.ndarray) -> np.ndarray:
        """This is the compact form of Byrd, Nocedal and Schnabel (1994)."""
        S, Y, units = self._steps, self._changes, self.units
        if not len(S):
            return units**2 * gradient / max(np.linalg.norm(units * gradient), 1)
        products = S @ Y.T
        first = dtrsv(products, S @ gradient)
        inner = units**2 * (gradient - first @ Y) / np.square(units * Y).sum(1).mean()
        return inner + dtrsv(products, first - Y @ inner, trans=1) @ S
