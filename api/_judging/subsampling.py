"""A part of a table that is small enough for MCMC to take a few minutes."""

from dataclasses import replace
from typing import Any

import numpy as np

from taskgrove._core import InputError, listing
from taskgrove._fit import Fit, record_of
from taskgrove.datasets._tables import LocalTable, encoded, random_ranks
from taskgrove.datasets._terms import SLOPES
from taskgrove.models._trees import tree_of
from taskgrove.models._zoo import given_tree

_MOST_WEIGHTS = 12  # a task
_MOST_IN_ALL = 90  # weights, over all tasks
_LEAST_TASKS, _MOST_TASKS = 4, 24
_MOST_LEVELS = 40  # of a grouping
_MOST_VALUES = 12_000  # rows times weights


def _strongest_columns(fit: Fit) -> list[str]:
    """The columns of the largest effects that fit under the limit, in the table's order."""
    columns = record_of(fit).schema.columns
    record = record_of(fit)
    effects = np.square(record.scaling.unmixed(record.mean_weights)).mean(0)[SLOPES]
    parts = np.split(effects, np.cumsum([column.width for column in columns])[:-1])
    kept = []
    room = _MOST_WEIGHTS - 1
    for place in sorted(range(len(columns)), key=lambda place: -parts[place].mean()):
        if columns[place].width <= room:
            kept.append(place)
            room -= columns[place].width
    return [columns[place].name for place in sorted(kept)]


def _fair_rows(task: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most this many rows, which come off the largest tasks first."""
    return np.sort(np.argsort(random_ranks(task, rng), kind="stable")[:most])


def _of_common_levels(table: LocalTable, rows: np.ndarray) -> np.ndarray:
    """Those of the rows that have one of the commonest levels of each grouping."""
    for codes in () if table.rows.levels is None else table.rows.levels.T:
        commonest = np.argsort(-np.bincount(codes[rows]), kind="stable")[:_MOST_LEVELS]
        rows = rows[np.isin(codes[rows], commonest)]
    return rows


def subsample(fit: Fit, table: LocalTable, seed: int) -> tuple[LocalTable, Any, str] | None:
    """The smaller table, the model that goes with it, and what was kept. None if all will do."""
    rng = np.random.default_rng([seed, 4])
    schema = table.schema
    names = [x.name for x in schema.columns] if schema.target.parts else _strongest_columns(fit)
    size = 1 + sum(column.width for column in schema.columns if column.name in names)
    own_size = record_of(fit).whole.without_rows().varying_size if schema.target.parts else size
    count = min(len(table.schema.tasks), max(_MOST_IN_ALL // own_size, _LEAST_TASKS), _MOST_TASKS)
    rows = np.flatnonzero(
        np.isin(table.rows.task, rng.permutation(len(table.schema.tasks))[:count])
    )
    rows = rows[_fair_rows(table.rows.task[rows], _MOST_VALUES // size, rng)]
    rows = _of_common_levels(table, rows)
    few_leaves = len(record_of(fit).schema.tasks) <= _MOST_TASKS
    if len(rows) == len(table) and len(names) == len(schema.columns) and few_leaves:
        return None

    structure = schema.structure
    dropped = {column.name for column in schema.columns}.difference(names)
    labels = {schema.task_column, *(each.name for each in structure.groupings)}
    frame = table.frame.iloc[rows].drop(columns=list(dropped - labels))
    if schema.target.parts:  # which keep all their features
        part = table.take(np.isin(np.arange(len(table)), rows))
    else:
        part = encoded(frame, schema.target, schema.named, structure.without(dropped), names)
    if found := part.schema.structure.found:  # an interaction needs all the levels that it had
        widths = {column.name: column.width for column in schema.columns}
        thinned = {x.name for x in part.schema.columns if x.width != widths[x.name]}
        part = part.with_found(term for term in found if thinned.isdisjoint(term.variables))
    if len(np.unique(part.rows.only_labelled().y)) < 2:
        raise InputError(
            "The subsample has one value of the target only. Try another seed, or subsample=False."
        )
    model = fit.model
    tree = given_tree(model)
    if tree is not None:
        model = replace(model, tree=tree_of(tree.pruned(part.schema.tasks)))
    kept = [
        f"{len(part):,} of {len(table):,} rows",
        f"{len(part.schema.tasks):,} of {len(record_of(fit).schema.tasks):,} tasks",
        f"{len(names):,} of {len(schema.columns):,} feature columns",
    ]
    if 0 < len(names) < len(schema.columns):
        kept[-1] += f" (those of the largest effects: {listing(names, _MOST_WEIGHTS)})"
    return part, model, f"{kept[0]}, {kept[1]} and {kept[2]}"
