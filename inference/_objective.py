"""EM's objective: log evidence + log prior, with the prior taken from the model's own story."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.distributions import biject_to, constraints

from taskgrove.inference._diffusion import Diffusion, log_evidence
from taskgrove.inference._messages import Site
from taskgrove.models._base import Hyperparameters, Model
from taskgrove.models._edges import Edges

LEAST_NOISE = 1e-4
_FIRST_SCALE = 0.4

Free = dict[str, Any]  # each hyperparameter on an unbounded scale: the log, for a positive one


class Summary(NamedTuple):
    """The rows' log likelihood at a noise of ρ: (log sites + constant) / ρ² - rows log(ρ √2π).

    For the logistic, ρ is 1 and `rows` is 0.
    """

    sites: Site
    constant: Float[Array, ""] | float
    rows: float


class Point(NamedTuple):
    """The model at one setting of its hyperparameters."""

    diffusion: Diffusion
    values: dict[str, Array]  # by site name
    offset: Float[Array, ""]  # the objective, less the sites' log evidence


def _run(
    model: Model, size: int, likelihood: str, choose: Callable[[str, Any], Array]
) -> tuple[Hyperparameters, dict[str, Any]]:
    """Run the model's hyperparameter lines, with `choose(name, prior)` in place of each draw."""

    def substitute(site: dict[str, Any]) -> Array | None:
        return choose(site["name"], site["fn"]) if site["type"] == "sample" else None

    with handlers.trace() as sites, handlers.substitute(substitute_fn=substitute):
        return model._hyperparameters(size, likelihood), sites


def _log_prior(prior: Any, free: Array) -> tuple[Array, Array]:
    """A hyperparameter's value, and its term in the objective."""
    transform = biject_to(prior.support)
    value = transform(free)
    # Without its Jacobian a scale runs to zero. With one, a correlation matrix's mode would
    # depend on the order of the columns.
    if prior.support is constraints.corr_matrix:
        return value, prior.log_prob(value)
    return value, prior.log_prob(value) + transform.log_abs_det_jacobian(free, value)


def _first_scale(prior: Any) -> Array:
    """The nearest to the usual start that the prior allows."""
    grid = jnp.linspace(-30, 30, 1201)
    values, density = _log_prior(prior, grid)
    allowed = density > jnp.nanmax(density) - 4
    return grid[jnp.argmin(jnp.where(allowed, jnp.abs(jnp.log(values / _FIRST_SCALE)), jnp.inf))]


@partial(jax.jit, static_argnames=("size", "likelihood"))
def starting_point(model: Model, size: int, likelihood: str) -> tuple[Free, Free, Free]:
    """Where to start, and the lower and upper bounds."""
    start, lower, upper = {}, {}, {}

    def choose(name: str, prior: Any) -> Array:
        transform = biject_to(prior.support)
        zeros = jnp.zeros(transform.inverse_shape(prior.shape()))
        # Further out, a correlation's transform is so flat that the search could not come back.
        upper[name] = zeros + (5 if prior.support is constraints.corr_matrix else jnp.inf)
        lower[name] = -upper[name]
        if name == "noise":
            floor = transform.inv(jnp.asarray(LEAST_NOISE))
            lower[name] = jnp.where(jnp.isfinite(floor), floor, -jnp.inf)
        start[name] = zeros if prior.shape() else jnp.maximum(_first_scale(prior), lower[name])
        return transform(start[name])

    _run(model, size, likelihood, choose)
    return start, lower, upper


def _point(free: Free, model: Model, summary: Summary, likelihood: str) -> Point:
    terms = []

    def choose(name: str, prior: Any) -> Array:
        value, term = _log_prior(prior, free[name])
        terms.append(term)
        return value

    hyper, trace = _run(model, summary.sites.shift.shape[1], likelihood, choose)
    values = {name: site["value"] for name, site in trace.items()}
    noise = jnp.ones(())
    if hyper.noise is not None:
        # At the bound itself, `maximum` would halve the gradient.
        floored = jnp.maximum(hyper.noise, LEAST_NOISE)
        noise = values["noise"] = hyper.noise + jax.lax.stop_gradient(floored - hyper.noise)
    sites = jax.tree.map(lambda part: part / noise**2, summary.sites)
    constant = summary.constant / noise**2 - summary.rows * jnp.log(noise * jnp.sqrt(2 * jnp.pi))
    return Point(Diffusion(sites, hyper.step_factor, hyper.root_sds), values, constant + sum(terms))


point = jax.jit(_point, static_argnames="likelihood")


@partial(jax.jit, static_argnames="likelihood")
@jax.value_and_grad
def objective(free: Free, model: Model, summary: Summary, edges: Edges, likelihood: str) -> Array:
    """The objective, with the weights integrated out, and its gradient."""
    at = _point(free, model, summary, likelihood)
    return log_evidence(at.diffusion, edges) + at.offset
