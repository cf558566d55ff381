"""The shared block's evidence, gradient, marginals and draws, against one dense Gaussian."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import prior_covariance, shared_lengths
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import Layout, Shape
from taskgrove.inference._base import WithBlock
from taskgrove.inference._mstep.block import BlockEvidence
from taskgrove.inference._sites import exact_summary
from taskgrove.models._trees import Edges, stacked, star
from taskgrove.models._zoo import Hyperparameters


def layout_of(shared=(), curves=(), groupings=()):
    shapes = [Shape("shared", len(shared), places=shared)] if shared else []
    shapes += [Shape("curves", width) for width in curves]
    return Layout((*shapes, *(Shape("groupings", count, has_levels=True) for count in groupings)))


LAYOUTS = [
    layout_of(shared=(2,)),
    layout_of(shared=(1, 2, 3)),
    layout_of(groupings=(3,)),
    layout_of(curves=(2,)),
    layout_of(shared=(1, 3), curves=(2, 3), groupings=(4, 2)),
]
TASKS, SIZE = 5, 4


def random_tree(rng):
    """With nodes of two or three children, and some edges of length zero."""
    loose, parents, node = list(range(TASKS)), {}, TASKS
    while len(loose) > 1:
        for _ in range(min(rng.integers(2, 4), len(loose))):
            parents[loose.pop(rng.integers(len(loose)))] = node
        loose.append(node)
        node += 1
    lengths = rng.random(node - 1) * (rng.random(node - 1) < 0.8)
    return Edges(np.array([parents[each] for each in range(node - 1)]), lengths)


class Problem:
    """The last task has no rows. All the unknowns are the tasks' own weights, and then β."""

    def __init__(self, seed, layout, on_tree, own_noises):
        rng, rows = np.random.default_rng(seed), 24
        X = np.column_stack([np.ones(rows), rng.normal(size=(rows, SIZE - 1))])
        task = rng.integers(TASKS - 1, size=rows)
        levels = [rng.integers(count, size=rows) for count in layout.groupings]
        basis = rng.normal(size=(rows, layout.basis_width))
        design = Design(X, task, rng.normal(size=rows), TASKS, "gaussian", layout, basis=basis)
        self.design = replace(design, levels=np.column_stack(levels) if levels else None)
        self.varying = [j for j in range(SIZE) if j not in layout.shared]
        size = len(self.varying)
        step, root = np.tril(rng.normal(0, 0.4, (2, size, size))) + np.eye(size)
        noise = np.array(0.5 + rng.random(TASKS if own_noises else None))
        self.hyper = Hyperparameters(step, root, noise, block_sds=0.2 + rng.random(layout.width))
        self.edges = random_tree(rng) if on_tree else star(TASKS)
        self.evidence = BlockEvidence(exact_summary(self.design), layout, self.edges)

        own = (np.eye(TASKS)[task][:, :, None] * X[:, None, self.varying]).reshape(rows, -1)
        indicators = [np.eye(n)[codes] for n, codes in zip(layout.groupings, levels, strict=True)]
        self.columns = np.hstack([own, X[:, list(layout.shared)], basis, *indicators])
        # Where each task's weights stand among the unknowns, and where the terms do.
        self.places = np.empty((TASKS, SIZE), int)
        self.places[:, self.varying] = np.arange(TASKS * size).reshape(TASKS, size)
        self.places[:, list(layout.shared)] = TASKS * size + np.arange(len(layout.shared))
        self.terms = np.arange(self.columns.shape[1] - layout.term_count, self.columns.shape[1])

    def dense(self, hyper):
        """The log evidence, the mean and the covariance."""
        step, root = (factor @ factor.T for factor in hyper[:2])
        paths = shared_lengths(*self.edges, TASKS)
        prior = block_diag(prior_covariance(paths, step, root), np.diag(hyper.block_sds**2))
        noise = np.broadcast_to(hyper.noise, TASKS)[self.design.task]
        total = self.columns @ prior @ self.columns.T + np.diag(noise**2)
        gain = np.linalg.solve(total, self.columns @ prior).T
        evidence = multivariate_normal.logpdf(self.design.y, cov=total)
        return evidence, gain @ self.design.y, prior - gain @ self.columns @ prior


problems = st.builds(
    Problem, st.integers(0, 10_000), st.sampled_from(LAYOUTS), st.booleans(), st.booleans()
)


@given(problems)
def test_the_evidence_and_the_marginals_are_the_dense_ones(problem):
    evidence, mean, covariance = problem.dense(problem.hyper)
    places, terms = problem.places, problem.terms
    assert problem.evidence.value(problem.hyper) == pytest.approx(evidence, abs=1e-8)
    posterior = problem.evidence.posterior(problem.hyper)
    weights, found_terms, cross = posterior.marginals()
    assert_allclose(weights.mean, mean[places], atol=1e-9)
    assert_allclose(weights.covariance, covariance[places[..., None], places[:, None]], atol=1e-9)
    assert_allclose(found_terms.mean, mean[terms], atol=1e-9)
    assert_allclose(found_terms.covariance, covariance[np.ix_(terms, terms)], atol=1e-9)
    with_terms = covariance[places[..., None], terms]
    assert_allclose(cross.values, with_terms[cross.tasks, :, cross.columns], atol=1e-9)
    total = np.ones(with_terms[:, problem.varying].shape)
    posterior.add_with_terms(total)
    assert_allclose(total - 1, with_terms[:, problem.varying], atol=1e-9)


