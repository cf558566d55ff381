"""A curve's basis: cubic splines whose coefficients are alike, and independent, under the prior."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Float

USUAL_KNOTS = 10
_DEGREE = 3
_MOST_RUNS = 20_000  # of neighbouring values, at whose means a basis is measured
_POINTS = 101  # at which a curve is shown
_REACH = 0.25  # of the knots' range, over which a bend's slope fades beyond them
_MEMORY = 4.0  # likewise, over which the prior forgets a slope
_LOG_LINE = 3.0  # the prior size of a line in logs, over that of the bends about it
_UNEVEN = 0.5  # what logs must add to the mean log gap between knots, to be worth trying
_MANY_DECADES = 1.5  # and to be the first choice


def _b_splines(knots: np.ndarray, coefficients: np.ndarray) -> Callable[..., np.ndarray]:
    from scipy.interpolate import BSpline  # slow

    return BSpline(np.pad(knots, _DEGREE, "edge"), coefficients, _DEGREE)


class Axis(NamedTuple):
    """The scale u on which a curve is smooth: x itself, or u = asinh((x − origin) / unit).

    That is a log far from the origin, and a line near it, so that a dose of zero has its place.
    """

    origin: float = 0.0
    unit: float = 0.0  # 0 for x itself

    @property
    def is_in_logs(self) -> bool:
        return self.unit > 0

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh((x - self.origin) / self.unit) if self.is_in_logs else x

    def back(self, u: np.ndarray) -> np.ndarray:
        return self.origin + self.unit * np.sinh(u) if self.is_in_logs else u


PLAIN = Axis()


def _carried(distance: np.ndarray, length: float) -> np.ndarray:
    """How far a slope of 1 that fades as exp(−d / length) carries a curve."""
    return -length * np.expm1(-distance / length)


class Beyond(NamedTuple):
    """How a bend goes on past its outer knots. Lengths are on its axis.

    Under the prior its slope wanders, and is forgotten over `memory`: an Ornstein–Uhlenbeck
    process. The slope at the last rows is a poor guide, so the mean lets it fade over `reach`. The
    doubt is the prior's mean squared error about that mean.
    """

    reach: float
    memory: float
    wander: float  # the prior sd of the change in slope over one unit

    def added(
        self, slopes: Float[np.ndarray, "N W"], apart: Float[np.ndarray, " N"]
    ) -> Float[np.ndarray, "N W"]:
        """Return what each column gains this far from an outer knot, where it has these slopes."""
        distance = np.abs(apart)
        kept, remembered = (_carried(distance, length) for length in (self.reach, self.memory))
        # The variance of the slope's integral, which starts as wander² d³ / 3.
        strayed = self.memory * (self.memory * (distance - remembered) - remembered**2 / 2)
        variance = self.wander**2 * np.maximum(strayed, 0)
        variance += np.square(slopes).sum(1) * (remembered - kept) ** 2
        added = (np.sign(apart) * kept)[:, None] * slopes
        added[:, -1] = np.sqrt(variance)
        return added


class Spline(NamedTuple):
    """The basis of one standardised feature's bend: B(u) loadings + x tilt.

    With `beyond`, it has one more column, the last, for the doubt beyond the outer knots. That is
    zero on the training rows, so that its coefficient keeps its prior. Without, the bend is
    constant there.
    """

    knots: Float[np.ndarray, " M"]  # as values of x
    loadings: Float[np.ndarray, "M+2 W"]  # of each column of the basis, on the B-splines
    axis: Axis = PLAIN
    tilt: Float[np.ndarray, " W"] | None = None  # in logs, where a line in x is no spline
    beyond: Beyond | None = None

    @property
    def width(self) -> int:
        return self.loadings.shape[1] + (self.beyond is not None)

    @property
    def grid(self) -> Float[np.ndarray, " points"]:
        """Values of x from the first knot to the last, evenly spaced on the curve's axis."""
        ends = self.knots[[0, -1]]
        first, last = self.axis.forward(ends)
        grid = self.axis.back(np.linspace(first, last, _POINTS))
        grid[[0, -1]] = ends
        return grid

    def basis(self, x: np.ndarray) -> Float[np.ndarray, "N W"]:
        if not len(x):
            return np.zeros((0, self.width))
        knots = self.axis.forward(self.knots)
        u = self.axis.forward(x)
        within = np.clip(u, knots[0], knots[-1])
        columns = _b_splines(knots, self._padded(self.loadings))
        basis = columns(within)
        if self.tilt is not None:
            basis += np.outer(x, self._padded(self.tilt))
        outside = np.flatnonzero(u != within)
        if self.beyond is not None and len(outside):
            basis[outside] += self.beyond.added(columns(within[outside], 1), (u - within)[outside])
        return basis

    def _padded(self, values: np.ndarray) -> np.ndarray:
        zeros = np.zeros((*values.shape[:-1], self.width - self.loadings.shape[1]))
        return np.concatenate([values, zeros], -1)

    def mixed(self, matrix: Float[np.ndarray, "W W"]) -> "Spline":
        """Return the spline whose columns within the knots are these times the matrix."""
        tilt = None if self.tilt is None else self.tilt @ matrix
        return self._replace(loadings=self.loadings @ matrix, tilt=tilt)

    def to_json(self) -> dict[str, Any]:
        beyond = self.beyond
        return {
            "knots": self.knots.tolist(),
            "loadings": self.loadings.tolist(),
            "axis": {"origin": self.axis.origin, "unit": self.axis.unit},
            "tilt": None if self.tilt is None else self.tilt.tolist(),
            "beyond": beyond
            and {"reach": beyond.reach, "memory": beyond.memory, "wander": beyond.wander},
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Spline":
        beyond = stored["beyond"]
        return cls(
            np.array(stored["knots"]),
            np.array(stored["loadings"]),
            Axis(stored["axis"]["origin"], stored["axis"]["unit"]),
            None if stored["tilt"] is None else np.array(stored["tilt"]),
            beyond and Beyond(beyond["reach"], beyond["memory"], beyond["wander"]),
        )


def axes_for(distinct: Float[np.ndarray, " V"]) -> list[Axis]:
    """List the axes worth trying for a feature with these sorted values, the likelier first.

    The one in logs is that on which the knots are most evenly spaced. Its origin and unit follow
    the values, so that to shift, rescale or negate the feature changes nothing.
    """
    # Values that differ by rounding, as 0.1 + 0.2 and 0.3 do, would pass for many decades.
    distinct = distinct[np.append(True, np.diff(distinct) > 1e-12 * np.ptp(distinct))]
    if len(distinct) < 4:
        return [PLAIN]
    count = min(len(distinct), USUAL_KNOTS)
    origins = _quantiles(distinct, 2 * count - 1)
    knots = origins[::2]
    units = np.ptp(knots) * np.logspace(-13, 0, 40)
    plain = _evenness(knots)
    if plain > -np.log(count - 1) - _UNEVEN:  # even equal gaps would not gain enough
        return [PLAIN]
    evenness = _evenness(np.arcsinh((knots - origins[:, None, None]) / units[:, None]))
    origin, unit = np.unravel_index(evenness.argmax(), evenness.shape)
    logs = Axis(float(origins[origin]), float(units[unit]))
    gain = evenness.max() - plain
    return [logs, PLAIN] if gain > _MANY_DECADES else [PLAIN, logs] if gain > _UNEVEN else [PLAIN]


def _evenness(knots: np.ndarray) -> np.ndarray:
    """The mean log of the gaps' shares of the range, which is greatest where they are equal."""
    gaps = np.maximum(np.diff(knots), 1e-300)
    return np.log(gaps / gaps.sum(-1, keepdims=True)).mean(-1)


def _quantiles(ordered: np.ndarray, count: int) -> np.ndarray:
    return np.interp(np.linspace(0, len(ordered) - 1, count), np.arange(len(ordered)), ordered)


def _places(distinct: np.ndarray) -> np.ndarray:
    """Place sorted values from 0 to 2, half by rank and half by distance."""
    return np.linspace(0, 1, len(distinct)) + (distinct - distinct[0]) / np.ptp(distinct)


def _knots(distinct: np.ndarray, count: int) -> np.ndarray:
    """The usual few stand at quantiles. More are spread half by rank and half by distance, so that
    the tails get their share."""
    knots = distinct
    if count < len(distinct) and count <= USUAL_KNOTS:
        knots = _quantiles(distinct, count)
    elif count < len(distinct):
        knots = np.interp(np.linspace(0, 2, count), _places(distinct), distinct)
    # Knots that nearly touch would leave the roughness without digits.
    knots = knots[np.append(np.diff(knots) > 1e-4 * np.ptp(knots), True)]
    knots[[0, -1]] = distinct[[0, -1]]
    return knots


def _roughness(knots: np.ndarray) -> Float[np.ndarray, "M+2 M+2"]:
    """∫ f''², as a quadratic form. f'' is linear between knots, so two Gauss nodes are exact."""
    halves = np.diff(knots) / 2
    nodes = (knots[:-1] + halves)[:, None] + halves[:, None] * np.array([-1, 1]) / np.sqrt(3)
    second = _b_splines(knots, np.eye(len(knots) + 2))(nodes.ravel(), 2)
    return second.T * halves.repeat(2) @ second


class Tally(NamedTuple):
    """A feature's values, and the share of the observations at each."""

    distinct: Float[np.ndarray, " V"]  # in order
    x: Float[np.ndarray, " M"]  # the same, or if they are very many, the means of runs of them
    shares: Float[np.ndarray, " M"]

    @classmethod
    def of(cls, x: Float[np.ndarray, " N"], weights: np.ndarray | None = None) -> "Tally":
        if weights is None:
            distinct, totals = np.unique(x, return_counts=True)
        else:
            distinct, codes = np.unique(x, return_inverse=True)
            totals = np.bincount(codes, weights)
        shares = totals / totals.sum()
        if len(distinct) <= _MOST_RUNS:
            return cls(distinct, distinct, shares)
        runs = (_places(distinct) * _MOST_RUNS / 2).astype(int)
        of_runs = np.bincount(runs, shares)
        kept = of_runs > 0
        means = np.bincount(runs, shares * distinct)[kept] / of_runs[kept]
        return cls(distinct, means, of_runs[kept])


def spline_for(tally: Tally, count: int = USUAL_KNOTS, axis: Axis = PLAIN) -> Spline:
    """Make a basis on up to `count` knots that is whitened by the roughness ∫ f''(u)² du, and has
    the line in x projected out over these rows.

    With standard normal coefficients, a curve has a mean square of 1 over them.
    """
    distinct, x, shares = tally
    if len(distinct) < 3:  # as in a part of a table
        return Spline(np.array([0.0, 1.0]), np.zeros((4, 1)))
    u = axis.forward(x)
    knots = _knots(axis.forward(distinct), count)
    sizes, directions = np.linalg.eigh(_roughness(knots))
    loadings = directions[:, 2:] / np.sqrt(np.maximum(sizes[2:], 1e-15 * sizes[-1]))

    # A line is a spline too, whose coefficients are its values at Greville's abscissae.
    padded = np.pad(knots, _DEGREE - 1, "edge")
    abscissae = np.convolve(padded, np.ones(_DEGREE) / _DEGREE, "valid")
    columns, slopes, levels = _less_lines(_b_splines(knots, loadings)(u), u, shares)
    loadings = loadings - np.outer(abscissae, slopes) - levels
    tilt = None
    if axis.is_in_logs:
        # A line in u has no roughness, and here the feature's own weight does not supply it.
        centre = shares @ u
        size = _LOG_LINE * np.sqrt(_mean_square(columns, shares) / (shares @ (u - centre) ** 2))
        columns = np.column_stack([columns, size * (u - centre)])
        columns, slopes, levels = _less_lines(columns, x, shares)
        loadings = np.column_stack([loadings, size * (abscissae - centre)]) - levels
        tilt = -slopes

    places = axis.back(knots)
    places[[0, -1]] = distinct[[0, -1]]
    scale = 1 / max(np.sqrt(_mean_square(columns, shares)), 1e-6)
    span = float(np.ptp(knots))
    spline = Spline(
        places, loadings, axis, tilt, Beyond(_REACH * span, _MEMORY * span, float(scale))
    )
    return spline.mixed(scale * np.eye(loadings.shape[1]))


def spline_of_size(tally: Tally, size: int) -> Spline:
    """Make a basis of `size` − 2 bends, which with the constant and the line is mgcv's k.

    They are the waves that the prior expects to be largest over these rows, from a richer basis.
    So they are uncorrelated, and nearly those of a thin plate regression spline.
    """
    spline = spline_for(tally, max(USUAL_KNOTS, 2 * size))
    basis = spline.basis(tally.x)[:, : spline.loadings.shape[1]]
    sizes, waves = np.linalg.eigh(basis.T * tally.shares @ basis)
    count = max(min(size - 2, int((sizes > 1e-12).sum())), 1)
    return spline.mixed(waves[:, ::-1][:, :count])


def _mean_square(columns: np.ndarray, shares: np.ndarray) -> float:
    return shares @ np.einsum("nw,nw->n", columns, columns)


def _less_lines(
    columns: Float[np.ndarray, "N W"], x: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take each column's weighted least-squares line in x out of it. Returns what is left, and the
    lines' slopes and intercepts."""
    centre = shares @ x
    apart = x - centre
    slopes = (shares * apart) @ columns / (shares @ apart**2)
    levels = shares @ columns - centre * slopes
    return columns - np.vander(x, 2) @ np.array([slopes, levels]), slopes, levels
