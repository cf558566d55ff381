"""The user's own columns: which ones the predictor reads, and the values that stand for each."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy.special import ndtri

from taskgrove._state import Input, Record
from taskgrove.datasets._columns import (
    Column,
    declared_order,
    factorise,
    parsed_numbers,
    positions,
)
from taskgrove.datasets._encoding import Schema, Step

_FEW_VALUES = 12  # up to which each of a column's numbers stands for itself
_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_OFFSETS = ("offset", "exposure")


def predictor_steps(schema: Schema) -> dict[str, Step]:
    """Return the `own_steps`, and then those of each further formula, under names of their own."""
    of_others = enumerate(map(own_steps, schema.others))
    return own_steps(schema) | {
        f"\0{k} {x}": step for k, each in of_others for x, step in each.items()
    }


def own_steps(schema: Schema) -> dict[str, Step]:
    """Return, by name, the recipe of each feature and of each column that a term reads."""
    recipes = {} if schema.formula is None else dict(schema.formula.recipes)
    names = [*(column.name for column in schema.columns), *schema.structure.covariates]
    return {name: recipes.get(name, Step.column(name)) for name in names}


def offset_steps(schema: Schema) -> dict[str, Step]:
    """Return, by role, the recipes of any offset and any exposure."""
    return {role: step for role, step in schema.extra_steps.items() if role in _OFFSETS}


def columns_read(steps: dict[str, Step]) -> list[str]:
    """List the user's columns that these recipes read, each once."""
    return list(dict.fromkeys(name for step in steps.values() for name in step.columns()))


def moving_columns(step: Step) -> Iterator[str]:
    """Yield the columns with which a recipe moves. In ave(), a group keeps its own value."""
    if step.kind == "column":
        yield step.words[0]
    for part in () if step.kind == "ave" else step.parts:
        yield from moving_columns(part)


def read_as_levels(schema: Schema) -> dict[str, tuple[str, ...]]:
    """Name the columns that some term reads as labels, each with the levels that it puts first."""
    steps = predictor_steps(schema)
    found = {name: x for other in schema.others for name, x in read_as_levels(other).items()}
    for column in schema.columns:
        if column.levels is not None and steps[column.name].kind == "column":
            found[steps[column.name].words[0]] = (column.levels[column.first],)
    for step in (inner for each in steps.values() for inner in each.walk()):
        if step.kind in ("level", "score", "relabel") and step.parts[0].kind == "column":
            order = step.words[: len(step.words) // 2] if step.kind == "relabel" else ()
            name = step.parts[0].words[0]
            found[name] = order or found.get(name, ())
    return dict.fromkeys(schema.formula.labels if schema.formula else (), ()) | found


def _as_held(labels: tuple[str, ...], values: pd.Series) -> tuple[Any, ...]:
    """Give labels the type that their column has, which a comparison in a formula may need."""
    kind = types.infer_dtype(values)
    if kind == "boolean":
        return tuple(text == "True" for text in labels)
    if kind in ("integer", "floating"):
        return tuple(int(text) if text.lstrip("-").isdecimal() else float(text) for text in labels)
    return labels


def _of_levels(values: pd.Series, weights: np.ndarray, firsts: tuple[str, ...]) -> Input:
    """Order the levels as a category does, unless it is merely sorted, with the reference first."""
    codes, labels = factorise(values)
    order = list(range(len(labels)))
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = values.dtype.categories
        if values.dtype.ordered or not categories.equals(pd.Categorical(categories).categories):
            order = [place for place in positions(declared_order(values), labels) if place >= 0]
    ranks = {text: rank for rank, text in enumerate(firsts)}
    order.sort(key=lambda place: ranks.get(labels[place], len(ranks)))
    shares = np.bincount(codes, weights)[order] / weights.sum()
    held = _as_held(tuple(labels[place] for place in order), values)
    return Input(str(values.name), held, tuple(shares.tolist()), is_levels=True)


def _rounded(quantiles: np.ndarray) -> tuple[float, ...]:
    """Round each quantile to a small part of the gap to its neighbour, and keep it in range."""
    distinct = np.unique(quantiles)
    gaps = np.diff(distinct, prepend=-np.inf), np.diff(distinct, append=np.inf)
    found = []
    for value, gap in zip(distinct.tolist(), np.minimum(*gaps), strict=True):
        size = min(gap, abs(value) or gap)  # so that a small positive number stays positive
        found.append(round(value, 1 - math.floor(math.log10(size))) if size < np.inf else value)
    return tuple(dict.fromkeys(found))


def _of_numbers(name: str, amounts: np.ndarray, weights: np.ndarray) -> Input:
    order = np.argsort(amounts)
    ordered = amounts[order]
    below = np.cumsum(weights[order]) / weights.sum()
    is_last = np.append(ordered[1:] != ordered[:-1], True)
    mean = float(np.average(amounts, weights=weights))
    reach = float(np.abs(amounts - mean).max()) or 1.0  # so that no square overflows
    sd = reach * math.sqrt(np.average(np.square((amounts - mean) / reach), weights=weights))
    if is_last.sum() <= _FEW_VALUES:
        shares = np.diff(below[is_last], prepend=0)
        return Input(
            name, tuple(ordered[is_last].tolist()), tuple(shares.tolist()), False, mean, sd
        )
    quantiles = ordered[np.searchsorted(below, _QUANTILES)]
    if not np.ptp(quantiles):  # nearly every row has one value
        quantiles = ordered[[0, -1]]
    return Input(name, _rounded(quantiles), (), False, mean, sd)


def input_of(values: pd.Series, weights: np.ndarray, levelled: dict[str, tuple[str, ...]]) -> Input:
    """Describe a column of the training rows. `levelled` is what `read_as_levels` gave."""
    name = str(values.name)
    if name not in levelled and types.infer_dtype(values) != "boolean":
        amounts = parsed_numbers(values)
        if np.isfinite(amounts).all():
            return _of_numbers(name, amounts, weights)
    return _of_levels(values, weights, levelled.get(name, ()))


def _of_feature(name: str, column: Column, centre: float, unit: float) -> Input:
    if column.levels is not None:
        order = sorted(range(column.width), key=lambda place: place != column.first)
        levels, shares = zip(*((column.levels[j], column.shares[j]) for j in order), strict=True)
        return Input(name, levels, shares, is_levels=True)
    if unit == 0.5 and 0 < centre < 1:  # the unit of a column of 0 and 1
        sd = math.sqrt(centre * (1 - centre))
        return Input(name, (0.0, 1.0), (1 - centre, centre), False, centre, sd)
    return Input(name, _rounded(centre + unit * ndtri(_QUANTILES[1:-1])), (), False, centre, unit)


def _plain_features(record: Record) -> dict[str, Input]:
    schema = record.schema
    steps = predictor_steps(schema)
    found = {}
    for column, places in zip(schema.columns, schema.column_places().values(), strict=True):
        if steps[column.name].kind == "column":
            (name,) = steps[column.name].columns()
            found[name] = _of_feature(name, column, *record.scaling.scale_at(places[0]))
    return found


def levelled_features(record: Record) -> dict[str, Input]:
    """Describe the columns of labels that are features as they stand, from what the fit keeps."""
    return {name: each for name, each in _plain_features(record).items() if each.is_levels}


def inputs_of_features(record: Record) -> dict[str, Input] | None:
    """Describe the columns from the features' means and sds, if each column is itself a feature."""
    found = _plain_features(record)
    names = columns_read(predictor_steps(record.schema) | offset_steps(record.schema))
    return {name: found[name] for name in names} if found.keys() >= set(names) else None
