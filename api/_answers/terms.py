"""A fit's groupings and curves, in the user's labels and units."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted, suggestion
from taskgrove._state import Record
from taskgrove.datasets._terms import INTERCEPT, Curve, Grouping, Term
from taskgrove.inference._base import Loadings

_Kind = TypeVar("_Kind", bound=Term)
_CLEAR = 3.0  # sds, by which a curve must leave its line at some knot


def _named(terms: Sequence[_Kind], name: object, noun: str, option: str) -> _Kind:
    known = {term.name: term for term in terms}
    if str(name) in known:
        return known[str(name)]
    hint = suggestion(str(name), known) if known else f"It has none: make the Tasks with {option}."
    raise InputError(f"This fit has no {noun} {quoted(name)}. {hint}")


def level_table(record: Record, name: object) -> pd.DataFrame:
    if str(name) == record.schema.task_column:
        raise InputError(f"{quoted(name)} is the task column, whose effects are in fit.weights.")
    grouping = _named(record.schema.structure.groupings, name, "grouping", Grouping.option)
    span = record.scaling.spans(record.schema)[grouping]
    places = np.arange(span.start, span.stop).reshape(len(grouping.levels), -1)
    first = record.scaling.level_basis(grouping)[0]
    levels = record.posterior.linear(Loadings.of_levels(record.without_rows(), places, first))
    columns = {"mean": levels.mean, "sd": levels.sd}
    index = pd.Index(grouping.levels, name=grouping.name)
    return record.scaling.target_unit * pd.DataFrame(columns, index)


def _curve_loadings(record: Record, curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean training row with a curve's variable set to each point of its grid, as its
    standardised features and its terms' columns. Whatever does not move with it averages zero."""
    size = len(record.schema.weight_names)
    rows = np.zeros((len(curve.grid), size + record.layout.basis_width))
    if companions := record.scaling.companions.get(curve.name):
        rows[:, companions.places] = companions.values
    features, terms = np.split(rows, [size], 1)
    features[:, INTERCEPT] = 1
    for place in record.schema.weight_places(curve.variables):
        centre, unit = record.scaling.scale_at(place)
        features[:, place] = (curve.grid - centre) / unit
    terms[:, record.scaling.spans(record.schema)[curve]] = curve.columns(curve.grid)
    return features, terms


def curve_table(record: Record, name: object, prob: float = 0.9) -> pd.DataFrame:
    """Tabulate the average task's predictor along a variable, over the training rows' range."""
    scaling = record.scaling
    curves = scaling.learned(record.schema).structure.curves
    curve = _named(curves, name, "curve in", Curve.option)
    features, on_terms = _curve_loadings(record, curve)
    found = record.population.estimate(scaling.mixed(features), on_terms)
    lower, upper = found.interval(prob)
    columns = {"mean": found.mean, "lower": lower, "upper": upper}
    table = pd.DataFrame({key: scaling.user_predictors(values) for key, values in columns.items()})
    table.insert(0, "x", curve.grid)
    return table


def bend_table(record: Record) -> pd.DataFrame:
    """Tabulate how far each curve is from its line at each of its knots, with the sd of that."""
    schema = record.schema
    parts = {}
    for curve, span in record.scaling.spans(schema).items():
        if isinstance(curve, Curve):
            on_terms = np.zeros((len(curve.knots), record.layout.basis_width))
            on_terms[:, span] = curve.columns(curve.knots)
            on_weights = np.zeros((len(on_terms), len(schema.weight_names)))
            found = record.population.estimate(on_weights, on_terms)
            parts[curve.name] = pd.DataFrame({"mean": found.mean, "sd": found.sd}, curve.knots)
    return record.scaling.target_unit * pd.concat(parts)


def bent_features(record: Record) -> list[str]:
    """Name the curves that clearly leave their lines, the clearest first."""
    if not record.schema.structure.smooth:
        return []
    table = bend_table(record)
    clearness = (table["mean"] / table["sd"]).abs().groupby(level=0).max()
    return list(clearness[clearness > _CLEAR].sort_values(ascending=False).index)
