"""Models that users write: what a `Fit` needs of them, and running them on draws."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Float
from numpyro import handlers

from taskgrove._core.errors import InputError
from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.inference._base.job import Job
from taskgrove.inference._base.joints import Chains
from taskgrove.inference._mcmc.chains import flat
from taskgrove.inference._mcmc.density import Target
from taskgrove.models._zoo.diffusing import Diffusing
from taskgrove.models._zoo.names import Story, name_of

_SIGNATURE = "model(X, task, y=None, *, num_tasks, likelihood)"


def arguments_of(problem: Problem) -> dict[str, Any]:
    """Copies, since JAX remembers the precision in which it first saw an array."""
    return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in problem._asdict().items()}


def _trace(model: Story, values: dict[str, Any], problem: Problem) -> dict[str, Any]:
    def latent(site: dict[str, Any]) -> Array | None:
        return values.get(site["name"]) if site["type"] == "sample" else None

    story = handlers.substitute(model, substitute_fn=latent)
    return handlers.trace(story).get_trace(**arguments_of(problem))


def over_draws(
    model: Story, values: dict[str, np.ndarray], problem: Problem, read: Callable[[Any], Array]
) -> np.ndarray:
    """`read(distribution of y)` at each draw."""

    def at(draw: dict[str, Array]) -> Array:
        return read(_trace(model, draw, problem)["y"]["fn"])

    return np.array(jax.jit(lambda draws: jax.lax.map(at, draws))(values))


def new_targets(
    model: Story, values: dict[str, np.ndarray], problem: Problem, keys: Any
) -> np.ndarray:
    unobserved = problem._replace(y=None)  # type: ignore[arg-type]

    def at(draw: tuple) -> Array:
        return _trace(handlers.seed(model, draw[1]), draw[0], unobserved)["y"]["value"]

    return np.array(jax.jit(lambda draws: jax.lax.map(at, draws))((values, keys)))


def _sds(target: dist.Distribution, rows: int) -> Array:
    return jnp.broadcast_to(jnp.sqrt(target.variance), rows)


def _family(target: dist.Distribution) -> dist.Distribution:
    wrappers = (dist.ExpandedDistribution, dist.Independent)
    return _family(target.base_dist) if isinstance(target, wrappers) else target


def check_own_model(model: Story, job: Job) -> None:
    """A fit predicts from `weights` alone, so refuse a model for which that would be wrong."""
    problem, name = job.problem, name_of(model)
    try:
        inspect.signature(model).bind(**problem._asdict())
    except TypeError as error:
        raise InputError(f"{name} must take the arguments of {_SIGNATURE}: {error}.") from None
    if isinstance(model, Diffusing) and model.inputs == "tree":
        raise InputError(
            f"{name} overrides the story, so it cannot take inputs='tree'. Fit its parent class "
            "that way, and pass that fit's tree as tree=."
        )
    target = Target(model, arguments_of(problem))

    def probe(key: Array) -> tuple[Array, Array, Array]:
        sites = _trace(model, target.evaluate(target.start(key)[0], None).values, problem)
        shape = (problem.num_tasks, job.size)
        if "weights" not in sites or jnp.shape(sites["weights"]["value"]) != shape:
            raise InputError(
                f"{name} needs a site called 'weights', of shape (num_tasks, X.shape[1]) = "
                f"{shape}. numpyro.deterministic makes one."
            )
        if not sites.get("y", {}).get("is_observed"):
            raise InputError(f"{name} needs the site numpyro.sample('y', ..., obs=y).")
        found = sites["y"]["fn"]
        if found.batch_shape != problem.y.shape or found.event_shape:
            raise InputError(
                f"In {name}, y must be one number a row, with batch shape {problem.y.shape}. It "
                f"has batch shape {found.batch_shape} and event shape {found.event_shape}."
            )
        family = _family(found)
        if family.support.is_discrete != (problem.likelihood == "logistic"):
            raise InputError(
                f"The target is {problem.likelihood}, but y is {type(family).__name__} in {name}."
            )
        if problem.likelihood == "gaussian" and not isinstance(family, dist.Normal):
            job.warn(
                f"y is {type(family).__name__} in {name}. predict_interval uses a Normal of the "
                "same sd; the predictive draws of to_arviz use the model's own distribution."
            )
        f = (problem.X * sites["weights"]["value"][problem.task]).sum(1)
        if problem.likelihood == "logistic":
            return jax.nn.sigmoid(f), found.mean, jnp.zeros_like(f)
        # A Cauchy has no mean, and is taken at its centre.
        mean = jnp.where(jnp.isfinite(found.mean), found.mean, getattr(family, "loc", jnp.nan))
        return f, mean, _sds(found, len(f))

    expected, mean, sds = jax.device_get(jax.jit(probe)(np.zeros(2, np.uint32)))
    if not np.allclose(mean, expected, atol=1e-5):
        raise InputError(
            f"In {name}, the mean of y is not (X * weights[task]).sum(1), or its sigmoid, which is "
            "what a fit predicts. Put any shared term or offset into the weights."
        )
    firsts = np.unique(problem.task, return_index=True)[1]
    if not np.allclose(
        sds, sds[firsts][np.searchsorted(problem.task[firsts], problem.task)], equal_nan=True
    ):
        raise InputError(
            f"In {name}, the sd of y varies within a task, and a fit cannot hold that."
        )


def noise_draws(model: Story, chains: Chains, job: Job) -> Float[np.ndarray, "S K+1"]:
    """Each task's sd of y. A new task, or one without rows, gets their root mean square."""
    problem, values = job.problem, jax.tree.map(flat, chains.values)
    noise = np.zeros((len(values["weights"]), problem.num_tasks + 1))
    if problem.likelihood == "gaussian":
        tasks, firsts = np.unique(problem.task, return_index=True)
        found = over_draws(model, values, problem, lambda y: _sds(y, len(problem.y))[firsts])
        if not np.isfinite(found).all():
            job.warn(
                "y has no finite variance in some draws, so predict_interval cannot be trusted."
            )
            scale = over_draws(
                model,
                values,
                problem,
                lambda y: (jnp.zeros(len(problem.y)) + _family(y).scale)[firsts],
            )
            found = np.where(np.isfinite(found), found, scale)
        noise[:] = np.sqrt(np.mean(found**2, 1, keepdims=True))
        noise[:, tasks] = found
    return noise
