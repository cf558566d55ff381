"""The first-order autoregression: Corr(r_i, r_j) = ρ^|t_i − t_j| for two residuals of one series.

It is Markov. Given the residual before it, a row's is Normal(φ r_before, (1 − φ²) σ²), where
φ = ρ^lag. So the rows (r − φ r_before) / √(1 − φ²) are independent, and are called whitened.
"""

from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import EitherArray, Float, Int, namespace
from taskgrove.datasets._series.clock import ROUNDING, SAME_TIME

InTime = tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]  # each row's series, and its time


def decay(rho: Any, lags: EitherArray) -> EitherArray:
    """Return φ = ρ^lag, or 0 at a lag of 0, which stands for no neighbour.

    For a negative ρ it is |ρ|^lag · cos(π lag), which also has a value between whole steps.
    """
    xp = namespace(rho * lags)
    has_neighbour = lags > 0
    size = xp.abs(rho) ** xp.where(has_neighbour, lags, 1.0)
    return has_neighbour * size * xp.where(rho < 0, xp.cos(np.pi * lags), 1.0)


def _snapped(lags: np.ndarray) -> np.ndarray:
    """Round the lags that are whole but for rounding, and make the others' sign positive."""
    whole = np.round(lags)
    return np.abs(np.where((np.abs(lags - whole) < ROUNDING) & (whole != 0), whole, lags))


class Links(NamedTuple):
    """Each row's link to the one before it in its series. It is a model's argument `links`."""

    before: Int[EitherArray, " N"]  # a row's place. The first of a series has its own
    lags: Float[EitherArray, " N"]  # in steps, and 0 for the first

    @classmethod
    def of(cls, series: Int[np.ndarray, " N"], times: Float[np.ndarray, " N"]) -> "Links":
        """Link rows that are in any order."""
        order = np.lexsort((times, series))
        follows = series[order[1:]] == series[order[:-1]]
        before = np.arange(len(series))
        before[order[1:][follows]] = order[:-1][follows]
        return cls(before, _snapped(times - times[before]))

    def multiples(self, rho: Any) -> tuple[EitherArray, EitherArray]:
        """Return a = 1 / √(1 − φ²) and b = −φ a, by which a whitened row is a r + b r_before."""
        phi = decay(rho, self.lags)
        own = (1 - phi**2) ** -0.5
        return own, -phi * own

    @np.errstate(all="ignore")
    def slopes(self, rho: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the slopes of the `multiples` in ρ, which are φ a³ φ' and −a³ φ'."""
        lags = self.lags
        sign = -np.cos(np.pi * lags) if rho < 0 else 1.0
        in_rho = np.where(lags > 0, sign * lags * abs(rho) ** (lags - 1), 0)
        phi = decay(rho, lags)
        common = in_rho * (1 - phi**2) ** -1.5
        return phi * common, -common

    def whitened(self, values: Float[EitherArray, "N ..."], rho: Any) -> EitherArray:
        """Whiten each column of values."""
        own, earlier = self.multiples(rho)
        return (own * values.T + earlier * values[self.before].T).T

    def coloured(self, white: Float[EitherArray, "*S N"], rho: Any) -> Float[EitherArray, "*S N"]:
        """Undo `whitened`, along the last axis. ρ may have a value for each of the leading ones.

        Each pass doubles how far back the recursion r = φ r_before + √(1 − φ²) e has been summed.
        """
        phi = decay(rho, self.lags)
        found = (1 - phi**2) ** 0.5 * white
        before = self.before
        for _ in range(len(before).bit_length()):
            found = found + phi * found[..., before]
            phi = phi * phi[..., before]
            before = before[before]
            if isinstance(phi, np.ndarray) and not phi.any():
                break
        return found


class Neighbours(NamedTuple):
    """For each of M rows, the known rows just before and just after it in its series."""

    places: Int[np.ndarray, "2 M"]  # among the known rows
    lags: Float[np.ndarray, "2 M"]  # 0 where there is none

    @classmethod
    def within(cls, links: Links) -> "Neighbours":
        """Give each known row the others for neighbours."""
        linked = np.flatnonzero(links.lags > 0)
        after = np.arange(len(links.before))
        after[links.before[linked]] = linked
        lags = np.zeros(len(after))
        lags[links.before[linked]] = links.lags[linked]
        return cls(np.stack([links.before, after]), np.stack([links.lags, lags]))

    @classmethod
    def among(cls, known: InTime, rows: InTime, *, skips_own: bool = False) -> "Neighbours":
        """Find some rows' neighbours among `known` ones, which are sorted by series and by time.

        A row at a known time has none, since its own residual is no forecast; or if it `skips_own`,
        it has those of the known row.
        """
        known_series, known_times = known
        series, times = rows
        # Complex numbers sort by their real parts, and then by their imaginary ones.
        after = np.searchsorted(known_series + 1j * known_times, series + 1j * times)
        places = np.stack([after - 1, after + skips_own])
        exists = (places >= 0) & (places < len(known_series))
        places = np.where(exists, places, 0)
        exists &= known_series[places] == series
        lags = _snapped(known_times[places] - times)
        is_known = (exists & (lags < SAME_TIME)).any(0)
        return cls(places, np.where(exists & ~is_known, lags, 0))

    def regression(self, rho: Float[np.ndarray, " C"]) -> tuple[np.ndarray, np.ndarray]:
        """Return c, of shape (2, M, C), and κ, of shape (M, C), for each of C values of ρ.

        Given its two neighbours' residuals, a row's is Normal(c₁ r₁ + c₂ r₂, κ² σ²), where

            c₁ = φ₁ (1 − φ₂²) / (1 − φ₁² φ₂²),    κ² = (1 − φ₁²) (1 − φ₂²) / (1 − φ₁² φ₂²).
        """
        phi = decay(rho, self.lags[..., None])
        left = 1 - phi**2
        both = 1 - (phi[0] * phi[1]) ** 2
        return phi * left[::-1] / both, np.sqrt(left[0] * left[1] / both)
