"""`em` with a shared block beside the weights that diffuse."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import (
    EM,
    Adjustments,
    FixedSites,
    Job,
    Mixture,
    Posterior,
    Summariser,
    Summary,
    TermCovariances,
    TermMixture,
    WithBlock,
    approximate_posterior,
    require_finite,
)
from taskgrove.inference._em.linear_response import Reading, with_doubt
from taskgrove.inference._em.long_edges import grafted, long_lengths, to_set_apart
from taskgrove.inference._em.relatedness import of_tasks
from taskgrove.inference._em.strong_correlations import are_clear, under_the_weak_prior
from taskgrove.inference._em.weak_tasks import source_for, wants_whole_tasks, whole_tasks
from taskgrove.inference._em.weights import TreeExpectation, may_set_apart, with_trees
from taskgrove.inference._gaussian import (
    BlockMarginals,
    BlockPosterior,
    Diffusion,
    Gaussian,
    Site,
)
from taskgrove.inference._mstep import BlockEvidence, Search
from taskgrove.inference._sites import summariser
from taskgrove.inference._tree_search import tree_source
from taskgrove.models._inputs import Inputs
from taskgrove.models._trees import Edges, depths, star
from taskgrove.models._zoo import Hyperparameters, Model

_BUDGET = 2e10  # multiplications, for the components of the posterior
_LEAST_COMPONENTS = 4
_MANY_TERMS = 300  # past which each evaluation of the evidence counts


class BlockExpectation:
    """The E-step on one tree, on which any tasks that are `apart` get long edges. Their rows
    still bear on the block."""

    def __init__(self, rows: Summariser, layout: Layout, edges: Edges) -> None:
        self.rows = rows
        self._layout = layout
        self.edges = edges
        self.apart = np.zeros(len(rows.summary.rows), bool)
        self._evidence = BlockEvidence(rows.summary, layout, edges)

    @property
    def evidence(self) -> BlockEvidence:
        return self._evidence_of(self.rows.summary)

    def _evidence_of(self, summary: Summary) -> BlockEvidence:
        """The same object for as long as the sites and the tree are, so nothing is repeated."""
        if self._evidence.summary is not summary or self._evidence.edges is not self.edges:
            self._evidence = BlockEvidence(summary, self._layout, self.edges)
        return self._evidence

    def marginals(self, summary: Summary, hyper: Hyperparameters) -> Gaussian | BlockMarginals:
        """What the sites need of the posterior."""
        found = self._evidence_of(summary).posterior(hyper).marginals()
        return found if self._layout.has_terms else found.weights

    def refresh(self, hyper: Hyperparameters) -> float:
        return self.rows.refresh(lambda summary: self.marginals(summary, hyper))

    def read(self, hyper: Hyperparameters) -> Reading:
        posterior = self.evidence.posterior(hyper)
        terms = posterior.mean[len(self._layout.shared) :]
        return Reading(posterior.mean_weights(), terms, posterior.covariance_of_mean())

    def set_apart(self, diffusion: Diffusion, inputs: Inputs | None) -> bool:
        """Lengthen the edges of any further unrelated tasks, and say whether there were any."""
        apart = self.apart | to_set_apart(diffusion, inputs, self.apart)
        if (apart == self.apart).all() or 3 * apart.sum() > len(apart):
            return False
        self.apart = apart
        lengths = long_lengths(diffusion, apart, self.edges, tempered=True)
        self.edges = self.edges._replace(lengths=lengths)
        return True


def _without_block(model: Model, summary: Summary, edges: Edges, job: Job) -> dict[str, np.ndarray]:
    """The hyperparameters' mode with the block left out, which is quick to find, and near."""
    design = job.design
    varying = design.layout.varying_places(design.size)
    precision, shift = summary.sites
    sites = Site(precision[:, varying[:, None], varying], shift[:, varying])
    search = Search(
        model, job._replace(design=Design.empty(job.size, design.num_tasks, design.likelihood))
    )
    search.run(TreeExpectation(FixedSites(summary._replace(sites=sites, terms=None)), edges), 10)
    return search.point.values


