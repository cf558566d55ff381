"""The table of the kinds of term, which formulas and saved fits read."""

from typing import Any

from taskgrove.datasets._terms.curve import SplineCurve
from taskgrove.datasets._terms.curve_by import CurveBy
from taskgrove.datasets._terms.grouping import Grouping
from taskgrove.datasets._terms.shared import SharedWeights
from taskgrove.datasets._terms.surface import Surface
from taskgrove.datasets._terms.term import Smooth, Term

TERMS: list[type[Term]] = [
    SharedWeights,
    SplineCurve,
    CurveBy,
    Surface,
    Grouping,
]


def smooth_functions() -> dict[str, type[Smooth]]:
    """List the kinds that a formula asks for by a call, under each function's first."""
    return {kind.function: kind for kind in reversed(TERMS) if issubclass(kind, Smooth)}


def term_from_json(stored: dict[str, Any]) -> Term:
    kinds = {each.kind: each for each in TERMS}
    if stored["kind"] not in kinds:
        raise ValueError(f"a term of the kind {stored['kind']!r}")
    return kinds[stored["kind"]].from_json(stored)
