"""The columns that one factor of a term gives: its numbers, or its levels and their contrasts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

from taskgrove._core import quoted, warn
from taskgrove.datasets._columns import Column, describe, level_order
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._formulas.factors import contrasts, dummies, scored
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._formulas.values import NUMBERS, Recipes
from taskgrove.datasets._grammar import Arguments, Node, Refusal, function_of

_MOST_CODED = {"poly": 20, "sum": 200, "helmert": 200}  # levels


class Levels(NamedTuple):
    """A factor that has levels."""

    labels: Step
    column: Column  # under the name that its columns carry
    order: tuple[str, ...]  # from the reference level on
    coded: Recipes | None  # its contrasts, unless each level is set against the first

    def width(self, is_contrasted: bool) -> int:
        return len(self.order) - is_contrasted

    def columns(self, is_contrasted: bool) -> Recipes:
        """Make its contrasts, or else an indicator for each level."""
        if is_contrasted and self.coded is not None:
            return self.coded
        column = self.column
        levels = column.levels or ()
        return {
            f"{column.name}={level}": Step("level", (self.labels,), column.shares, (*levels, level))
            for level in self.order[1 if is_contrasted else 0 :]
        }


class Numbers(NamedTuple):
    """A factor of one column of numbers, or of several, as a spline's basis is."""

    recipes: Recipes

    def width(self, is_contrasted: bool) -> int:
        return len(self.recipes)

    def columns(self, is_contrasted: bool) -> Recipes:
        return self.recipes


def _name_of_levels(node: Node, taken: set[str]) -> str:
    """factor(x) and C(x) are called x, unless the formula has that too."""
    is_plain = node.value in ("factor", "C") and [part.kind for part in node.parts] == ["name"]
    return node.parts[0].value if is_plain and node.parts[0].value not in taken else str(node)


def _levels(of: Transforms, node: Node, taken: set[str]) -> Levels:
    labels, _, coding = of.labels(node)
    values = of.categories(labels, node)
    column = replace(describe(values, of.counts(labels, node)), name=_name_of_levels(node, taken))
    order = level_order(values)
    if len(order) == 1 and node.kind != "name":
        warn(f"{quoted(str(node))} is {quoted(order[0])} in every row, so it has no effect.")
    if coding not in _MOST_CODED:
        return Levels(labels, column, order, None)
    if len(order) > _MOST_CODED[coding]:
        raise Refusal(node, f"Its contrasts serve {_MOST_CODED[coding]} levels. Write factor().")
    coded = {
        f"{node}{end}": scored(of, labels, node, order, scores)
        for end, scores in contrasts(coding, len(order)).items()
    }
    return Levels(labels, column, order, coded)


def variable_of(of: Transforms, node: Node, taken: set[str]) -> Levels | Numbers:
    """See what the rows make of a factor. `taken` are the names that the formula uses already."""
    if function_of(node) == "dummy":
        steps = dummies(of, Arguments(node))
        return Numbers({f"{node}={x}" if len(steps) > 1 else str(node): steps[x] for x in steps})
    basis = of.columns(node)
    if len(basis) > 1:
        return Numbers({f"{node}{place}": step for place, step in enumerate(basis, 1)})
    value = of.value(node)
    if value.is_constant:
        raise Refusal(node, "It is the same in every row, as the intercept is.")
    if of.kind(value) == NUMBERS:
        return Numbers({str(node): value.step})
    return _levels(of, node, taken)


def feature_of(name: str, step: Step, split: Collection[str] = ()) -> str:
    """Name the feature that holds a column. A factor holds all its levels', unless it is split."""
    factor = name.removesuffix(f"={step.words[-1]}") if step.kind == "level" else name
    return name if factor in split else factor


def cells_among(columns: Recipes) -> list[str]:
    """Find the first term of factors alone that has a column for every cell."""
    by_factors: dict[tuple[Step, ...], list[str]] = defaultdict(list)
    for name, step in columns.items():
        parts = list(step.factors())
        if all(part.kind == "level" for part in parts):
            factors = tuple(part._replace(words=part.words[:-1]) for part in parts)
            by_factors[factors].append(name)
    for factors, names in by_factors.items():
        if len(names) == prod(len(factor.words) for factor in factors):
            return names
    return []


def split_factors(has_intercept: bool, columns: Recipes) -> Iterator[str]:
    """Name the factors of which a bar has only some levels, as each of diag(f | g) has one."""
    levels = {name: step for name, step in columns.items() if step.kind == "level"}
    counts = Counter(feature_of(name, step) for name, step in levels.items())
    has_constant = has_intercept or bool(cells_among(columns))
    for name, step in levels.items():
        if counts[feature_of(name, step)] + has_constant < len(step.words[:-1]):
            yield feature_of(name, step)
