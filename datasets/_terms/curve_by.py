"""s(x, by = w): a curve in one level of a factor, or the curve that a number's slope follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, quoted
from taskgrove.datasets._bases import USUAL_KNOTS, Tally, axes_for, spline_for, spline_of_size
from taskgrove.datasets._terms.curve import LEAST_VALUES, SplineCurve, size_asked
from taskgrove.datasets._terms.term import Training


@dataclass(frozen=True)
class CurveBy(SplineCurve):
    """Its columns are w · B(x) / `size_of_by`, where B is the basis of a bend.

    For a factor there is one such term for each level, whose indicator is w. So each level's curve
    has its own sd, as in mgcv. The lines w and w · x are features.
    """

    along: str = ""  # the names of x and of w, in the formula
    by: str = ""
    level: str | None = None  # None where w is a number
    size_of_by: float = field(default=1.0, compare=False)
    means: tuple[float, ...] = field(default=(0.0,), compare=False)

    kind = "spline by"
    has_lines = False

    @classmethod
    def from_call(cls, variables: Sequence[str], options: Mapping[str, Any]) -> Self:
        """`variables` are x and w. Until the rows are seen, w is taken for a number."""
        along, by = variables
        return cls(f"{along}:{by}", size=size_asked(options), along=along, by=by)

    def in_level(self, factor: str, level: str) -> Self:
        """Return the term for one level of a factor that goes by this name."""
        return replace(self, name=f"{self.along}:{factor}={level}", by=factor, level=level)

    @property
    def family(self) -> str:
        return f"{self.along}:{self.by}"

    @property
    def variables(self) -> tuple[str, ...]:
        return f"s({self.name})", f"by({self.name})"

    def check(self, labelled: pd.DataFrame) -> None:
        x, w = (labelled[name] for name in self.variables)
        if x[w != 0].nunique() < LEAST_VALUES:
            raise InputError(
                f"The curve {quoted(self.name)} needs {LEAST_VALUES} different values of "
                f"{quoted(self.along)} or more. Merge rare levels, or fit lines with "
                f"{self.along} * {self.by}."
            )

    @classmethod
    def learned(cls, terms: Sequence[Self], training: Training) -> list[Self]:
        """Each is learned by itself, unlike plain curves."""
        return [term.trained(training) for term in terms]

    def trained(self, training: Training) -> Self:
        """Make the basis from the rows where w is not 0, each of which counts as w²."""
        x, w = (training.numbers[name] for name in self.variables)
        counts = np.ones(len(x)) if training.weights is None else training.weights
        own = w != 0
        if len(np.unique(x[own])) < LEAST_VALUES:  # as in a part of a table
            return replace(self, spline=spline_for(Tally.of(x[:1])))
        largest = np.abs(w).max()  # so that no square overflows
        shares = counts[own] * (w[own] / largest) ** 2
        size = largest * np.sqrt(shares.sum() / counts[own].sum())
        term = replace(self, centre=float(x[own].mean()), unit=float(np.ptp(x[own])))
        tally = Tally.of(term.standardised(x[own]), shares)
        if self.size is None:
            spline = spline_for(tally, USUAL_KNOTS, axes_for(tally.distinct)[0])
        else:
            spline = spline_of_size(tally, self.size)
        term = replace(term, spline=spline, size_of_by=float(size))
        return replace(term, means=tuple(np.average(term.columns(x, w), 0, counts).tolist()))

    def columns(self, *variables: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N W"]:
        """Without w, they are those of w = 1."""
        x, w = variables if len(variables) > 1 else (variables[0], np.ones(len(variables[0])))
        found = np.zeros((len(x), self.width))
        own = w != 0
        found[own] = super().columns(x[own]) * (w[own] / self.size_of_by)[:, None]
        return found

    @property
    def mean_columns(self) -> Float[np.ndarray, " W"]:
        return np.broadcast_to(self.means, self.width)

    def to_json(self) -> dict[str, Any]:
        names = {"along": self.along, "by": self.by, "level": self.level}
        return super().to_json() | names | {"size_of_by": self.size_of_by, "means": self.means}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        own = {key: stored[key] for key in ("along", "by", "level", "size_of_by")}
        return replace(super().from_json(stored), **own, means=tuple(stored["means"]))
