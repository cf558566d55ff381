"""A fit's groupings and curves, in the user's labels and units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted, suggestion
from taskgrove._state import Record
from taskgrove.inference._base import Loadings

_CLEAR = 3.0  # sds, by which a curve must leave its line at some knot


def _place(name: object, known: Sequence[str], noun: str, option: str) -> int:
    if str(name) in known:
        return known.index(str(name))
    hint = suggestion(str(name), known) if known else f"It has none: make the Tasks with {option}."
    raise InputError(f"This fit has no {noun} {quoted(name)}. {hint}")


def level_table(record: Record, name: object) -> pd.DataFrame:
    groupings = record.schema.structure.groupings
    if str(name) == record.schema.task_column:
        raise InputError(f"{quoted(name)} is the task column, whose effects are in fit.weights.")
    place = _place(name, [each.name for each in groupings], "grouping", "groupings=")
    span = record.layout.grouping_spans()[place]
    levels = record.posterior.linear(Loadings.of_levels(record.without_rows(), span))
    columns = {"mean": levels.mean, "sd": levels.sd}
    index = pd.Index(groupings[place].levels, name=groupings[place].name)
    return record.scaling.target_unit * pd.DataFrame(columns, index)


def _curve_loadings(record: Record, number: int, place: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean training row with the feature set to each point of the curve's grid, as its
    standardised features and its terms' columns. Whatever does not move with it averages zero."""
    spline = record.scaling.splines[number]
    size = len(record.schema.weight_names)
    grid = spline.grid
    rows = np.zeros((len(grid), size + record.layout.term_count))
    if spline.companions is not None:
        rows[:, spline.companions.places] = spline.companions.values
    features, terms = np.split(rows, [size], 1)
    features[:, 0] = 1
    features[:, place] = grid
    terms[:, record.layout.curve_spans()[number]] = spline.basis(grid)
    return features, terms


def curve_table(record: Record, name: object, prob: float = 0.9) -> pd.DataFrame:
    """Tabulate the average task's predictor along a feature, over the training rows' range."""
    number = _place(name, record.schema.structure.smooth, "curve in", "smooth=")
    (place,) = record.schema.weight_places([str(name)])
    scaling = record.scaling
    features, on_terms = _curve_loadings(record, number, place)
    found = record.population.estimate(scaling.mixed(features), on_terms)
    lower, upper = found.interval(prob)
    columns = {"mean": found.mean, "lower": lower, "upper": upper}
    table = pd.DataFrame({key: scaling.user_predictors(values) for key, values in columns.items()})
    table.insert(0, "x", scaling.centre[place - 1] + scaling.unit[place - 1] * features[:, place])
    return table


def bend_table(record: Record) -> pd.DataFrame:
    """Tabulate how far each curve is from its line at each of its knots, with the sd of that."""
    scaling = record.scaling
    schema = record.schema
    layout = record.layout
    names = schema.structure.smooth
    each = names, schema.weight_places(names), scaling.splines, layout.curve_spans()
    parts = {}
    for name, place, spline, span in zip(*each, strict=True):
        on_terms = np.zeros((len(spline.knots), layout.term_count))
        on_terms[:, span] = spline.basis(spline.knots)
        found = record.population.estimate(
            np.zeros((len(on_terms), len(schema.weight_names))), on_terms
        )
        x = scaling.centre[place - 1] + scaling.unit[place - 1] * spline.knots
        parts[name] = pd.DataFrame({"mean": found.mean, "sd": found.sd}, x)
    return scaling.target_unit * pd.concat(parts)


def bent_features(record: Record) -> list[str]:
    """Those whose curve clearly leaves its line, the clearest first."""
    if not record.schema.structure.smooth:
        return []
    table = bend_table(record)
    clearness = (table["mean"] / table["sd"]).abs().groupby(level=0).max()
    return list(clearness[clearness > _CLEAR].sort_values(ascending=False).index)
