"""Running a routine, and recording all that came of it."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taskgrove._diagnostics import data_warnings, fit_warnings, noise_warnings
from taskgrove._progress import progress_display
from taskgrove._record import Record
from taskgrove.datasets import Tasks
from taskgrove.datasets._errors import InputError, listing, warn
from taskgrove.datasets._labels import positions
from taskgrove.datasets._scaling import Problem, Scaling, standardise
from taskgrove.datasets._schema import Schema
from taskgrove.inference._job import Job
from taskgrove.inference._joints import Chains
from taskgrove.inference._methods import Method, PaperEM
from taskgrove.inference._progress import Progress
from taskgrove.inference._routines import run
from taskgrove.models import Tree
from taskgrove.models._names import Story
from taskgrove.models._shape import mean_merge_height


class Table(NamedTuple):
    problem: Problem
    schema: Schema
    scaling: Scaling
    row_counts: tuple[int, ...]
    target_squares: tuple[float, ...] | None


def table_for(model: Story, data: Tasks) -> Table:
    problem, scaling = standardise(data)
    schema = data._schema
    if isinstance(tree := getattr(model, "tree", None), Tree):
        problem, schema = _on_leaves(tree, problem, schema)
    counts = np.bincount(problem.task, minlength=problem.num_tasks)
    squares = np.bincount(problem.task, problem.y**2, problem.num_tasks)
    return Table(problem, schema, scaling, tuple(counts.tolist()), tuple(squares.tolist()))


def record_of(
    model: Story, method: Method, seed: int, table: Table, progress: bool | Progress, **more: Any
) -> Record:
    """Run the routine. `more` holds the other fields of its `Job`."""
    problem, schema, scaling, counts, squares = table
    quiet: list[str] = []
    urgent, started = _tree_warnings(model, table), time.perf_counter()
    with progress_display(progress) as report:
        job = Job(problem, seed, report, urgent.append, task_column=schema.task_column, **more)
        posterior = run(model, method, job)
    seconds = time.perf_counter() - started
    record = Record(
        model, method, seed, schema, scaling, posterior, counts, (), {}, squares, seconds
    )

    if isinstance(posterior.joint, Chains):
        from taskgrove._mcmc_checks import check_chains

        checks, quiet, converged = check_chains(record, problem)
        record = record._replace(checks=checks, posterior=posterior._replace(converged=converged))
    urgent += fit_warnings(problem, record.posterior)
    for message in urgent:
        warn(message)
    if len(problem.y):
        quiet += data_warnings(problem, schema, posterior)
        if not isinstance(method, PaperEM):
            quiet += noise_warnings(model, problem, schema, posterior)
    return record._replace(warnings=(*urgent, *quiet))


def _on_leaves(tree: Tree, problem: Problem, schema: Schema) -> tuple[Problem, Schema]:
    """Make the tree's leaves the tasks. One with no rows is predicted from its relatives."""
    places = positions(schema.tasks, tree.labels)
    if absent := [task for task, place in zip(schema.tasks, places, strict=True) if place < 0]:
        raise InputError(
            f"The tree has no leaf for these tasks: {listing(absent)}. "
            f"Its leaves are {listing(tree.labels)}."
        )
    problem = problem._replace(task=places[problem.task], num_tasks=len(tree.labels))
    return problem, replace(schema, tasks=tree.labels)


def _tree_warnings(model: Story, table: Table) -> list[str]:
    found: list[str] = []
    if not isinstance(tree := getattr(model, "tree", None), Tree):
        return found
    if empty := [
        leaf for leaf, rows in zip(tree.labels, table.row_counts, strict=True) if not rows
    ]:
        found.append(
            f"Leaves of the tree with no rows: {listing(empty)}. Their weights come from their "
            "place in the tree alone."
        )
    if not 0.1 <= (height := mean_merge_height(tree._edges)) <= 10 and height > 0:
        found.append(
            f"Pairs of tasks merge at a mean height of {height:.3g} in this tree, and the default "
            "priors expect about 1. Pass tree.rescaled(), or set the prior on scale to match."
        )
    return found
