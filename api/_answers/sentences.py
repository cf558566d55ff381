"""Sentences on a fit's target and its variation, and the terms that matter most."""

import numpy as np
import pandas as pd

from taskgrove._core import listing, quoted, written_out
from taskgrove._estimates import (
    Contrasts,
    on_autocorrelation,
    on_parts,
    parameter_table,
    variation_table,
)
from taskgrove._state import Record
from taskgrove.models._zoo import Pooled

_TITLES = {
    "offset": "Offset",
    "exposure": "Exposure",
    "trials": "Trials",
    "sample_weight": "Weights",
    "se": "Known standard errors",
    "censored": "Censoring",
}


def leading_terms(record: Record, table: pd.DataFrame, most: int) -> pd.DataFrame:
    """The rows of `effect_table` for the features that matter most, in their own order."""
    contrasts = Contrasts.of(record)
    sizes = np.hypot(table["mean"], table["between"]).to_numpy() * contrasts.steps
    order = np.argsort(-sizes, kind="stable")
    return table.iloc[np.sort(order[contrasts.are_slopes[order]][:most])]


def on_variation(record: Record) -> list[str]:
    """Say how far the level differs by task and by grouping, if there are any."""
    if not record.schema.has_tasks:
        return []
    likelihood = record.likelihood
    *sources, (_, noise) = variation_table(record).iterrows()
    formula = record.schema.formula
    unit = f", in {record.unit}" if record.unit else ""
    if not unit and formula is not None and formula.response is not None:
        unit = f", in {quoted(record.schema.target.name)}"
    parts = [
        f"by {quoted(name)} with an sd of {written_out(row['sd'])} "
        f"({row['share']:.0%} of the variance)"
        for name, row in sources
    ]
    if isinstance(record.model, Pooled):
        parts[0] = f"by {quoted(sources[0][0])} not at all, as the model assumes"
    rest = f", and the noise has an sd of {written_out(noise['sd'])}" * likelihood.has_noise
    return [f"At the average row{unit}, the level differs {', '.join(parts)}{rest}."]


def on_target(record: Record) -> list[str]:
    """Say what the table was taken to be, and what a reader needs of the likelihood and extras."""
    target = record.schema.target
    likelihood = record.likelihood
    lines = [*on_parts(record), *target.choices]
    lines += [f"{_TITLES[role]}: {quoted(name)}" for role, name in target.extras.columns.items()]
    if target.outcomes:
        lines.append(f"Targets: {listing(target.outcomes, 12)}")
    values = parameter_table(record)
    if len(values):
        shown = [f"{quoted(name)} {written_out(x)}" for name, x in values.items()]
        each = (
            ", ".join(shown) if target.ratings or len(values) > 1 else written_out(values.iloc[0])
        )
        lines.append(f"{likelihood.parameter_title}: {each}")
    return lines + on_autocorrelation(record)
