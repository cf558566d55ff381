"""The task's bars and the fixed part of a formula, as features of a table."""

from collections.abc import Collection
from typing import NamedTuple

from taskgrove.datasets._encoding import Coding, Span
from taskgrove.datasets._formulas.matrices import ModelColumns
from taskgrove.datasets._formulas.values import Recipes
from taskgrove.datasets._formulas.variables import cells_among, feature_of


class TaskFeatures(NamedTuple):
    """The features of the fixed part, and then those that only the task's bars have."""

    recipes: Recipes
    factors: tuple[str, ...]  # the features that are labels
    coding: Coding


def _span(has_intercept: bool, columns: Recipes, split: Collection[str]) -> Span:
    features = {name: feature_of(name, step, split) for name, step in columns.items()}
    cells = [] if has_intercept else [features[name] for name in cells_among(columns)]
    return Span(tuple(dict.fromkeys(features.values())), has_intercept, tuple(dict.fromkeys(cells)))


def task_features(model: ModelColumns) -> TaskFeatures:
    """Gather the features of a formula's table, and say which stand where."""
    bars = next(iter(model.groupings.values())).bars if model.groupings else ()
    recipes = dict(model.features)
    factors = list(model.factors)
    for name, step in (pair for bar in bars for pair in bar.columns.items()):
        feature = feature_of(name, step, model.split)
        if feature not in recipes:
            recipes[feature] = step if feature == name else step.parts[0]
            factors += [] if feature == name else [feature]
    spans = tuple(_span(bar.has_intercept, bar.columns, model.split) for bar in bars)
    coding = Coding(_span(model.has_intercept, model.fixed, model.split), spans)
    return TaskFeatures(recipes, tuple(factors), coding)
