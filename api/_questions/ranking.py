"""Which of the user's columns move the target most."""

from dataclasses import replace

import numpy as np
import pandas as pd

from taskgrove._questions.inputs import columns_read, moving_columns, predictor_steps
from taskgrove._questions.inquiry import Inquiry
from taskgrove.datasets._encoding import Schema
from taskgrove.inference._predict import dense_columns

_ROWS = 1000  # that are shuffled
_MOST_SHUFFLED = 40  # columns


def columns_by_term(schema: Schema) -> list[set[str]]:
    """List the user's columns with which each feature moves, each smooth term, and then those
    of any further formulas."""
    reads = {name: set(moving_columns(step)) for name, step in predictor_steps(schema).items()}
    found = [reads[column.name] for column in schema.columns]
    smooths = schema.structure.smooths
    found += [set().union(*(reads[name] for name in term.variables)) for term in smooths]
    return found + [columns for other in schema.others for columns in columns_by_term(other)]


def heaviest_columns(inquiry: Inquiry, most: int) -> list[str]:
    """Name the columns that vary, in their order. Of too many, keep curves and large weights."""
    record = inquiry.record
    squares = np.square(record.effects).mean(0)
    sizes = [squares[places].sum() for places in record.schema.column_places().values()]
    sizes += [np.inf] * len(record.schema.structure.smooths)
    sizes += [0.0 for other in record.schema.others for _ in columns_by_term(other)]
    totals: dict[str, float] = {}
    for columns, size in zip(columns_by_term(record.schema), sizes, strict=True):
        totals |= {name: totals.get(name, 0.0) + size for name in columns}
    names = [name for name in columns_read(predictor_steps(record.schema)) if name in totals]
    names = [name for name in names if len(inquiry.inputs[name].values) > 1]
    kept = set(sorted(names, key=lambda name: -totals[name])[:most])
    return [name for name in names if name in kept]


def _sample(inquiry: Inquiry) -> pd.DataFrame:
    """Return some training rows, or else rows that take each column's values at random."""
    if inquiry.has_rows:
        return inquiry.rows.thinned(_ROWS).frame
    rng = np.random.default_rng(0)
    drawn = (
        (x, rng.choice(len(x.values), _ROWS, p=x.shares or None)) for x in inquiry.inputs.values()
    )
    return pd.DataFrame({x.name: x.column(np.array(x.values)[at]) for x, at in drawn}, range(_ROWS))


def ranked_columns(inquiry: Inquiry) -> list[str]:
    """Rank the columns by the mean square by which shuffling each one moves a task's predictor.

    That counts a curve, an interaction, and a slope that only differs by task.
    """
    frame = _sample(inquiry)
    population = inquiry.record.population
    order = np.random.default_rng(0).permutation(len(frame))
    before = inquiry.design(frame)
    sizes = {}
    for name in heaviest_columns(inquiry, _MOST_SHUFFLED):
        after = inquiry.design(frame.assign(**{name: frame[name].array[order]}))
        fixed = (dense_columns(after) - dense_columns(before)) @ population.coefficients
        of_levels = after.block.level_columns - before.block.level_columns
        moved = replace(after, X=after.X - before.X, level_columns=of_levels)
        sizes[name] = np.mean(fixed**2 + population.spreads(moved).sum(1))
    return sorted(sizes, key=lambda name: -sizes[name])
