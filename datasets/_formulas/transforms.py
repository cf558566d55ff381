"""From the tree of a transform, such as log(x + 1), to its recipe."""

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted
from taskgrove.datasets._encoding import Step, polynomials
from taskgrove.datasets._formulas.syntax import Node

Recipes = dict[str, Step]


def arithmetic(node: Node, frame: pd.DataFrame) -> Step:
    if node.kind == "name":
        return Step.column(node.value)
    if node.kind == "number":
        return Step.number(node.value)
    parts = [arithmetic(part, frame) for part in node.parts]
    if node.kind in ("neg", "minus"):
        return Step("-", (Step.number(0), *parts))
    if node.kind == "()" or node.value == "I":
        return parts[0] if parts[0].kind != "column" else Step("+", (*parts, Step.number(0)))
    if node.value == "scale":
        return _scaled(parts[0], str(node), frame)
    return balanced(node.kind, parts) if node.kind != "call" else Step(node.value, tuple(parts))


def balanced(operator: str, parts: list[Step]) -> Step:
    """So that a long sum is not a deep tree."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return Step(operator, (balanced(operator, parts[:half]), balanced(operator, parts[half:])))


def amounts(step: Step, name: str, frame: pd.DataFrame) -> np.ndarray:
    return Step("+", (step, Step.number(0))).values(frame, name).to_numpy()


def _scaled(step: Step, name: str, frame: pd.DataFrame) -> Step:
    x = amounts(step, name, frame)
    if not np.ptp(x):
        raise InputError(f"{quoted(name)} cannot be made, since what it scales never varies.")
    return Step("/", (Step("-", (step, Step.number(x.mean()))), Step.number(x.std(ddof=1))))


def orthogonal_powers(node: Node, frame: pd.DataFrame) -> Recipes:
    """As R's: orthogonal over these rows, and each with a sum of squares of 1."""
    step = arithmetic(node.parts[0], frame)
    degree = int(node.parts[1].value)
    x = amounts(step, str(node), frame)
    if len(np.unique(x)) <= degree:
        raise InputError(f"{quoted(str(node))} needs more than {degree} different values.")
    recurrence: tuple[float, ...] = ()
    found = {}
    for power in range(1, degree + 1):
        centre = float(np.mean(x * polynomials(x, recurrence)[-1] ** 2))
        unscaled = polynomials(x, (*recurrence, centre, 1.0))[-1]
        recurrence += (centre, float(np.sqrt(np.mean(unscaled**2))))
        polynomial = Step("poly", (step,), recurrence)
        found[f"{node}{power}"] = Step("/", (polynomial, Step.number(np.sqrt(len(x)))))
    return found
