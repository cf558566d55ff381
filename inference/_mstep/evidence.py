"""The evidence, or marginal likelihood: p(y | θ), with the weights integrated out.

It is all that the M-step knows of the rows, which it sees only through their Gaussian sites.
"""

from functools import cached_property
from typing import Any, Protocol

import numpy as np

from taskgrove._core import Array, EitherArray, Float, jax, jitted
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import (
    Gaussian,
    StarSites,
    WideStar,
    evidence_and_gradient,
    evidence_of,
    posterior,
)
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters


class Evidence(Protocol):
    """The log marginal likelihood, as a function of the hyperparameters."""

    @property
    def covers(self) -> tuple[str, ...]:
        """These are the fields of `Hyperparameters` in which the gradient is known."""

    @property
    def rows(self) -> Float[EitherArray, " K"]:
        """This is each task's number of Gaussian rows."""

    def value(self, hyper: Hyperparameters) -> float:
        """Return log p(y | θ)."""

    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        """Return log p(y | θ), and its gradient in each of the fields that it `covers`."""


@jitted
def _differentiated(evidence: Any, hyper: Hyperparameters) -> tuple[Array, Hyperparameters]:
    return jax.value_and_grad(evidence.log_evidence)(hyper)


def differentiated(evidence: Any, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
    """Let JAX find the value and the gradient of a pytree's method `log_evidence`."""
    return jax.device_get(_differentiated(evidence, hyper))


class TreeEvidence:
    """The evidence where the weights diffuse on one tree, or on a star."""

    # A mixture starts here, with an atom for each task, where no concentration matters.
    covers = ("step_factor", "root_factor", "noise", "concentrations")

    def __init__(self, summary: Summary, edges: Edges) -> None:
        self.summary = summary
        self.edges = edges
        self.rows = summary.rows

    @cached_property
    def _star(self) -> StarSites | WideStar | None:
        """On a star, the sites are laid out once for many quick evaluations."""
        sites = self.summary.sites
        return StarSites.of(sites, self.edges) or WideStar.of(sites, self.edges)

    def marginals(self, hyper: Hyperparameters) -> Gaussian:
        """Return the posterior of each task's weights."""
        return posterior(self.summary.diffusion(hyper), self.edges)[0]

    @np.errstate(all="ignore")
    def value(self, hyper: Hyperparameters) -> float:
        if self._star is not None:
            return float(self.value_and_gradient(hyper)[0])
        on_tree = evidence_of(self.summary.diffusion(hyper), self.edges)
        return on_tree + self.summary.rows_term(hyper.noise)

    @np.errstate(all="ignore")
    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        """By Fisher's identity, the slope in a task's noise ρ is (E[residuals²] / ρ² - n) / ρ."""
        summary = self.summary
        noise = hyper.noise
        if self._star is not None:
            value, found = self._star.evidence_and_gradient(noise, *hyper[:2])
        else:
            value, found = evidence_and_gradient(summary.diffusion(hyper), self.edges)
        by_task = (-2 * (found.log_sites + summary.constant / noise**2) - summary.rows) / noise
        in_noise = by_task if noise.ndim else by_task.sum()
        gradient = Hyperparameters(found.step_factor, found.root_factor, in_noise)
        return value + summary.rows_term(noise), gradient
