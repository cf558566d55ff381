"""The shared block β: the coefficients of every term, which all tasks have in common.

Its prior is block diagonal, with one sd for each term:

    β = (β₁, …, βₜ),    βⱼ ~ Normal(0, σⱼ² I).

Inference knows no kind of term, but only the three ways in which columns can be held. In β's
order they are: among the columns of X, as a dense basis, and as each row's level. The coefficients
of the last two are called γ, since they are not among a task's weights.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, Int


class Shape(NamedTuple):
    """All that inference needs of one term. It has no name, so like tables share compiled code."""

    part: str  # of the model, whose field has the prior on the term's sd
    width: int  # its number of coefficients
    places: tuple[int, ...] = ()  # of its columns, if they are among those of X
    has_levels: bool = False  # whether its columns are indicators, held as each row's level
    beyond: tuple[int, ...] = ()  # its columns that only hold the doubt beyond the training rows


@dataclass(frozen=True)
class Layout:
    """The terms' shapes, in β's order. It is false where there are none."""

    shapes: tuple[Shape, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.shapes)

    @cached_property
    def shared(self) -> tuple[int, ...]:
        """The places among a task's weights of those that are in β."""
        return tuple(place for shape in self.shapes for place in shape.places)

    @cached_property
    def groupings(self) -> tuple[int, ...]:
        """The number of levels of each term that has them."""
        return tuple(shape.width for shape in self.shapes if shape.has_levels)

    @cached_property
    def width(self) -> int:
        """The length of β."""
        return sum(shape.width for shape in self.shapes)

    @property
    def term_count(self) -> int:
        """The length of γ."""
        return self.width - len(self.shared)

    @property
    def has_terms(self) -> bool:
        """Whether γ has any entries."""
        return self.term_count > 0

    @property
    def basis_width(self) -> int:
        """The number of dense columns, whose coefficients come first in γ."""
        return self.term_count - sum(self.groupings)

    @property
    def beyond(self) -> list[int]:
        """The places in γ that only hold the doubt beyond the training rows."""
        placed = zip(self.shapes, self.spans(), strict=True)
        return [span.start + column for shape, span in placed for column in shape.beyond]

    @property
    def counts(self) -> dict[str, int]:
        """The number of sds that each part of the model draws, which is one for each term."""
        return Counter(shape.part for shape in self.shapes)

    def owners(self) -> Int[np.ndarray, " P"]:
        """Return the place of each coefficient's sd, where the sds are listed as in `counts`."""
        parts = list(self.counts)
        by_part = np.argsort([parts.index(shape.part) for shape in self.shapes], kind="stable")
        return np.repeat(np.argsort(by_part), [shape.width for shape in self.shapes])

    def shared_places(self) -> Int[np.ndarray, " S"]:
        return np.array(self.shared, int)

    def varying_places(self, size: int) -> Int[np.ndarray, " D"]:
        """Return the places, among `size` weights, of those that vary by task."""
        return np.delete(np.arange(size), self.shared_places())

    def spans(self) -> list[slice]:
        """Return each term's part of γ, which is empty for shared weights."""
        widths = [shape.width - len(shape.places) for shape in self.shapes]
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    def grouping_spans(self) -> list[slice]:
        """Return the `spans` of the terms that have levels."""
        placed = zip(self.shapes, self.spans(), strict=True)
        return [span for shape, span in placed if shape.has_levels]

    def term_places(self, levels: Int[np.ndarray, "N G"]) -> Int[np.ndarray, "N G"]:
        """Turn levels' places in their own groupings into places in γ."""
        return levels + np.array([span.start for span in self.grouping_spans()], int)


NO_BLOCK = Layout()


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows' columns Z for γ. It is a model's argument `block`."""

    layout: Layout
    basis: Float[np.ndarray, "N W"]
    levels: Int[np.ndarray, "N G"]  # as places in γ

    def times(self, terms: Float[np.ndarray, "T ..."]) -> Float[np.ndarray, "N ..."]:
        """Return Z γ, which is what the terms add to each row's predictor."""
        total = self.basis @ terms[: self.basis.shape[1]]
        for column in self.levels.T:
            total = total + terms[column]
        return total
