"""ti(x, z): the smooth interaction of two variables. With a curve in each, it makes te(x, z)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, quoted
from taskgrove.datasets._bases import Spline, Tally, likeliest_shape, spline_of_size
from taskgrove.datasets._terms.curve import LEAST_VALUES, size_asked
from taskgrove.datasets._terms.term import Smooth, Training

_USUAL_SIZE = 7  # of each variable's basis, with the constant and the line
_MOST_SIZE = 20
_RATIOS = (1, 1e-1, 1e1, 1e-2, 1e2, 1e-4, 1e4)  # of the two variables' penalties
_POINTS = 31  # along each variable, at which it is shown
_MARKS = 5  # and at which it is tabulated


class Margin(NamedTuple):
    """One variable's waves: its line, and then its smoothest bends. Each has a mean of 0 and a mean
    square of 1 over the training rows, and no two are correlated."""

    centre: float
    unit: float
    spline: Spline

    def waves(self, x: np.ndarray) -> Float[np.ndarray, "N M"]:
        u = (x - self.centre) / self.unit
        return np.column_stack([u, self.spline.basis(u)[:, : self.spline.loadings.shape[1]]])

    def spaced(self, count: int) -> np.ndarray:
        """Return values from the least of the training rows' to the greatest."""
        knots = self.spline.knots
        return self.centre + self.unit * np.linspace(knots[0], knots[-1], count)


def _margin(x: np.ndarray, shares: np.ndarray, size: int) -> tuple[Margin, np.ndarray]:
    """Return a variable's waves, and the roughness ∫ f''² of each, in units of its own range."""
    centre = float(shares @ x)
    reach = np.ptp(x) or 1.0
    unit = float(reach * np.sqrt(shares @ ((x - centre) / reach) ** 2)) or 1.0
    margin = Margin(centre, unit, spline_of_size(Tally.of((x - centre) / unit, shares), size))
    # The spline's columns are whitened by the roughness, so a wave's is 1 over its mean square.
    variances = np.maximum(shares @ margin.waves(x)[:, 1:] ** 2, 1e-12)
    spline = margin.spline.mixed(np.diag(variances**-0.5))
    return margin._replace(spline=spline), np.append(0, 1 / variances)


