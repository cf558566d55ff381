"""A fit's summary as text, in the form that lme4 has made familiar."""

import re
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._answers.effects import Contrasts, effect_table
from taskgrove._answers.groups import (
    caveats_on_groups,
    described_groups,
    on_a_group,
    on_lack_of_groups,
)
from taskgrove._answers.priors import priors_in_units
from taskgrove._answers.ratios import ratios_of
from taskgrove._answers.sentences import on_target
from taskgrove._answers.terms import bent_features
from taskgrove._answers.variation import variation_table
from taskgrove._core import listing, quoted
from taskgrove._state import Diagnostics, Record
from taskgrove.models._editing import in_words, spelled
from taskgrove.models._priors import prior_of, unit_diagonal
from taskgrove.models._zoo import changed, is_built_in, name_of

_MOST_LISTED = 30
_MOST_CORRELATED = 6  # terms, whose correlations are shown
_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")


class SummaryText(str):
    """Text that shows itself as it is, at a prompt or in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def printable(text: str) -> str:
    """A name whose control characters cannot steer a terminal."""
    return text if text.isprintable() else quoted(text)


def _number(value: float, digits: int = 3) -> str:
    """Significant digits, with their zeros, in a form that any program reads back."""
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:.0f}"
    return f"{value:z#.{digits}g}".removesuffix(".") if value else "0"


def _aligned(rows: list[list[str]], words: int) -> list[str]:
    """The first `words` columns stand to the left, and the numbers to the right."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    return [
        " "
        + "  ".join(
            cell.ljust(width) if place < words else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=False))
        ).rstrip()
        for row in rows
    ]


def _formula(record: Record) -> str:
    """The one that was given, or one that says the same."""
    schema = record.schema
    if schema.formula is not None:
        return printable(" ".join(schema.formula.text.split()))
    structure = schema.structure

    names = [column.name for column in schema.columns]
    fixed = [f"s({_in_a_formula(x)})" if x in structure.smooth else _in_a_formula(x) for x in names]
    varying = [_in_a_formula(name) for name in names if name not in structure.shared]
    bars = [f"({_sum(varying)} | {_in_a_formula(schema.task_column)})"]
    bars += [f"(1 | {_in_a_formula(each.name)})" for each in structure.groupings]
    return f"{_in_a_formula(schema.target.name)} ~ {' + '.join([_sum(fixed), *bars])}"


