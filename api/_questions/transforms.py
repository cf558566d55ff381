"""Undoing the transform of a formula's target, such as log(y + 1) or scale(sqrt(y))."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove.datasets._encoding import Step
from taskgrove.datasets._families import Expansion, Log

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}
_EXPONENTIAL = Log()


class Line(NamedTuple):
    """The function slope · t + shift."""

    slope: float = 1.0
    shift: float = 0.0


def _constant(step: Step) -> float | None:
    """Return the value of a recipe that reads no column."""
    return None if any(step.columns()) else float(step.amounts(pd.DataFrame(index=[0]))[0])


def _undone_line(step: Step) -> tuple[Step, Line]:
    """Peel sums and products with numbers off a recipe. Returns the rest, and the way back."""
    if step.kind not in ("+", "-", "*", "/") or len(step.parts) != 2:
        return step, Line()
    first, second = map(_constant, step.parts)
    if second is not None and (second or step.kind in "+-"):
        inner = step.parts[0]
        back = {"+": (1, -second), "-": (1, second), "*": (1 / (second or 1), 0), "/": (second, 0)}
    elif first is not None and step.kind != "/" and (first or step.kind != "*"):
        inner = step.parts[1]
        back = {"+": (1, -first), "-": (-1, first), "*": (1 / (first or 1), 0)}
    else:
        return step, Line()
    slope, shift = back[step.kind]
    rest, then = _undone_line(inner)
    return rest, Line(then.slope * slope, then.slope * shift + then.shift)


class Inverse(NamedTuple):
    """original = outer(h(inner(t))), for the fitted target t. h is exp, a square, or nothing."""

    original: Step
    inner: Line
    function: str | None
    outer: Line

    @classmethod
    def of(cls, response: Step) -> "Inverse":
        """Undo as much of a recipe as has one log or one root in it."""
        rest, inner = _undone_line(response)
        if rest.kind == "sqrt":
            return cls._around(rest.parts[0], inner, "square", 0.0)
        if rest.kind not in _LOG_BASES or len(rest.parts) != 1:
            return cls(rest, inner, None, Line())
        rate = math.log(_LOG_BASES[rest.kind])
        inner = Line(rate * inner.slope, rate * inner.shift)
        return cls._around(rest.parts[0], inner, "exp", float(rest.kind == "log1p"))

    @classmethod
    def _around(cls, argument: Step, inner: Line, function: str, added: float) -> "Inverse":
        original, outer = _undone_line(argument)
        return cls(original, inner, function, Line(outer.slope, outer.shift - outer.slope * added))

    @property
    def column(self) -> str | None:
        """The user's column that it leads back to, if it leads to one."""
        return self.original.words[0] if self.original.kind == "column" else None

    def averaged(self, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        """Expand the original's mean in that of a Gaussian t.

        For a log it is the lognormal's, exp(m + v / 2). For a root it is m² + v.
        """
        rate = self.inner.slope
        m, v = rate * mean + self.inner.shift, rate**2 * variance
        if self.function == "exp":
            value, slope, curvature = _EXPONENTIAL.averaged(m, v)
        elif self.function == "square":
            value, slope, curvature = m**2 + v, 2 * m, np.full(m.shape, -2.0)
        else:
            value, slope, curvature = m, np.ones(m.shape), np.zeros(m.shape)
        size, shift = self.outer
        return Expansion(size * value + shift, size * rate * slope, size * rate**2 * curvature)

    def of_values(self, values: np.ndarray) -> np.ndarray:
        """Take values of the fitted target back to the original."""
        return self.averaged(values, np.zeros(values.shape)).value
