"""`em` for the stories in which the weights themselves diffuse, on a tree or on a star."""

import numpy as np

from taskgrove.inference._base import (
    EM,
    Adjustments,
    Job,
    Mixture,
    OnTrees,
    Posterior,
    Summariser,
    approximate_posterior,
    mixture_of,
)
from taskgrove.inference._em.linear_response import Reading, with_doubt
from taskgrove.inference._em.long_edges import LongEdges, grafted, to_set_apart
from taskgrove.inference._em.relatedness import of_tasks
from taskgrove.inference._em.strong_correlations import are_clear, under_the_weak_prior
from taskgrove.inference._em.weak_tasks import source_for, wants_whole_tasks, whole_tasks
from taskgrove.inference._gaussian import Diffusion, covariance_of_sum, posterior
from taskgrove.inference._mstep import Search, TreeEvidence
from taskgrove.inference._sites import summariser
from taskgrove.inference._tree_search import Forest, TreeSource, tree_source
from taskgrove.models._priors import field_of, is_learned
from taskgrove.models._trees import Edges, depths, star
from taskgrove.models._zoo import Hyperparameters, Model


class TreeExpectation:
    """The E-step on one tree. Only the sites need it, since the weights are integrated out."""

    def __init__(self, rows: Summariser, edges: Edges) -> None:
        self._rows = rows
        self._edges = edges
        self._evidence = TreeEvidence(rows.summary, edges)

    @property
    def evidence(self) -> TreeEvidence:
        """The same object for as long as the sites are, so that the search repeats nothing."""
        if self._evidence.summary is not self._rows.summary:
            self._evidence = TreeEvidence(self._rows.summary, self._edges)
        return self._evidence

    def refresh(self, hyper: Hyperparameters) -> float:
        return self._rows.refresh(lambda sums: posterior(sums.diffusion(hyper), self._edges)[0])


def weights_em(model: Model, method: EM, job: Job) -> Posterior:
    source = tree_source(model, method, job)
    edges = source.known or star(job.design.num_tasks)
    rows = summariser(job)
    search = Search(model, job)
    outcome = search.run(TreeExpectation(rows, edges), method.max_iterations)
    first, values, _ = search.point
    if are_clear(model, values, job):
        return under_the_weak_prior(weights_em, model, method, job, rows, values)
    if wants_whole_tasks(model, rows.summary.diffusion(first), job):
        rows = whole_tasks(rows, lambda sums: posterior(sums.diffusion(first), edges)[0], job)
        outcome = search.run(TreeExpectation(rows, edges), method.max_iterations)
    hyper, values, _ = search.point
    diffusion = rows.summary.diffusion(hyper)
    source = source_for(model, source, diffusion, job)

    if may_set_apart(model, source):
        apart = to_set_apart(diffusion, source.inputs, np.zeros(job.design.num_tasks, bool))
        if apart.any():
            return _with_long_edges(rows, search, apart, source, method, job)

    forest = source.forest(diffusion, search)
    result = approximate_posterior(
        forest.joint, mixture_of(forest.joint, job), new_leaf(diffusion, edges), values, outcome
    )
    return _with_doubt(with_trees(result, forest), rows, search, edges, job)


def _with_doubt(
    result: Posterior, rows: Summariser, search: Search, edges: Edges, job: Job
) -> Posterior:
    def read(hyper: Hyperparameters) -> Reading:
        diffusion = rows.summary.diffusion(hyper)
        means = posterior(diffusion, edges)[0].mean
        return Reading(means, np.zeros(0), covariance_of_sum(diffusion, edges) / len(means) ** 2)

    return with_doubt(result, search, TreeExpectation(rows, edges), rows, read, job)


def may_set_apart(model: Model, source: TreeSource) -> bool:
    """A fixed scale cannot be stretched, and says how far the user lets tasks differ."""
    return not source.known and is_learned(field_of(model, "scale"))


def _with_long_edges(
    rows: Summariser, search: Search, apart: np.ndarray, source: TreeSource, method: EM, job: Job
) -> Posterior:
    """Both steps again, with the unrelated tasks `apart`. One of them can hide another."""
    while True:
        expectation = LongEdges(rows, apart, tempered=method.tree_search == "sample")
        trace, converged = search.run(expectation, method.max_iterations)
        hyper, values, _ = search.point
        diffusion = rows.summary.diffusion(hyper)
        more = to_set_apart(diffusion, source.inputs, apart)
        if not more.any() or 3 * (apart | more).sum() > len(apart):
            break
        apart = apart | more

    others = of_tasks(diffusion, ~apart)
    outcome = (trace + expectation.omitted(hyper), converged)
    forest = source.of_tasks(~apart).forest(others, search)
    grown = forest.joint
    lengths = np.asarray(expectation.edges.lengths)
    diffusion = diffusion._replace(step_factor=grown.diffusion.step_factor)
    joint = OnTrees(diffusion, grafted(grown.trees, apart, lengths), grown.scale_ratios)
    new_task = new_leaf(others, star(int((~apart).sum())))
    result = approximate_posterior(joint, mixture_of(joint, job), new_task, values, outcome)
    result = result._replace(adjustments=Adjustments(lengths))
    result = with_trees(result, forest._replace(shown=grafted(forest.shown, apart, None)))
    return _with_doubt(result, rows, search, expectation.edges, job)


def with_trees(result: Posterior, forest: Forest) -> Posterior:
    values = result.hyperparameters
    if forest.shares is not None:
        values = values | {"tree_share": np.array(np.median(forest.shares))}
    return result._replace(
        trees=forest.shown,
        learned=forest.learned,
        tree_shares=forest.shares,
        hyperparameters=values,
        adjustments=result.adjustments._replace(kept_star=forest.is_kept_star),
    )


def new_leaf(diffusion: Diffusion, edges: Edges) -> Mixture:
    """A new task hangs from the root of the tree that Λ was fitted on, as far as the others do."""
    _, root = posterior(diffusion, edges)
    length = depths(edges)[: len(diffusion.sites.shift)].mean()
    factor = np.asarray(diffusion.step_factor)
    return Mixture.of_one_task(root.mean, root.covariance + length * factor @ factor.T)
