"""What the rows say about the hyperparameters, once they are summed up as sites."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float

from taskgrove.inference._diffusion import Diffusion, log_evidence
from taskgrove.inference._messages import Site
from taskgrove.models._base import Hyperparameters
from taskgrove.models._edges import Edges


class Evidence(Protocol):
    """A pytree, so that compiled code takes it as data."""

    def log_evidence(self, hyper: Hyperparameters) -> Array: ...


def over_noise(sites: Site, noise: Any) -> Site:
    return sites if noise is None else Site(sites.precision / noise**2, sites.shift / noise**2)


def noise_term(squares: Any, rows: Any, noise: Array | None) -> Array:
    """The log likelihood of rows whose residuals have this sum of squares."""
    noise = jnp.ones(()) if noise is None else noise
    return -squares / 2 / noise**2 - rows * jnp.log(noise * jnp.sqrt(2 * jnp.pi))


class Summary(NamedTuple):
    """The rows' log likelihood at a noise of ρ: (log sites + constant) / ρ² - rows log(ρ √2π).

    For the logistic, ρ is 1 and `rows` is 0.
    """

    sites: Site
    constant: Float[Array, ""] | float
    rows: float

    def squares(self, means: Any, second_moments: Any) -> Any:
        """The expected sum of squared residuals, when each task's weights have these moments."""
        fitted = (self.sites.precision * second_moments).sum()
        return fitted - 2 * (self.sites.shift * means).sum() - 2 * self.constant

    def diffusion(self, hyper: Hyperparameters) -> Diffusion:
        return Diffusion(over_noise(self.sites, hyper.noise), hyper.step_factor, hyper.root_factor)


class TreeEvidence(NamedTuple):
    """The weights diffuse on one tree, and are integrated out."""

    summary: Summary
    edges: Edges

    def log_evidence(self, hyper: Hyperparameters) -> Array:
        constant = noise_term(-2 * self.summary.constant, self.summary.rows, hyper.noise)
        return log_evidence(self.summary.diffusion(hyper), self.edges) + constant
