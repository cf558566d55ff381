"""How a formula's other columns move with a curve's variable, on average over the training rows.

A fit keeps those averages, so that its curve is the mean of its own predictions without the rows.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from taskgrove.datasets._encoding import Companions, Rows, Scaling, Schema, Step
from taskgrove.datasets._terms import Curve

_MOST_ROWS = 2000  # that are averaged at each point, where a column is no plain product
_SET = "\0set"  # the name of a column that no table has, which holds the curve's feature


def _replaced(step: Step, old: Step) -> Step:
    """Return the recipe with the column `_SET` wherever it had `old`. Levels stay as they are."""
    if step == old:
        return Step.column(_SET)
    if step.kind == "level":
        return step
    return step._replace(parts=tuple(_replaced(part, old) for part in step.parts))


def _settings(feature: Step, grid: np.ndarray, inputs: pd.DataFrame) -> tuple[Step, np.ndarray]:
    """Return what to set, and to which values, so that the feature runs along its grid.

    That is the column behind it where it can be undone, as log(x) can, and else the feature itself.
    """
    names = set(feature.columns())
    if feature.kind == "column" or len(names) > 1:
        return feature, grid
    source = Step.column(*names)
    distinct = np.unique(source.amounts(inputs))
    places = np.linspace(0, len(distinct) - 1, 20_001)
    raw = np.interp(places, np.arange(len(distinct)), distinct)
    made = _replaced(feature, source).amounts(pd.DataFrame({_SET: raw}))
    sign = np.sign(made[-1] - made[0])
    if not (sign * np.diff(made) > 0).all():
        return feature, grid
    return source, np.interp(sign * grid, sign * made, raw)


def _mean_of_product(
    step: Step, values: np.ndarray, inputs: pd.DataFrame, weights: np.ndarray
) -> np.ndarray | None:
    """Average f(set column) · g(other columns) over all rows. None if the recipe is not that."""
    along = np.ones(len(values))
    across = np.ones(len(inputs))
    for factor in step.factors():
        names = set(factor.columns())
        if _SET not in names:
            across = across * factor.amounts(inputs)
        elif len(names) == 1:
            along = along * factor.amounts(pd.DataFrame({_SET: values}))
        else:
            return None
    return along * np.average(across, weights=weights)


def _on_rows(
    step: Step, values: np.ndarray, inputs: pd.DataFrame, weights: np.ndarray
) -> tuple[Iterator[np.ndarray], np.ndarray]:
    """Return the recipe's amounts in some rows, at each value in turn, and those rows' shares."""
    chosen = np.random.default_rng(0).permutation(len(inputs))[:_MOST_ROWS]
    rows = inputs.iloc[chosen][list(set(step.columns()) - {_SET})]
    amounts = (step.amounts(rows.assign(**{_SET: value})) for value in values)
    return amounts, weights[chosen] / weights[chosen].sum()


def _companions(
    curve: Curve, scaling: Scaling, schema: Schema, inputs: pd.DataFrame, weights: np.ndarray
) -> Companions | None:
    assert schema.formula is not None
    recipes = dict(schema.formula.recipes)
    (variable,) = curve.variables
    source, values = _settings(recipes[variable], curve.grid, inputs)
    moving = {name: _replaced(step, source) for name, step in recipes.items() if name != variable}
    moving = {name: step for name, step in moving.items() if _SET in step.columns()}

    found: dict[int, np.ndarray] = {}
    for column, places in zip(schema.columns, schema.column_places().values(), strict=True):
        if column.levels is not None or column.name not in moving:
            continue
        means = _mean_of_product(moving[column.name], values, inputs, weights)
        if means is None:
            amounts, shares = _on_rows(moving[column.name], values, inputs, weights)
            means = np.array([shares @ each for each in amounts])
        centre, unit = scaling.scale_at(places[0])
        found[places[0]] = (means - centre) / unit
    for other, span in scaling.spans(schema).items():
        if isinstance(other, Curve) and other.variables[0] in moving:
            amounts, shares = _on_rows(moving[other.variables[0]], values, inputs, weights)
            means = np.array([shares @ other.columns(each) for each in amounts])
            found |= enumerate(means.T, len(schema.weight_names) + span.start)
    if not found:
        return None
    # A point at which a column has no value, as 1 / x at 0, leaves that column at its mean.
    table = np.nan_to_num(np.column_stack([*found.values()]), posinf=0, neginf=0)
    return Companions(np.array([*found]), table)


def with_companions(
    scaling: Scaling, schema: Schema, rows: Rows, inputs: Callable[[], pd.DataFrame]
) -> Scaling:
    """Add the columns that move with each curve's variable.

    `inputs` gives the columns that the formula read for these rows, if they turn out to be needed.
    """
    if schema.formula is None:
        return scaling
    reads = {name: set(step.columns()) for name, step in schema.formula.recipes}
    weights = rows.labelled * (1.0 if rows.multiplicity is None else rows.multiplicity)
    counts = weights > 0
    companions = {}
    for curve in scaling.smooths:
        own = curve.variables[0]
        is_shared = any(reads[own] & columns for name, columns in reads.items() if name != own)
        if isinstance(curve, Curve) and is_shared:
            with np.errstate(all="ignore"):
                found = _companions(curve, scaling, schema, inputs()[counts], weights[counts])
            if found is not None:
                companions[curve.name] = found
    return scaling._replace(companions=companions)
