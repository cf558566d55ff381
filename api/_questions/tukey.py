"""Tukey's adjustment for all the pairs among k means, from the studentized range.

The range W of k standard normals has P(W > w) = k ∫ φ(z) (Φ(z)ᵏ⁻¹ − (Φ(z) − Φ(z − w))ᵏ⁻¹) dz. A
pair's t is then set against W / (s √2), where ν s² is χ² on ν degrees of freedom. SciPy has this
distribution, but takes 0.5 s to import it and 0.1 s for each quantile, which is longer than a fit.
"""

from functools import lru_cache

import numpy as np
from scipy.special import log_ndtr, stdtr, stdtrit

from taskgrove._core import Float

_RANGES = np.linspace(0, 16, 401)
_NORMALS = np.linspace(-6, 14, 81)
_NODES = np.linspace(0, 1, 161)  # along log s
_MOST_FREEDOM = 1e8
_HALVINGS = 24


@lru_cache(8)
def _log_range_tails(count: int) -> np.ndarray:
    """Tabulate log P(W > w) + w² / 4, which is nearly straight, at each of `_RANGES`."""
    z = _NORMALS
    below = log_ndtr(z)
    ratio = np.exp(log_ndtr(z - _RANGES[1:, None]) - below)
    with np.errstate(divide="ignore"):
        outside = -np.expm1((count - 1) * np.log1p(-ratio))
    density = np.exp((count - 1) * below - z**2 / 2)
    return np.append(0, np.log(outside @ density / density.sum())) + _RANGES**2 / 4


def _log_scales(df: Float[np.ndarray, " M"]) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes of s for each df, with shares: u = log s has a density ∝ exp(ν(u − e²ᵘ/2))."""
    nu = np.minimum(df, _MOST_FREEDOM)[:, None]
    low, high = -(7 / np.sqrt(nu) + 14 / nu), np.minimum(5 / np.sqrt(nu), 2)
    logs = low + (high - low) * _NODES
    shares = np.exp(nu * (logs - np.expm1(2 * logs) / 2))
    return np.exp(logs), shares / shares.sum(1, keepdims=True)


def _tails(t: np.ndarray, scales: np.ndarray, shares: np.ndarray, count: int) -> np.ndarray:
    ranges = np.sqrt(2) * np.abs(t)[:, None] * scales
    logs = np.interp(ranges, _RANGES, _log_range_tails(count)) - ranges**2 / 4
    return (shares * np.exp(logs)).sum(1)


def adjusted_p(t: np.ndarray, df: np.ndarray, count: int) -> Float[np.ndarray, " M"]:
    """Return the chance that some pair among `count` equal means has a t this far from 0.

    It lies between one pair's chance and Bonferroni's bound, which hold it in the far tail.
    """
    own = 2 * stdtr(df, -np.abs(t))
    if count < 3:
        return own
    bound = np.minimum(own * count * (count - 1) / 2, 1)
    return np.clip(_tails(t, *_log_scales(df), count), own, bound)


def critical_t(prob: float, df: np.ndarray, count: int) -> Float[np.ndarray, " M"]:
    """Return the t within which all pairs among `count` means lie, with this probability."""
    low = -stdtrit(df, (1 - prob) / 2)
    if count < 3:
        return low
    high = -stdtrit(df, (1 - prob) / (count * (count - 1)))
    nodes = _log_scales(df)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_short = _tails(middle, *nodes, count) > 1 - prob
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return (low + high) / 2
