"""Running a routine, and recording all that came of it."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core.display import progress_display
from taskgrove._core.errors import InputError, listing, warn
from taskgrove._core.progress import Progress
from taskgrove._state.diagnostics import Census, data_warnings, fit_warnings, noise_warnings
from taskgrove._state.misfit import atom_warnings, collinearity_warnings, score_of
from taskgrove._state.prior_conflicts import prior_warnings
from taskgrove._state.record import Record
from taskgrove.datasets import Tasks
from taskgrove.datasets._dask.table import PartitionedTasks, needs_memory
from taskgrove.datasets._encoding.labels import positions
from taskgrove.datasets._encoding.scaling import Problem, Scaling, standardise
from taskgrove.datasets._encoding.schema import Rows, Schema
from taskgrove.inference._base.job import Job
from taskgrove.inference._base.joints import Chains
from taskgrove.inference._base.methods import EM, Method, PaperEM, method_name
from taskgrove.inference._routines import check_pairing, run
from taskgrove.inference._sites.on_dask import PartitionedRows
from taskgrove.models import Bickel, ScaleDiffusion, Tree
from taskgrove.models._trees.shape import mean_merge_height
from taskgrove.models._zoo.base import Model
from taskgrove.models._zoo.names import Story, zoo_name


class Table(NamedTuple):
    problem: Problem
    schema: Schema
    scaling: Scaling
    row_counts: tuple[int, ...]
    target_squares: tuple[float, ...] | None
    unlabelled: Rows | None = None
    partitioned: PartitionedRows | None = None  # in place of the problem's rows
    doubts: tuple[str, ...] = ()  # of which the user was warned when the table was read


def table_for(model: Story, data: Tasks) -> Table:
    if isinstance(data, PartitionedTasks):
        return _table_on_dask(model, data)
    problem, scaling = standardise(data)
    schema, places = _with_leaves(model, data._schema)
    problem = problem._replace(task=places[problem.task], num_tasks=len(schema.tasks))
    counts = np.bincount(problem.task, minlength=problem.num_tasks)
    squares = np.bincount(problem.task, problem.y**2, problem.num_tasks)
    table = Table(
        problem,
        schema,
        scaling,
        tuple(counts.tolist()),
        tuple(squares.tolist()),
        doubts=data._doubts,
    )
    if (rest := ~data._labelled).any():
        return table._replace(
            unlabelled=Rows(scaling.design(data._X[rest]), places[data._task[rest]])
        )
    return table


def _table_on_dask(model: Story, data: PartitionedTasks) -> Table:
    schema, places = _with_leaves(model, data._schema)
    count, X = len(schema.tasks), np.zeros((0, len(schema.weight_names)))
    problem = Problem(X, np.zeros(0, int), np.zeros(0), count, data.likelihood)
    counts = tuple(np.bincount(places, data._row_counts, count).astype(int).tolist())
    unlabelled = Rows(X, problem.task) if data._labelled_count < len(data) else None
    rows = PartitionedRows(data, places, count)
    return Table(
        problem, schema, data._reader.scaling, counts, None, unlabelled, rows, data._doubts
    )


def _require_only_sites(model: Story, method: Method) -> None:
    check_pairing(model, method)
    if not isinstance(method, EM):
        raise needs_memory(f"The method {method_name(method)!r}", "Use 'em'. ")
    if isinstance(model, Bickel):
        raise needs_memory("The model 'bickel'", "Choose another. ")
    if getattr(model, "inputs", None):
        raise needs_memory("inputs=", "Leave it out. ")


def record_of(
    model: Story, method: Method, seed: int, table: Table, progress: bool | Progress, **more: Any
) -> Record:
    """Run the routine. `more` holds the other fields of its `Job`."""
    problem, schema, scaling, counts, squares, unlabelled, partitioned, _ = table
    urgent, quiet = _unlabelled_notes(model, table)
    urgent += _tree_warnings(model, table)
    started = time.perf_counter()
    census = Census.of(problem) if len(problem.y) else None
    with progress_display(progress) as report:
        if partitioned is not None:
            _require_only_sites(model, method)
            more["rows"], sums = partitioned.summarised()
            squares, constant = tuple(sums.tolist()), partitioned.data._constant
            census = Census(np.array(counts), sums, constant, partitioned.residual_sums)
        more |= {"task_column": schema.task_column, "unlabelled": unlabelled}
        posterior = run(model, method, Job(problem, seed, report, urgent.append, **more))
    seconds = time.perf_counter() - started
    record = Record(
        model, method, seed, schema, scaling, posterior, counts, (), {}, squares, seconds
    )

    if isinstance(posterior.joint, Chains):
        from taskgrove._state.mcmc_checks import check_chains

        checks, notes, converged = check_chains(record, problem)
        quiet += notes
        record = record._replace(checks=checks, posterior=posterior._replace(converged=converged))
    urgent += fit_warnings(census, record.posterior)
    crowded: list[str] = []
    if isinstance(model, Model) and zoo_name(model):
        score = score_of(record, problem)
        crowded = atom_warnings(record, score)
        urgent += crowded + collinearity_warnings(record, score)
        if not isinstance(method, PaperEM):
            urgent += prior_warnings(model, record, census)
    for message in urgent:
        warn(message)
    quiet += table.doubts
    if census is not None:
        quiet += data_warnings(census, schema, posterior)
        if not isinstance(method, PaperEM) and not crowded:
            quiet += noise_warnings(model, census, schema, posterior)
    return record._replace(warnings=(*urgent, *quiet))


def _with_leaves(model: Story, schema: Schema) -> tuple[Schema, np.ndarray]:
    """A known tree's leaves become the tasks, among which the table's own have these places.

    A leaf with no rows is predicted from its relatives.
    """
    tasks = schema.tasks
    tree = getattr(model, "tree", None)
    if not isinstance(tree, Tree):
        return schema, np.arange(len(tasks))
    leaves = tree._spelled_as(tasks).labels
    places = positions(tasks, leaves)
    if absent := [task for task, place in zip(tasks, places, strict=True) if place < 0]:
        raise InputError(
            f"The tree has no leaf for these tasks: {listing(absent)}. "
            f"Its leaves are {listing(tree.labels)}."
        )
    return replace(schema, tasks=leaves), places


def _unlabelled_notes(model: Story, table: Table) -> tuple[list[str], list[str]]:
    """What to tell at once of the tasks with no labels, and what to keep for the diagnostics."""
    tasks, inputs = table.schema.tasks, getattr(model, "inputs", None)
    bare = listing(task for task, rows in zip(tasks, table.row_counts, strict=True) if not rows)
    if not bare or getattr(model, "tree", None):
        return [], []
    if inputs and isinstance(model, ScaleDiffusion):
        outcome = "'scale-diffusion' shares no weights, so theirs are all near zero."
    elif isinstance(model, Bickel) or (inputs and len(tasks) > 2):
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


def _tree_warnings(model: Story, table: Table) -> list[str]:
    found: list[str] = []
    if not isinstance(tree := getattr(model, "tree", None), Tree):
        return found
    if empty := [
        leaf for leaf, rows in zip(table.schema.tasks, table.row_counts, strict=True) if not rows
    ]:
        kind = "rows" if table.unlabelled is None else "labels"
        found.append(
            f"Leaves of the tree with no {kind}: {listing(empty)}. Their weights come from their "
            "place in the tree alone."
        )
    if not 0.1 <= (height := mean_merge_height(tree._edges)) <= 10 and height > 0:
        found.append(
            f"Pairs of tasks merge at a mean height of {height:.3g} in this tree, and the default "
            "priors expect about 1. Pass tree.rescaled(), or set the prior on scale to match."
        )
    return found
