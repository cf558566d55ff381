"""The shared block in the M-step: its evidence, and the priors on its sds.

Those priors are kept out of the compiled story, which then serves any number of curves.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Float

from taskgrove.datasets._encoding import Layout
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import BlockPosterior
from taskgrove.inference._mstep.scalars import scalar_term, tabulated
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters, Model, block_priors

_BATCH = 16  # sds, so that one compilation serves most counts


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


class BlockPoint(NamedTuple):
    values: dict[str, np.ndarray]  # by site name
    sds: Float[np.ndarray, " P"]
    log_prior: float
    slopes: Float[np.ndarray, "free 2"]  # of each free sd, and of its term in the objective


_terms = jax.jit(jax.vmap(scalar_term, (None, 0)))


class BlockScales:
    """One sd for the shared weights, for each curve and for each grouping. Those that have a
    distribution for a prior are free, and on its unbounded scale."""

    def __init__(self, model: Model, layout: Layout) -> None:
        self._owners = layout.owners()
        self._priors = block_priors(model, layout)
        self._drawn = {
            name: (jax.tree.map(lambda leaf: np.array(leaf, float), prior), count)
            for name, (prior, count) in self._priors.items()
            if isinstance(prior, dist.Distribution)
        }
        counts = [count for _, count in self._priors.values()]
        self._is_free = np.repeat([name in self._drawn for name in self._priors], counts)
        self.count = sum(count for _, count in self._drawn.values())

    def start(self, earlier: Mapping[str, np.ndarray], usual: float) -> Float[np.ndarray, " free"]:
        first = []
        for name, (prior, count) in self._drawn.items():
            wanted = earlier[name] if len(earlier.get(name, ())) == count else [usual] * count
            first += [tabulated(prior, float(each))[0] for each in wanted]
        return np.array(first, float)

    def at(self, free: Float[np.ndarray, " free"]) -> BlockPoint:
        values = {}
        rows = np.zeros((0, 4))
        for name, (prior, count) in self._priors.items():
            if name in self._drawn:
                own = np.pad(free[len(rows) :][:count], (0, -count % _BATCH))
                found = np.asarray(_terms(self._drawn[name][0], own))[:count]
                rows = np.vstack([rows, found])
            values[name] = found[:, 0] if name in self._drawn else np.full(count, float(prior))
        sds = np.concatenate([*values.values()])[self._owners]
        return BlockPoint(values, sds, rows[:, 1].sum(), rows[:, 2:])

    def gradient(self, point: BlockPoint, in_sds: Float[np.ndarray, " P"]) -> np.ndarray:
        """The objective's, given that of the log evidence in each coefficient's sd."""
        by_owner = np.bincount(self._owners, in_sds, len(self._is_free))
        return by_owner[self._is_free] * point.slopes[:, 0] + point.slopes[:, 1]
