"""The interaction of two features, as a fit finds it unasked."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._bases import Waves
from taskgrove.datasets._terms.term import Smooth

_CHUNK = 20_000  # rows, whose products are held at once


def products(first: Float[np.ndarray, "N A"], second: Float[np.ndarray, "N B"]) -> np.ndarray:
    """Return each row's product of each of the first columns with each of the second."""
    by_column = first.T[:, None] * second.T  # so that the innermost loop is over the rows
    return by_column.reshape(first.shape[1] * second.shape[1], len(first)).T


@dataclass(frozen=True)
class Pair(Smooth):
    """Its columns are mixtures of the products φᵢ(x) ψⱼ(z) of two features' waves.

    Each wave has a mean of 0. So with x set to any value in every training row, the term averages
    0, and likewise for z: each feature's line and curve stay its average effect.
    """

    sides: tuple[str, ...] = ()  # the two features
    waves: tuple[Waves, ...] = field(default=(), compare=False)
    loadings: Float[np.ndarray, "A*B W"] = field(
        default_factory=lambda: np.zeros((0, 0)), compare=False
    )
    means: tuple[float, ...] = field(default=(), compare=False)  # of its columns

    kind = "pair"
    function = ""  # a formula has its own ways to ask for one
    noun = "interaction"
    option = "smooth="
    has_lines = True

    @property
    def variables(self) -> tuple[str, ...]:
        return self.sides

    @property
    def width(self) -> int:
        return self.loadings.shape[1]

    @property
    def mean_columns(self) -> Float[np.ndarray, " W"]:
        return np.array(self.means)

    def columns(self, *variables: np.ndarray) -> Float[np.ndarray, "N W"]:
        """A text feature is given as its levels' indicators."""
        waves, loadings = self._in_use()
        found = np.empty((len(variables[0]), self.width))
        for start in range(0, len(found), _CHUNK):
            rows = slice(start, start + _CHUNK)
            sides = (each.at(x[rows]) for each, x in zip(waves, variables, strict=True))
            found[rows] = products(*sides) @ loadings
        return found

    def _in_use(self) -> tuple[tuple[Waves, ...], np.ndarray]:
        """Return the waves and their loadings, without the cosines if only lines are mixed."""
        lines = tuple(each.first(0) for each in self.waves)
        count = len(lines[1].means)
        if len(lines[0].means) > 1 or self.loadings[count:].any():
            return self.waves, self.loadings
        return lines, self.loadings[:count]

    def to_json(self) -> dict[str, Any]:
        own = {"sides": self.sides, "waves": [each.to_json() for each in self.waves]}
        return super().to_json() | own | {"loadings": self.loadings.tolist(), "means": self.means}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        waves = tuple(map(Waves.from_json, stored["waves"]))
        loadings = np.array(stored["loadings"])
        return cls(stored["name"], tuple(stored["sides"]), waves, loadings, tuple(stored["means"]))