def _in_a_formula(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else f"`{printable(name)}`"


def _sum(terms: list[str]) -> str:
    return " + ".join(terms[:_MOST_LISTED] + ["…"] * (len(terms) > _MOST_LISTED)) or "1"


def _variation_lines(record: Record, effects: pd.DataFrame) -> list[str]:
    schema = record.schema
    terms = Contrasts.of(record)
    varying = np.flatnonzero(terms.varies)
    loadings = terms.loadings[varying[:_MOST_CORRELATED]]
    with np.errstate(all="ignore"):
        correlations = unit_diagonal(loadings @ record.population.between @ loadings.T)
    differ = (effects["between"].iloc[varying] > 0).all()
    shows_correlations = bool(1 < len(varying) <= _MOST_CORRELATED and differ)
    rows = [["Groups", "Name", "Std.Dev.", *["Corr"] * shows_correlations]]
    for number, (name, sd) in enumerate(effects["between"].iloc[varying[:_MOST_LISTED]].items()):
        cells = [f"{x:z.2f}" for x in correlations[number, :number]] if shows_correlations else []
        group = printable(schema.task_column) * (number == 0)
        rows.append([group, printable(name), _number(sd), *cells])
    sds = variation_table(record)["sd"]
    rows += [[printable(name), "intercept", _number(sd)] for name, sd in sds[1:-1].items()]
    if record.likelihood.has_noise:
        rows.append(
            ["Residual", "typical se" * bool(schema.target.extras.se), _number(sds.iloc[-1])]
        )
    counts = {schema.task_column: schema.tasks} | {
        x.name: x.levels for x in schema.structure.groupings
    }
    sizes = "; ".join(f"{printable(name)}, {len(levels):,}" for name, levels in counts.items())
    return [
        "Random effects:",
        *_aligned(rows, 2),
        f"Number of obs: {sum(record.row_counts):,}, groups: {sizes}",
    ]


def _effect_lines(record: Record, effects: pd.DataFrame) -> list[str]:
    ratio = record.likelihood.link.ratio_name
    rows = [
        ["", "Estimate", "Std. Error", "5%", "95%", *[(ratio or "").capitalize()] * bool(ratio)]
    ]
    ratios = ratios_of(record, effects)
    for name, *values in effects[["mean", "sd", "lower", "upper"]].itertuples():
        # As many digits as the estimate's error makes worth reading.
        size, error = np.log10(np.maximum(np.abs(values[:2]), 1e-300))
        digits = int(np.clip(size - error + 3, 3, 6))
        places = digits, 3, digits, digits
        rows.append([printable(name), *map(_number, values, places)])
        if found := ratios.get(name):
            rows[-1].append(f"{_number(found.mean, found.digits)}{found.step}")
    unit = f", in {record.unit}" if record.unit else ""
    return [f"Fixed effects{unit}:", *_aligned(rows, 1)]


def _in_a_list(name: str) -> str:
    return quoted(name) if "," in name else printable(name)


def group_lines(record: Record) -> list[str]:
    groups = described_groups(record)
    if not groups:
        return [on_lack_of_groups(record)] if record.finds_groups else []
    lines = [f"Groups of {printable(record.schema.task_column)} that go together:"]
    for number, group in enumerate(groups[:_MOST_LISTED], 1):
        members = [_in_a_list(name) for name in group.tasks]
        if len(members) > _MOST_LISTED:
            members[_MOST_LISTED:] = [f"and {len(members) - _MOST_LISTED:,} more"]
        lines += [f"  {number}. {', '.join(members)}", f"     {on_a_group(record, group)}"]
    if len(groups) > _MOST_LISTED:
        lines.append(f"  and {len(groups) - _MOST_LISTED:,} more")
    return [*lines, *caveats_on_groups(record)]


def curve_lines(record: Record) -> list[str]:
    bent = bent_features(record)
    straight = [name for name in record.schema.structure.smooth if name not in bent]
    lines = [f"These clearly bend: {listing(bent, 8)}."] if bent else []
    return lines + [f"The rows show no clear bend in {listing(straight, 8)}."] * bool(straight)


def prior_lines(record: Record) -> list[str]:
    model: Any = record.fitted_priors
    return [
        f"{in_words(model, name)}: {spelled(prior_of(model, name))}, which is {meaning}"
        for name, meaning in priors_in_units(record).items()
    ]


def _on_noise(record: Record) -> list[str]:
    """What the default took the noise to be, where that is more than one for all."""
    model: Any = record.model
    if not (record.learned_noise and is_built_in(model)):
        return []
    if record.schema.target.extras.se:
        chosen = not changed(model, "noise")
        return ["Noise: the rows scatter beyond their se, so there is one besides."] * chosen
    if record.schema.target.outcomes or model.noise_spread is not None:
        return []
    return ["Noise: one for each task, since they clearly differ. For one, set noise_spread=0."]


def summary_of(record: Record, diagnostics: Diagnostics) -> SummaryText:
    effects = effect_table(record)
    target = record.schema.target
    kind = record.likelihood.title or target.likelihood.replace("-", " ").capitalize()
    opening = [
        f"{kind} mixed model {quoted(name_of(record.model))}, fitted by {diagnostics.method}",
        f"Formula: {_formula(record)}",
        *[f"Positive class: {quoted(target.positive)}"] * (target.positive is not None),
        *on_target(record),
        *_on_noise(record),
    ]
    priors = [f" {line}" for line in prior_lines(record)]
    parts = [
        opening,
        _variation_lines(record, effects),
        _effect_lines(record, effects),
        curve_lines(record),
        group_lines(record),
        ["Priors:", *priors] * bool(priors),
        [str(diagnostics)],
    ]
    return SummaryText("\n\n".join("\n".join(lines) for lines in parts if lines))
