"""`em` for the models in which the weights themselves diffuse, on a tree or on a star.

The variance components are set to the mode of the marginal likelihood times their prior, which is
empirical Bayes. That search is repeated if its result shows one of two things:

    the correlations are too clear for the default prior (`strong_correlations`);
    some tasks are unrelated to the rest (`long_edges`).

Tasks that have too few discrete rows for a site each are met on the way (`weak_tasks`).
Then the trees are found at that mode, and the linear response adds the doubt about it.
"""

from functools import partial

import numpy as np

from taskgrove._core import Bool
from taskgrove.inference._base import (
    EM,
    Adjustments,
    FrozenTerms,
    Job,
    Posterior,
    TaskFeatures,
    approximate_posterior,
)
from taskgrove.inference._em.block import BlockExpectation, is_costly, start_without_block
from taskgrove.inference._em.expectation import TreeExpectation, WeightsExpectation
from taskgrove.inference._em.linear_response import linear_response
from taskgrove.inference._em.long_edges import LongEdges, forest_with_long_edges, to_set_apart
from taskgrove.inference._em.serial import SerialExpectation
from taskgrove.inference._em.strong_correlations import eased_prior, under_prior
from taskgrove.inference._em.weak_tasks import integrate_weak_tasks, source_for
from taskgrove.inference._mstep import Search
from taskgrove.inference._sites import SerialRows, summariser
from taskgrove.inference._tree_search import Forest, TreeSource, tree_source
from taskgrove.models._priors import field_of, is_learned
from taskgrove.models._trees import star
from taskgrove.models._zoo import Model

Outcome = tuple[np.ndarray, bool]  # the objective's trace, and whether the search converged


def weights_em(model: Model, method: EM, job: Job) -> Posterior:
    source = tree_source(model, method, job)
    edges = source.known or star(job.design.num_tasks)
    rows = summariser(job)
    layout = job.design.layout
    expectation: WeightsExpectation
    expectation = BlockExpectation(rows, edges, layout) if layout else TreeExpectation(rows, edges)
    if isinstance(rows, SerialRows):
        expectation = SerialExpectation(expectation, rows)
    if is_costly(layout) and not job.start:
        job = job._replace(start=start_without_block(model, rows.summary, edges, job))
    search = Search(model, job, costly=is_costly(layout))
    when_near = partial(integrate_weak_tasks, model, expectation, job)
    outcome = search.run(expectation, method.max_iterations, when_near=when_near)

    values = search.point.values
    if (eased := eased_prior(model, values, job)) is not None:
        return under_prior(eased, weights_em, model, method, job, rows, values)
    source = source_for(model, source, expectation.diffusion(search.point.hyper), job)
    apart = np.zeros(job.design.num_tasks, bool)
    if _may_set_apart(model, source, job) and not isinstance(rows.summary.terms, FrozenTerms):
        apart, outcome = _without_unrelated(expectation, search, source, outcome, method)

    mode = search.point
    diffusion = expectation.diffusion(mode.hyper)
    lengths = np.asarray(expectation.edges.lengths) if apart.any() else None
    if lengths is None:
        forest = source.forest(diffusion, search, expectation.block(mode.hyper))
    else:
        forest = forest_with_long_edges(source, diffusion, search, apart, lengths)
    joint, weights, new_task, terms = expectation.averaged(forest, mode, apart, job)
    result = approximate_posterior(
        joint, weights, new_task, mode.values, outcome, rows.summary.rows
    )
    if forest.learned and layout.shared:
        result = result._replace(task_features=TaskFeatures.of(joint.sites.precision, layout))
    # The effects of features of the task get their covariance from the star, in the response.
    response = linear_response(search, expectation, forest, job, result.task_features is not None)
    job.at_mode(search, expectation, job)
    result = result._replace(terms=terms, response=response, adjustments=Adjustments(lengths))
    return with_trees(result, forest)


def _may_set_apart(model: Model, source: TreeSource, job: Job) -> bool:
    """Say whether to look for unrelated tasks. A fixed scale says how far tasks may differ.

    The test compares slopes beside a free intercept, so it serves no other bars.
    """
    is_served = job.design.layout.task_bars is None
    return is_served and not source.known and is_learned(field_of(model, "scale"))


def _without_unrelated(
    expectation: WeightsExpectation,
    search: Search,
    source: TreeSource,
    outcome: Outcome,
    method: EM,
) -> tuple[Bool[np.ndarray, " K"], Outcome]:
    """Set unrelated tasks apart and search again, until no more are found: one can hide another.

    Returns those tasks, which are a third of all at most, and the last search's outcome.
    """
    apart = np.zeros(len(expectation.evidence.rows), bool)
    while True:
        more = to_set_apart(expectation.diffusion(search.point.hyper), source.inputs, apart)
        if not more.any() or 3 * (apart | more).sum() > len(apart):
            return apart, outcome
        apart = apart | more
        related = LongEdges(expectation, apart)
        trace, converged = search.run(related, method.max_iterations)
        outcome = trace + related.omitted(search.point.hyper), converged


def with_trees(result: Posterior, forest: Forest) -> Posterior:
    """Add to a posterior the trees that it shows, and their share of the variation."""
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
