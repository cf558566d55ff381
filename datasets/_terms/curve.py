"""A curve: a smooth function of one variable. That of s(x) is a penalised cubic spline."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, quoted
from taskgrove.datasets._bases import USUAL_KNOTS, Spline, Tally, spline_of_size, splines_for
from taskgrove.datasets._terms.block import Shape
from taskgrove.datasets._terms.term import Places, Smooth, Training

LEAST_VALUES = 3  # distinct ones, without which a curve is a line
_MOST_SIZE = 200
_CUBIC_BASES = ("tp", "ts", "cr", "cs", "ps", "bs")  # mgcv's, which all give nearly the same curve
_OTHER_BASES = {
    "cc": "For a cycle of 12, write sin(2 * pi * x / 12) + cos(2 * pi * x / 12).",
    "fs": "For a curve in each level of g, write s(x) + s(x, g, bs = 'fs') + (x | g).",
}


def size_asked(options: Mapping[str, Any], most: int = _MOST_SIZE) -> int | None:
    """Check the options that a spline takes from mgcv, and return its k, if it has one."""
    basis = options.get("bs", "tp")
    if basis not in _CUBIC_BASES:
        raise InputError(_OTHER_BASES.get(basis, "A curve is a cubic spline, so leave bs out."))
    for name in options.keys() - {"k", "bs"}:
        advice = " For a spline with no penalty, write ns(x, df = 4)." if name == "fx" else ""
        raise InputError(f"It has no option {name!r}, but only k and bs, and by for s().{advice}")
    size = options.get("k", -1)
    if size != -1 and size not in range(LEAST_VALUES, most + 1):
        raise InputError(f"k is a whole number from {LEAST_VALUES} to {most}.")
    return None if size == -1 else int(size)


@dataclass(frozen=True)
class Curve(Smooth):
    """Any subclass is served by `fit.curve`, the summary, the report and ArviZ."""

    noun = "curve"
    option = "smooth="

    @property
    @abstractmethod
    def grid(self) -> Float[np.ndarray, " points"]:
        """The values of its variable at which it is drawn."""

    @property
    @abstractmethod
    def knots(self) -> Float[np.ndarray, " M"]:
        """The few values at which it is tabulated, to see whether it bends."""

    @property
    def points(self) -> tuple[np.ndarray, ...]:
        return (self.grid,)

    @property
    def marks(self) -> tuple[np.ndarray, ...]:
        return (self.knots,)

    def check(self, labelled: pd.DataFrame) -> None:
        values = labelled[self.variables[0]]
        if isinstance(values.dtype, pd.CategoricalDtype) or values.nunique() < LEAST_VALUES:
            raise InputError(
                f"A curve needs a feature of {LEAST_VALUES} different numbers or more, and "
                f"{quoted(self.name)} is not one. Leave it out of smooth."
            )


@dataclass(frozen=True)
class SplineCurve(Curve):
    """How far a feature's effect bends from its line: a spline in (x − centre) / unit."""

    spline: Spline | None = field(default=None, compare=False)  # None until it is learned
    centre: float = field(default=0.0, compare=False)
    unit: float = field(default=1.0, compare=False)
    size: int | None = None  # mgcv's k, or None for as many knots as the rows need

    kind = "spline"
    function = "s"
    has_lines = True

    @classmethod
    def from_call(cls, variables: Sequence[str], options: Mapping[str, Any]) -> Self:
        size = size_asked(options)
        if len(variables) != 1:
            raise InputError("s() takes one variable. For a surface in two, write te(x, z).")
        return cls(variables[0], size=size)

    @classmethod
    def learned(cls, terms: Sequence[Self], training: Training) -> list[Self]:
        """Choose the splines together, since one curve's pattern can hide another's."""
        scaled = []
        for term in terms:
            centre, unit = training.scales[term.name]
            scaled.append(replace(term, centre=centre, unit=unit))
        columns = {term.name: term.standardised(training.numbers[term.name]) for term in scaled}
        splines = {
            term.name: spline_of_size(Tally.of(columns.pop(term.name), training.weights), term.size)
            for term in terms
            if term.size is not None
        }
        are_found = any(term.evidence is not None for term in terms)
        splines |= splines_for(columns, training.weights, training.sample, are_found)
        return [replace(term, spline=splines[term.name]) for term in scaled]

    def standardised(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) / self.unit

    @property
    def _spline(self) -> Spline:
        assert self.spline is not None
        return self.spline

    @property
    def width(self) -> int:
        """The number of its columns, or the usual number before they are learned."""
        if self.spline is not None:
            return self.spline.width
        return USUAL_KNOTS + 1 if self.size is None else self.size - 1

    def shape(self, places: Places) -> Shape:
        has_beyond = self.spline is not None and self.spline.beyond is not None
        return Shape(self.part, self.width, beyond=(self.width - 1,) if has_beyond else ())

    def columns(self, *variables: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N W"]:
        return self._spline.basis(self.standardised(variables[0]))

    @property
    def grid(self) -> Float[np.ndarray, " points"]:
        return self.centre + self.unit * self._spline.grid

    @property
    def knots(self) -> Float[np.ndarray, " M"]:
        return self.centre + self.unit * self._spline.knots

    def to_json(self) -> dict[str, Any]:
        own = {"spline": self._spline.to_json(), "centre": self.centre, "unit": self.unit}
        return super().to_json() | own | {"size": self.size}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        spline = Spline.from_json(stored["spline"])
        return cls(stored["name"], spline, stored["centre"], stored["unit"], stored["size"])
