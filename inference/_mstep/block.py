"""The evidence where a shared block stands beside the weights that diffuse."""

import numpy as np

from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import (
    BlockGradient,
    BlockMarginals,
    BlockPosterior,
    BlockPrior,
    Gaussian,
    RoughBlock,
)
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters


class BlockEvidence:
    """The weights diffuse on one tree, and they and the block are integrated out."""

    covers = ("step_factor", "root_factor", "noise", "block_sds", "level_factors")

    def __init__(self, summary: Summary, layout: Layout, edges: Edges) -> None:
        self.summary = summary
        self.layout = layout
        self.edges = edges
        self.rows = summary.rows
        self._latest: dict[bytes, BlockPosterior] = {}

    def posterior(self, hyper: Hyperparameters) -> BlockPosterior:
        """Return the posterior. The latest is kept, since the E-step asks for it again."""
        key = b"".join(each.tobytes() for each in hyper if each is not None)
        if key not in self._latest:
            self._latest.clear()
            model = self.summary.with_block(hyper, self.layout)
            self._latest[key] = BlockPosterior(model, self.edges)
        return self._latest[key]

    def marginals(self, hyper: Hyperparameters) -> Gaussian | BlockMarginals:
        """Return what the sites need of the posterior: without terms, only the weights' part."""
        found = self.posterior(hyper).marginals()
        return found if self.layout.has_terms else found.weights

    def rough(self, hyper: Hyperparameters) -> "RoughEvidence | None":
        """Return a quick stand-in, if there are groupings, none nested, one noise and a star."""
        is_star = len(self.edges.parents) == len(self.rows)
        is_crossed = self.layout.groupings and not self.layout.nested_count
        if not (is_crossed and is_star) or hyper.noise.ndim:
            return None
        return RoughEvidence(self, hyper)

    @np.errstate(all="ignore")
    def value(self, hyper: Hyperparameters) -> float:
        return self.posterior(hyper).log_evidence + self.summary.rows_term(hyper.noise)

    @np.errstate(all="ignore")
    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        value, found = self._of_sites(hyper)
        gradient = Hyperparameters(
            found.step_factor,
            found.root_factor,
            self._noise_slope(hyper, found),
            block_sds=found.sds,
            level_factors=None if hyper.level_factors is None else found.level_factors,
        )
        return value + self.summary.rows_term(hyper.noise), gradient

    def _of_sites(self, hyper: Hyperparameters) -> tuple[float, BlockGradient]:
        posterior = self.posterior(hyper)
        return posterior.log_evidence, posterior.gradient()

    def _noise_slope(self, hyper: Hyperparameters, found: BlockGradient) -> np.ndarray:
        summary = self.summary
        noise = hyper.noise
        if not summary.rows.any():
            return np.zeros_like(noise)
        if not noise.ndim:
            # To multiply the noise and every sd by one number is to divide the shifts by it.
            sds = hyper.step_factor, hyper.root_factor, hyper.block_sds
            of_sites = found.shifts + sum(map(np.vdot, sds, found[:3]))
            return -(of_sites + 2 * summary.constant.sum() / noise**2 + summary.rows.sum()) / noise
        squares = summary.expected_squares(self.marginals(hyper))
        return (squares / noise**2 - summary.rows) / noise


class RoughEvidence(BlockEvidence):
    """A quick stand-in, to find where the mode of the `exact` one nearly is, and its curvature."""

    def __init__(self, exact: BlockEvidence, hyper: Hyperparameters) -> None:
        super().__init__(exact.summary, exact.layout, exact.edges)
        split = self.summary.with_block(hyper._replace(noise=np.ones(())), self.layout).split()
        self._block = RoughBlock(split, self.layout, np.asarray(self.edges.lengths))

    def _of_sites(self, hyper: Hyperparameters) -> tuple[float, BlockGradient]:
        priors = hyper.step_factor, hyper.root_factor, BlockPrior.of(hyper, self.layout)
        return self._block.evidence_and_gradient(float(hyper.noise), *priors)
