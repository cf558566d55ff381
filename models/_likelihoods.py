"""How a row's target comes from its task's weights."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from taskgrove.datasets._errors import InputError
from taskgrove.datasets._target import check_likelihood
from taskgrove.models._fields import PositivePrior, is_zero
from taskgrove.models._priors import positive, standard_normal

LEAST_NOISE = 1e-4


def noise_level(
    prior: PositivePrior, spread: PositivePrior, num_tasks: int, likelihood: str
) -> Float[Array, "*K"] | None:
    """The paper's ρ, or one for each task. A logistic likelihood has none."""
    check_likelihood(likelihood)
    if likelihood != "gaussian":
        return None
    shared = positive("noise", prior)
    if is_zero(spread):
        return shared
    logs = positive("noise_spread", spread) * standard_normal("noise_offsets", num_tasks)
    # Without the floor, a task that is fitted exactly would have a density without a top.
    return numpyro.deterministic("task_noise", jnp.hypot(shared * jnp.exp(logs), LEAST_NOISE))


def target_distribution(f: Array, noise: Array | None, task: Any) -> dist.Distribution:
    if noise is None:
        return dist.BernoulliLogits(f)
    return dist.Normal(f, noise[jnp.asarray(task)] if jnp.ndim(noise) else noise)


def observe(weights: Float[Array, "K D"], noise: Array | None, X: Any, task: Any, y: Any) -> None:
    if not isinstance(task, jax.core.Tracer):
        # JAX would clamp a code that is out of range, and use another task's weights.
        codes = np.asarray(task)
        if codes.dtype.kind not in "iu" or ((codes < 0) | (codes >= len(weights))).any():
            raise InputError(f"task must hold whole numbers from 0 to {len(weights) - 1}.")
    with numpyro.plate("row", len(X)):
        f = (jnp.asarray(X) * weights[jnp.asarray(task)]).sum(-1)
        numpyro.sample("y", target_distribution(f, noise, task), obs=y)
