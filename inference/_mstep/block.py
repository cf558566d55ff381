"""The shared block in the M-step: its evidence, and the priors on its sds.

Those priors are kept out of the compiled story, which then serves any number of curves.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taskgrove.datasets._encoding import Layout
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import BlockPosterior
from taskgrove.inference._mstep.positives import PositivePoint, PositiveValues
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters, Model, block_priors


class BlockEvidence(NamedTuple):
    """The weights diffuse on one tree, and they and the block are integrated out, on the host."""

    summary: Summary
    layout: Layout
    edges: Edges

    @property
    def covers(self) -> tuple[str, ...]:
        return ("step_factor", "root_factor", "noise", "block_sds")

    @property
    def rows(self) -> Float[np.ndarray, " K"]:
        return self.summary.rows

    def posterior(self, hyper: Hyperparameters) -> BlockPosterior:
        return BlockPosterior(self.summary.with_block(hyper, self.layout), self.edges)

    def value(self, hyper: Hyperparameters) -> float:
        return self.posterior(hyper).log_evidence + self.summary.rows_term(hyper.noise)

    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        posterior = self.posterior(hyper)
        found = posterior.gradient()
        noise = self._noise_slope(posterior, hyper.noise)
        gradient = Hyperparameters(found.step_factor, found.root_factor, noise, block_sds=found.sds)
        return posterior.log_evidence + self.summary.rows_term(hyper.noise), gradient

    def _noise_slope(self, posterior: BlockPosterior, noise: np.ndarray) -> np.ndarray:
        summary = self.summary
        if not summary.rows.any():
            return np.zeros_like(noise)
        marginals = posterior.marginals()
        mean, covariance = marginals.weights
        squares = summary.squares(mean, covariance + mean[:, :, None] * mean[:, None, :])
        terms = summary.terms
        if noise.ndim:
            squares += 0 if terms is None else terms.squares_by_task(marginals)
            return (squares / noise**2 - summary.rows) / noise
        total = squares.sum() + (0 if terms is None else terms.squares(marginals))
        return (total / noise**2 - summary.rows.sum()) / noise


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
