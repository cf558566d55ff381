"""A feature's waves: its line, and cosines of its rank, of which found terms are made.

The rank u runs from 0 to 1, and wave j is cos(π j u). So the waves are as fine where rows are dense
as where they are sparse, whatever the feature's scale. A text feature's waves are its levels.
"""

from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Float

_MOST_KNOTS = 33  # between which the rank is a line
_INDICATOR_SD = 0.5  # of an even split. A rare level's own would license a huge effect


def _ranks(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Place each distinct value on (0, 1).

    The place is the mean of its rank among the rows, its rank among the values, and its distance
    from the least. So a rare value, and a sparse tail, also get their share of the waves.
    """
    count = len(values)
    by_distance = ((values - values[0]) / np.ptp(values) * (count - 1) + 0.5) / count
    return (np.cumsum(shares) - shares / 2 + (np.arange(count) + 0.5) / count + by_distance) / 3


def _plain_waves(
    x: np.ndarray, knots: np.ndarray, ranks: np.ndarray, width: int
) -> Float[np.ndarray, "W N"]:
    """Return the line from 0 to 1, and then the cosines, by Chebyshev's recurrence."""
    found = np.empty((width, len(x)))
    if width > 1:
        found[0] = 1
        found[1] = np.cos(np.pi * np.interp(x, knots, ranks))
        twice = 2 * found[1]
        for before, last, wave in zip(found, found[1:], found[2:], strict=False):
            np.multiply(twice, last, out=wave)
            wave -= before
    low, high = knots[0], knots[-1]
    found[0] = (np.minimum(np.maximum(x, low), high) - low) / (high - low)
    return found


class Waves(NamedTuple):
    """Over the training rows, each has a mean of 0. Beyond them, each is constant."""

    knots: Float[np.ndarray, " M"]  # values of a number. A text feature has none
    ranks: Float[np.ndarray, " M"]
    shares: Float[np.ndarray, " M"]  # of the rows, below each knot and at half of it
    means: Float[np.ndarray, " W"]
    sds: Float[np.ndarray, " W"]

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray, cosines: int) -> "Waves":
        """Make them for a number that varies, or for the indicators of a text feature's levels."""
        shares = weights / weights.sum()
        if x.ndim == 2:
            return cls(
                np.zeros(0),
                np.zeros(0),
                np.zeros(0),
                shares @ x,
                np.full(x.shape[1], _INDICATOR_SD),
            )
        values, codes = np.unique(x, return_inverse=True)
        of_values = np.bincount(codes, shares)
        ranks = _ranks(values, of_values)
        kept = np.linspace(0, len(values) - 1, min(_MOST_KNOTS, len(values))).round().astype(int)
        width = 1 + min(cosines, len(values) - 1) if len(values) > 2 else 1
        below = np.cumsum(of_values) - of_values / 2
        plain = _plain_waves(values, values[kept], ranks[kept], width)
        means = plain @ of_values
        # The line is scaled as a feature is, and the cosines all alike.
        sds = np.full(width, np.sqrt(0.5))
        sds[0] = np.sqrt(of_values @ np.square(plain[0] - means[0])) if width > 1 else _INDICATOR_SD
        return cls(values[kept], ranks[kept], below[kept], means, sds)

    @property
    def has_levels(self) -> bool:
        """Whether they are of a text feature."""
        return not len(self.knots)

    @property
    def can_bend(self) -> bool:
        """Whether they are of a number that has over two values."""
        return len(self.knots) > 2

    @property
    def orders(self) -> Float[np.ndarray, " W"]:
        """Each one's number of half cycles, which is 1 for a line or a level."""
        count = len(self.means)
        return np.maximum(np.arange(count), 1.0) if self.can_bend else np.ones(count)

    def width(self, cosines: int) -> int:
        """Count the `first` waves."""
        return len(self.means) if self.has_levels else min(len(self.means), 1 + cosines)

    def first(self, cosines: int) -> "Waves":
        """Keep the line and so many cosines."""
        width = self.width(cosines)
        return self._replace(means=self.means[:width], sds=self.sds[:width])

    def at(self, x: np.ndarray) -> Float[np.ndarray, "N W"]:
        """Return their values at these numbers, or for these rows of indicators."""
        if self.has_levels:
            return (x - self.means) / self.sds
        found = _plain_waves(x, self.knots, self.ranks, len(self.means))
        found -= self.means[:, None]
        found *= 1 / self.sds[:, None]
        return found.T

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return the knots that are nearest to these quantiles of the training rows."""
        return self.knots[np.abs(self.shares - levels[:, None]).argmin(1)]

    def to_json(self) -> dict[str, Any]:
        """Spell out each key, so that renaming a field changes no file."""
        named = {
            "knots": self.knots,
            "ranks": self.ranks,
            "shares": self.shares,
            "means": self.means,
            "sds": self.sds,
        }
        return {key: values.tolist() for key, values in named.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Waves":
        return cls(
            *(np.array(stored[key], float) for key in ("knots", "ranks", "shares", "means", "sds"))
        )
