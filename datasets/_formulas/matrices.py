"""The columns of a formula's fixed and random parts, as R's model.matrix and lFormula make them.

Each is a name and a recipe. None is built here, so a formula past the limits costs nothing.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from taskgrove._core import InputError, quoted, warn
from taskgrove.datasets._columns import MOST_WEIGHTS, check_size, factorise
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._formulas.identifiable import check_slopes_vary
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._formulas.values import Recipes, balanced
from taskgrove.datasets._formulas.variables import Levels, split_factors, variable_of
from taskgrove.datasets._grammar import (
    ParsedFormula,
    Product,
    RandomTerm,
    Refusal,
    Sum,
    name_of_term,
)


class BarColumns(NamedTuple):
    """Columns whose coefficients vary together by a grouping, with a full covariance."""

    has_intercept: bool
    columns: Recipes  # each gives numbers, and is named as a fixed column of the same recipe is
    text: str  # of the term as it was written, for messages


class GroupingColumns(NamedTuple):
    """A grouping's levels, and its bars. No column stands in two of them."""

    labels: Step
    bars: tuple[BarColumns, ...]


class ModelColumns(NamedTuple):
    """All that a formula's right side comes to, but for its smooth terms."""

    has_intercept: bool
    fixed: Recipes  # the columns of model.matrix, without the intercept's
    features: Recipes  # the same as a table holds them, with a factor on its own as one of labels
    feature_of: dict[str, str]  # for each fixed column, the feature that holds it
    factors: tuple[str, ...]  # the features that are labels
    groupings: dict[str, GroupingColumns]  # with the task's first
    terms: dict[str, tuple[str, ...]]  # for each fixed term, its features
    split: frozenset[str]  # the factors whose levels are in several of the task's bars, one by one


class _Factors:
    """What the rows say of each factor of a formula: its levels, or that it is numbers."""

    def __init__(self, terms: ParsedFormula, of: Transforms) -> None:
        taken = terms.names_taken
        self._variables = {name: variable_of(of, x, taken) for name, x in terms.factors.items()}
        self.levels = {name: x for name, x in self._variables.items() if isinstance(x, Levels)}

    def contrasted(self, terms: Sum) -> list[set[str]]:
        """Say, for each term, which of its factors leave out their first level.

        By R's rule, one does if the rest of the term lies within an earlier term, or is empty.
        Without an intercept, the first such factor keeps all its levels.
        """
        found = []
        lacks_intercept = not terms.has_intercept
        for place, term in enumerate(terms.terms):
            earlier: list[Product] = [{}, *terms.terms[:place]]
            names = [
                name
                for name in term
                if name in self.levels and any(term.keys() - {name} <= x.keys() for x in earlier)
            ]
            if names and lacks_intercept:
                names, lacks_intercept = names[1:], False
            found.append(set(names))
        return found

    def widths(self, terms: Sum) -> dict[str, int]:
        """Count each term's columns, without making their recipes."""
        return {
            name_of_term(term): prod(self._variables[x].width(x in contrasted) for x in term)
            for term, contrasted in zip(terms.terms, self.contrasted(terms), strict=True)
        }

    def columns(self, terms: Sum) -> Iterator[tuple[Product, Recipes]]:
        """Give each term its columns. As in R, the levels of its first factor change fastest."""
        for term, contrasted in zip(terms.terms, self.contrasted(terms), strict=True):
            parts = [self._variables[name].columns(name in contrasted) for name in term]
            recipes = {}
            for backwards in product(*(part.items() for part in reversed(parts))):
                names, steps = zip(*reversed(backwards), strict=True)
                recipes[":".join(names)] = balanced("*", list(steps))
            yield term, recipes


def labels_of(grouping: Product, of: Transforms) -> Step:
    """Make the recipe of a grouping's labels."""
    steps = tuple(of.labels(node).step for node in grouping.values())
    return Step("labels", steps) if len(steps) > 1 else steps[0]


def _count(labels: Step, name: str, of: Transforms) -> int:
    return len(factorise(labels.made(of.frame, name))[1])


def _check_size(terms: ParsedFormula, factors: _Factors, of: Transforms) -> None:
    """Refuse a formula past the limits, before any of its columns is built."""
    widths: dict[str, int] = {}
    for each in terms.sums:
        widths = factors.widths(each) | widths
    for name, width in widths.items():
        if name not in factors.levels and width > MOST_WEIGHTS:
            raise InputError(f"{quoted(name)} needs over {MOST_WEIGHTS:,} weights.")
    widths |= {name: x.column.width for name, x in factors.levels.items() if name in widths}
    task = terms.task or ""
    tasks = _count(labels_of(terms.random[0].labels, of), task, of) if task else 1
    check_size(len(of.frame), tasks, widths, task)


