"""A formula's smooth terms on a table, with the recipes of the columns that they read."""

from taskgrove.datasets._encoding import Step
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._formulas.variables import Levels, variable_of
from taskgrove.datasets._grammar import Node, ParsedFormula, Refusal
from taskgrove.datasets._terms import CurveBy, Smooth

_MOST_LEVELS = 50  # each of whose curves has an sd to learn


def _by_level(term: CurveBy, x: Step, by: Node, levels: Levels) -> dict[Smooth, list[Step]]:
    if len(levels.order) > _MOST_LEVELS:
        raise Refusal(
            by,
            f"It has {len(levels.order):,} levels, and by= gives a curve each to {_MOST_LEVELS} at "
            f"most. Let a spline vary instead, as in (ns({term.along}, df = 3) | {by}).",
        )
    indicators = zip(levels.order, levels.columns(is_contrasted=False).values(), strict=True)
    return {term.in_level(levels.column.name, level): [x, step] for level, step in indicators}


def smooth_terms(terms: ParsedFormula, of: Transforms) -> dict[Smooth, list[tuple[str, Step]]]:
    """Give each term the names and recipes of its own columns. Under by=, each level is a term."""
    found: dict[Smooth, list[Step]] = {}
    for term, nodes in terms.smooths.items():
        if isinstance(term, CurveBy):
            by = variable_of(of, nodes[1], terms.names_taken)
            if isinstance(by, Levels):
                found |= _by_level(term, of.numbers(nodes[0]), nodes[1], by)
                continue
        found[term] = [] if term.has_lines else list(map(of.numbers, nodes))
    return {term: list(zip(term.covariates, steps, strict=False)) for term, steps in found.items()}
