"""Which features a formula puts in its fixed part, and which in each of the task's bars."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self


class Span(NamedTuple):
    """The columns of a formula's fixed part, or of one bar."""

    features: tuple[str, ...]
    has_intercept: bool = True
    # Where it has no intercept, any features whose columns add up to 1 in its place: a factor with
    # all its levels, or the cells of an interaction of factors.
    cells: tuple[str, ...] = ()

    @property
    def has_constant(self) -> bool:
        """Whether its columns can add the same to every row."""
        return self.has_intercept or bool(self.cells)

    def without(self, dropped: Collection[str]) -> "Span":
        """Leave some features out. An intercept takes the place of cells that are not whole."""
        features = tuple(name for name in self.features if name not in dropped)
        if any(name in dropped for name in self.cells):
            return Span(features)
        return self._replace(features=features)

    def to_json(self) -> dict[str, Any]:
        return {"features": self.features, "has_intercept": self.has_intercept, "cells": self.cells}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(tuple(stored["features"]), stored["has_intercept"], tuple(stored["cells"]))


class Coding(NamedTuple):
    """A model's fixed part, and the task's bars, which share no feature and are uncorrelated.

    With no bar there is one task, and an ordinary regression.
    """

    fixed: Span
    bars: tuple[Span, ...]

    @property
    def varying(self) -> tuple[str, ...]:
        """The features whose weights vary by task."""
        return tuple(name for bar in self.bars for name in bar.features)

    @property
    def holder(self) -> int | None:
        """The place of the bar whose columns are centred, and which holds the intercept's weight.

        The other bars keep their columns' own zeros, since it is there that they are uncorrelated.
        """
        places = [place for place, bar in enumerate(self.bars) if bar.has_constant]
        return max(places, key=lambda place: self.bars[place].has_intercept, default=None)

    @property
    def shares_intercept(self) -> bool:
        """Whether the intercept's weight is in the shared block. A lone task keeps its own."""
        return bool(self.bars) and self.holder is None

    @property
    def is_one_block(self) -> bool:
        """Whether the weights that vary are an intercept and slopes with a full covariance, and
        each has a fixed effect. That is the model of a table with no formula."""
        is_whole = len(self.bars) <= 1 and not self.shares_intercept
        return is_whole and self.fixed.has_constant and {*self.varying} <= {*self.fixed.features}

    @property
    def is_usual(self) -> bool:
        """Whether it is also spelled as that model is, with an intercept on both sides."""
        spans = self.fixed, *self.bars
        return self.is_one_block and bool(self.bars) and all(x.has_intercept for x in spans)

    @property
    def options(self) -> list[str]:
        """What it asks of a model beyond that, in the words of a refusal."""
        asked = {
            "no bar": not self.bars,
            "no fixed intercept": not self.fixed.has_constant,
            "uncorrelated terms, as in (x || g)": len(self.bars) > 1,
            "no random intercept, as in (0 + x | g)": self.shares_intercept,
            "a slope that has no fixed effect": not {*self.varying} <= {*self.fixed.features},
        }
        return [words for words, is_asked in asked.items() if is_asked]

    @property
    def whole(self) -> Span:
        """The fixed part, with all that only the bars have."""
        features = tuple(dict.fromkeys([*self.fixed.features, *self.varying]))
        if self.fixed.has_constant or self.holder is None:
            return self.fixed._replace(features=features)
        return self.bars[self.holder]._replace(features=features)

    def without(self, dropped: Collection[str]) -> "Coding":
        """Leave some features out. If that empties every bar, the tasks differ in level."""
        bars = [bar.without(dropped) for bar in self.bars]
        kept = tuple(bar for bar in bars if bar.features or bar.has_intercept)
        return Coding(self.fixed.without(dropped), kept or (Span(()),) * bool(bars))

    def to_json(self) -> dict[str, Any]:
        """Spell out each key, so that renaming a field changes no file."""
        return {"fixed": self.fixed.to_json(), "bars": [bar.to_json() for bar in self.bars]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(Span.from_json(stored["fixed"]), tuple(map(Span.from_json, stored["bars"])))
