"""The shared block: the coefficients that all tasks have in common, and their columns.

In order, they are the shared weights, each curve's coefficients, and each grouping's levels. The
last two kinds are the *terms*, which are not among a task's weights.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True)
class Layout:
    """It is false where there is no block."""

    shared: tuple[int, ...] = ()  # places among the weights
    curves: tuple[int, ...] = ()  # each one's number of coefficients
    groupings: tuple[int, ...] = ()  # each one's number of levels
    beyond: tuple[int, ...] = ()  # the terms that only hold a curve's doubt beyond its rows

    def __bool__(self) -> bool:
        return bool(self.shared or self.curves or self.groupings)

    @property
    def has_terms(self) -> bool:
        return bool(self.curves or self.groupings)

    @property
    def term_count(self) -> int:
        return sum(self.curves) + sum(self.groupings)

    @property
    def width(self) -> int:
        return len(self.shared) + self.term_count

    @property
    def counts(self) -> dict[str, int]:
        """How many sds each kind has, in the block's order."""
        shared = int(bool(self.shared))
        return {"shared": shared, "curves": len(self.curves), "groupings": len(self.groupings)}

    def owners(self) -> Int[np.ndarray, " P"]:
        """For each coefficient, the place of its sd."""
        sizes = [len(self.shared)] * bool(self.shared) + [*self.curves, *self.groupings]
        return np.repeat(np.arange(len(sizes)), sizes)

    def shared_places(self) -> Int[np.ndarray, " S"]:
        return np.array(self.shared, int)

    def varying_places(self, size: int) -> Int[np.ndarray, " D"]:
        """The other places among `size` weights."""
        return np.delete(np.arange(size), self.shared_places())

    def curve_spans(self) -> list[slice]:
        """Among the terms."""
        return _spans(0, self.curves)

    def grouping_spans(self) -> list[slice]:
        """Among the terms."""
        return _spans(sum(self.curves), self.groupings)

    def term_places(self, levels: Int[np.ndarray, "N G"]) -> Int[np.ndarray, "N G"]:
        """Of levels, from their places in their own groupings."""
        return levels + np.array([span.start for span in self.grouping_spans()], int)


NO_BLOCK = Layout()


def _spans(start: int, sizes: tuple[int, ...]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([start, *sizes]).tolist())]


@dataclass(frozen=True, eq=False)
class Block:
    """A model's argument `block`."""

    layout: Layout
    basis: Float[np.ndarray, "N curve_coefficients"]
    levels: Int[np.ndarray, "N G"]  # as places among the terms

    def times(self, terms: Float[np.ndarray, "T ..."]) -> Float[np.ndarray, "N ..."]:
        """Each row's part of the predictor, given the terms' values."""
        total = self.basis @ terms[: self.basis.shape[1]]
        for column in self.levels.T:
            total = total + terms[column]
        return total
