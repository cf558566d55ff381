"""What a reader would conclude from a fit, and which of those conclusions another fit overturns.

Each has two thresholds, so that a figure that wavers around one of them is not a change.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from taskgrove._core import listing, quoted
from taskgrove._estimates import similarity_table, terms_by_task
from taskgrove._state import Record
from taskgrove.models._trees import likeness_to

_CLEAR, _UNCLEAR = 1.96, 1.28  # in sds from zero: the ends of a 95% and of an 80% interval
_MOVED = 1.0  # in sds
_LOOSE = 0.45  # how often a group's tasks are alike, below which it has gone
_FIRM = 2.0  # a split's evidence, of which it needs only more than 0
_ALIKE = 0.7
_APART = 0.3
_MOST_PAIRED = 1000  # tasks


class Change(NamedTuple):
    kind: str
    subject: str
    before: str
    after: str


def shifts(before: Record, after: Record) -> np.ndarray:
    """Return how far each term moved in each task, in the sds that it had before."""
    (first, sds), (second, _) = terms_by_task(before), terms_by_task(after)
    return ((second - first) / sds).fillna(0).to_numpy()


def weight_changes(before: Record, after: Record) -> Iterator[Change]:
    """Yield the weights whose sign or size changes, the largest move first."""
    tables = [terms_by_task(before), terms_by_task(after)]
    means, sds = np.stack(tables, 1)
    names = tables[0][0].columns
    z = means / np.maximum(sds, np.finfo(float).tiny)
    firmer = np.abs(z).argmax(0)[None]
    firm = np.take_along_axis(z, firmer, 0)[0]
    other = np.take_along_axis(z, 1 - firmer, 0)[0]
    turned = (np.abs(firm) >= _CLEAR) & (other * np.sign(firm) < _UNCLEAR)
    distances = np.abs(shifts(before, after))
    schema = before.schema
    for k, j in sorted(np.argwhere(turned | (distances > _MOVED)), key=lambda p: -distances[*p]):
        states = [f"{means[i, k, j]:.3g} ± {sds[i, k, j]:.2g}" for i in (0, 1)]
        if turned[k, j]:
            for i, each in enumerate(z[:, k, j]):
                sign = "positive" if each > 0 else "negative"
                states[i] = f"{sign if abs(each) >= _CLEAR else 'of unclear sign'} ({states[i]})"
        subject = f"the weight of {quoted(names[j])} in task {quoted(schema.tasks[k])}"
        yield Change("sign" if turned[k, j] else "size", subject, *states)


def _split_changes(before: Record, after: Record) -> Iterator[Change]:
    """Yield the groups of a firm split that stands in for the tree's, if the other fit lacks it."""
    for one, other, order in ((before, after, 1), (after, before, -1)):
        split = one.split_of_groups
        if split is None or split.evidence < _FIRM:
            continue
        if all(each.term.name != split.term.name for each in other.splits):
            states = [f"a group (split on {quoted(split.term.name)})", "not split"][::order]
            for tasks in split.groups:
                names = listing((one.schema.tasks[k] for k in tasks), 8)
                yield Change("group", f"the set of tasks {names}", *states)


def group_changes(before: Record, after: Record) -> Iterator[Change]:
    records = before, after
    if not all(each.finds_groups for each in records):
        return
    yield from _split_changes(before, after)
    kept = {*map(tuple, before.groups)} & {*map(tuple, after.groups)}
    for tasks in dict.fromkeys(tuple(group) for each in records for group in each.alike_groups):
        if tasks in kept and any(each.split_of_groups for each in records):
            continue  # one fit's tree names what the other has as a split
        labels = (each.partitions[np.array(tasks)] for each in records)
        chances = [likeness_to(each, np.arange(len(tasks))).mean() for each in labels]
        if min(chances) < _LOOSE:
            states = [
                f"{'a group' if chance >= _LOOSE else 'not a group'} ({chance:.0%} alike)"
                for chance in chances
            ]
            names = listing((records[0].schema.tasks[k] for k in tasks), 8)
            yield Change("group", f"the set of tasks {names}", *states)


def pair_changes(before: Record, after: Record) -> Iterator[Change]:
    tasks = before.schema.tasks
    if len(tasks) > _MOST_PAIRED:
        return
    both = np.stack([similarity_table(before), similarity_table(after)])
    for a, b in np.argwhere(np.triu((both.max(0) >= _ALIKE) & (both.min(0) <= _APART))):
        states = [
            f"{'alike' if s >= _ALIKE else 'apart'} (similarity {s:.2f})" for s in both[:, a, b]
        ]
        yield Change(
            "pair", f"the pair of tasks {quoted(tasks[a])} and {quoted(tasks[b])}", *states
        )


def changes(before: Record, after: Record) -> list[Change]:
    kinds = group_changes, pair_changes, weight_changes
    return [change for kind in kinds for change in kind(before, after)]
