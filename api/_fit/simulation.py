"""`simulate`: a table drawn from a model's prior, with the truth behind it."""

from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core.errors import InputError, whole_number
from taskgrove.datasets import Tasks
from taskgrove.datasets._encoding.limits import estimated_bytes
from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.datasets._encoding.target import Target, check_likelihood
from taskgrove.inference import NUTS
from taskgrove.inference._base.job import check_memory
from taskgrove.inference._mcmc.chains import has_tree
from taskgrove.inference._predict.replicates import prior_draws, replicate
from taskgrove.inference._routines import check_pairing, check_priors
from taskgrove.models import Bickel, Tree
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._zoo.base import Model
from taskgrove.models._zoo.names import Story, model_named, zoo_name


def _labels(model: Story, tasks: int | None) -> tuple[str, ...]:
    count = None if tasks is None else whole_number(tasks, "tasks", 1)
    if not isinstance(tree := getattr(model, "tree", None), Tree):
        return tuple(map(str, range(count or 8)))
    if count not in (None, len(tree.labels)):
        raise InputError(f"The tree has {len(tree.labels)} leaves, for {count} tasks.")
    return tree.labels


def simulate(
    model: str | Story = "weight-diffusion",
    tasks: int | None = None,
    features: int = 3,
    rows: int = 50,
    seed: int = 0,
    *,
    likelihood: str = "gaussian",
) -> tuple[Tasks, dict[str, Any]]:
    """Draw a table from the prior. Returns it, and the true values by site name.

    Of these, "weights" is a frame like `fit.weights`, and "tree" is a `Tree`. The features are
    standard normal. Under `inputs=`, each task's mean features diffuse on the tree as well.

    Args:
        tasks: The default is 8, or the leaves of the model's known tree.
        rows: For each task.
    """
    story = model_named(model) if isinstance(model, str) else model
    if isinstance(story, Bickel):
        raise InputError("Bickel has no generative story, so there is nothing to simulate from.")
    check_pairing(story, NUTS())
    check_priors(story)
    check_likelihood(likelihood)
    labels, rng = _labels(story, tasks), np.random.default_rng([whole_number(seed, "seed", 0), 3])
    size, rows = whole_number(features, "features", 0) + 1, whole_number(rows, "rows", 1)
    check_memory(estimated_bytes(len(labels) * rows, len(labels), size), "Ask for a smaller table.")

    task = np.repeat(np.arange(len(labels)), rows)
    X = np.column_stack([np.ones(len(task)), rng.standard_normal((len(task), size - 1))])
    problem = Problem(X, task, np.zeros(len(task)), len(labels), likelihood)
    known = (
        story._known_edges(len(labels)) if isinstance(story, Model) and zoo_name(story) else None
    )
    draws = prior_draws(story, known, problem, 1, rng)
    if "weights" not in draws or draws["weights"].shape != (1, len(labels), size):
        raise InputError("The model needs a site called 'weights', of shape (tasks, features + 1).")

    truth: dict[str, Any] = {name: value[0] for name, value in draws.items()}
    if has_tree({name: value[None] for name, value in draws.items()}):
        truth["tree"] = Tree.from_merges(truth["tree"], labels)
        if zoo_name(story) and getattr(story, "inputs", None):
            factor = np.linalg.cholesky(shared_paths([truth["tree"]._edges]))
            problem.X[:, 1:] += (factor @ rng.standard_normal((len(labels), size - 1)))[task]
    elif isinstance(tree := getattr(story, "tree", None), Tree):
        truth["tree"] = tree

    y = replicate(story, draws, problem, rng)[0]
    if not np.isfinite(y).all():
        raise InputError("The prior drew weights too large to compute with. Use firmer priors.")
    columns = {f"x{j}": column for j, column in enumerate(problem.X.T[1:])}
    y = y.astype(int if likelihood == "logistic" else float)
    frame = pd.DataFrame({"task": np.array(labels)[task], "y": y, **columns})
    # Built directly, since a draw may well have one class only, which a user's table may not.
    target = Target("y", ("0", "1") if likelihood == "logistic" else None)
    data = Tasks._encode(frame, target, named=False)
    index = pd.Index(labels, name="task")
    truth["weights"] = pd.DataFrame(truth["weights"], index, ["intercept", *columns])
    return data, truth
