"""A table made ready for one model, and what the user should be told of that pairing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taskgrove._core import InputError, listing
from taskgrove.datasets._columns import positions
from taskgrove.datasets._dask import DaskTable
from taskgrove.datasets._encoding import Design, Scaling, Schema
from taskgrove.datasets._tables import Table
from taskgrove.inference._sites import PartitionedRows, target_squares
from taskgrove.models._trees import mean_merge_height
from taskgrove.models._zoo import (
    AnyModel,
    given_tree,
    reads_inputs,
    traits_of,
)


class Setup(NamedTuple):
    design: Design
    schema: Schema
    scaling: Scaling
    row_counts: tuple[int, ...]
    target_squares: tuple[float, ...] | None
    unlabelled: Design | None = None
    partitioned: PartitionedRows | None = None  # in place of the design's rows
    doubts: tuple[str, ...] = ()  # of which the user was warned when the table was read

    @property
    def has_lone_rows(self) -> bool:
        """Whether every task is one observation, whose own scatter is not known."""
        weights = self.design.sample_weight
        is_single = max(self.row_counts) == 1 and (weights is None or weights.max(initial=0) <= 1)
        return is_single and not self.schema.target.tells_noise_from_tasks


def setup_for(model: AnyModel, table: Table) -> Setup:
    schema, places = _with_leaves(model, table.schema)
    count = len(schema.tasks)
    row_counts = tuple(np.bincount(places, table.row_counts, count).astype(int).tolist())
    empty = table.scaling.without_rows(schema)
    setup = Setup(empty, schema, table.scaling, row_counts, None, doubts=table.doubts)
    all_labelled = table.labelled_count == len(table)
    if isinstance(table, DaskTable):
        rows = PartitionedRows(table, places, count)
        return setup._replace(partitioned=rows, unlabelled=None if all_labelled else empty)

    local = table.in_memory("A fit")
    design = local.design().renumbered(places, count)
    setup = setup._replace(design=design, target_squares=tuple(target_squares(design).tolist()))
    if all_labelled:
        return setup
    rest = table.scaling.standardise(local.rows.take(~local.rows.labelled), schema)
    return setup._replace(unlabelled=rest.renumbered(places, count))


def _with_leaves(model: AnyModel, schema: Schema) -> tuple[Schema, np.ndarray]:
    """A known tree's leaves become the tasks, among which the table's own have these places.

    A leaf with no rows is predicted from its relatives.
    """
    tasks = schema.tasks
    tree = given_tree(model)
    if tree is None:
        return schema, np.arange(len(tasks))
    leaves = tree.spelled_as(tasks).labels
    places = positions(tasks, leaves)
    absent = [task for task, place in zip(tasks, places, strict=True) if place < 0]
    if absent:
        raise InputError(
            f"The tree has no leaf for these tasks: {listing(absent)}. "
            f"Its leaves are {listing(tree.labels)}."
        )
    return replace(schema, tasks=leaves), places


def unlabelled_notes(model: AnyModel, setup: Setup) -> tuple[list[str], list[str]]:
    """Return what to say at once of the tasks with no labels, and what the diagnostics keep."""
    tasks = setup.schema.tasks
    inputs = reads_inputs(model)
    bare = listing(task for task, rows in zip(tasks, setup.row_counts, strict=True) if not rows)
    if not bare or given_tree(model):
        return [], []
    if inputs and traits_of(model).diffuses_scales:
        outcome = "'scale-diffusion' shares no weights, so theirs are all near zero."
    elif traits_of(model).borrows_rows or (inputs and len(tasks) > 2):
        return [], [
            f"Tasks with no labels, which are placed by their inputs: {bare}. Their predictions "
            "hold only if tasks with like inputs have like weights."
        ]
    else:
        outcome = "Their inputs are not used, so they are predicted as new tasks."
    return [
        f"Tasks with no labels: {bare}. {outcome} To place them among three tasks or more, use "
        "WeightDiffusion(inputs='joint') (on the command line, --inputs joint)."
    ], []


def tree_warnings(model: AnyModel, setup: Setup) -> list[str]:
    found: list[str] = []
    tree = given_tree(model)
    if tree is None:
        return found
    empty = [
        leaf for leaf, rows in zip(setup.schema.tasks, setup.row_counts, strict=True) if not rows
    ]
    if empty:
        kind = "rows" if setup.unlabelled is None else "labels"
        found.append(
            f"Leaves of the tree with no {kind}: {listing(empty)}. Their weights come from their "
            "place in the tree alone."
        )
    height = mean_merge_height(tree.edges)
    if not 0.1 <= height <= 10 and height > 0:
        found.append(
            f"Pairs of tasks merge at a mean height of {height:.3g} in this tree, and the default "
            "priors expect about 1. Pass tree.rescaled(), or set the prior on scale to match."
        )
    return found
