"""What each feature does, in a sentence."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from taskgrove._answers.effects import UPPER, Contrasts, effect_table
from taskgrove._answers.groups import group_means
from taskgrove._answers.terms import bent_features
from taskgrove._answers.variation import parameter_table, variation_table
from taskgrove._core import listing, quoted, written_out
from taskgrove._state import Record

_TITLES = {
    "offset": "Offset",
    "exposure": "Exposure",
    "trials": "Trials",
    "sample_weight": "Weights",
    "se": "Known standard errors",
}
_MOST_GROUPS = 6
_SLIGHT = 0.25  # an sd among tasks, beside the effect


def leading_terms(record: Record, table: pd.DataFrame, most: int) -> pd.DataFrame:
    """The rows of `effect_table` for the features that matter most, in their own order."""
    sizes = (np.hypot(table["mean"], table["between"]) * Contrasts.of(record).steps)[1:]
    return table.iloc[1 + np.sort(np.argsort(-sizes.to_numpy(), kind="stable")[:most])]


def _changes(record: Record) -> dict[str, str]:
    """For each weight of a feature, the change that it is the effect of."""
    schema = record.schema
    names = schema.weight_names
    found = {}
    for column, places in zip(schema.columns, schema.column_places().values(), strict=True):
        if column.levels is None:
            found[names[places[0]]] = f"One more of {quoted(column.name)}"
            continue
        first = quoted(column.levels[column.first])
        for place, level in zip(places, column.levels, strict=True):
            found[names[place]] = f"{quoted(column.name)} at {quoted(level)}, against {first},"
    return found


def _overall(record: Record, change: str, row: pd.Series) -> str:
    target = record.schema.target
    likelihood = record.likelihood
    mean, lower, upper = (row[name] for name in ("mean", "lower", "upper"))
    unit = f" in {record.unit}" if record.unit else ""
    outcome = quoted(target.name if target.positive is None else f"{target.name}={target.positive}")
    outcome = "the targets" if target.outcomes else outcome
    interval = f"90% interval {written_out(lower)} to {written_out(upper)}"
    size = f"{written_out(mean)}{unit} ({interval})"
    if lower <= 0 <= upper:
        return f"{change} has no clear overall effect on {outcome}: {size}."
    if likelihood.ratio_name is not None:
        article = "an" if likelihood.ratio_name[0] in "aeiou" else "a"
        size += f", {article} {likelihood.ratio_name} of {written_out(row.iloc[-3])}"
    return f"{change} changes {outcome} by {'+' * int(mean > 0)}{size}."


def _among_tasks(row: pd.Series, groups: np.ndarray | None) -> str:
    mean, between = row["mean"], row["between"]
    if not between > 0:
        return "It is the same in every task."
    if between < _SLIGHT * abs(mean) and (groups is None or np.ptp(groups) < _SLIGHT * abs(mean)):
        return f"It is much the same in every task (sd {written_out(between, 2)})."
    if groups is None:
        low, high = (written_out(mean + side * ndtri(UPPER) * between, 2) for side in (-1, 1))
        return f"Tasks differ by {written_out(between, 2)} (sd), so most lie from {low} to {high}."
    each = [f"{written_out(x, 2)} in group {n}" for n, x in enumerate(groups[:_MOST_GROUPS], 1)]
    return f"Tasks differ by {written_out(between, 2)} (sd): it is {', '.join(each)}."


def on_effects(record: Record, most: int) -> list[str]:
    table = effect_table(record)
    changes = _changes(record)
    groups = group_means(record)
    bent = bent_features(record)
    lines = []
    for term, row in leading_terms(record, table, most).iterrows():
        bends = " That is its average slope, since it bends: see its curve." * (term in bent)
        lines.append(
            f"{_overall(record, changes[term], row)} {_among_tasks(row, groups.get(term))}{bends}"
        )
    if len(table) - 1 > most:
        lines.append(f"These matter most, of {len(table) - 1:,} terms.")
    return [*lines, _on_variation(record)]


def _on_variation(record: Record) -> str:
    likelihood = record.likelihood
    *sources, (_, noise) = variation_table(record).iterrows()
    unit = f", in {record.unit}" if record.unit else ""
    parts = [
        f"by {quoted(name)} with an sd of {written_out(row['sd'])} "
        f"({row['share']:.0%} of the variance)"
        for name, row in sources
    ]
    rest = f", and the noise has an sd of {written_out(noise['sd'])}" * likelihood.has_noise
    return f"At the average row{unit}, the level differs {', '.join(parts)}{rest}."


def on_target(record: Record) -> list[str]:
    """What a reader needs of the likelihood and the extras, beyond their names."""
    target = record.schema.target
    likelihood = record.likelihood
    lines = [f"{_TITLES[role]}: {quoted(name)}" for role, name in target.extras.columns.items()]
    if target.outcomes:
        lines.append(f"Targets: {listing(target.outcomes, 12)}")
    values = parameter_table(record)
    if len(values):
        shown = [f"{quoted(name)} {written_out(x)}" for name, x in values.items()]
        each = ", ".join(shown) if target.ratings else written_out(values.iloc[0])
        lines.append(f"{likelihood.parameter_title}: {each}")
    return lines
