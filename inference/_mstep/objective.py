"""The prior's part of EM's objective, log evidence + log prior, from the model's own story.

It is compiled apart from the evidence, and so serves any number of rows and tasks. The priors on
single numbers are added outside, from `scalars`, so here their values are given.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jaxtyping import Float
from numpyro import handlers
from numpyro.distributions import biject_to, constraints

from taskgrove._core import Array, EitherArray, jax, jnp
from taskgrove.inference._runtime import Packed, packed
from taskgrove.models._likelihoods import LEAST_NOISE
from taskgrove.models._priors import MarginallyUniform
from taskgrove.models._zoo import Hyperparameters, Model, hyperparameters_of

GRID = (-30, 30, 1201)  # of a single number, on its free scale
_ABOVE_A_FLOOR = 1.2

Free = dict[str, Any]  # each array on an unbounded scale, and each single number as it is


class StoryShape(NamedTuple):
    """What the hyperparameters' shapes depend on."""

    size: int
    num_tasks: int
    likelihood: str


class Point(NamedTuple):
    """The model at one setting of its hyperparameters."""

    hyper: Hyperparameters
    values: dict[str, EitherArray]  # by site name
    log_prior: Float[EitherArray, ""]


def _run(
    model: Model, shape: StoryShape, choose: Callable[[str, Any], Array]
) -> tuple[Hyperparameters, dict[str, Any]]:
    """Run the model's hyperparameter lines, with `choose(name, prior)` in place of each draw."""

    def substitute(site: dict[str, Any]) -> Array | None:
        return choose(site["name"], site["fn"]) if site["type"] == "sample" else None

    with handlers.trace() as sites, handlers.substitute(substitute_fn=substitute):
        return hyperparameters_of(model, *shape), sites


def log_prior(prior: Any, free: Array) -> tuple[Array, Array]:
    """A hyperparameter's value, and its term in the objective."""
    transform = biject_to(prior.support)
    value = transform(free)
    if isinstance(prior, MarginallyUniform):
        return value, prior.log_penalty(value)
    # Without its Jacobian a scale runs to zero. With one, a matrix's mode would depend on the
    # order of the columns.
    if len(prior.event_shape) == 2:
        return value, prior.log_prob(value)
    return value, prior.log_prob(value) + transform.log_abs_det_jacobian(free, value)


def nearest_allowed(prior: Any, wanted: Any) -> Array:
    """The free value that is nearest to a wanted one, of those that the prior makes plausible."""
    grid = jnp.linspace(*GRID)
    values, density = log_prior(prior, grid)
    allowed = density > jnp.nanmax(density) - 4
    # Close above a floor the free scale is so stretched that a search would be slow to leave.
    wanted = jnp.maximum(wanted, _ABOVE_A_FLOOR * values[0])
    return grid[jnp.argmin(jnp.where(allowed, jnp.abs(jnp.log(values / wanted)), jnp.inf))]


@partial(jax.jit, static_argnames="shape")
def free_bounds(model: Model, shape: StoryShape) -> Free:
    """Each hyperparameter in its free shape, filled with how far from 0 it may go."""
    found = {}

    def choose(name: str, prior: Any) -> Array:
        transform = biject_to(prior.support)
        zeros = jnp.zeros(transform.inverse_shape(prior.shape()))
        # Further out, a correlation's transform is so flat that the search could not come back.
        found[name] = zeros + (5 if prior.support is constraints.corr_matrix else jnp.inf)
        return transform(zeros)

    _run(model, shape, choose)
    return found


@partial(jax.jit, static_argnames="shape")  # so that the story is traced once for both its uses
def _point(free: Free, model: Model, shape: StoryShape) -> Point:
    terms = []

    def choose(name: str, prior: Any) -> Array:
        if not prior.shape():
            return free[name]
        value, term = log_prior(prior, free[name])
        terms.append(term)
        return value

    hyper, trace = _run(model, shape, choose)
    values = {name: site["value"] for name, site in trace.items()}
    if "noise" in values and not hyper.noise.ndim:
        # At the bound itself, `maximum` would halve the gradient.
        floored = jnp.maximum(hyper.noise, LEAST_NOISE)
        values["noise"] = hyper.noise + jax.lax.stop_gradient(floored - hyper.noise)
        hyper = hyper._replace(noise=values["noise"])
    return Point(hyper, values, sum(terms, jnp.zeros(())))


def packed_point(free: Packed[Free], model: Packed[Model], shape: StoryShape) -> Packed[Point]:
    return packed(_point(free.unpacked(), model.unpacked(), shape))


def objective_gradient(
    free: Packed[Free], model: Packed[Model], outer: Packed[Hyperparameters], shape: StoryShape
) -> Array:
    """The objective's gradient in `free`, given that of the log evidence in the hyperparameters."""

    def linearised(vector: Array) -> Array:
        at = _point(free.holding(vector).unpacked(), model.unpacked(), shape)
        return packed(at.hyper).vector @ outer.vector + at.log_prior

    return jax.grad(linearised)(free.vector)
