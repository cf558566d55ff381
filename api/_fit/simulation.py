"""`simulate`: a table drawn from a model's prior, with the truth behind it."""

from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, whole_number
from taskgrove.datasets._encoding import Design, Target, check_likelihood, estimated_bytes
from taskgrove.datasets._tables import encoded
from taskgrove.datasets._tasks import Tasks, tasks_of
from taskgrove.inference._base import NUTS, check_memory, check_pairing, check_priors, has_tree_site
from taskgrove.inference._predict import prior_draws, replicate
from taskgrove.models._likelihoods import likelihood_named
from taskgrove.models._trees import Tree, dendrogram_of, shared_paths
from taskgrove.models._zoo import (
    Model,
    Story,
    as_story,
    known_edges,
    reads_inputs,
    traits_of,
    zoo_name,
)


def _labels(model: Story, tasks: int | None) -> tuple[str, ...]:
    count = None if tasks is None else whole_number(tasks, "tasks", 1)
    tree = getattr(model, "tree", None)
    if not isinstance(tree, Tree):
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
    """Draw a table from a model's prior, with the truth behind it.

    The features are standard normal. Under `inputs=`, each task's mean features diffuse on the tree
    as well.

    Args:
        model: A name, an object from `taskgrove.models`, or a NumPyro model of your own.
        tasks: How many tasks. The default is 8, or the leaves of the model's known tree.
        features: How many features, besides the intercept.
        rows: How many rows each task has.
        seed: The same seed gives the same table.
        likelihood: "gaussian" for a continuous target, or "logistic" for a binary one.

    Returns:
        The table, and the true values by site name. Of these, "weights" is a frame like
            `fit.weights`, and "tree", where the model has one, is a `Tree`.

    Raises:
        InputError: If the model has no generative story, as "bickel" has none.

    Examples:
        >>> import taskgrove as tg
        >>> data, truth = tg.simulate("yu", tasks=4, features=2, rows=10)
        >>> len(data), data.tasks, data.features
        (40, ('0', '1', '2', '3'), ('x0', 'x1'))
        >>> truth["weights"].shape
        (4, 3)
    """
    story = as_story(model)
    if not traits_of(story).has_story:
        name = type(story).__name__
        raise InputError(f"{name} has no generative story, so there is nothing to simulate from.")
    check_pairing(story, NUTS())
    check_priors(story)
    check_likelihood(likelihood)
    labels = _labels(story, tasks)
    rng = np.random.default_rng([whole_number(seed, "seed", 0), 3])
    size = whole_number(features, "features", 0) + 1
    rows = whole_number(rows, "rows", 1)
    check_memory(estimated_bytes(len(labels) * rows, len(labels), size), "Ask for a smaller table.")

    task = np.repeat(np.arange(len(labels)), rows)
    X = np.column_stack([np.ones(len(task)), rng.standard_normal((len(task), size - 1))])
    design = Design(X, task, np.zeros(len(task)), len(labels), likelihood)
    known = (
        known_edges(story, len(labels)) if isinstance(story, Model) and zoo_name(story) else None
    )
    draws = prior_draws(story, known, design, 1, rng)
    if "weights" not in draws or draws["weights"].shape != (1, len(labels), size):
        raise InputError("The model needs a site called 'weights', of shape (tasks, features + 1).")

    truth: dict[str, Any] = {name: value[0] for name, value in draws.items()}
    if has_tree_site({name: value[None] for name, value in draws.items()}):
        truth["tree"] = Tree.from_merges(truth["tree"], labels)
        if zoo_name(story) and reads_inputs(story):
            factor = np.linalg.cholesky(shared_paths([dendrogram_of(truth["tree"]).edges]))
            design.X[:, 1:] += (factor @ rng.standard_normal((len(labels), size - 1)))[task]
    elif isinstance(tree := getattr(story, "tree", None), Tree):
        truth["tree"] = tree

    y = replicate(story, draws, design, rng)[0]
    if not np.isfinite(y).all():
        raise InputError("The prior drew weights too large to compute with. Use firmer priors.")
    columns = {f"x{j}": column for j, column in enumerate(design.X.T[1:])}
    y = y.astype(int if likelihood_named(likelihood).is_discrete else float)
    frame = pd.DataFrame({"task": np.array(labels)[task], "y": y, **columns})
    # Built directly, since a draw may well have one class only, which a user's table may not.
    data = tasks_of(encoded(frame, Target.simulated(likelihood), named=False))
    index = pd.Index(labels, name="task")
    truth["weights"] = pd.DataFrame(truth["weights"], index, ["intercept", *columns])
    return data, truth