@given(problems)
def test_the_gradient_is_that_of_the_dense_evidence(problem):
    hyper = problem.hyper
    _, gradient = problem.evidence.value_and_gradient(hyper)
    for name in ("step_factor", "root_factor", "noise", "block_sds"):
        value = getattr(hyper, name)
        direction = np.random.default_rng(0).normal(size=value.shape)
        direction = np.tril(direction) if value.ndim == 2 else direction
        up, down = (
            problem.dense(hyper._replace(**{name: value + step * direction}))[0]
            for step in (1e-6, -1e-6)
        )
        found = np.sum(getattr(gradient, name) * direction)
        assert found == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-5), name


@pytest.mark.parametrize("on_tree", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
def test_joint_draws_have_the_dense_mean_and_covariance(layout, on_tree):
    problem = Problem(1, layout, on_tree, False)
    _, mean, covariance = problem.dense(problem.hyper)
    model = problem.evidence.summary.with_block(problem.hyper, layout)
    ratios = np.ones((1, len(problem.varying)))
    joint = WithBlock(model, stacked([problem.edges]), ratios, np.zeros(layout.width))
    sites = joint.draw(np.random.default_rng(0), 40_000)
    draws = np.hstack([part.reshape(40_000, -1) for part in sites.values()])
    places = np.append(problem.places, problem.terms)
    sds = np.sqrt(covariance.diagonal()[places])
    assert_allclose((draws.mean(0) - mean[places]) / sds, 0, atol=0.02)
    gaps = (np.cov(draws.T) - covariance[np.ix_(places, places)]) / np.outer(sds, sds)
    assert_allclose(gaps, 0, atol=0.03)


def test_a_new_leaf_is_like_a_task_with_no_rows():
    problem = Problem(2, LAYOUTS[-1], False, False)
    posterior = problem.evidence.posterior(problem.hyper)
    leaf, cross = posterior.new_leaf(1.0)
    assert_allclose(leaf.mean[0], posterior.marginals().weights.mean[-1])
    assert_allclose(leaf.covariance[0], posterior.marginals().weights.covariance[-1])
    with_terms = np.zeros((TASKS, *cross.shape))
    posterior.add_with_terms(with_terms)
    assert_allclose(cross, with_terms[-1])


rough_problems = st.builds(
    Problem,
    st.integers(0, 10_000),
    st.sampled_from([each for each in LAYOUTS if each.groupings]),
    st.just(False),
    st.just(False),
)


def rough_by_hand(problem, hyper):
    """The exact evidence, but with the levels' ties cut from the determinant of the precision that
    is left on the root and β when the tasks' steps are integrated out."""
    size = len(problem.varying)
    own, block = np.split(problem.columns, [TASKS * size], axis=1)
    step = np.kron(np.eye(TASKS), hyper.step_factor @ hyper.step_factor.T)
    rows = own @ step @ own.T + hyper.noise**2 * np.eye(len(own))
    columns = np.hstack([own.reshape(len(own), TASKS, size).sum(1), block])
    columns = columns * np.append(hyper.root_factor.diagonal(), hyper.block_sds)
    precision = np.eye(columns.shape[1]) + columns.T @ np.linalg.solve(rows, columns)
    levels = sum(problem.design.layout.groupings)
    cut = block_diag(precision[:-levels, :-levels], np.diag(precision.diagonal()[-levels:]))
    lost = np.linalg.slogdet(cut)[1] - np.linalg.slogdet(precision)[1]
    return problem.dense(hyper)[0] - lost / 2


@given(rough_problems)
def test_the_rough_evidence_lacks_only_the_levels_ties(problem):
    hyper = problem.hyper._replace(root_factor=np.diag(problem.hyper.root_factor.diagonal()))
    value, gradient = problem.evidence.rough(hyper).value_and_gradient(hyper)
    assert value == pytest.approx(rough_by_hand(problem, hyper), abs=1e-7)
    for name in ("step_factor", "root_factor", "noise", "block_sds"):
        at = getattr(hyper, name)
        step = 1e-6 * at * np.random.default_rng(0).normal(size=at.shape)
        above, below = (
            rough_by_hand(problem, hyper._replace(**{name: at + sign * step})) for sign in (1, -1)
        )
        slope = np.sum(getattr(gradient, name) * step)
        assert slope == pytest.approx((above - below) / 2, rel=1e-3, abs=1e-9), name
