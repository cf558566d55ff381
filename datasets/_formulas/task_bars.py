"""The task's bars and the fixed part of a formula, as features of a table."""

from collections import defaultdict
from math import prod
from typing import NamedTuple

from taskgrove.datasets._encoding import Coding, Span, Step
from taskgrove.datasets._formulas.matrices import ModelColumns
from taskgrove.datasets._formulas.values import Recipes


class TaskFeatures(NamedTuple):
    """The features of the fixed part, and then those that only the task's bars have."""

    recipes: Recipes
    factors: tuple[str, ...]  # the features that are labels
    coding: Coding


def _feature_of(name: str, step: Step) -> str:
    """Name the feature that holds a column. A factor on its own holds all its levels' columns."""
    return name.removesuffix(f"={step.words[-1]}") if step.kind == "level" else name


def _cells(columns: Recipes) -> list[str]:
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


def _span(has_intercept: bool, columns: Recipes) -> Span:
    features = {name: _feature_of(name, step) for name, step in columns.items()}
    cells = [] if has_intercept else [features[name] for name in _cells(columns)]
    return Span(tuple(dict.fromkeys(features.values())), has_intercept, tuple(dict.fromkeys(cells)))


def task_features(model: ModelColumns) -> TaskFeatures:
    """Gather the features of a formula's table, and say which stand where."""
    bars = next(iter(model.groupings.values())).bars if model.groupings else ()
    recipes = dict(model.features)
    factors = list(model.factors)
    for name, step in (pair for bar in bars for pair in bar.columns.items()):
        feature = _feature_of(name, step)
        if feature not in recipes:
            recipes[feature] = step if feature == name else step.parts[0]
            factors += [] if feature == name else [feature]
    spans = tuple(_span(bar.has_intercept, bar.columns) for bar in bars)
    coding = Coding(_span(model.has_intercept, model.fixed), spans)
    return TaskFeatures(recipes, tuple(factors), coding)
