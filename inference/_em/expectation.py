"""The E-step where the weights diffuse on one tree, or on a star.

The weights are integrated out of the marginal likelihood, so only the sites need an E-step.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from taskgrove._core import Bool, Float
from taskgrove.inference._base import (
    Approximation,
    Job,
    Mixture,
    Summariser,
    Summary,
    TermMixture,
    mixture_of,
    require_finite,
)
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockMarginals,
    BlockPosterior,
    Diffusion,
    Gaussian,
    covariance_of_sum,
    posterior,
)
from taskgrove.inference._mstep import BlockEvidence, Evidence, Point, TreeEvidence
from taskgrove.inference._star import StarPosterior
from taskgrove.inference._tree_search import Forest
from taskgrove.models._trees import Edges, depths, star
from taskgrove.models._zoo import Hyperparameters

E = TypeVar("E", TreeEvidence, BlockEvidence)
Edit = Callable[[Summary], Summary]


class Reading(NamedTuple):
    """What the linear response reads of the posterior, at one setting of the hyperparameters."""

    weights: Float[np.ndarray, "K D"]  # their means
    terms: Float[np.ndarray, " T"]  # likewise
    mean_covariance: Float[np.ndarray, "D D"]  # of the tasks' mean weights

    @classmethod
    def of(cls, found: StarPosterior | BlockPosterior) -> "Reading":
        return cls(found.mean_weights(), found.mean_terms(), found.covariance_of_mean())


class Averaged(NamedTuple):
    """The posterior, averaged over some trees."""

    joint: Approximation
    weights: Mixture
    new_task: Mixture
    terms: TermMixture | None = None


class WeightsExpectation(ABC, Generic[E]):
    """All that `weights_em` asks of the weights. It may replace the `rows` and the `edges`."""

    def __init__(self, rows: Summariser, edges: Edges) -> None:
        self.rows = rows
        self.edges = edges
        self._evidence: E = self.evidence_for(rows.summary, edges)

    @property
    def evidence(self) -> E:
        return self.evidence_of(self.rows.summary)

    def evidence_of(self, summary: Summary) -> E:
        """Return the same object while the sites and the tree last, so that nothing is repeated."""
        if self._evidence.summary is not summary or self._evidence.edges is not self.edges:
            self._evidence = self.evidence_for(summary, self.edges)
        return self._evidence

    def edited_evidence(self, edit: Edit, edges: Edges) -> Evidence:
        """Return the marginal likelihood of the sites after an edit, on another tree."""
        return self.evidence_for(edit(self.rows.summary), edges)

    def refresh(self, hyper: Hyperparameters) -> float:
        """Bring the sites closer to the rows, and say how far off they were."""
        return self.rows.refresh(lambda summary: self.marginals(summary, hyper))

    def block(self, hyper: Hyperparameters) -> BlockDiffusion | None:
        """Return any shared block, for the tree sampler to draw from."""
        return None

    @abstractmethod
    def evidence_for(self, summary: Summary, edges: Edges) -> E:
        """Return the marginal likelihood of these sites on this tree."""

    @abstractmethod
    def marginals(self, summary: Summary, hyper: Hyperparameters) -> Gaussian | BlockMarginals:
        """Return what the sites need of the posterior."""

    @abstractmethod
    def diffusion(self, hyper: Hyperparameters) -> Diffusion:
        """Return the diffusion of the weights that vary, with any shared block at its mean."""

    @abstractmethod
    def read(self, hyper: Hyperparameters) -> Reading:
        """Return what the linear response needs of the posterior."""

    @abstractmethod
    def averaged(
        self, forest: Forest, mode: Point, apart: Bool[np.ndarray, " K"], job: Job
    ) -> Averaged:
        """Average the posterior over a forest. A new task is like those that are not `apart`."""


class TreeExpectation(WeightsExpectation[TreeEvidence]):
    """The E-step where every weight varies by task."""

    def evidence_for(self, summary: Summary, edges: Edges) -> TreeEvidence:
        return TreeEvidence(summary, edges)

    def marginals(self, summary: Summary, hyper: Hyperparameters) -> Gaussian:
        return posterior(summary.diffusion(hyper), self.edges)[0]

    def diffusion(self, hyper: Hyperparameters) -> Diffusion:
        return self.rows.summary.diffusion(hyper)

    def read(self, hyper: Hyperparameters) -> Reading:
        if (on_star := self.evidence.on_star(hyper)) is not None:
            return Reading.of(on_star)
        means = self.marginals(self.rows.summary, hyper).mean
        of_sum = covariance_of_sum(self.diffusion(hyper), self.edges)
        return Reading(means, np.zeros(0), of_sum / len(means) ** 2)

    def averaged(
        self, forest: Forest, mode: Point, apart: Bool[np.ndarray, " K"], job: Job
    ) -> Averaged:
        if forest.is_at_mode and (on_star := self.evidence.on_star(mode.hyper)) is not None:
            found = on_star.moments()
            require_finite(*found[:2])
            leaf, _ = on_star.new_leaf(float(self.edges.lengths.mean()))
            weights = Mixture(found.means.copy(), found.covariance.copy())
            return Averaged(forest.joint, weights, Mixture(leaf.mean[None], leaf.covariance))
        related = self.diffusion(mode.hyper).of_tasks(~apart)
        new_task = new_leaf(related, star(int((~apart).sum())) if apart.any() else self.edges)
        return Averaged(forest.joint, mixture_of(forest.joint, job), new_task)


def new_leaf(diffusion: Diffusion, edges: Edges) -> Mixture:
    """Hang a new task from the root of the tree that Λ was fitted on, as far as the others hang."""
    _, root = posterior(diffusion, edges)
    length = depths(edges)[: len(diffusion.sites.shift)].mean()
    factor = np.asarray(diffusion.step_factor)
    return Mixture.of_one_task(root.mean, root.covariance + length * factor @ factor.T)
