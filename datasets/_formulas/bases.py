"""The functions that give several columns from one: poly, ns and bs, as R makes them."""

from collections.abc import Callable

import numpy as np

from taskgrove.datasets._encoding import Step, polynomials
from taskgrove.datasets._formulas.values import Evaluator
from taskgrove.datasets._grammar import Arguments, Refusal

_MOST_DEGREE = 10
_MOST_COLUMNS = 200
_CUBIC = 3


def orthogonal_recurrences(x: np.ndarray, degree: int) -> list[tuple[float, ...]]:
    """Find, for each degree from 1 up, the recurrence of the polynomials that are orthogonal over
    these values: pₖ₊₁ = ((x − centreₖ) pₖ − normₖ₋₁ pₖ₋₁) / normₖ."""
    found: list[tuple[float, ...]] = [()]
    for _ in range(degree):
        centre = float(np.mean(x * polynomials(x, found[-1])[-1] ** 2))
        unscaled = polynomials(x, (*found[-1], centre, 1.0))[-1]
        found.append((*found[-1], centre, float(np.sqrt(np.mean(unscaled**2)))))
    return found[1:]


def _poly(of: Evaluator, arguments: Arguments) -> list[Step]:
    """Unless they are raw, they are orthogonal over the rows, each with a sum of squares of 1."""
    step = of.numbers(arguments["x"])
    if "degree" in arguments and not of.value(arguments["degree"]).is_constant:
        raise Refusal(arguments.call, "Write poly(x, 2). For two columns, poly(x, 2) * poly(z, 2).")
    degree = of.whole(arguments, "degree", 1, 1, _MOST_DEGREE)
    x = of.amounts(step, arguments["x"])
    if len(np.unique(x)) <= degree:
        raise Refusal(arguments.call, f"It needs more than {degree} different values.")
    if arguments.flag("raw", False):
        return [Step("^", (step, Step.number(power))) for power in range(1, degree + 1)]
    norm = Step.number(np.sqrt(len(x)))
    recurrences = orthogonal_recurrences(x, degree)
    return [Step("/", (Step("poly", (step,), each), norm)) for each in recurrences]


def _knots(
    of: Evaluator, arguments: Arguments, x: np.ndarray, least: int, order: int
) -> np.ndarray:
    """Return all the knots, with each outer one `order` times.

    Unless they are given, there are df − `least` inner ones, at quantiles of the rows.
    """
    ends = np.array([x.min(), x.max()])
    if "Boundary.knots" in arguments:
        ends = np.sort(of.constant_numbers(arguments["Boundary.knots"]))
    for place, name in enumerate(["lower_bound", "upper_bound"]):
        if name in arguments and len(ends) == 2:
            ends[place] = of.number(arguments[name])
    within = x[(ends[0] <= x) & (x <= ends[-1])]
    if len(ends) != 2 or len(np.unique(within)) < 2:
        raise Refusal(arguments.call, "It needs different values between two boundary knots.")
    if "knots" in arguments:
        inner = np.sort(of.constant_numbers(arguments["knots"]))
    else:
        count = of.whole(arguments, "df", least, least, _MOST_COLUMNS) - least
        inner = np.quantile(within, np.linspace(0, 1, count + 2)[1:-1])
    repeats = np.unique(inner, return_counts=True)[1].max(initial=0)
    if (
        len(inner) > _MOST_COLUMNS
        or repeats >= order
        or ((inner <= ends[0]) | (inner >= ends[1])).any()
    ):
        raise Refusal(
            arguments.call,
            f"Its knots must differ, and lie strictly between {ends[0]:.6g} and {ends[1]:.6g}. "
            "Where many rows have one value, give knots=, or a smaller df.",
        )
    return np.concatenate([[ends[0]] * order, inner, [ends[1]] * order])


def _splines(kind: str, step: Step, degree: int, knots: np.ndarray, rows: np.ndarray) -> list[Step]:
    return [Step(kind, (step,), (float(degree), *knots.tolist(), *row)) for row in rows.tolist()]


def _bs(of: Evaluator, arguments: Arguments) -> list[Step]:
    """They are the B-splines, without the first unless there is to be an intercept."""
    step = of.numbers(arguments["x"])
    degree = of.whole(arguments, "degree", _CUBIC, 1, _MOST_DEGREE)
    has_intercept = arguments.flag("intercept", False)
    x = of.amounts(step, arguments["x"])
    knots = _knots(of, arguments, x, degree + has_intercept, degree + 1)
    coefficients = np.eye(len(knots) - degree - 1)[0 if has_intercept else 1 :]
    return _splines("bs", step, degree, knots, coefficients)


def _ns(of: Evaluator, arguments: Arguments) -> list[Step]:
    """They are the cubic B-splines' combinations that do not bend at the boundary knots.

    With B'' the second derivatives there, and B'' = QR, they are all but two of the columns of Q.
    """
    from scipy.interpolate import BSpline  # slow

    step = of.numbers(arguments["x"])
    has_intercept = arguments.flag("intercept", False)
    x = of.amounts(step, arguments["x"])
    knots = _knots(of, arguments, x, 1 + has_intercept, _CUBIC + 1)
    kept = np.eye(len(knots) - _CUBIC - 1)[:, 0 if has_intercept else 1 :]
    bends = BSpline(knots, kept, _CUBIC)(knots[[0, -1]], 2)
    free = np.linalg.qr(bends.T, "complete").Q[:, 2:]
    return _splines("ns", step, _CUBIC, knots, (kept @ free).T)


BASES: dict[str, Callable[[Evaluator, Arguments], list[Step]]] = {
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
}
