"""What a saved fit keeps in place of its rows, so that it can still give means on a grid."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Input(NamedTuple):
    """One of the user's own columns that the predictor reads, before any transform."""

    name: str
    # Its levels in order, or its few different numbers, or else some round quantiles.
    values: tuple[Any, ...]
    shares: tuple[float, ...] = ()  # of the rows, for each value. Quantiles have none
    is_levels: bool = False
    mean: float = 0.0
    sd: float = 0.0

    @property
    def is_factor(self) -> bool:
        """Whether a balanced grid crosses its values. As in emmeans, two numbers count too."""
        return self.is_levels or len(self.shares) == 2

    def commonest(self, most: int) -> tuple[Any, ...]:
        """Return its values, or of too many levels the commonest, in their order."""
        if len(self.values) <= most:
            return self.values
        kept = np.sort(np.argsort(-np.array(self.shares), kind="stable")[:most])
        return tuple(self.values[place] for place in kept)

    def column(self, values: Any) -> Any:
        """Hold some of its values as the recipes read them quickest."""
        if self.is_levels and isinstance(self.values[0], str):
            return pd.Categorical(values, self.values)
        return np.asarray(values, None if self.is_levels else float)


class Outline(NamedTuple):
    """The grid, and the variances behind R² where they take the rows to work out."""

    inputs: tuple[Input, ...]
    explained: tuple[float, float] | None = None  # by the fixed effects, and by the random ones
