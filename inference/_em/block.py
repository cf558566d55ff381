"""The E-step where a shared block stands beside the weights that diffuse."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from taskgrove._core import Bool
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import (
    FixedSites,
    Job,
    Mixture,
    Summariser,
    Summary,
    TermCovariances,
    TermMixture,
    WithBlock,
    require_finite,
)
from taskgrove.inference._em.expectation import (
    Averaged,
    Reading,
    TreeExpectation,
    WeightsExpectation,
)
from taskgrove.inference._forests import TreeMoments, is_small
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockMarginals,
    BlockPosterior,
    Diffusion,
    Gaussian,
    Site,
)
from taskgrove.inference._mstep import BlockEvidence, Point, Search
from taskgrove.inference._star import StarPosterior
from taskgrove.inference._tree_search import Forest, components_afforded
from taskgrove.models._trees import Edges, depths
from taskgrove.models._zoo import Hyperparameters, Model, level_covariance

_MANY_TERMS = 300


class BlockExpectation(WeightsExpectation[BlockEvidence]):
    """The E-step in which the weights and the block are integrated out together."""

    def __init__(self, rows: Summariser, edges: Edges, layout: Layout) -> None:
        self._layout = layout
        super().__init__(rows, edges)

    def evidence_for(self, summary: Summary, edges: Edges) -> BlockEvidence:
        return BlockEvidence(summary, self._layout, edges)

    def marginals(self, summary: Summary, hyper: Hyperparameters) -> Gaussian | BlockMarginals:
        return self.evidence_of(summary).marginals(hyper)

    def diffusion(self, hyper: Hyperparameters) -> Diffusion:
        posterior = self.evidence.quickest(hyper)
        require_finite(posterior.log_evidence)
        if self._layout.nested_count and isinstance(posterior, StarPosterior):
            return self.block(hyper).split().given(posterior.mean)
        return posterior.given_mean()

    def block(self, hyper: Hyperparameters) -> BlockDiffusion:
        return self.evidence.model(hyper)

    def read(self, hyper: Hyperparameters) -> Reading:
        return Reading.of(self.evidence.quickest(hyper))

    def averaged(
        self, forest: Forest, mode: Point, apart: Bool[np.ndarray, " K"], job: Job
    ) -> Averaged:
        at_mode = self.evidence.quickest(mode.hyper)
        grown = forest.joint
        block = self.block(mode.hyper)._replace(step_factor=grown.diffusion.step_factor)
        count = min(components_afforded(block), grown.components)
        kept = np.linspace(0, grown.components - 1, count).round().astype(int)
        trees = Edges(*(part[kept] for part in grown.trees))
        joint = WithBlock(block, trees, grown.scale_ratios[kept], at_mode.mean)

        new_task, new_cross = at_mode.new_leaf(depths(self.edges)[: len(apart)][~apart].mean())
        of_levels = level_covariance(mode.values, self._layout)
        rest = new_cross, of_levels, job
        if forest.is_at_mode and isinstance(at_mode, StarPosterior):
            weights, terms = _mixture_of_batches([at_mode.moments()], joint, *rest)
        elif is_small(block) and not forest.is_at_mode:
            weights, terms = _mixture_of_batches(joint.moments(), joint, *rest)
        else:
            each = map(joint.component, range(count))
            posteriors = [self.evidence.posterior(mode.hyper)] if forest.is_at_mode else each
            weights, terms, of_mean = _mixture_of(posteriors, count, *rest)
            joint = replace(joint, mean_covariance=of_mean)
        return Averaged(joint, weights, Mixture(new_task.mean[None], new_task.covariance), terms)


def is_costly(layout: Layout) -> bool:
    """Say whether the block is so large that each evaluation of the marginal likelihood counts."""
    return layout.term_count - layout.nested_count > _MANY_TERMS


def start_without_block(
    model: Model, summary: Summary, edges: Edges, job: Job
) -> dict[str, np.ndarray]:
    """Find the hyperparameters' mode with the block left out, which is quick, and near."""
    design = job.design
    varying = design.layout.varying_places(design.size)
    precision, shift = summary.sites
    sites = Site(precision[:, varying[:, None], varying], shift[:, varying])
    alone = Layout(task_bars=design.layout.task_bars)
    empty = Design.empty(job.size, design.num_tasks, design.likelihood, alone)
    search = Search(model, job._replace(design=empty))
    search.run(TreeExpectation(FixedSites(summary._replace(sites=sites, terms=None)), edges), 10)
    return search.point.values


def _mixture_of(
    posteriors: Iterable[BlockPosterior],
    count: int,
    new_cross: np.ndarray,
    of_levels: np.ndarray,
    job: Job,
) -> tuple[Mixture, TermMixture | None, np.ndarray]:
    """Gather the components, which keep their own means and share their average covariance.

    The last result is their average covariance of the tasks' mean weights.
    """
    design = job.design
    shared = len(design.layout.shared)
    means = []
    term_means = []
    covariance = np.zeros((design.num_tasks, design.size, design.size))
    of_mean = np.zeros((design.size, design.size))
    with_block = np.zeros((design.layout.dense_width, design.layout.dense_width - shared))
    with_varying = np.zeros((design.num_tasks + 1, *new_cross.shape))
    for number, posterior in enumerate(posteriors):
        job.progress("Averaging the weights", number, count)
        weights = posterior.dense_marginals.weights
        require_finite(*weights)
        means.append(weights.mean)
        term_means.append(posterior.mean_terms())
        covariance += weights.covariance
        of_mean += posterior.covariance_of_mean()
        with_block += posterior.covariance[:, shared:]
        posterior.add_with_terms(with_varying[:-1])
    for total in (covariance, of_mean, with_block, with_varying):
        total *= 1 / count
    mixture = Mixture(np.stack(means), covariance)
    if not design.layout.has_terms:
        return mixture, None, of_mean
    with_varying[-1] = new_cross
    spread = TermCovariances(
        with_block[shared:], with_varying, with_block[:shared], posterior.model.nested
    )
    return mixture, TermMixture(np.stack(term_means), spread, of_levels), of_mean


def _mixture_of_batches(
    batches: Iterable[TreeMoments],
    joint: WithBlock,
    new_cross: np.ndarray,
    of_levels: np.ndarray,
    job: Job,
) -> tuple[Mixture, TermMixture | None]:
    """Do as `_mixture_of` does, for a small block, from the moments on many trees at once."""
    model = joint.model
    means: list[np.ndarray] = []
    block_means = []
    sums: Any = 0, 0, 0
    for found in batches:
        job.progress("Averaging the weights", sum(map(len, means)), joint.components)
        require_finite(*found)
        means.append(found.means)
        block_means.append(found.block_means)
        more = found.covariance, found.cross_covariance, found.block_covariance
        sums = [total + part / joint.components for total, part in zip(sums, more, strict=True)]
    own, cross, among = sums
    whole = TreeMoments(np.concatenate(means), own, np.concatenate(block_means), among, cross)
    mixture = Mixture(*whole.of_all_weights(model.varying, model.shared))
    if not job.design.layout.has_terms:
        return mixture, None
    shared = len(model.shared)
    terms = whole.block_means[:, shared:]
    if model.nested is not None:
        terms = np.hstack([terms, model.nested.given(mixture.means, terms)])
    with_varying = np.concatenate([cross[..., shared:], new_cross[None]])
    spread = TermCovariances(
        among[shared:, shared:], with_varying, among[:shared, shared:], model.nested
    )
    return mixture, TermMixture(terms, spread, of_levels)
