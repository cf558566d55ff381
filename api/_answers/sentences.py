"""What each feature does, in a sentence."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from taskgrove._answers.autocorrelation import on_autocorrelation
from taskgrove._answers.effects import UPPER, Contrasts, effect_table
from taskgrove._answers.groups import group_means
from taskgrove._answers.meanings import Meaning, Meanings
from taskgrove._answers.ratios import Ratio, ratios_of
from taskgrove._answers.terms import bent_features
from taskgrove._answers.variation import parameter_table, variation_table
from taskgrove._core import listing, quoted, written_out
from taskgrove._state import Record
from taskgrove.datasets._terms import SLOPES
from taskgrove.models._zoo import Pooled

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
    sizes = (np.hypot(table["mean"], table["between"]) * Contrasts.of(record).steps)[SLOPES]
    return table.iloc[1 + np.sort(np.argsort(-sizes.to_numpy(), kind="stable")[:most])]


def _on_size(record: Record, meaning: Meaning, row: pd.Series, ratio: Ratio | None) -> str:
    """Say how large a term's effect is, and where it is that."""
    target = record.schema.target
    likelihood = record.likelihood
    mean, lower, upper = (row[name] for name in ("mean", "lower", "upper"))
    unit = f" in {record.unit}" if record.unit else ""
    outcome = quoted(target.name if target.positive is None else f"{target.name}={target.positive}")
    outcome = "the targets" if target.outcomes else outcome
    interval = f"90% interval {written_out(lower)} to {written_out(upper)}"
    size = f"{written_out(mean)}{unit} ({interval})"
    change = meaning.change
    if meaning.where:
        change = f"where {' and '.join(meaning.where)}, {change}"
    if meaning.held:
        change = f"with {listing(meaning.held)} held fixed, {change}"
    change = change[0].upper() + change[1:]
    if lower <= 0 <= upper:
        kind = "overall " if meaning.is_overall else "further " if meaning.is_further else ""
        return f"{change} has no clear {kind}effect on {outcome}: {size}."
    if ratio is not None and likelihood.link.ratio_name is not None:
        article = "an" if likelihood.link.ratio_name[0] in "aeiou" else "a"
        value = written_out(ratio.mean, ratio.digits)
        size += f", {article} {likelihood.link.ratio_name} of {value}{ratio.step}"
    further = "a further " if meaning.is_further else ""
    return f"{change} changes {outcome} by {further}{'+' if mean > 0 else ''}{size}."


def _on_other_terms(meaning: Meaning) -> list[str]:
    lines = []
    if meaning.held:
        lines.append("Those terms share a column and move together, so read them together.")
    if meaning.partners:
        lines.append(f"In other rows, the effect also depends on {listing(meaning.partners)}.")
    return lines


def _among_tasks(row: pd.Series, groups: np.ndarray | None, is_shared: bool) -> str:
    mean, between = row["mean"], row["between"]
    if is_shared:
        return "The model assumes that this effect is the same in every task."
    if not between > 0:
        return "The fit has one value of it for all the tasks."
    if between < _SLIGHT * abs(mean) and (groups is None or np.ptp(groups) < _SLIGHT * abs(mean)):
        return f"It is much the same in every task (sd {written_out(between, 2)})."
    if groups is None:
        low, high = (written_out(mean + side * ndtri(UPPER) * between, 2) for side in (-1, 1))
        return f"Tasks differ by {written_out(between, 2)} (sd), so most lie from {low} to {high}."
    each = [f"{written_out(x, 2)} in group {n}" for n, x in enumerate(groups[:_MOST_GROUPS], 1)]
    return f"Tasks differ by {written_out(between, 2)} (sd): it is {', '.join(each)}."


def on_effects(record: Record, most: int) -> list[str]:
    table = effect_table(record)
    meanings = Meanings(record.schema)
    ratios = ratios_of(record, table)
    groups = group_means(record)
    bent = bent_features(record)
    varying = () if isinstance(record.model, Pooled) else record.schema.varying_names
    lines = []
    for term, row in leading_terms(record, table, most).iterrows():
        meaning = meanings.of(term)
        sentences = [
            _on_size(record, meaning, row, ratios.get(term)),
            *_on_other_terms(meaning),
            _among_tasks(row, groups.get(term), term not in varying),
        ]
        if term in bent:
            sentences.append("That is its average slope, since it bends: see its curve.")
        lines.append(" ".join(sentences))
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
    if isinstance(record.model, Pooled):
        parts[0] = f"by {quoted(sources[0][0])} not at all, as the model assumes"
    rest = f", and the noise has an sd of {written_out(noise['sd'])}" * likelihood.has_noise
    return f"At the average row{unit}, the level differs {', '.join(parts)}{rest}."


def on_target(record: Record) -> list[str]:
    """Say what the table was taken to be, and what a reader needs of the likelihood and extras."""
    target = record.schema.target
    likelihood = record.likelihood
    lines = list(target.choices)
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
