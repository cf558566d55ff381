"""The table of the kinds of term, which formulas and saved fits read."""

from dataclasses import replace
from typing import Any

from taskgrove.datasets._terms.curve import SplineCurve
from taskgrove.datasets._terms.curve_by import CurveBy
from taskgrove.datasets._terms.grouping import Grouping
from taskgrove.datasets._terms.pair import Pair
from taskgrove.datasets._terms.shared import SharedWeights
from taskgrove.datasets._terms.surface import Surface
from taskgrove.datasets._terms.task_curve import TaskCurve
from taskgrove.datasets._terms.term import Smooth, Term

TERMS: list[type[Term]] = [
    SharedWeights,
    SplineCurve,
    CurveBy,
    Surface,
    Pair,
    Grouping,
    TaskCurve,
]


def smooth_functions() -> dict[str, type[Smooth]]:
    """List the kinds that a formula asks for by a call, under each function's first."""
    smooths = [kind for kind in reversed(TERMS) if issubclass(kind, Smooth)]
    return {kind.function: kind for kind in smooths if kind.function}


def term_from_json(stored: dict[str, Any]) -> Term:
    kinds = {each.kind: each for each in TERMS}
    if stored["kind"] not in kinds:
        raise ValueError(f"a term of the kind {stored['kind']!r}")
    term = kinds[stored["kind"]].from_json(stored)
    return replace(term, evidence=stored.get("evidence")) if isinstance(term, Smooth) else term
