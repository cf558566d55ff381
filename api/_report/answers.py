"""The questions that an analyst asks of a fit, answered in plain words."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from taskgrove._core import listing, quoted
from taskgrove._evaluation import ALONE, HeldOut, first_line, notes_of, on_sharing, on_tasks
from taskgrove._fit import Fit, record_of
from taskgrove._report.checking import Checks
from taskgrove._state import headline, on_unrelated
from taskgrove.datasets._encoding import in_order
from taskgrove.models._zoo import name_of

_MOST_GROUPS = 4
_MOST_CLUSTERED = 2000
_TOGETHER = 0.8  # of the draws, in which two tasks share an atom


def _named(groups: list[tuple[str, ...]]) -> str:
    parts = [f"({listing(group, 8)})" for group in groups[:_MOST_GROUPS]]
    if len(groups) > _MOST_GROUPS:
        parts.append(f"and {len(groups) - _MOST_GROUPS:,} more")
    return "; ".join(parts)


def on_groups(fit: Fit) -> str:
    tasks = np.array(record_of(fit).schema.tasks)
    if fit.tree is not None:
        groups, firm = record_of(fit).dendrogram.shown_groups()
        named = _named([in_order(group) for group in groups])
        if not groups:
            return "No group of tasks stands out."
        if not record_of(fit).dendrogram.has_support:
            return f"One tree says nothing of how firm its groups are. They are {named}."
        if firm:
            return f"These groups stand out: {named}."
        return f"No group stands out firmly. The tree's main branches are a hint: {named}."
    if record_of(fit).posterior.assignments is None:
        return f"The model {quoted(name_of(fit.model))} does not look for groups."
    if len(tasks) > _MOST_CLUSTERED:
        return "There are too many tasks to list their clusters."
    count, labels = connected_components(fit.similarity.to_numpy() >= _TOGETHER)
    clusters = sorted((tuple(tasks[labels == c]) for c in range(count)), key=len, reverse=True)
    clusters = [cluster for cluster in clusters if len(cluster) > 1]
    if clusters:
        return f"These tasks usually share a cluster: {_named(clusters)}."
    return "No two tasks usually share a cluster."


def on_sharing_in(checks: Checks, own: str) -> list[str]:
    held = checks.held
    table = checks.comparison
    label = own if own != ALONE else str(notes_of(table).sharer)
    lines = [on_sharing(held, label, ALONE), on_tasks(table.per_task.loc[label])]
    better = [name for name in table.index if held.sign(name, own) > 0]
    if better:
        lines.append(f"These predict clearly better than {quoted(own)}: {listing(better)}.")
    return lines


def _on_structure(held: HeldOut, own: str) -> str:
    return {
        1: "Grouping the tasks predicts clearly better than sharing evenly ('yu').",
        0: "Grouping the tasks does not clearly predict better than sharing evenly ('yu').",
        -1: "Sharing evenly ('yu') predicts clearly better, so do not lean on the groups.",
    }[held.sign(own, "yu")]


def summary(fit: Fit, checks: Checks | None) -> dict[str, list[str]]:
    """Sentences by question."""
    own = name_of(fit.model)
    groups = [on_groups(fit)]
    trust = [headline(fit.diagnostics), *record_of(fit).warnings]
    found = {"Which tasks go together?": groups}
    # MCMC has no sites to ask, but the checks hold the same model's fit by EM.
    odd = checks.by_em.unrelated if checks and fit.unrelated is None else fit.unrelated
    if odd is not None:
        none = "No task clearly stands apart from all the others."
        found["Is any task unrelated?"] = [on_unrelated(record_of(fit), odd) if odd else none]
    if checks is None:
        return found | {"Can the fit be trusted?": trust}
    if record_of(fit).finds_groups:
        groups.append(_on_structure(checks.held, own))
    return {
        "Does sharing help?": on_sharing_in(checks, own),
        **found,
        "Does the answer depend on the priors?": [first_line(checks.sensitivity)],
        "Can the fit be trusted?": [checks.held.on_calibration(own), *trust],
    }
