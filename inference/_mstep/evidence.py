"""What the rows say about the hyperparameters, once they are summed up as sites."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from taskgrove._core.arrays import EitherArray
from taskgrove.inference._gaussian.diffusion import (
    MOST_ON_HOST,
    Diffusion,
    evidence_and_slopes,
    log_evidence,
)
from taskgrove.inference._gaussian.message_loops import upward
from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.models._trees.edges import Edges
from taskgrove.models._zoo.base import Hyperparameters


class Evidence(Protocol):
    """A pytree, so that compiled code takes it as data."""

    @property
    def rows(self) -> Float[EitherArray, " K"]:
        """Each task's number of Gaussian rows."""
        ...

    def log_evidence(self, hyper: Hyperparameters) -> Array: ...


def over_noise(sites: Site, noise: Any) -> Site:
    """`noise` is one sd, or each task's, or None."""
    if noise is None:
        return sites
    variance = noise[:, None] ** 2 if np.ndim(noise) else np.ones((1, 1)) * noise**2
    return Site(sites.precision / variance[..., None], sites.shift / variance)


def noise_term(squares: Any, rows: Any, noise: Array | None) -> Array:
    """The log likelihood of sets of rows, whose residuals have these sums of squares."""
    noise = jnp.ones(()) if noise is None else noise
    return jnp.sum(-squares / 2 / noise**2 - rows * jnp.log(noise * jnp.sqrt(2 * jnp.pi)))


class Summary(NamedTuple):
    """A task's log likelihood at a noise of ρ is (log site + constant) / ρ² - rows log(ρ √2π).

    For the logistic, ρ is 1, `rows` is 0, and only the sum of the constants means anything.
    """

    sites: Site
    constant: Float[EitherArray, " K"]
    rows: Float[EitherArray, " K"]

    @classmethod
    def of_logistic(cls, sites: Site, constant: float = 0.0) -> "Summary":
        count = len(sites.shift)
        return cls(sites, np.full(count, constant / count), np.zeros(count))

    def squares(self, means: Any, second_moments: Any) -> Any:
        """Each task's expected sum of squared residuals, when its weights have these moments."""
        fitted = (self.sites.precision * second_moments).sum((1, 2))
        return fitted - 2 * (self.sites.shift * means).sum(1) - 2 * self.constant

    def diffusion(self, hyper: Hyperparameters) -> Diffusion:
        return Diffusion(over_noise(self.sites, hyper.noise), hyper.step_factor, hyper.root_factor)


class Summariser(Protocol):
    summary: Summary

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        """Bring the sites closer to the rows, given a way to find each task's posterior, and say
        how far off they were."""
        ...


class TreeEvidence(NamedTuple):
    """The weights diffuse on one tree, and are integrated out."""

    summary: Summary
    edges: Edges

    @property
    def rows(self) -> Float[EitherArray, " K"]:
        return self.summary.rows

    def log_evidence(self, hyper: Hyperparameters) -> Array:
        constant = noise_term(-2 * self.summary.constant, self.summary.rows, hyper.noise)
        return log_evidence(self.summary.diffusion(hyper), self.edges) + constant


@jax.jit
@partial(jax.value_and_grad, argnums=1)
def _differentiated(evidence: Evidence, hyper: Hyperparameters) -> Array:
    return evidence.log_evidence(hyper)


def _on_host(evidence: Evidence) -> TypeGuard[TreeEvidence]:
    return (
        isinstance(evidence, TreeEvidence) and evidence.summary.sites.shift.shape[1] <= MOST_ON_HOST
    )


@np.errstate(all="ignore")
def _rows_term(summary: Summary, noise: np.ndarray | None) -> float:
    sd = 1.0 if noise is None else noise
    return np.sum(summary.constant / sd**2 - summary.rows * np.log(sd * np.sqrt(2 * np.pi)))


@np.errstate(all="ignore")
def value_of(evidence: Evidence, hyper: Hyperparameters) -> float:
    """The log evidence, outside compiled code."""
    if not _on_host(evidence):
        return float(_differentiated(evidence, hyper)[0])
    sites, root_factor = evidence.summary.diffusion(hyper).whitened_on_host()
    on_tree = upward(sites, evidence.edges, root_factor).log_evidence
    return on_tree + _rows_term(evidence.summary, hyper.noise)


@np.errstate(all="ignore")
def value_and_slopes(evidence: Evidence, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
    if not _on_host(evidence):
        return jax.device_get(_differentiated(evidence, hyper))
    summary, noise = evidence.summary, hyper.noise
    value, slopes = evidence_and_slopes(summary.diffusion(hyper), evidence.edges)
    if noise is not None:
        each = (-2 * (slopes.log_sites + summary.constant / noise**2) - summary.rows) / noise
        noise = each if noise.ndim else each.sum()
    unused = jax.tree.map(np.zeros_like, hyper[3:])
    result = Hyperparameters(slopes.step_factor, slopes.root_factor, noise, *unused)
    return value + _rows_term(summary, hyper.noise), result
