"""The shared block in the M-step: its evidence, and the priors on its sds.

Those priors are kept out of the compiled story, which then serves any number of curves.
"""

import numpy as np
from jaxtyping import Float

from taskgrove.datasets._encoding import Layout
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import BlockGradient, BlockPosterior, RoughBlock
from taskgrove.inference._mstep.positives import PositivePoint, PositiveValues
from taskgrove.inference._runtime import packed
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters, Model, block_priors


class BlockEvidence:
    """The weights diffuse on one tree, and they and the block are integrated out, on the host."""

    def __init__(self, summary: Summary, layout: Layout, edges: Edges) -> None:
        self.summary = summary
        self.layout = layout
        self.edges = edges
        self._latest: dict[bytes, BlockPosterior] = {}

    @property
    def covers(self) -> tuple[str, ...]:
        return ("step_factor", "root_factor", "noise", "block_sds")

    @property
    def rows(self) -> Float[np.ndarray, " K"]:
        return self.summary.rows

    def posterior(self, hyper: Hyperparameters) -> BlockPosterior:
        """The latest is kept, since the E-step and the result ask for that of the M-step's end."""
        key = packed(hyper).vector.tobytes()
        if key not in self._latest:
            self._latest.clear()
            model = self.summary.with_block(hyper, self.layout)
            self._latest[key] = BlockPosterior(model, self.edges)
        return self._latest[key]

    def rough(self, hyper: Hyperparameters) -> "RoughEvidence | None":
        """None unless there are levels, one noise and a star."""
        is_star = len(self.edges.parents) == len(self.rows)
        if not (self.layout.groupings and is_star) or hyper.noise.ndim:
            return None
        return RoughEvidence(self, hyper)

    def value(self, hyper: Hyperparameters) -> float:
        return self.posterior(hyper).log_evidence + self.summary.rows_term(hyper.noise)

    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        value, found = self._of_sites(hyper)
        gradient = Hyperparameters(
            found.step_factor,
            found.root_factor,
            self._noise_slope(hyper, found),
            block_sds=found.sds,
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
        marginals = self.posterior(hyper).marginals()
        mean, covariance = marginals.weights
        squares = summary.squares(mean, covariance + mean[:, :, None] * mean[:, None, :])
        squares += 0 if summary.terms is None else summary.terms.squares_by_task(marginals)
        return (squares / noise**2 - summary.rows) / noise


class RoughEvidence(BlockEvidence):
    """A quick stand-in, to find where the mode of the `exact` one nearly is, and its curvature."""

    def __init__(self, exact: BlockEvidence, hyper: Hyperparameters) -> None:
        super().__init__(exact.summary, exact.layout, exact.edges)
        split = self.summary.with_block(hyper._replace(noise=np.ones(())), self.layout).split()
        self._block = RoughBlock(split, sum(self.layout.groupings), np.asarray(self.edges.lengths))

    def _of_sites(self, hyper: Hyperparameters) -> tuple[float, BlockGradient]:
        sds = hyper.step_factor, hyper.root_factor.diagonal(), hyper.block_sds
        return self._block.evidence_and_gradient(float(hyper.noise), *sds)


class BlockScales(PositiveValues):
    """One sd for the shared weights, for each curve and for each grouping."""

    def __init__(self, model: Model, layout: Layout) -> None:
        super().__init__(block_priors(model, layout))
        self._owners = layout.owners()

    def sds(self, point: PositivePoint) -> Float[np.ndarray, " P"]:
        """Each coefficient's."""
        return np.concatenate([*point.values.values()])[self._owners]

    def gradient(self, point: PositivePoint, in_sds: Float[np.ndarray, " P"]) -> np.ndarray:
        """The objective's, given that of the log evidence in each coefficient's sd."""
        by_owner = np.bincount(self._owners, in_sds, len(self.is_free))
        return by_owner[self.is_free] * point.slopes[:, 0] + point.slopes[:, 1]
