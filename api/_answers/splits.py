"""A fit's splits, as labels, tables and words."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from taskgrove._core import InputError, listing, plural, quoted, written_apart
from taskgrove._state import Record, Split, why_no_splits
from taskgrove.inference._base import variances

_MOST_SPLITS = 6  # that get a sentence each


def labelled_splits(record: Record) -> dict[str, list[frozenset[str]]]:
    """Return each split's sets of task labels, by term, or refuse a fit that can have none."""
    if cause := why_no_splits(record.model, record.schema, record.posterior):
        raise InputError(cause)
    tasks = record.schema.tasks
    return {
        split.term.name: [frozenset(tasks[k] for k in group) for group in split.groups]
        for split in record.splits
    }


def split_table(record: Record) -> pd.DataFrame:
    """Tabulate, for each split and each task that it places, its group and that group's value."""
    tasks = record.schema.tasks
    rows = [
        (split.term.name, tasks[k], number, value)
        for split in record.splits
        for number, (group, value) in enumerate(zip(split.groups, split.values, strict=True), 1)
        for k in group
    ]
    return pd.DataFrame(rows, columns=["term", "task", "group", "value"]).set_index("term")


def split_term_by_task(record: Record, split: Split, prob: float) -> pd.DataFrame:
    """Tabulate the term of a split in each task: its mean, and its interval's ends."""
    whole = record.whole
    means = split.term.values(whole.mean_weights)
    covariances = whole.posterior.task_covariances()
    sds = np.sqrt(np.maximum(variances(split.term.loadings[None], covariances)[:, 0], 0))
    half = ndtri((1 + prob) / 2) * sds
    columns = {"mean": means, "lower": means - half, "upper": means + half}
    return pd.DataFrame(columns, list(record.schema.tasks))


def subject_of(split: Split) -> str:
    """Name what the tasks are split on: "'intercept' at the average row"."""
    return f"{quoted(split.term.name)} {split.term.where}".rstrip()


def _in_unit(record: Record, split: Split) -> str:
    unit = record.by_part[split.term.part].unit
    return f", in {unit}" if unit else ""


def on_a_side(record: Record, split: Split, place: int) -> str:
    """Set one group of a split against the others."""
    figures = written_apart(split.values)
    others = [f"{x} in group {n + 1}" for n, x in enumerate(figures) if n != place]
    here = f"{subject_of(split)} is {figures[place]} here"
    return f"{here}, against {' and '.join(others)}{_in_unit(record, split)}"


def on_splits(record: Record, most_tasks: int = 8) -> list[str]:
    """Give each split a sentence, with each group's value and up to so many of its tasks."""
    tasks = record.schema.tasks
    known = {tuple(group): f"group {n}" for n, group in enumerate(record.groups, 1)}
    lines = []
    for split in record.splits[:_MOST_SPLITS]:
        members = [
            known.get(tuple(group)) or listing((tasks[k] for k in group), most_tasks)
            for group in split.groups
        ]
        sides = [
            f"{x} in {each}" for x, each in zip(written_apart(split.values), members, strict=True)
        ]
        line = (
            f"The tasks split on {subject_of(split)}{_in_unit(record, split)}: {'; '.join(sides)}."
        )
        if unplaced := len(tasks) - sum(map(len, split.groups)):
            line += f" That leaves {plural(unplaced, 'task')} of no clear kind."
        lines.append(line)
    if rest := [split.term.name for split in record.splits[_MOST_SPLITS:]]:
        lines.append(f"They also split on {listing(rest, 8)}.")
    return lines
