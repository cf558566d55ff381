"""A curve's basis: cubic splines whose coefficients are alike, and independent, under the prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_MOST_KNOTS = 10
_DEGREE = 3


def _b_splines(knots: np.ndarray, coefficients: np.ndarray) -> Callable[..., np.ndarray]:
    from scipy.interpolate import BSpline  # slow

    return BSpline(np.pad(knots, _DEGREE, "edge"), coefficients, _DEGREE)


class Spline(NamedTuple):
    """Of a standardised feature. Beyond its outer knots it is constant."""

    knots: Float[np.ndarray, " M"]
    loadings: Float[np.ndarray, "M+2 W"]  # of each column of the basis, on the B-splines

    @property
    def width(self) -> int:
        return self.loadings.shape[1]

    def basis(self, x: np.ndarray) -> Float[np.ndarray, "N W"]:
        if not len(x):
            return np.zeros((len(x), self.width))
        return _b_splines(self.knots, self.loadings)(np.clip(x, self.knots[0], self.knots[-1]))


def _roughness(knots: np.ndarray) -> Float[np.ndarray, "M+2 M+2"]:
    """∫ f''², as a quadratic form. f'' is linear between knots, so two Gauss nodes are exact."""
    halves = np.diff(knots) / 2
    nodes = (knots[:-1] + halves)[:, None] + halves[:, None] * np.array([-1, 1]) / np.sqrt(3)
    second = _b_splines(knots, np.eye(len(knots) + 2))(nodes.ravel(), 2)
    return second.T * halves.repeat(2) @ second


def spline_for(x: Float[np.ndarray, " N"], weights: np.ndarray | None = None) -> Spline:
    """The basis is whitened by the roughness, and has the line projected out over these rows.

    With standard normal coefficients, a curve has a mean square of 1 over them.
    """
    distinct = np.unique(x)
    knots = np.quantile(distinct, np.linspace(0, 1, min(len(distinct), _MOST_KNOTS)))
    # Knots that nearly touch would leave the roughness without digits.
    knots = knots[np.append(np.diff(knots) > 1e-4 * np.ptp(knots), True)]
    knots[0] = distinct[0]
    if len(distinct) < 3:  # as in a part of a table
        return Spline(np.array([0.0, 1.0]), np.zeros((4, 1)))
    sizes, axes = np.linalg.eigh(_roughness(knots))
    wiggles = Spline(knots, axes[:, 2:] / np.sqrt(np.maximum(sizes[2:], 1e-15 * sizes[-1])))

    # A line is a spline too, whose coefficients are its values at Greville's abscissae.
    padded = np.pad(knots, _DEGREE - 1, "edge")
    abscissae = np.convolve(padded, np.ones(_DEGREE) / _DEGREE, "valid")
    roots = 1.0 if weights is None else np.sqrt(weights)[:, None]
    lines = np.linalg.lstsq(roots * np.vander(x, 2), roots * wiggles.basis(x))[0]
    bends = Spline(knots, wiggles.loadings - np.vander(abscissae, 2) @ lines)
    size = np.sqrt(np.average(np.square(bends.basis(x)).sum(1), weights=weights))
    return Spline(knots, bends.loadings / max(size, 1e-6))
