"""Draws from the prior, new targets from any draws, and each row's log likelihood.

Draws are a dict of arrays by site name, each with the draws first, in standardised units.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from numpyro import handlers
from scipy.special import expit, log_expit

from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.inference._base.binding import bound
from taskgrove.inference._mcmc.nuts import AUXILIARY
from taskgrove.inference._mcmc.own_models import arguments_of, new_targets, over_draws
from taskgrove.inference._mstep.scalars import opened, quantiles
from taskgrove.inference._runtime.compiling import compiled, compiled_once
from taskgrove.inference._runtime.precision import numerics
from taskgrove.inference._sites.in_memory import members
from taskgrove.models import Bickel
from taskgrove.models._trees.edges import Edges
from taskgrove.models._zoo.base import POSITIVE_FIELDS, Model
from taskgrove.models._zoo.names import Story, zoo_name

Draws = dict[str, np.ndarray]
_LARGEST_MATRIX = 60  # draws of larger correlation matrices would dwarf those of the weights


def _keys(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)


def _forward(
    model: Story, arguments: dict[str, Any], dropped: tuple, keys: Any, given: Draws
) -> Draws:
    def one(draw: tuple) -> dict[str, Any]:
        story = handlers.substitute(handlers.seed(model, draw[0]), data=draw[1])
        sites = handlers.trace(story).get_trace(**{**arguments, "y": None})
        return {
            name: jnp.asarray(site["value"])
            for name, site in sites.items()
            if site["type"] in ("sample", "deterministic")
            and not site.get("is_observed")
            and name not in dropped
        }

    return jax.lax.map(one, (keys, given))


def _zoo_prior(
    model: Model, keys: Any, given: Draws, num_tasks: int, size: int, likelihood: str
) -> Draws:
    one_row = Problem(np.zeros((1, size)), np.zeros(1, int), np.zeros(1), num_tasks, likelihood)
    matrices = ("correlation", "weight_correlation") * (size > _LARGEST_MATRIX)
    return _forward(model, one_row._asdict(), ("y", *AUXILIARY, *matrices), keys, given)


def prior_draws(
    model: Story,
    known: Edges | None,
    problem: Problem,
    count: int,
    rng: np.random.Generator,
    *,
    rough: bool = False,
) -> Draws:
    """Only a user's model reads the problem's rows. `known` is the tree, where it is not latent.

    `rough` draws are for a picture. They take each single number from a grid, so that a new family
    of prior does not compile the story anew.
    """
    size, keys, given = problem.X.shape[1], _keys(count, rng), {}
    with numerics():
        if isinstance(model, Model) and zoo_name(model):
            story = model._ridge() if isinstance(model, Bickel) else model
            if rough:
                story, priors = opened(story, size)
                levels = dict(
                    zip(POSITIVE_FIELDS, rng.random((len(POSITIVE_FIELDS), count)), strict=True)
                )
                given = {name: quantiles(prior, levels[name]) for name, prior in priors.items()}
            forward = compiled_once(_zoo_prior, "num_tasks", "size", "likelihood")
            shape = problem.num_tasks, size, problem.likelihood
            draws = forward(bound(story, size, known, None), keys, given, *shape)
        else:
            draws = compiled(partial(_forward, model, arguments_of(problem), ("y",)))(keys, given)
        return jax.tree.map(np.array, draws)


def linear_predictors(draws: Draws, problem: Problem) -> Float[np.ndarray, "S N"]:
    f = np.empty((len(draws["weights"]), len(problem.task)))
    for task, rows in enumerate(members(problem.task, problem.num_tasks)):
        f[:, rows] = draws["weights"][:, task] @ problem.X[rows].T
    return f


def _row_noise(draws: Draws, problem: Problem) -> Float[np.ndarray, "S N_or_1"]:
    return (
        draws["task_noise"][:, problem.task] if "task_noise" in draws else draws["noise"][:, None]
    )


def replicate(
    model: Story, draws: Draws, problem: Problem, rng: np.random.Generator
) -> Float[np.ndarray, "S N"]:
    """A new y for every row, from each draw."""
    if not zoo_name(model):
        keys = _keys(len(draws["weights"]), rng)
        with numerics():
            return new_targets(model, draws, problem, keys)
    f = linear_predictors(draws, problem)
    if problem.likelihood == "logistic":
        return rng.random(f.shape) < expit(f)
    return f + _row_noise(draws, problem) * rng.standard_normal(f.shape)


def log_likelihood(model: Story, draws: Draws, problem: Problem) -> Float[np.ndarray, "S N"]:
    if not zoo_name(model):
        observed = problem.y.copy()
        with numerics():
            return over_draws(model, draws, problem, lambda y: y.log_prob(observed))
    f = linear_predictors(draws, problem)
    if problem.likelihood == "logistic":
        return log_expit((2 * problem.y - 1) * f)
    noise = _row_noise(draws, problem)
    return -np.square((problem.y - f) / noise) / 2 - np.log(noise * np.sqrt(2 * np.pi))
