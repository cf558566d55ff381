"""The priors on single numbers, compiled apart from the story.

The story takes seconds to compile, and these a moment. Run with their values given, one story
serves any family, or a fixed value, in each of their places.
"""

from typing import Any

import numpy as np
from numpyro.distributions import biject_to

from taskgrove._core import Distribution, dist, is_distribution, jax, jitted, jnp
from taskgrove.inference._base import priors_only, with_fields
from taskgrove.inference._mstep.objective import GRID, log_prior, nearest_allowed
from taskgrove.inference._runtime import Packed
from taskgrove.models._likelihoods import LEAST_NOISE
from taskgrove.models._priors import PositivePrior, fields_with_leaf
from taskgrove.models._zoo import Model


def with_placeholders(
    model: Model, size: int, num_tasks: int
) -> tuple[Model, dict[str, PositivePrior]]:
    """The model with a stand-in for each such prior, and the real ones by site name."""
    model = priors_only(model, size, num_tasks)
    stand_in = dist.Exponential(np.ones(()))
    priors = {name: getattr(model, name) for name in fields_with_leaf(model, "scalar")}
    changes: dict[str, Any] = dict.fromkeys(priors, stand_in)
    changes |= dict.fromkeys(fields_with_leaf(model, "share"))  # which the M-step does not read
    wishart = vars(model).get("covariance")
    if wishart is not None:
        priors["scale"] = wishart.scale
        changes["covariance"] = with_fields(wishart, scale=stand_in)
    return with_fields(model, **changes), priors


@jitted
def tabulated(prior: Distribution, wanted: float) -> tuple:
    """On the free scale, where to start and where the least noise lies. Then values on a grid,
    with their log weights."""
    floor = biject_to(prior.support).inv(jnp.asarray(LEAST_NOISE))
    floor = jnp.where(jnp.isfinite(floor), floor, -jnp.inf)
    return nearest_allowed(prior, wanted), floor, *log_prior(prior, jnp.linspace(*GRID))


def scalar_term(prior: Distribution, at: jax.Array) -> jax.Array:
    """The value, its term in the objective, and the slopes of those two."""
    found = jax.jvp(lambda x: log_prior(prior, x), (at,), (jnp.ones(()),))
    return jnp.stack([*found[0], *found[1]])


@jitted
def scalar_terms(priors: Packed[list[Distribution]], free: jax.Array) -> jax.Array:
    """A row for each prior."""
    return jnp.array(list(map(scalar_term, priors.unpacked(), free))).reshape(-1, 4)


def quantiles(prior: PositivePrior, levels: np.ndarray) -> np.ndarray:
    """Interpolated on the grid."""
    if not is_distribution(prior):
        return np.full(len(levels), float(prior))
    *_, values, weights = jax.device_get(tabulated(prior, 1.0))
    masses = np.nan_to_num(np.exp(weights - np.nanmax(weights)))
    return np.interp(levels * masses.sum(), masses.cumsum() - masses / 2, values)
