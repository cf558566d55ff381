"""A fit's summary as text, in the form that lme4 has made familiar."""

from itertools import zip_longest
from typing import Any

import numpy as np

from taskgrove._answers.curves import curve_lines
from taskgrove._answers.found import found_lines, in_a_formula, spelling_of
from taskgrove._answers.groups import (
    caveats_on_groups,
    described_groups,
    on_a_group,
    on_lack_of_groups,
)
from taskgrove._answers.sentences import on_target
from taskgrove._answers.splits import on_splits
from taskgrove._core import printable, quoted
from taskgrove._estimates import (
    PROBABILITY,
    Components,
    components_of,
    effect_table,
    ends_of,
    meaning_of,
    noise_with_interval,
    priors_in_units,
    ratios_of,
    title_of_part,
)
from taskgrove._state import Diagnostics, Record
from taskgrove.models._editing import spelled
from taskgrove.models._priors import prior_of
from taskgrove.models._zoo import changed, is_built_in, name_of

_MOST_LISTED = 30
_MOST_CORRELATED = 6  # terms, whose correlations are shown
_LEAST_P = 2e-16


class SummaryText(str):
    """Text that shows itself as it is, at a prompt or in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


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
    fixed = [f"s({in_a_formula(x)})" if x in structure.smooth else in_a_formula(x) for x in names]
    fixed += [spelling_of(x, schema) for x in structure.found if x not in structure.curves]
    varying = [in_a_formula(name) for name in names if name not in structure.shared]
    bars = [f"({_sum(varying)} | {in_a_formula(schema.task_column)})"]
    bars += [f"(1 | {in_a_formula(each.name)})" for each in structure.groupings]
    return f"{in_a_formula(schema.target.name)} ~ {' + '.join([_sum(fixed), *bars])}"


def _sum(terms: list[str]) -> str:
    return " + ".join(terms[:_MOST_LISTED] + ["…"] * (len(terms) > _MOST_LISTED)) or "1"


def _component_rows(found: Components) -> list[list[str]]:
    """Give each term a row, with its correlations with the earlier terms of its bar."""
    sds = found.intervals(PROBABILITY)[:, 0]
    correlations = found.correlations(found.covariance)
    rows = []
    first = 0
    for bar in found.bars:
        own = slice(first, first + len(bar))
        shows_correlations = len(bar) <= _MOST_CORRELATED and (sds[own] > 0).all()
        for place, term in enumerate(bar, first):
            earlier = correlations[place, first:place] if shows_correlations else ()
            grouping = printable(found.grouping) if place == first else ""
            cells = [f"{value:z.2f}" for value in earlier]
            rows.append([grouping, printable(term), _number(sds[place]), *cells])
        first = own.stop
    if len(rows) > _MOST_LISTED:
        rows[_MOST_LISTED:] = [["", f"and {len(rows) - _MOST_LISTED:,} more"]]
    return rows


def _variation_lines(record: Record) -> list[str]:
    schema = record.schema
    observations = f"Number of obs: {sum(record.row_counts):,}"
    rows = [row for each in components_of(record) for row in _component_rows(each)]
    has_noise = record.likelihood.has_noise
    noise = _number(noise_with_interval(record)[0])
    has_se = schema.target.extras.se is not None
    if not rows:
        title = "Residual sd, with a typical se" if has_se else "Residual sd"
        return [f"{title}: {noise}", observations] if has_noise else [observations]
    heading = ["Groups", "Name", "Std.Dev."]
    if max(map(len, rows)) > len(heading):
        heading.append("Corr")
    if has_noise:
        rows.append(["Residual", "typical se" if has_se else "", noise])
    counts = {schema.task_column: schema.tasks} if schema.has_tasks else {}
    counts |= {x.name: x.levels for x in schema.structure.groupings}
    sizes = "; ".join(f"{printable(name)}, {len(levels):,}" for name, levels in counts.items())
    return ["Random effects:", *_aligned([heading, *rows], 2), f"{observations}, groups: {sizes}"]


def _effect_lines(record: Record, prob: float) -> list[str]:
    effects = effect_table(record, prob)
    if effects.empty:
        return ["No fixed effects."]
    ends = [f"{100 * level:g}%" for level in ends_of(prob)]
    rows = [["", "Estimate", "Std. Error", *ends, "df", "p"]]
    if (ratio := record.likelihood.link.ratio_name) is not None:
        rows[0].append(ratio.capitalize())
    ratios = ratios_of(record, effects)
    for name, *values, df, p in effects[["mean", "sd", "lower", "upper", "df", "p"]].itertuples():
        # As many digits as the estimate's error makes worth reading.
        size, error = np.log10(np.maximum(np.abs(values[:2]), 1e-300))
        digits = int(np.clip(size - error + 3, 3, 6))
        places = digits, 3, digits, digits
        tail = f"<{_LEAST_P:g}" if p < _LEAST_P else _number(p, 2)
        rows.append([printable(name), *map(_number, values, places), _number(df), tail])
        if found := ratios.get(name):
            rows[-1].append(f"{_number(found.mean, found.digits)}{found.step}")
    unit = f", in {record.unit}" if record.unit else ""
    return [f"Fixed effects{unit}:", *_aligned(rows, 1)]


def _in_a_list(name: str) -> str:
    return quoted(name) if "," in name else printable(name)


def group_lines(record: Record) -> list[str]:
    """List the groups, and then the splits."""
    groups = described_groups(record)
    splits = on_splits(record, _MOST_LISTED)
    if not groups:
        return [on_lack_of_groups(record)] if record.finds_groups else splits
    lines = [f"Groups of {printable(record.schema.task_column)} that go together:"]
    for number, group in enumerate(groups[:_MOST_LISTED], 1):
        members = [_in_a_list(name) for name in group.tasks]
        if len(members) > _MOST_LISTED:
            members[_MOST_LISTED:] = [f"and {len(members) - _MOST_LISTED:,} more"]
        lines += [f"  {number}. {', '.join(members)}", f"     {on_a_group(record, group)}"]
    if len(groups) > _MOST_LISTED:
        lines.append(f"  and {len(groups) - _MOST_LISTED:,} more")
    return [*lines, *caveats_on_groups(record), *splits]


def _found_lines(record: Record) -> list[str]:
    lines = found_lines(record)
    return ["Found in the rows:", *(f" {line}" for line in lines)] if lines else []


def prior_lines(record: Record) -> list[str]:
    model: Any = record.fitted_priors
    return [
        f"{meaning_of(record, name)} ({name}): {spelled(prior_of(model, name))}, which is {meaning}"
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


def _of_part(record: Record, name: str, prob: float) -> list[list[str]]:
    """Return one part's paragraphs, under a heading unless it is the mean's."""
    part = record.by_part[name]
    is_first = name == next(iter(record.by_part))
    variation = _variation_lines(part)
    found = [
        variation if is_first else variation[:-1],
        _effect_lines(part, prob),
        curve_lines(part),
    ]
    heading = f"Part {quoted(name)}, which is {title_of_part(record, name)}"
    return found if part is record else [[heading], *found]


def summary_of(record: Record, diagnostics: Diagnostics, prob: float = PROBABILITY) -> SummaryText:
    target = record.schema.target
    kind = record.likelihood.title
    has_tasks = record.schema.has_tasks
    model = f"mixed model {quoted(name_of(record.model))}" if has_tasks else "regression"
    opening = [
        f"{kind} {model}, fitted by {diagnostics.method}",
        f"Formula: {_formula(record)}",
        *[f"Positive class: {quoted(target.positive)}"] * (target.positive is not None),
        *on_target(record),
        *_on_noise(record),
    ]
    priors = [f" {line}" for line in prior_lines(record)]
    parts = [
        opening,
        *(lines for name in record.by_part for lines in _of_part(record, name, prob)),
        _found_lines(record),
        group_lines(record),
        ["Priors:", *priors] * bool(priors),
        [str(diagnostics)],
    ]
    return SummaryText("\n\n".join("\n".join(lines) for lines in parts if lines))
