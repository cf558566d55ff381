"""The questions that an analyst asks of a fit, answered in plain words."""

from taskgrove._answers import (
    caveats_on_groups,
    curve_lines,
    described_groups,
    found_lines,
    on_a_group,
    on_lack_of_groups,
    on_splits,
)
from taskgrove._core import listing, quoted
from taskgrove._evaluation import ALONE, HeldOut, notes_of, on_sharing, on_tasks
from taskgrove._report.checking import Checks
from taskgrove._report.suggestions import on_what_would_be_found
from taskgrove._state import (
    Diagnostics,
    Record,
    headline,
    on_tree_share,
    on_unrelated,
    sampler_warnings,
    unrelated_tasks,
)
from taskgrove.datasets._encoding import Search
from taskgrove.datasets._tables import Table
from taskgrove.models._zoo import name_of

_MOST_GROUPS = 4


def on_groups(record: Record) -> list[str]:
    """Describe the first few groups, and then the splits."""
    groups = described_groups(record)
    if not groups:
        return [*on_splits(record), on_lack_of_groups(record)]
    lines = [
        f"Group {number} is {listing(group.tasks, 8)}. {on_a_group(record, group)}"
        for number, group in enumerate(groups[:_MOST_GROUPS], 1)
    ]
    if len(groups) > _MOST_GROUPS:
        lines.append(f"There are {len(groups):,} groups in all.")
    return [*lines, *caveats_on_groups(record), *on_splits(record)]


def on_sharing_in(checks: Checks, own: str) -> list[str]:
    held = checks.held
    table = checks.comparison
    label = own if own != ALONE else str(notes_of(table).sharer)
    lines = [on_sharing(held, label, ALONE), on_tasks(table.per_task.loc[label])]
    better = [name for name in table.index if held.sign(name, own) > 0]
    if better:
        lines.append(f"These predict clearly better than {quoted(own)}: {listing(better)}.")
    return lines


def _on_structure(record: Record, held: HeldOut, own: str) -> str:
    """Say whether the model's own grouping helps. A split does not rest on that."""
    doubted = "the groups" if record.split_of_groups is None else "this model's own structure"
    return {
        1: "Grouping the tasks predicts clearly better than sharing evenly ('yu').",
        0: "Grouping the tasks does not clearly predict better than sharing evenly ('yu').",
        -1: f"Sharing evenly ('yu') predicts clearly better, so do not lean on {doubted}.",
    }[held.sign(own, "yu")]


def on_curves(record: Record, table: Table | None) -> list[str]:
    """Say what the fit found, or which of its given curves bend and what a search would add."""
    if record.schema.structure.search is Search.DONE:
        return found_lines(record) or ["No curve or interaction was found: lines suit these rows."]
    return [*curve_lines(record), *on_what_would_be_found(record, table)]


def summary(
    record: Record, diagnostics: Diagnostics, checks: Checks | None, table: Table | None
) -> dict[str, list[str]]:
    """Return the sentences that answer each question."""
    own = name_of(record.model)
    groups = [*on_groups(record), *on_tree_share(diagnostics)]
    trust = [headline(diagnostics), *record.warnings, *sampler_warnings(record)]
    trust += diagnostics.residuals
    found = {"Which tasks go together?": groups} if record.schema.has_tasks else {}
    if curves := on_curves(record, table):
        found["Do any effects bend or interact?"] = curves
    odd = unrelated_tasks(record)
    if odd is None and checks:  # MCMC has no sites to ask, but the same model's fit by EM has
        odd = unrelated_tasks(checks.by_em)
    if odd is not None:
        none = "No task clearly stands apart from all the others."
        found["Is any task unrelated?"] = [on_unrelated(record, odd) if odd else none]
    if checks is None:
        return found | {"Can the fit be trusted?": trust}
    if record.finds_groups:
        groups.append(_on_structure(record, checks.held, own))
    sharing = {"Does sharing help?": on_sharing_in(checks, own)} if record.schema.has_tasks else {}
    # Intervals can hold their share overall though the rows have another shape, as with zeros.
    is_faulty = any(each.fault for each in record.residual_tests)
    return {
        **sharing,
        **found,
        "Does the answer depend on the priors?": [checks.sensitivity.headline],
        "Can the fit be trusted?": trust
        if is_faulty
        else [checks.held.on_calibration(own), *trust],
    }
