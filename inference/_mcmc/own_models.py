"""Models that users write: what a `Fit` needs of them, and running them on draws."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from taskgrove._core import Array, Float, InputError
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Chains, Draws, Job, flat
from taskgrove.inference._mcmc.density import LogDensity
from taskgrove.models._zoo import AnyModel, name_of, reads_inputs, traits_of

_SIGNATURE = "model(X, task, y=None, *, num_tasks, likelihood)"


def _trace(model: AnyModel, values: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    def latent(site: dict[str, Any]) -> Array | None:
        return values.get(site["name"]) if site["type"] == "sample" else None

    handled = handlers.substitute(model, substitute_fn=latent)
    return handlers.trace(handled).get_trace(**arguments)


def _mapped(function: Callable[[Any], Array], draws: Any) -> np.ndarray:
    return np.array(jax.jit(partial(jax.lax.map, function))(draws))


def over_draws(
    model: AnyModel, values: dict[str, np.ndarray], design: Design, read: Callable[[Any], Array]
) -> np.ndarray:
    """`read(distribution of y)` at each draw."""
    arguments = design.arguments()
    return _mapped(lambda draw: read(_trace(model, draw, arguments)["y"]["fn"]), values)


def site_log_priors(model: AnyModel, values: Draws, design: Design) -> Draws:
    """Return the log density of each site that is not observed, given those above it."""
    arguments = design.arguments()

    def at(draw: Draws) -> dict[str, Array]:
        sites = _trace(model, draw, arguments)
        return {
            name: site["fn"].log_prob(site["value"]).sum()
            for name, site in sites.items()
            if site["type"] == "sample" and not site["is_observed"]
        }

    return jax.tree.map(np.array, jax.jit(partial(jax.lax.map, at))(values))


def new_targets(
    model: AnyModel, values: dict[str, np.ndarray], design: Design, keys: Any
) -> np.ndarray:
    unobserved = design.arguments() | {"y": None}

    def at(draw: tuple) -> Array:
        return _trace(handlers.seed(model, draw[1]), draw[0], unobserved)["y"]["value"]

    return _mapped(at, (values, keys))


def _sds(target: dist.Distribution, rows: int) -> Array:
    return jnp.broadcast_to(jnp.sqrt(target.variance), rows)


def _family(target: dist.Distribution) -> dist.Distribution:
    wrappers = (dist.ExpandedDistribution, dist.Independent)
    return _family(target.base_dist) if isinstance(target, wrappers) else target


def check_own_model(model: AnyModel, job: Job) -> None:
    """A fit predicts from `weights` alone, so refuse a model for which that would be wrong."""
    design = job.design
    name = name_of(model)
    try:
        inspect.signature(model).bind(**design.arguments())
    except TypeError as error:
        raise InputError(f"{name} must take the arguments of {_SIGNATURE}: {error}.") from None
    if traits_of(model).has_tree and reads_inputs(model) == "tree":
        raise InputError(
            f"{name} overrides the model, so it cannot take inputs='tree'. Fit its parent class "
            "that way, and pass that fit's tree as tree=."
        )
    density = LogDensity(model, design.arguments())
    likelihood = job.likelihood

    def probe(key: Array) -> tuple[Array, Array, Array]:
        sites = _trace(
            model, density.evaluate(density.start(key)[0], None).values, design.arguments()
        )
        shape = (design.num_tasks, job.size)
        if "weights" not in sites or jnp.shape(sites["weights"]["value"]) != shape:
            raise InputError(
                f"{name} needs a site called 'weights', of shape (num_tasks, X.shape[1]) = "
                f"{shape}. numpyro.deterministic makes one."
            )
        if not sites.get("y", {}).get("is_observed"):
            raise InputError(f"{name} needs the site numpyro.sample('y', ..., obs=y).")
        found = sites["y"]["fn"]
        if found.batch_shape != design.y.shape or found.event_shape:
            raise InputError(
                f"In {name}, y must be one number a row, with batch shape {design.y.shape}. It "
                f"has batch shape {found.batch_shape} and event shape {found.event_shape}."
            )
        family = _family(found)
        if family.support.is_discrete != likelihood.is_discrete:
            raise InputError(
                f"The target is {design.likelihood}, but y is {type(family).__name__} in {name}."
            )
        if likelihood.has_noise and not isinstance(family, dist.Normal):
            job.warn(
                f"y is {type(family).__name__} in {name}. predict_interval uses a Normal of the "
                "same sd; the predictive draws of to_arviz use the model's own distribution."
            )
        f = (design.X * sites["weights"]["value"][design.task]).sum(1)
        if not likelihood.has_noise:
            return likelihood.mean(f), found.mean, jnp.zeros_like(f)
        # A Cauchy has no mean, and is taken at its centre.
        mean = jnp.where(jnp.isfinite(found.mean), found.mean, getattr(family, "loc", jnp.nan))
        return likelihood.mean(f), mean, _sds(found, len(f))

    expected, mean, sds = jax.device_get(jax.jit(probe)(np.zeros(2, np.uint32)))
    if not np.allclose(mean, expected, atol=1e-5):
        raise InputError(
            f"In {name}, the mean of y is not (X * weights[task]).sum(1), or its sigmoid, which is "
            "what a fit predicts. Put any shared term or offset into the weights."
        )
    firsts = np.unique(design.task, return_index=True)[1]
    if not np.allclose(
        sds, sds[firsts][np.searchsorted(design.task[firsts], design.task)], equal_nan=True
    ):
        raise InputError(
            f"In {name}, the sd of y varies within a task, and a fit cannot hold that."
        )


def noise_draws(model: AnyModel, chains: Chains, job: Job) -> Float[np.ndarray, "S K+1"]:
    """Each task's sd of y. A new task, or one without rows, gets their root mean square."""
    design = job.design
    values = jax.tree.map(flat, chains.values)
    noise = np.zeros((len(values["weights"]), design.num_tasks + 1))
    if job.likelihood.has_noise:
        tasks, firsts = np.unique(design.task, return_index=True)
        found = over_draws(model, values, design, lambda y: _sds(y, len(design.y))[firsts])
        if not np.isfinite(found).all():
            job.warn(
                "y has no finite variance in some draws, so predict_interval cannot be trusted."
            )
            scale = over_draws(
                model,
                values,
                design,
                lambda y: (jnp.zeros(len(design.y)) + _family(y).scale)[firsts],
            )
            found = np.where(np.isfinite(found), found, scale)
        noise[:] = np.sqrt(np.mean(found**2, 1, keepdims=True))
        noise[:, tasks] = found
    return noise
