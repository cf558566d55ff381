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
from taskgrove.models._fields import PositivePrior
from taskgrove.models._priors import positive


def noise_level(prior: PositivePrior, likelihood: str) -> Array | None:
    """The paper's ρ, which a logistic likelihood does not have."""
    check_likelihood(likelihood)
    return positive("noise", prior) if likelihood == "gaussian" else None


def target_distribution(f: Array, noise: Array | None) -> dist.Distribution:
    return dist.BernoulliLogits(f) if noise is None else dist.Normal(f, noise)


def observe(weights: Float[Array, "K D"], noise: Array | None, X: Any, task: Any, y: Any) -> None:
    if not isinstance(task, jax.core.Tracer):
        # JAX would clamp a code that is out of range, and use another task's weights.
        codes = np.asarray(task)
        if codes.dtype.kind not in "iu" or ((codes < 0) | (codes >= len(weights))).any():
            raise InputError(f"task must hold whole numbers from 0 to {len(weights) - 1}.")
    with numpyro.plate("row", len(X)):
        f = (jnp.asarray(X) * weights[jnp.asarray(task)]).sum(-1)
        numpyro.sample("y", target_distribution(f, noise), obs=y)