def block_em(model: Model, method: EM, job: Job) -> Posterior:
    source = tree_source(model, method, job)
    edges = source.known or star(job.design.num_tasks)
    expectation = BlockExpectation(summariser(job), job.design.layout, edges)
    summary = expectation.evidence.summary
    costly = job.design.layout.term_count > _MANY_TERMS
    if costly and not job.start:
        job = job._replace(start=_without_block(model, summary, edges, job))
    search = Search(model, job, costly=costly)
    is_by_row = True
    while True:
        outcome = search.run(expectation, method.max_iterations)
        hyper, values, _ = search.point
        if not expectation.apart.any() and are_clear(model, values, job):
            return under_the_weak_prior(block_em, model, method, job, expectation.rows, values)
        on_star = expectation.evidence.posterior(hyper)
        require_finite(on_star.log_evidence)
        diffusion = on_star.given_mean()
        if is_by_row and wants_whole_tasks(model, diffusion, job):
            marginals = partial(expectation.marginals, hyper=hyper)
            expectation.rows = whole_tasks(expectation.rows, marginals, job)
            is_by_row = False
            continue
        if not expectation.apart.any():
            source = source_for(model, source, diffusion, job)
        if not (may_set_apart(model, source) and expectation.set_apart(diffusion, source.inputs)):
            break

    block = on_star.model
    apart = expectation.apart
    lengths = None
    if apart.any():
        forest = source.of_tasks(~apart).forest(of_tasks(diffusion, ~apart), search)
        lengths = np.asarray(expectation.edges.lengths)
        trees = grafted(forest.joint.trees, apart, lengths)
        forest = forest._replace(shown=grafted(forest.shown, apart, None))
    else:
        forest = source.forest(diffusion, search, block)
        trees = forest.joint.trees

    block = block._replace(step_factor=forest.joint.diffusion.step_factor)
    ratios = forest.joint.scale_ratios
    count = min(max(int(_BUDGET / max(block.work, 1)), _LEAST_COMPONENTS), len(ratios))
    kept = np.linspace(0, len(ratios) - 1, count).round().astype(int)
    joint = WithBlock(block, Edges(*(part[kept] for part in trees)), ratios[kept], on_star.mean)
    new_task, new_cross = on_star.new_leaf(depths(edges)[: len(apart)].mean())
    is_at_mode = source.known is not None and forest.shares is None
    posteriors = [on_star] if is_at_mode else map(joint.component, range(joint.components))
    level_sds = values.get("grouping_scale", np.zeros(0))
    weights, terms = _averaged(posteriors, joint.components, new_cross, level_sds, job)
    new = Mixture(new_task.mean[None], new_task.covariance)
    result = approximate_posterior(joint, weights, new, values, outcome)
    result = with_trees(result._replace(terms=terms, adjustments=Adjustments(lengths)), forest)
    return with_doubt(result, search, expectation, expectation.rows, expectation.read, job)


def _averaged(
    posteriors: Iterable[BlockPosterior],
    count: int,
    new_cross: np.ndarray,
    level_sds: np.ndarray,
    job: Job,
) -> tuple[Mixture, TermMixture | None]:
    """The components keep their own means, and share their average covariance."""
    design = job.design
    shared = len(design.layout.shared)
    means = []
    term_means = []
    covariance = np.zeros((design.num_tasks, design.size, design.size))
    with_block = np.zeros((design.layout.width, design.layout.term_count))
    with_varying = np.zeros((design.num_tasks + 1, *new_cross.shape))
    for number, posterior in enumerate(posteriors):
        job.progress("Averaging the weights", number, count)
        weights, terms, _ = posterior.marginals()
        require_finite(*weights)
        means.append(weights.mean)
        term_means.append(terms.mean)
        covariance += weights.covariance
        with_block += posterior.covariance[:, shared:]
        posterior.add_with_terms(with_varying[:-1])
    for total in (covariance, with_block, with_varying):
        total *= 1 / count
    mixture = Mixture(np.stack(means), covariance)
    if not design.layout.has_terms:
        return mixture, None
    with_varying[-1] = new_cross
    spread = TermCovariances(with_block[shared:], with_varying, with_block[:shared])
    return mixture, TermMixture(np.stack(term_means), spread, level_sds)
