"""The evidence, or marginal likelihood: p(y | θ), with the weights integrated out.

It is all that the M-step knows of the rows, which it sees only through their Gaussian sites.
"""

import math
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from taskgrove._core import Array, EitherArray, Float, jax, jitted
from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import (
    BlockGradient,
    BlockPrior,
    Gaussian,
    evidence_and_gradient,
    evidence_of,
    posterior,
)
from taskgrove.inference._star import StarPosterior, StarSites, WideStar
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters

_NO_BLOCK = Layout()
_ROOT_OF_TAU = math.sqrt(math.tau)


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


class SiteEvidence:
    """What the evidence on one tree needs, with a shared block or without."""

    def __init__(self, summary: Summary, layout: Layout, edges: Edges) -> None:
        self.summary = summary
        self.layout = layout
        self.edges = edges
        self.rows = summary.rows
        self._latest_on_star: tuple[bytes, StarPosterior] | None = None

    @cached_property
    def _star(self) -> StarSites | None:
        """On a star, the sites are laid out once for many quick evaluations."""
        return self.summary.on_star(self.layout, self.edges)

    def on_star(self, hyper: Hyperparameters) -> StarPosterior | None:
        """Return the posterior, if the star's quick form serves. The latest is kept."""
        if (hyper.noise.ndim and self.layout.has_terms) or self._star is None:
            return None
        key = key_of(hyper)
        if self._latest_on_star is None or self._latest_on_star[0] != key:
            self._latest_on_star = None  # so that two are never held
            prior = BlockPrior.of(hyper, self.layout)
            self._latest_on_star = key, StarPosterior(self._star, hyper.noise, *hyper[:2], prior)
        return self._latest_on_star[1]

    @cached_property
    def _totals(self) -> tuple[Any, Any]:
        return np.sum(self.summary.constant), np.sum(self.rows)

    def _of_rows(self, noise: np.ndarray) -> tuple[float, Any]:
        """Return what the evidence needs besides the sites' own, and its slope in the log noise."""
        constant, rows = (self.summary.constant, self.rows) if noise.ndim else self._totals
        sd = noise[()]
        scaled = constant / sd**2
        value = scaled - rows * np.log(sd * _ROOT_OF_TAU)
        return value.sum() if noise.ndim else value, -2 * scaled - rows

    def _with_noise(
        self, hyper: Hyperparameters, value: float, found: BlockGradient, log_sites: Any
    ) -> tuple[float, Hyperparameters]:
        """Complete the sites' own evidence and gradient.

        `log_sites` is the slope in a power of each task's site, which a noise ρ raises to 1 / ρ².
        With one noise it may be None, since to multiply the noise and every sd by one number is to
        divide the shifts by it.
        """
        noise = hyper.noise
        of_rows, in_logs = self._of_rows(noise)
        if log_sites is not None:
            in_logs = in_logs - 2 * (log_sites if noise.ndim else log_sites.sum())
        else:
            sds = hyper.step_factor, hyper.root_factor, hyper.block_sds
            in_logs -= found.shifts + sum(map(np.vdot, sds[: 2 + bool(self.layout)], found))
        gradient = Hyperparameters(
            found.step_factor,
            found.root_factor,
            in_logs / noise[()],
            block_sds=None if hyper.block_sds is None else found.sds,
            level_factors=None if hyper.level_factors is None else found.level_factors,
        )
        return value + of_rows, gradient


def key_of(hyper: Hyperparameters) -> bytes:
    """Return what tells one setting of the hyperparameters from another."""
    return b"".join([each.tobytes() for each in hyper if each is not None])


class TreeEvidence(SiteEvidence):
    """The evidence where the weights diffuse on one tree, or on a star."""

    # A mixture starts here, with an atom for each task, where no concentration matters.
    covers = ("step_factor", "root_factor", "noise", "concentrations")

    def __init__(self, summary: Summary, edges: Edges) -> None:
        super().__init__(summary, _NO_BLOCK, edges)

    @cached_property
    def _wide(self) -> WideStar | None:
        return WideStar.of(self.summary.sites, self.edges)

    def marginals(self, hyper: Hyperparameters) -> Gaussian:
        """Return the posterior of each task's weights."""
        return posterior(self.summary.diffusion(hyper), self.edges)[0]

    @np.errstate(all="ignore")
    def value(self, hyper: Hyperparameters) -> float:
        if (on_star := self.on_star(hyper)) is not None:
            of_sites = on_star.log_evidence
        elif self._wide is not None:
            of_sites = self._wide.evidence_and_gradient(hyper.noise, *hyper[:2])[0]
        else:
            of_sites = evidence_of(self.summary.diffusion(hyper), self.edges)
        return of_sites + self._of_rows(hyper.noise)[0]

    @np.errstate(all="ignore")
    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        if (on_star := self.on_star(hyper)) is not None:
            return self._with_noise(hyper, on_star.log_evidence, *on_star.gradient())
        if self._wide is not None:
            value, found = self._wide.evidence_and_gradient(hyper.noise, *hyper[:2])
        else:
            value, found = evidence_and_gradient(self.summary.diffusion(hyper), self.edges)
        no_block = BlockGradient(*found[:2], np.zeros(0), np.zeros(0), np.nan)
        return self._with_noise(hyper, value, no_block, found.log_sites)
