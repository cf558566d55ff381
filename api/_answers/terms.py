"""A fit's groupings and curves, in the user's labels and units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from taskgrove._core import InputError, quoted, suggestion
from taskgrove._state import Record
from taskgrove.inference._base import Terms

_POINTS = 101  # on a curve
_CLEAR = 3.0  # sds, by which a curve must leave its line at some knot


def _place(name: object, known: Sequence[str], noun: str, option: str) -> int:
    if str(name) in known:
        return known.index(str(name))
    hint = suggestion(str(name), known) if known else f"It has none: make the Tasks with {option}."
    raise InputError(f"This fit has no {noun} {quoted(name)}. {hint}")


def _terms(record: Record) -> Terms:
    assert record.posterior.terms is not None
    return record.posterior.terms


def level_table(record: Record, name: object) -> pd.DataFrame:
    groupings = record.schema.structure.groupings
    if str(name) == record.schema.task_column:
        raise InputError(f"{quoted(name)} is the task column, whose effects are in fit.weights.")
    place = _place(name, [each.name for each in groupings], "grouping", "groupings=")
    span = record.layout.grouping_spans()[place]
    terms = _terms(record)
    columns = {"mean": terms.means.mean(0)[span], "sd": terms.sds()[span]}
    index = pd.Index(groupings[place].levels, name=groupings[place].name)
    return record.scaling.target_unit * pd.DataFrame(columns, index)


def curve_table(record: Record, name: object, prob: float = 0.9) -> pd.DataFrame:
    """The average task's line, plus the curve, over the range of the training rows."""
    number = _place(name, record.schema.structure.smooth, "curve in", "smooth=")
    (place,) = record.schema.weight_places([str(name)])
    scaling = record.scaling
    spline = scaling.splines[number]
    span = record.layout.curve_spans()[number]
    x = np.linspace(spline.knots[0], spline.knots[-1], _POINTS)

    def along(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return weights[..., :1] + weights[..., [place]] * x + terms[..., span] @ spline.basis(x).T

    mean = along(record.mean_weights.mean(0), _terms(record).means.mean(0))
    half = ndtri((1 + prob) / 2) * along(
        record.draws["weights"].mean(1), record.draws["terms"]
    ).std(0)
    columns = {"mean": mean, "lower": mean - half, "upper": mean + half}
    table = pd.DataFrame({key: scaling.user_predictors(values) for key, values in columns.items()})
    table.insert(0, "x", scaling.centre[place - 1] + scaling.unit[place - 1] * x)
    return table


def bend_table(record: Record) -> pd.DataFrame:
    """How far each curve is from its line at each of its knots, with the sd of that."""
    terms = _terms(record)
    scaling = record.scaling
    schema = record.schema
    names = schema.structure.smooth
    each = names, schema.weight_places(names), scaling.splines, record.layout.curve_spans()
    parts = {}
    for name, place, spline, span in zip(*each, strict=True):
        basis = spline.basis(spline.knots)
        means = terms.means[:, span] @ basis.T
        variance = means.var(0)
        if terms.spread is not None:
            variance += (basis @ terms.spread.covariance[span, span] * basis).sum(1)
        x = scaling.centre[place - 1] + scaling.unit[place - 1] * spline.knots
        parts[name] = pd.DataFrame({"mean": means.mean(0), "sd": np.sqrt(variance)}, x)
    return scaling.target_unit * pd.concat(parts)


def bent_features(record: Record) -> list[str]:
    """Those whose curve clearly leaves its line, the clearest first."""
    if not record.schema.structure.smooth:
        return []
    table = bend_table(record)
    clearness = (table["mean"] / table["sd"]).abs().groupby(level=0).max()
    return list(clearness[clearness > _CLEAR].sort_values(ascending=False).index)
