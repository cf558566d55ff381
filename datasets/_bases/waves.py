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
        kept = np.unique(np.linspace(0, len(values) - 1, _MOST_KNOTS).round().astype(int))
        width = 1 + min(cosines, len(values) - 1) if len(values) > 2 else 1
        below = np.cumsum(of_values) - of_values / 2
        plain = cls(values[kept], ranks[kept], below[kept], np.zeros(width), np.ones(width))
        columns = plain.at(values)
        means = of_values @ columns
        sds = np.sqrt(of_values @ np.square(columns - means))
        # The line is scaled as a feature is, and the cosines all alike.
        sds[0] = sds[0] if len(values) > 2 else _INDICATOR_SD
        sds[1:] = np.sqrt(0.5)
        return plain._replace(means=means, sds=sds)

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

    def first(self, cosines: int) -> "Waves":
        """Keep the line and so many cosines."""
        if self.has_levels:
            return self
        return self._replace(means=self.means[: 1 + cosines], sds=self.sds[: 1 + cosines])

    def at(self, x: np.ndarray) -> Float[np.ndarray, "N W"]:
        """Return their values at these numbers, or for these rows of indicators."""
        if self.has_levels:
            return (x - self.means) / self.sds
        low, high = self.knots[[0, -1]]
        found = np.empty((len(self.means) + 1, len(x)))
        found[0] = 1
        found[1] = np.cos(np.pi * np.interp(x, self.knots, self.ranks))
        for order in range(2, len(self.means)):  # by Chebyshev's recurrence
            found[order] = 2 * found[1] * found[order - 1] - found[order - 2]
        found[0] = (np.clip(x, low, high) - low) / (high - low)
        return (found[:-1].T - self.means) / self.sds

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
