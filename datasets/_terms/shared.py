"""Shared weights, which lme4 would call fixed effects with no random slope."""

from dataclasses import dataclass
from typing import Any, Self

from taskgrove.datasets._terms.block import Shape
from taskgrove.datasets._terms.intercept import INTERCEPT
from taskgrove.datasets._terms.term import Places, Term


@dataclass(frozen=True)
class SharedWeights(Term):
    """The features whose weights do not vary by task. Their columns stay in X, where the basis
    makes them orthonormal, so that one sd for all of them is Zellner's g-prior."""

    name: str = "shared"
    features: tuple[str, ...] = ()
    has_intercept: bool = False  # whether its weight is among them

    kind = "shared"
    noun = "shared column"
    option = "varying="
    part = "shared"

    def shape(self, places: Places) -> Shape:
        own = tuple(places(self.features))
        own = (INTERCEPT, *own) if self.has_intercept else own
        return Shape(self.part, len(own), places=own)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"features": self.features, "has_intercept": self.has_intercept}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["name"], tuple(stored["features"]), stored.get("has_intercept", False))
