"""What the rows say about the hyperparameters, once they are summed up as sites."""

from functools import partial
from typing import NamedTuple, Protocol, TypeAlias, TypeGuard

import numpy as np
from jaxtyping import Float

from taskgrove._core import Array, EitherArray, jax, jitted
from taskgrove.inference._base import Summary, noise_term
from taskgrove.inference._gaussian import (
    MOST_ON_HOST,
    StarSites,
    WideStar,
    evidence_and_gradient,
    evidence_of,
    log_evidence,
)
from taskgrove.inference._mstep.block import BlockEvidence
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters


class Evidence(Protocol):
    """A pytree, so that compiled code takes it as data."""

    @property
    def covers(self) -> tuple[str, ...]:
        """The fields of `Hyperparameters` in which its gradient is known."""
        ...

    @property
    def rows(self) -> Float[EitherArray, " K"]:
        """Each task's number of Gaussian rows."""
        ...

    def log_evidence(self, hyper: Hyperparameters) -> Array: ...


AnyEvidence: TypeAlias = Evidence | BlockEvidence


class TreeEvidence(NamedTuple):
    """The weights diffuse on one tree, and are integrated out."""

    summary: Summary
    edges: Edges
    star: StarSites | WideStar | None = None  # the same, laid out for speed

    def laid_out(self) -> "TreeEvidence":
        """For many evaluations."""
        both = self.summary.sites, self.edges
        return self._replace(star=StarSites.of(*both) or WideStar.of(*both))

    @property
    def covers(self) -> tuple[str, ...]:
        # A mixture starts here, with an atom for each task, where no concentration matters.
        return ("step_factor", "root_factor", "noise", "concentrations")

    @property
    def rows(self) -> Float[EitherArray, " K"]:
        return self.summary.rows

    def log_evidence(self, hyper: Hyperparameters) -> Array:
        constant = noise_term(-2 * self.summary.constant, self.summary.rows, hyper.noise)
        return log_evidence(self.summary.diffusion(hyper), self.edges) + constant


@jitted
@partial(jax.value_and_grad, argnums=1)
def _differentiated(evidence: Evidence, hyper: Hyperparameters) -> Array:
    return evidence.log_evidence(hyper)


def _on_host(evidence: Evidence) -> TypeGuard[TreeEvidence]:
    if not isinstance(evidence, TreeEvidence):
        return False
    return evidence.star is not None or evidence.summary.sites.shift.shape[1] <= MOST_ON_HOST


@np.errstate(all="ignore")
def value_of(evidence: AnyEvidence, hyper: Hyperparameters) -> float:
    """The log evidence, outside compiled code."""
    if isinstance(evidence, BlockEvidence):
        return evidence.value(hyper)
    if not _on_host(evidence):
        return float(_differentiated(evidence, hyper)[0])
    if evidence.star is not None:
        return value_and_gradient(evidence, hyper)[0]
    on_tree = evidence_of(evidence.summary.diffusion(hyper), evidence.edges)
    return on_tree + evidence.summary.rows_term(hyper.noise)


@np.errstate(all="ignore")
def value_and_gradient(
    evidence: AnyEvidence, hyper: Hyperparameters
) -> tuple[float, Hyperparameters]:
    _check_covered(evidence, hyper)
    if isinstance(evidence, BlockEvidence):
        return evidence.value_and_gradient(hyper)
    if not _on_host(evidence):
        return jax.device_get(_differentiated(evidence, hyper))
    summary = evidence.summary
    noise = hyper.noise
    if evidence.star is None:
        value, found = evidence_and_gradient(summary.diffusion(hyper), evidence.edges)
    else:
        value, found = evidence.star.evidence_and_gradient(noise, *hyper[:2])
    by_task = (-2 * (found.log_sites + summary.constant / noise**2) - summary.rows) / noise
    gradient = Hyperparameters(
        step_factor=found.step_factor,
        root_factor=found.root_factor,
        noise=by_task if noise.ndim else by_task.sum(),
        concentrations=tuple(map(np.zeros_like, hyper.concentrations)),
    )
    return value + summary.rows_term(noise), gradient


def _check_covered(evidence: AnyEvidence, hyper: Hyperparameters) -> None:
    """With a gradient of zero, a hyperparameter would follow its prior alone, without a word."""
    for name, value in hyper._asdict().items():
        if name not in evidence.covers and jax.tree.leaves(value):
            raise NotImplementedError(f"{type(evidence).__name__} has no gradient in {name}.")
