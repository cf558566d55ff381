"""The task's bars and the fixed part of a formula, as features of a table."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from math import prod
from typing import NamedTuple

from taskgrove.datasets._encoding import Coding, Span, Step
from taskgrove.datasets._formulas.matrices import BarColumns, ModelColumns
from taskgrove.datasets._formulas.values import Recipes


class TaskFeatures(NamedTuple):
    """The features of the fixed part, and then those that only the task's bars have."""

    recipes: Recipes
    factors: tuple[str, ...]  # the features that are labels
    coding: Coding
    terms: dict[str, tuple[str, ...]]  # for each fixed term, its features


def feature_of(name: str, step: Step, split: Collection[str] = ()) -> str:
    """Name the feature that holds a column. A factor holds all its levels', unless it is split."""
    factor = name.removesuffix(f"={step.words[-1]}") if step.kind == "level" else name
    return name if factor in split else factor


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


def _split_factors(bar: BarColumns) -> Iterator[str]:
    """Name the factors of which a bar has only some levels, as each of diag(f | g) has one."""
    levels = {name: step for name, step in bar.columns.items() if step.kind == "level"}
    counts = Counter(feature_of(name, step) for name, step in levels.items())
    has_constant = bar.has_intercept or bool(_cells(bar.columns))
    for name, step in levels.items():
        if counts[feature_of(name, step)] + has_constant < len(step.words[:-1]):
            yield feature_of(name, step)


def _span(has_intercept: bool, columns: Recipes, split: Collection[str]) -> Span:
    features = {name: feature_of(name, step, split) for name, step in columns.items()}
    cells = [] if has_intercept else [features[name] for name in _cells(columns)]
    return Span(tuple(dict.fromkeys(features.values())), has_intercept, tuple(dict.fromkeys(cells)))


def task_features(model: ModelColumns) -> TaskFeatures:
    """Gather the features of a formula's table, and say which stand where."""
    bars = next(iter(model.groupings.values())).bars if model.groupings else ()
    split = {name for bar in bars for name in _split_factors(bar)}
    recipes: Recipes = {}
    factors = []
    held: dict[str, list[str]] = defaultdict(list)  # the fixed columns of each factor
    for name, feature in model.feature_of.items():
        held[feature].append(name)
    for feature, step in model.features.items():
        if feature in split:
            recipes |= {name: model.fixed[name] for name in held[feature]}
        else:
            recipes[feature] = step
            factors += [feature] if feature in model.factors else []
    for name, step in (pair for bar in bars for pair in bar.columns.items()):
        feature = feature_of(name, step, split)
        if feature not in recipes:
            recipes[feature] = step if feature == name else step.parts[0]
            factors += [] if feature == name else [feature]

    spans = tuple(_span(bar.has_intercept, bar.columns, split) for bar in bars)
    coding = Coding(_span(model.has_intercept, model.fixed, split), spans)
    terms = {
        term: tuple(name for x in features for name in (held[x] if x in split else [x]))
        for term, features in model.terms.items()
    }
    return TaskFeatures(recipes, tuple(factors), coding, terms)
