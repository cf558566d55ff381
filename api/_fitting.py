"""`fit`: from tasks and a model to a `Fit`."""

from dataclasses import replace
from typing import Any

import numpy as np

from taskgrove._diagnostics import data_warnings, fit_warnings
from taskgrove._fit import Fit
from taskgrove._progress import progress_display
from taskgrove._record import Record
from taskgrove.datasets import Tasks
from taskgrove.datasets._errors import InputError, listing, warn, whole_number
from taskgrove.datasets._labels import positions
from taskgrove.datasets._scaling import Problem, standardise
from taskgrove.datasets._schema import Schema
from taskgrove.inference._em import EM, run_em
from taskgrove.models import Tree
from taskgrove.models._base import Model
from taskgrove.models._names import model_named
from taskgrove.models._shape import mean_merge_height


def fit(
    data: Tasks,
    model: str | Model = "weight-diffusion",
    method: str | EM = "em",
    seed: int = 0,
    *,
    progress: bool = True,
) -> Fit:
    """Fit one model for each task, sharing strength as the model says.

    Args:
        model: "weight-diffusion", "yu", "independent", "pooled", or an object from
            `taskgrove.models`.
        method: "em", or a `taskgrove.inference.EM`.
        seed: The same seed gives the same answer.
        progress: Whether a fit that takes more than a few seconds shows progress on stderr.
    """
    problem, scaling = standardise(data)
    story = model_named(model) if isinstance(model, str) else model
    routine = EM() if method == "em" else method
    if not isinstance(routine, EM):
        raise InputError(f"There is no method {method!r}. Use 'em', or taskgrove.inference.EM().")
    seed = whole_number(seed, "seed", 0)

    schema, warnings = data._schema, []
    if isinstance(tree := getattr(story, "tree", None), Tree):
        warnings += _tree_warnings(tree, schema)
        problem, schema = _on_leaves(tree, problem, schema)
    with progress_display(progress) as report:
        posterior = run_em(story, problem, routine, seed, report)

    counts = np.bincount(problem.task, minlength=problem.num_tasks)
    warnings += fit_warnings(problem, posterior)
    for message in warnings:
        warn(message)
    warnings += data_warnings(problem, schema, posterior)
    row_counts = tuple(counts.tolist())
    return Fit(
        Record(story, routine, seed, schema, scaling, posterior, row_counts, tuple(warnings))
    )


def prepare(data: Tasks) -> dict[str, Any]:
    """A model's arguments, in standardised units, for NumPyro: `mcmc.run(key, **prepare(data))`.

    X starts with a column of ones, and `task` holds positions in `data.tasks`.
    """
    return standardise(data)[0]._asdict()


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


def _tree_warnings(tree: Tree, schema: Schema) -> list[str]:
    found = []
    tasks = set(schema.tasks)
    if empty := [leaf for leaf in tree.labels if leaf not in tasks]:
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
