"""The evidence where a shared block stands beside the weights that diffuse."""

import numpy as np

from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockGradient,
    BlockMarginals,
    BlockPosterior,
    BlockPrior,
    Gaussian,
    RoughBlock,
)
from taskgrove.inference._mstep.evidence import SiteEvidence, key_of
from taskgrove.inference._star import StarPosterior
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters


class BlockEvidence(SiteEvidence):
    """The weights diffuse on one tree, and they and the block are integrated out."""

    covers = ("step_factor", "root_factor", "noise", "block_sds", "level_factors")

    def __init__(self, summary: Summary, layout: Layout, edges: Edges) -> None:
        super().__init__(summary, layout, edges)
        self._model: tuple[bytes, BlockDiffusion] | None = None
        self._posterior: BlockPosterior | None = None
        self._rough: RoughEvidence | None = None

    def model(self, hyper: Hyperparameters) -> BlockDiffusion:
        """Return all that the posterior depends on, but for the tree. The latest is kept."""
        key = key_of(hyper)
        if self._model is None or self._model[0] != key:
            self._model = self._posterior = None  # so that two are never held
            self._model = key, self.summary.with_block(hyper, self.layout)
        return self._model[1]

    def posterior(self, hyper: Hyperparameters) -> BlockPosterior:
        """Return the posterior. The latest is kept, since the E-step asks for it again."""
        model = self.model(hyper)
        if self._posterior is None:
            self._posterior = BlockPosterior(model, self.edges)
        return self._posterior

    def quickest(self, hyper: Hyperparameters) -> StarPosterior | BlockPosterior:
        """Return the posterior in the star's form, if that serves."""
        return self.on_star(hyper) or self.posterior(hyper)

    @np.errstate(all="ignore")
    def marginals(self, hyper: Hyperparameters) -> Gaussian | BlockMarginals:
        """Return what the sites need of the posterior: without terms, only the weights' part."""
        found = (self.posterior if self.layout.nested_count else self.quickest)(hyper).marginals()
        return found if self.layout.has_terms else found.weights

    def rough(self, hyper: Hyperparameters) -> "RoughEvidence | None":
        """Return a quick stand-in, if there are groupings, none nested, one noise and a star."""
        is_star = len(self.edges.parents) == len(self.rows)
        is_crossed = self.layout.groupings and not self.layout.nested_count
        if not (is_crossed and is_star) or hyper.noise.ndim:
            return None
        self._rough = self._rough or RoughEvidence(self, hyper)
        return self._rough

    @np.errstate(all="ignore")
    def value(self, hyper: Hyperparameters) -> float:
        return self.quickest(hyper).log_evidence + self._of_rows(hyper.noise)[0]

    @np.errstate(all="ignore")
    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        return self._with_noise(hyper, *self._of_sites(hyper))

    def _of_sites(self, hyper: Hyperparameters) -> tuple[float, BlockGradient, np.ndarray | None]:
        """Return the sites' own evidence, its gradient, and `log_sites` for `_with_noise`."""
        if (on_star := self.on_star(hyper)) is not None:
            return on_star.log_evidence, *on_star.gradient()
        posterior = self.posterior(hyper)
        log_sites = None
        if hyper.noise.ndim:
            squares = self.summary.expected_squares(self.marginals(hyper))
            log_sites = -(squares / 2 + self.summary.constant) / hyper.noise**2
        return posterior.log_evidence, posterior.gradient(), log_sites


class RoughEvidence(BlockEvidence):
    """A quick stand-in, to find where the mode of the `exact` one nearly is, and its curvature."""

    def __init__(self, exact: BlockEvidence, hyper: Hyperparameters) -> None:
        super().__init__(exact.summary, exact.layout, exact.edges)
        split = self.summary.with_block(hyper._replace(noise=np.ones(())), self.layout).split()
        self._block = RoughBlock(split, self.layout, np.asarray(self.edges.lengths))

    def _of_sites(self, hyper: Hyperparameters) -> tuple[float, BlockGradient, None]:
        priors = hyper.step_factor, hyper.root_factor, BlockPrior.of(hyper, self.layout)
        return *self._block.evidence_and_gradient(float(hyper.noise), *priors), None