@dataclass(frozen=True)
class Surface(Smooth):
    """Its columns are the products φᵢ(x) ψⱼ(z) of the two variables' waves, but for x · z, which
    is a feature. As under the penalty of mgcv's te, whose roughnesses λᵢ and μⱼ add up,

        βᵢⱼ ~ Normal(0, σ² / (r λᵢ + μⱼ)).

    A pilot fit chooses r, since a surface may bend along one variable only. What 1, x, z and
    x · z explain of each column is taken out of it.
    """

    sides: tuple[str, ...] = ()  # the names of x and z, in the formula
    sizes: tuple[int, ...] = (_USUAL_SIZE, _USUAL_SIZE)
    margins: tuple[Margin, ...] = field(default=(), compare=False)  # none until it is learned
    # Of its columns, on the constant and then all the products.
    loadings: np.ndarray | None = field(default=None, compare=False)

    kind = "surface"
    function = "ti"
    noun = "surface"
    option = "smooth="

    @classmethod
    def from_call(cls, variables: Sequence[str], options: Mapping[str, Any]) -> Self:
        if len(variables) != 2 or len(set(variables)) != 2:
            raise InputError("A surface takes two different variables, as in te(x, z).")
        sizes = [size_asked(each, _MOST_SIZE) or _USUAL_SIZE for each in by_side(options)]
        return cls(":".join(variables), tuple(variables), tuple(sizes))

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(f"{side} in ti({self.name})" for side in self.sides)

    def check(self, labelled: pd.DataFrame) -> None:
        for side, variable in zip(self.sides, self.variables, strict=True):
            if labelled[variable].nunique() < LEAST_VALUES:
                raise InputError(
                    f"The surface {quoted(self.name)} needs {LEAST_VALUES} different numbers or "
                    f"more in {quoted(side)}. For fewer, write s(x, by = {side})."
                )

    def trained(self, training: Training) -> Self:
        x, z = (training.numbers[name] for name in self.variables)
        counts = np.ones(len(x)) if training.weights is None else training.weights
        shares = counts / counts.sum()
        first, of_first = _margin(x, shares, self.sizes[0])
        second, of_second = _margin(z, shares, self.sizes[1])
        term = replace(self, margins=(first, second))
        lines, bends = np.split(term._products(x, z), [4], 1)  # noqa: SLF001
        roots = np.sqrt(shares)[:, None]
        explained = np.linalg.lstsq(roots * lines, roots * bends, rcond=1e-9)[0]
        squares = shares @ np.square(bends - lines @ explained)
        shapes = [np.add.outer(r * of_first, of_second).ravel()[1:] ** -0.5 for r in _RATIOS]
        shapes = [sds / max(np.sqrt(squares @ sds**2), 1e-6 * sds.max()) for sds in shapes]
        loadings = np.vstack([-explained, np.eye(len(squares))])
        chosen = replace(term, loadings=loadings)._likeliest(shapes, training)  # noqa: SLF001
        return replace(term, loadings=loadings * shapes[chosen])

    def _likeliest(self, shapes: list[np.ndarray], training: Training) -> int:
        """Ask a pilot fit along which variable the surface is the smoother."""
        if not training.scales.keys() >= set(self.sides):  # their lines were taken away
            return 0
        sample = training.sample()
        variables = []
        for side in self.sides:
            centre, unit = training.scales[side]
            variables.append(centre + unit * sample.X[:, sample.places[side]])
        bends = [each.waves(x)[:, 1:] for each, x in zip(self.margins, variables, strict=True)]
        return likeliest_shape(sample, bends, self.columns(*variables), shapes)

    def _products(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Return 1, x and z, and then the products of their waves, of which x · z is the first."""
        first, second = self.margins[0].waves(x), self.margins[1].waves(z)
        products = first[:, :, None] * second[:, None]
        flat = products.reshape(len(x), first.shape[1] * second.shape[1])
        return np.column_stack([np.ones(len(x)), first[:, 0], second[:, 0], flat])

    @property
    def width(self) -> int:
        """The number of its columns, or the most that it can have before they are learned."""
        if self.loadings is None:
            return (self.sizes[0] - 1) * (self.sizes[1] - 1) - 1
        return self.loadings.shape[1]

    def columns(self, *variables: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N W"]:
        return self._products(*variables) @ self.loadings

    def _mesh(self, count: int) -> tuple[np.ndarray, ...]:
        axes = (margin.spaced(count) for margin in self.margins)
        return tuple(each.ravel() for each in np.meshgrid(*axes, indexing="ij"))

    @property
    def points(self) -> tuple[np.ndarray, ...]:
        return self._mesh(_POINTS)

    @property
    def marks(self) -> tuple[np.ndarray, ...]:
        return self._mesh(_MARKS)

    def to_json(self) -> dict[str, Any]:
        assert self.loadings is not None
        margins = [
            {"centre": each.centre, "unit": each.unit, "spline": each.spline.to_json()}
            for each in self.margins
        ]
        own = {"margins": margins, "loadings": self.loadings.tolist()}
        return super().to_json() | {"sides": self.sides, "sizes": self.sizes} | own

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        margins = tuple(
            Margin(each["centre"], each["unit"], Spline.from_json(each["spline"]))
            for each in stored["margins"]
        )
        sides, sizes = tuple(stored["sides"]), tuple(stored["sizes"])
        return cls(stored["name"], sides, sizes, margins, np.array(stored["loadings"]))


def by_side(options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Give each of a surface's two variables its own options, where one is given as c(a, b)."""
    for name, value in options.items():
        if isinstance(value, tuple) and len(value) != 2:
            raise InputError(f"{name} takes one value, or one for each of the two variables.")
    return [
        {
            name: value[side] if isinstance(value, tuple) else value
            for name, value in options.items()
        }
        for side in range(2)
    ]