def _check_not_fixed(term: RandomTerm, fixed: Sum, factors: _Factors, of: Transforms) -> None:
    """Refuse a random intercept for levels that each have a fixed effect, as in g + (1 | g)."""
    bar = next((bar for bar in term.bars if bar.slopes.has_intercept), None)
    labels = labels_of(term.labels, of)
    for other in fixed.terms:
        if bar is None or not other.keys() <= factors.levels.keys():
            continue
        cells = Step("labels", tuple(factors.levels[name].labels for name in other))
        if set(cells.columns()) != set(labels.columns()):
            continue
        if _count(cells, term.name, of) == _count(Step("labels", (cells, labels)), term.name, of):
            raise Refusal(
                bar.node,
                f"The fixed term {name_of_term(other)} already gives each level of {term.name} its "
                "own mean, so the rows say nothing of a variance among them. Leave one out.",
            )


def _overlap(first: BarColumns, second: BarColumns) -> bool:
    has_both = first.has_intercept and second.has_intercept
    return has_both or not first.columns.keys().isdisjoint(second.columns)


def _merged(name: str, bars: list[BarColumns]) -> tuple[BarColumns, ...]:
    """Join the bars that repeat a column, whose two variances the rows could not tell apart."""
    found: list[BarColumns] = []
    for bar in bars:
        places = [place for place, other in enumerate(found) if _overlap(bar, other)]
        if not places:
            found.append(bar)
            continue
        parts = [*(found[place] for place in places), bar]
        has_intercept = any(part.has_intercept for part in parts)
        columns = {column: step for part in parts for column, step in part.columns.items()}
        text = f"({' + '.join([str(int(has_intercept)), *columns])} | {name})"
        written = " and ".join(dict.fromkeys(part.text for part in parts))
        warn(
            f"The terms {written} give {quoted(name)} the same effect twice, whose two variances "
            f"cannot be told apart. They are fitted as one term, {text}."
        )
        found[places[0]] = BarColumns(has_intercept, columns, text)
        found = [other for place, other in enumerate(found) if place not in places[1:]]
    return tuple(found)


def _grouping(term: RandomTerm, factors: _Factors, of: Transforms) -> GroupingColumns:
    bars = []
    for bar in term.bars:
        columns = {x: step for _, each in factors.columns(bar.slopes) for x, step in each.items()}
        text = str(bar.node)
        if bar.is_diagonal:
            bars += [BarColumns(True, {}, text)] if bar.slopes.has_intercept else []
            bars += [BarColumns(False, {name: step}, text) for name, step in columns.items()]
        else:
            bars.append(BarColumns(bar.slopes.has_intercept, columns, text))
    return GroupingColumns(labels_of(term.labels, of), _merged(term.name, bars))


def model_columns(terms: ParsedFormula, of: Transforms) -> ModelColumns:
    """Make the recipes of a formula's columns, with the levels and constants of some rows."""
    factors = _Factors(terms, of)
    _check_size(terms, factors, of)
    for each in terms.random:
        _check_not_fixed(each, terms.fixed, factors, of)
    groupings = {each.name: _grouping(each, factors, of) for each in terms.random}
    for name, (labels, bars) in groupings.items():
        check_slopes_vary(name, labels, [(bar.text, bar.columns) for bar in bars], of)
    of_task = next(iter(groupings.values())).bars if groupings else ()
    split = {name for bar in of_task for name in split_factors(bar.has_intercept, bar.columns)}
    fixed: Recipes = {}
    features: Recipes = {}
    feature_of: dict[str, str] = {}
    labelled = []
    by_term = {}
    for term, recipes in factors.columns(terms.fixed):
        levels = factors.levels.get(name_of_term(term)) if len(term) == 1 else None
        if levels is not None and levels.column.name in split:
            levels = None
        if levels is not None and (levels.coded is None or recipes.keys() != levels.coded.keys()):
            own = {levels.column.name: levels.labels}
            feature_of |= dict.fromkeys(recipes, levels.column.name)
            labelled.append(levels.column.name)
        else:
            own = recipes
            feature_of |= {name: name for name in recipes}
        for name in (fixed.keys() & recipes.keys()) | (features.keys() & own.keys()):
            raise InputError(f"Two of the formula's columns would be called {quoted(name)}.")
        fixed |= recipes
        features |= own
        by_term[name_of_term(term)] = tuple(own)
    return ModelColumns(
        terms.fixed.has_intercept,
        fixed,
        features,
        feature_of,
        tuple(labelled),
        groupings,
        by_term,
        frozenset(split),
    )
