"""How a row's target comes from its task's weights."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from taskgrove._core import InputError
from taskgrove.models._likelihoods.names import likelihood_named
from taskgrove.models._priors import PositivePrior, is_zero, positive, standard_normal

LEAST_NOISE = 1e-4


def noise_level(
    prior: PositivePrior, spread: PositivePrior, num_tasks: int, likelihood: str
) -> Float[Array, "*K"]:
    """The paper's ρ, or one for each task. It is 1 under a likelihood that has no noise."""
    if not likelihood_named(likelihood).has_noise:
        return jnp.ones(())
    shared = positive("noise", prior)
    if is_zero(spread):
        return shared
    logs = positive("noise_spread", spread) * standard_normal("noise_offsets", num_tasks)
    # Without the floor, a task that is fitted exactly would have a density without a top.
    return numpyro.deterministic("task_noise", jnp.hypot(shared * jnp.exp(logs), LEAST_NOISE))


def target_distribution(f: Array, noise: Array, task: Any, likelihood: str) -> dist.Distribution:
    by_row = noise[jnp.asarray(task)] if jnp.ndim(noise) else noise
    return likelihood_named(likelihood).distribution(f, by_row)


def check_rows(X: Any, task: Any, y: Any, num_tasks: int) -> None:
    for name, values in (("task", task), ("y", y)):
        # A column would broadcast against the rows, into a square of them.
        if values is not None and np.ndim(values) and np.shape(values)[-1] != len(X):
            raise InputError(f"{name} must have shape ({len(X)},), not {np.shape(values)}.")
    if not isinstance(task, jax.core.Tracer):
        codes = np.asarray(task)
        if codes.dtype.kind not in "iu" or ((codes < 0) | (codes >= num_tasks)).any():
            raise InputError(f"task must hold whole numbers from 0 to {num_tasks - 1}.")


def observe(
    weights: Float[Array, "K D"],
    noise: Array,
    X: Any,
    task: Any,
    y: Any,
    likelihood: str,
    offset: Any = 0.0,
) -> None:
    check_rows(X, task, y, len(weights))
    # A traced code cannot be checked. Out of range, JAX would give it another task's weights.
    own = jnp.asarray(weights).at[jnp.asarray(task)].get(mode="fill", wrap_negative_indices=False)
    with numpyro.plate("row", len(X)):
        f = (jnp.asarray(X) * own).sum(-1) + offset
        numpyro.sample("y", target_distribution(f, noise, task, likelihood), obs=y)
