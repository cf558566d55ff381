"""The average task's predictor, with a feature or two set to given values in every training row."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from taskgrove._state import Record
from taskgrove.datasets._bases import Waves
from taskgrove.datasets._terms import INTERCEPT, SLOPES, Pair, TaskCurve
from taskgrove.inference._base import Estimate, Loadings, TermLoadings

_POINTS = 41
_MOST_TASKS = 40  # whose own curves are tabulated
_ENDS = np.array([0.02, 0.98])  # the quantiles of a feature between which it is shown
_SHOWN = np.array([0.1, 0.5, 0.9])  # and at which it is held, while another moves

Settings = Mapping[str, np.ndarray]  # by feature, its numbers or its levels' indicators


def mean_rows(record: Record, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean training row at each setting, as the model's columns and the terms' basis.

    An interaction averages 0 where just one of its two features is set.
    """
    schema, scaling = record.schema, record.scaling
    count = len(next(iter(settings.values())))
    features = np.zeros((count, len(schema.weight_names)))
    features[:, INTERCEPT] = 1
    for name, values in settings.items():
        places = np.array(schema.column_places()[name])
        own = places - SLOPES.start
        features[:, places] = (values.reshape(count, -1) - scaling.centre[own]) / scaling.unit[own]
    terms = np.zeros((count, record.layout.basis_width))
    spans = scaling.spans(schema)
    for term in (each for each in scaling.smooths if not each.is_by_task):
        given = [settings[name] for name in term.variables if name in settings]
        if len(given) == len(term.variables):
            terms[:, spans[term]] = term.columns(*given)
        elif not given:
            terms[:, spans[term]] = term.mean_columns
    return scaling.mixed(features), terms


def _banded(record: Record, found: Estimate, prob: float) -> dict[str, np.ndarray]:
    answers = map(record.scaling.user_predictors, (found.mean, *found.interval(prob)))
    return dict(zip(("mean", "lower", "upper"), answers, strict=True))


def line_table(
    record: Record, feature: str, ends: tuple[float, float], prob: float
) -> pd.DataFrame:
    """Tabulate the average task's predictor along a feature that has no curve."""
    x = np.linspace(*ends, _POINTS)
    features, terms = mean_rows(record, {feature: x})
    found = record.population.estimate(features, terms if terms.size else None)
    return pd.DataFrame({"x": x} | _banded(record, found, prob))


def rounded(value: float, reach: float) -> str:
    """Write a feature's value with the digits that tell a hundredth of its `reach`."""
    return f"{round(value, 1 - int(np.floor(np.log10(reach / 5)))):.10g}"


def _along(waves: Waves) -> np.ndarray:
    low, high = waves.quantiles(_ENDS)
    low, high = (low, high) if low < high else waves.knots[[0, -1]]
    return np.linspace(low, high, _POINTS)


def _points(record: Record, name: str, waves: Waves, *, is_held: bool) -> tuple[list, np.ndarray]:
    """Choose values of a feature. Returns them as they are shown, and as they are set."""
    if waves.has_levels:
        (levels,) = (each.levels for each in record.schema.columns if each.name == name)
        return list(levels or ()), np.eye(len(waves.means))
    values = waves.knots
    if is_held and len(values) > len(_SHOWN):
        usual = np.unique(waves.quantiles(_SHOWN))
        values = usual if len(usual) > 1 else values[[0, -1]]
    elif waves.can_bend and not is_held:
        values = _along(waves)
    return [rounded(x, np.ptp(waves.knots)) for x in values] if is_held else list(values), values


def pair_table(record: Record, pair: Pair, prob: float) -> pd.DataFrame:
    """Tabulate the predictor along a pair's first feature, at a few values of its second."""
    first, second = pair.sides
    x, along = _points(record, first, pair.waves[0], is_held=False)
    levels, held = _points(record, second, pair.waves[1], is_held=True)
    which, where = np.divmod(np.arange(len(x) * len(levels)), len(x))
    found = record.population.estimate(
        *mean_rows(record, {first: along[where], second: held[which]})
    )
    points = {"level": np.array(levels)[which], "x": np.array(x)[where]}
    return pd.DataFrame(points | _banded(record, found, prob))


def task_curve_table(record: Record, term: TaskCurve, prob: float) -> pd.DataFrame:
    """Tabulate each task's own predictor along a feature. Of many tasks, the largest are kept."""
    assert term.waves is not None
    tasks = np.sort(np.argsort(-np.array(record.row_counts), kind="stable")[:_MOST_TASKS])
    x = np.tile(_along(term.waves), len(tasks))
    task = tasks.repeat(_POINTS)
    features, basis = mean_rows(record, {term.along: x})
    span = record.scaling.spans(record.schema)[term]
    places = span.start + term.width * task[:, None] + np.arange(term.width)
    on_terms = TermLoadings(basis, places, term.columns(x))
    f = record.posterior.linear(Loadings(record.layout, task, features, on_terms))
    found = Estimate(f.mean, f.sd, np.full(len(x), np.inf))
    points = {"level": np.array(record.schema.tasks)[task], "x": x}
    return pd.DataFrame(points | _banded(record, found, prob))


def effects_across(table: pd.DataFrame) -> pd.Series:
    """Return, for each level of such a table, how far the mean moves between the two values of x
    across which the levels differ most."""
    means = table.pivot_table("mean", "x", "level", sort=False)
    apart = means.sub(means.mean(axis=1), axis=0)
    apart -= apart.mean()
    profile = np.linalg.svd(apart.to_numpy())[0][:, 0]
    start, end = sorted([profile.argmin(), profile.argmax()])
    return (means.iloc[end] - means.iloc[start]).rename((means.index[start], means.index[end]))
