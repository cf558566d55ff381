"""The columns of a formula's fixed and random parts, as R's model.matrix and lFormula make them.

Each is a name and a recipe. None is built here, so a formula past the limits costs nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod
from typing import NamedTuple

import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove.datasets._columns import (
    MOST_WEIGHTS,
    Column,
    as_levels,
    check_size,
    describe,
    factorise,
)
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._formulas.algebra import Product, Sum, is_as_levels, name_of_term, names_in
from taskgrove.datasets._formulas.bars import RandomTerm
from taskgrove.datasets._formulas.syntax import Node
from taskgrove.datasets._formulas.terms import ParsedFormula
from taskgrove.datasets._formulas.transforms import (
    Recipes,
    arithmetic,
    balanced,
    orthogonal_powers,
)

_FEW_LEVELS = 12  # up to which text that is mostly numbers, as with "3+", is taken for levels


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


def _described(values: pd.Series) -> Column:
    """As in R, booleans are two levels, so that `flag / x` has a slope for each."""
    if types.infer_dtype(values) == "boolean":
        return describe(values.astype("category"))
    try:
        return describe(values)
    except InputError:
        levels = factorise(values)[1]
        if len(levels) > _FEW_LEVELS or not all(any(map(str.isalnum, x)) for x in levels):
            raise
    warn(
        f"Column {quoted(values.name)} is taken for levels, though it looks partly numeric: "
        f"{listing(levels, _FEW_LEVELS)}. Write C({values.name}) to confirm."
    )
    return describe(values.astype("category"))


class _Factors:
    """What the rows say of each factor of a formula: its levels, or that it is numbers."""

    def __init__(self, terms: ParsedFormula, frame: pd.DataFrame) -> None:
        self._frame = frame
        self.levels: dict[str, Column] = {}  # of the factors that have them, under their own names
        taken = {*terms.factors, *(each.name for each in terms.random)}
        for name, node in terms.factors.items():
            if is_as_levels(node):
                source = node.parts[0].value
                column = describe(as_levels(frame[[source]], [source])[source])
                self.levels[name] = replace(column, name=name) if source in taken else column
            elif node.kind == "name" and (column := _described(frame[name])).levels is not None:
                self.levels[name] = column

    def _contrasted(self, terms: Sum) -> list[set[str]]:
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

    def _numeric(self, node: Node) -> Recipes:
        if node.kind == "call" and node.value == "poly":
            return orthogonal_powers(node, self._frame)
        return {str(node): arithmetic(node, self._frame)}

    def _width(self, name: str, node: Node) -> int:
        if name in self.levels:
            return self.levels[name].width
        return int(node.parts[1].value) if node.kind == "call" and node.value == "poly" else 1

    def widths(self, terms: Sum) -> dict[str, int]:
        """Count each term's columns, without making their recipes."""
        return {
            name_of_term(term): prod(self._width(x, term[x]) - (x in contrasted) for x in term)
            for term, contrasted in zip(terms.terms, self._contrasted(terms), strict=True)
        }

    def labels(self, node: Node) -> Step:
        """Return the recipe of a factor's labels."""
        return Step.column(next(names_in(node)).value)

    def _indicators(self, name: str, node: Node, is_contrasted: bool) -> Recipes:
        column = self.levels[name]
        levels = column.levels or ()
        source = (self.labels(node),)
        return {
            f"{column.name}={level}": Step("level", source, column.shares, (*levels, level))
            for place, level in enumerate(levels)
            if not (is_contrasted and place == column.first)
        }

    def columns(self, terms: Sum) -> Iterator[tuple[Product, Recipes]]:
        """Give each term its columns. As in R, the levels of its first factor change fastest."""
        for term, contrasted in zip(terms.terms, self._contrasted(terms), strict=True):
            parts = [
                self._indicators(name, node, name in contrasted)
                if name in self.levels
                else self._numeric(node)
                for name, node in term.items()
            ]
            recipes = {}
            for backwards in product(*(part.items() for part in reversed(parts))):
                names, steps = zip(*reversed(backwards), strict=True)
                recipes[":".join(names)] = balanced("*", list(steps))
            yield term, recipes


def _labels(term: RandomTerm) -> Step:
    steps = tuple(map(Step.column, term.labels))
    return Step("labels", steps) if len(steps) > 1 else steps[0]


def _check_size(terms: ParsedFormula, factors: _Factors, frame: pd.DataFrame) -> None:
    """Refuse a formula past the limits, before any of its columns is built."""
    sums = [terms.fixed, *(bar.slopes for each in terms.random for bar in each.bars)]
    widths: dict[str, int] = {}
    for each in sums:
        widths = factors.widths(each) | widths
    for name, width in widths.items():
        if name not in factors.levels and width > MOST_WEIGHTS:
            raise InputError(f"{quoted(name)} needs over {MOST_WEIGHTS:,} weights.")
    widths |= {name: column.width for name, column in factors.levels.items() if name in widths}
    task = terms.task or ""
    tasks = len(factorise(_labels(terms.random[0]).values(frame, task))[1]) if task else 1
    check_size(len(frame), tasks, widths, task)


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


def _grouping(term: RandomTerm, factors: _Factors) -> GroupingColumns:
    bars = []
    for bar in term.bars:
        columns = {x: step for _, each in factors.columns(bar.slopes) for x, step in each.items()}
        bars.append(BarColumns(bar.slopes.has_intercept, columns, str(bar.node)))
    return GroupingColumns(_labels(term), _merged(term.name, bars))


def model_columns(terms: ParsedFormula, frame: pd.DataFrame) -> ModelColumns:
    """Make the recipes of a formula's columns, with the levels and constants of these rows."""
    factors = _Factors(terms, frame)
    _check_size(terms, factors, frame)
    fixed: Recipes = {}
    features: Recipes = {}
    feature_of: dict[str, str] = {}
    labelled = []
    for term, recipes in factors.columns(terms.fixed):
        for name in fixed.keys() & recipes.keys():
            raise InputError(f"Two of the formula's columns would be called {quoted(name)}.")
        fixed |= recipes
        if len(term) == 1 and (name := name_of_term(term)) in factors.levels:
            feature = factors.levels[name].name
            features[feature] = factors.labels(term[name])
            feature_of |= dict.fromkeys(recipes, feature)
            labelled.append(feature)
        else:
            features |= recipes
            feature_of |= {name: name for name in recipes}
    groupings = {each.name: _grouping(each, factors) for each in terms.random}
    has_intercept = terms.fixed.has_intercept
    return ModelColumns(has_intercept, fixed, features, feature_of, tuple(labelled), groupings)
