"""The operations on numbers that a formula's recipes may use. Nothing else is ever called."""

import operator
from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

Operation = Callable[..., np.ndarray]


def _truth(test: Operation) -> Operation:
    """Make a test give 1 or 0, and NaN where a side is NaN, so that log(-1) > 0 is no False."""

    def tested(*sides: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(sides).any(0), np.nan, test(*sides))

    return tested


def _logical(test: Operation) -> Operation:
    """As in R, a NaN does no harm where the other side settles the answer."""

    def tested(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        least, most = (
            test(np.nan_to_num(left, nan=fill), np.nan_to_num(right, nan=fill)) for fill in (0, 1)
        )
        return np.where(least == most, least, np.nan)

    return tested


def _chosen(test: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(test), np.nan, np.where(test, yes, no))


def _rounded(x: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Take the nearer multiple of 1 / unit, or the even one of two as near, just as R does."""
    below = np.floor(x * unit)
    down, up = below / unit, np.ceil(x * unit) / unit
    is_tied_down = (x - down == up - x) & (below % 2 == 0)
    return np.where((x - down < up - x) | is_tied_down, down, up)


# Those of one number, under R's names.
FUNCTIONS: dict[str, Operation] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "ceiling": np.ceil,
    "trunc": np.trunc,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "atanh": np.arctanh,
    "qlogis": logit,
    "plogis": expit,
    "qnorm": ndtri,
    "pnorm": ndtr,
}
ARITHMETIC: dict[str, Operation] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "ifelse": _chosen,
    "round": _rounded,
}
TESTS: dict[str, Operation] = {
    "==": _truth(operator.eq),
    "!=": _truth(operator.ne),
    "<": _truth(operator.lt),
    "<=": _truth(operator.le),
    ">": _truth(operator.gt),
    ">=": _truth(operator.ge),
    "!": _truth(np.logical_not),
    "&": _logical(np.logical_and),
    "|": _logical(np.logical_or),
}
OPERATIONS = FUNCTIONS | ARITHMETIC | TESTS
# What sums up a column or a group of its rows, under R's name and that of pandas.
SUMMARIES = {
    "mean": "mean",
    "median": "median",
    "sd": "std",
    "var": "var",
    "min": "min",
    "max": "max",
    "sum": "sum",
    "length": "count",
}


def polynomials(x: np.ndarray, recurrence: tuple[float, ...]) -> list[np.ndarray]:
    """From degree 0 up, each of a mean square of 1 over the rows that gave the recurrence."""
    found = [np.zeros_like(x), np.ones_like(x)]
    last_norm = 0.0
    for centre, norm in zip(recurrence[::2], recurrence[1::2], strict=True):
        found.append(((x - centre) * found[-1] - last_norm * found[-2]) / norm)
        last_norm = norm
    return found[1:]


def spline(x: np.ndarray, numbers: tuple[float, ...], is_natural: bool) -> np.ndarray:
    """Evaluate Σ cⱼ Bⱼ(x), where `numbers` are the degree, all the knots, and then the cⱼ.

    Beyond the outer knots it goes on as R's do: a natural spline as a line, and any other as the
    polynomial of its last piece.
    """
    from scipy.interpolate import BSpline  # slow

    degree = int(numbers[0])
    count = (len(numbers) - degree - 2) // 2
    knots = np.array(numbers[1:-count])
    curve = BSpline(knots, np.array(numbers[-count:]), degree)
    if not is_natural:
        return curve(x)
    within = np.clip(x, knots[0], knots[-1])
    return curve(within) + curve(within, 1) * (x - within)
