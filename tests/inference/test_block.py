"""The shared block's evidence, gradient, marginals and draws, against one dense Gaussian."""

from dataclasses import replace
from unittest.mock import patch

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
from taskgrove.inference._base import (
    Job,
    Loadings,
    Mixture,
    Predictor,
    TermRows,
    WithBlock,
    over_noise,
    variances,
)
from taskgrove.inference._em.block import _mixture_of, _mixture_of_batches
from taskgrove.inference._forests import DenseBlock, log_evidences, moments
from taskgrove.inference._mstep.block import BlockEvidence
from taskgrove.inference._sites import exact_summary
from taskgrove.inference._tree_search.block_draws import BlockState, redraw_block
from taskgrove.inference._tree_search.chain import Frame
from taskgrove.models._trees import Edges, stacked, star, with_variances
from taskgrove.models._zoo import Hyperparameters


def bars(levels, *sizes, nested=False):
    return Shape("groupings", levels * sum(sizes), bars=sizes, is_nested=nested)


def layout_of(shared=(), curves=(), groupings=()):
    shapes = [Shape("shared", len(shared), places=shared)] if shared else []
    shapes += [Shape("curves", width) for width in curves]
    return Layout((*shapes, *groupings))


LAYOUTS = [
    layout_of(shared=(2,)),
    layout_of(shared=(1, 2, 3)),
    layout_of(groupings=[bars(3, 1)]),
    layout_of(curves=(2,)),
    layout_of(groupings=[bars(3, 2), bars(2, 1, 3)]),
    layout_of(groupings=[bars(11, 2, nested=True)]),
    layout_of(shared=(2,), groupings=[bars(9, 1, nested=True), bars(14, 1, 2, nested=True)]),
    layout_of(
        curves=(2,), groupings=[bars(9, 2, nested=True), bars(3, 2), bars(12, 1, nested=True)]
    ),
    layout_of(shared=(1, 3), curves=(2, 3), groupings=[bars(4, 1), bars(2, 1)]),
]
TASKS, SIZE = 5, 4
NAMES = ("step_factor", "root_factor", "noise", "block_sds", "level_factors")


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
        # A nested level l is of the task l mod 4. Two such groupings cross within a task.
        levels = [
            task + 4 * rng.integers(count // 4, size=rows)
            if shape.is_nested
            else rng.integers(count, size=rows)
            for shape, count in zip(layout.level_shapes, layout.groupings, strict=True)
        ]
        columns = rng.normal(size=(rows, sum(layout.level_sizes)))
        basis = rng.normal(size=(rows, layout.basis_width))
        design = Design(X, task, rng.normal(size=rows), TASKS, "gaussian", layout, basis=basis)
        self.design = replace(
            design, levels=np.column_stack(levels) if levels else None, level_columns=columns
        )
        self.varying = [j for j in range(SIZE) if j not in layout.shared]
        size = len(self.varying)
        step, root = np.tril(rng.normal(0, 0.4, (2, size, size))) + np.eye(size)
        noise = np.array(0.5 + rng.random(TASKS if own_noises else None))
        self.hyper = Hyperparameters(step, root, noise, block_sds=0.2 + rng.random(layout.width))
        sizes = [bar.shape[1] for bar in layout.correlated_bars]
        if sizes:
            factors = [
                np.tril(rng.normal(0, 0.5, (n, n)), -1) + np.diag(0.4 + rng.random(n))
                for n in sizes
            ]
            self.hyper = self.hyper._replace(level_factors=np.concatenate(factors, None))
        self.edges = random_tree(rng) if on_tree else star(TASKS)
        self.evidence = BlockEvidence(exact_summary(self.design), layout, self.edges)

        self.columns = self.columns_of(self.design)
        # Where each task's weights stand among the unknowns, and where the terms do.
        self.places = np.empty((TASKS, SIZE), int)
        self.places[:, self.varying] = np.arange(TASKS * size).reshape(TASKS, size)
        self.places[:, list(layout.shared)] = TASKS * size + np.arange(len(layout.shared))
        self.terms = np.arange(self.columns.shape[1] - layout.term_count, self.columns.shape[1])

    def columns_of(self, design):
        layout, X, rows = design.layout, design.X, len(design)
        own = (np.eye(TASKS)[design.task][:, :, None] * X[:, None, self.varying]).reshape(rows, -1)
        terms = np.zeros((rows, layout.term_count))
        terms[:, : layout.basis_width] = design.basis
        columns = iter(design.level_columns.T)
        for g, places in enumerate(layout.level_places()):
            for of_levels in places.T:
                terms[np.arange(rows), of_levels[design.levels[:, g]]] = next(columns)
        return np.hstack([own, X[:, list(layout.shared)], terms])

    def block_factor(self, hyper):
        factor, start = np.eye(len(hyper.block_sds)), 0
        for bar in self.design.layout.correlated_bars:
            size = bar.shape[1]
            for places in bar:
                factor[np.ix_(places, places)] = hyper.level_factors[
                    start : start + size**2
                ].reshape(size, size)
            start += size**2
        return hyper.block_sds[:, None] * factor

    def dense(self, hyper):
        """The log evidence, the mean and the covariance."""
        step, root = (factor @ factor.T for factor in hyper[:2])
        paths = shared_lengths(*self.edges, TASKS)
        factor = self.block_factor(hyper)
        prior = block_diag(prior_covariance(paths, step, root), factor @ factor.T)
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
    weights, found_terms, cross, _ = marginals = posterior.marginals()
    assert_allclose(marginals.term_means, mean[terms], atol=1e-9)
    assert_allclose(posterior.mean_terms(), mean[terms], atol=1e-9)
    terms = terms[: len(terms) - problem.design.layout.nested_count]
    assert_allclose(weights.mean, mean[places], atol=1e-9)
    assert_allclose(weights.covariance, covariance[places[..., None], places[:, None]], atol=1e-9)
    assert_allclose(found_terms.mean, mean[terms], atol=1e-9)
    assert_allclose(found_terms.covariance, covariance[np.ix_(terms, terms)], atol=1e-9)
    with_terms = covariance[places[..., None], terms]
    assert_allclose(cross.values, with_terms[cross.tasks, :, cross.columns], atol=1e-9)
    total = np.ones(with_terms[:, problem.varying].shape)
    posterior.add_with_terms(total)
    assert_allclose(total - 1, with_terms[:, problem.varying], atol=1e-9)


@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
def test_the_stars_quick_posterior_is_that_of_any_tree(layout):
    problem = Problem(3, layout, False, not layout.has_terms)
    edges = problem.edges._replace(lengths=np.resize([1.0, 0.0, 6.0], TASKS))
    evidence = BlockEvidence(problem.evidence.summary, layout, edges)
    quick, general = evidence.on_star(problem.hyper), evidence.posterior(problem.hyper)
    for name in ("mean_weights", "mean_terms", "shared_covariance", "covariance_of_mean"):
        assert_allclose(getattr(quick, name)(), getattr(general, name)(), atol=1e-9)
    assert_allclose(quick.mean, general.mean, atol=1e-9)
    leaves = [[*leaf, cross] for leaf, cross in (quick.new_leaf(0.7), general.new_leaf(0.7))]
    for pair in zip(*leaves, strict=True):
        assert_allclose(*pair, atol=1e-9)
    moments = quick.moments()
    weights = moments.of_all_weights(general.model.varying, general.model.shared)
    assert_allclose(weights.covariance, general.marginals().weights.covariance, atol=1e-9)
    assert_allclose(moments.block_covariance, general.covariance, atol=1e-9)
    if not layout.nested_count:
        for pair in zip(quick.given_mean().sites, general.given_mean().sites, strict=True):
            assert_allclose(*pair, atol=1e-9)
        found, expected = (
            [*x[0], *x[1], x[2].values] for x in (quick.marginals(), general.marginals())
        )
        for pair in zip(found, expected, strict=True):
            assert_allclose(*pair, atol=1e-9)


@given(problems)
def test_the_gradient_is_that_of_the_dense_evidence(problem):
    hyper = problem.hyper
    _, gradient = problem.evidence.value_and_gradient(hyper)
    for name in NAMES:
        if (value := getattr(hyper, name)) is None:
            continue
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
    joint = WithBlock(model, stacked([problem.edges]), ratios, np.zeros(layout.dense_width))
    sites = joint.draw(np.random.default_rng(0), 40_000)
    draws = np.hstack([part.reshape(40_000, -1) for part in sites.values()])
    places = np.append(problem.places, problem.terms)
    sds = np.sqrt(covariance.diagonal()[places])
    assert_allclose((draws.mean(0) - mean[places]) / sds, 0, atol=0.02)
    gaps = (np.cov(draws.T) - covariance[np.ix_(places, places)]) / np.outer(sds, sds)
    assert_allclose(gaps, 0, atol=0.03)


@given(problems.filter(lambda problem: problem.design.layout.has_terms))
def test_the_rows_moments_are_the_dense_ones(problem):
    _, mean, covariance = problem.dense(problem.hyper)
    design = problem.design
    marginals = problem.evidence.posterior(problem.hyper).marginals()
    rows = TermRows(design)
    added_mean, added_variance = rows.moments(marginals)
    of_terms = problem.columns * np.isin(np.arange(len(mean)), problem.terms)
    of_weights = problem.columns - of_terms
    assert_allclose(added_mean, of_terms @ mean, atol=1e-9)
    added = variances(problem.columns, covariance) - variances(of_weights, covariance)
    assert_allclose(added_variance, added, atol=1e-9)
    with_weights = np.take_along_axis(of_terms @ covariance, problem.places[design.task], 1)
    assert_allclose(rows.with_weights(marginals), with_weights, atol=1e-9)


def predictor_of(problem, loadings):
    posterior = problem.evidence.posterior(problem.hyper)
    leaf, cross = posterior.new_leaf(1.0)
    job = Job(problem.design, 0)
    weights, terms, _ = _mixture_of([posterior], 1, cross, np.zeros((0, 0)), job)
    return Predictor(loadings, weights, Mixture(leaf.mean[None], leaf.covariance), terms, None)


@given(problems)
def test_new_rows_of_known_levels_have_the_dense_variance(problem):
    """They pair levels that never met in training, and some levels had no rows."""
    _, mean, covariance = problem.dense(problem.hyper)
    design = Problem(10_001, problem.design.layout, False, False).design
    found = predictor_of(problem, Loadings.of(design))
    columns = problem.columns_of(design)
    assert_allclose(found.mean, columns @ mean, atol=1e-9)
    assert_allclose(found.within, variances(columns, covariance), atol=1e-9)


@given(problems)
def test_each_level_alone_has_the_dense_variance_whichever_task_it_is_of(problem):
    _, _, covariance = problem.dense(problem.hyper)
    for places in problem.design.layout.level_places():
        columns = np.arange(1.0, 1 + places.shape[1])
        found = predictor_of(problem, Loadings.of_levels(problem.design, places, columns))
        at = problem.terms[places]
        assert_allclose(found.within, covariance[at[:, :, None], at[:, None]] @ columns @ columns)


@given(problems.filter(lambda problem: not problem.hyper.noise.ndim))
def test_the_log_sites_of_draws_differ_as_the_rows_likelihood_does(problem):
    layout = problem.design.layout
    model = problem.evidence.summary.with_block(problem.hyper, layout)
    ratios = np.ones((1, len(problem.varying)))
    joint = WithBlock(model, stacked([problem.edges]), ratios, np.zeros(layout.dense_width))
    draws = joint.draw(np.random.default_rng(0), 3)
    f = Loadings.of(problem.design).at(draws["weights"], draws.get("terms"))
    by_rows = -np.square((problem.design.y[:, None] - f) / problem.hyper.noise).sum(0) / 2
    assert_allclose(np.diff(joint.log_sites(draws)), np.diff(by_rows), atol=1e-7)


@given(problems.filter(lambda problem: problem.design.layout.nested_count))
def test_nested_levels_can_be_put_back(problem):
    summary = problem.evidence.summary
    restored = summary.with_block(problem.hyper, problem.design.layout).with_nested()
    cross, site, nested = summary.terms.over_noise(problem.hyper.noise)
    expected = *over_noise(summary.sites, problem.hyper.noise), cross.values, *site, *nested[1:]
    cross, site, nested = restored.terms
    for pair in zip((*restored.sites, cross.values, *site, *nested[1:]), expected, strict=True):
        assert_allclose(*pair, atol=1e-8)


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
    st.sampled_from([each for each in LAYOUTS if each.groupings and not each.nested_count]),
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
    columns = columns @ block_diag(hyper.root_factor, problem.block_factor(hyper))
    precision = np.eye(columns.shape[1]) + columns.T @ np.linalg.solve(rows, columns)
    parts = np.zeros(len(precision))
    for places in (size + level for bar in problem.design.layout.bars for level in bar):
        parts[places] = places[0]
    cut = precision * (parts[:, None] == parts)
    lost = np.linalg.slogdet(cut)[1] - np.linalg.slogdet(precision)[1]
    return problem.dense(hyper)[0] - lost / 2


@given(rough_problems)
def test_the_rough_evidence_lacks_only_the_levels_ties(problem):
    hyper = problem.hyper
    value, gradient = problem.evidence.rough(hyper).value_and_gradient(hyper)
    assert value == pytest.approx(rough_by_hand(problem, hyper), abs=1e-7)
    for name in NAMES:
        if (at := getattr(hyper, name)) is None:
            continue
        step = 1e-6 * at * np.random.default_rng(0).normal(size=at.shape)
        above, below = (
            rough_by_hand(problem, hyper._replace(**{name: at + sign * step})) for sign in (1, -1)
        )
        slope = np.sum(getattr(gradient, name) * step)
        assert slope == pytest.approx((above - below) / 2, rel=1e-3, abs=1e-9), name


@given(problems, st.sampled_from([1, 100_000]))
def test_many_trees_at_once_average_as_the_dense_posteriors_do(problem, batch):
    layout, rng = problem.design.layout, np.random.default_rng(0)
    model = problem.evidence.summary.with_block(problem.hyper, layout)
    parents, lengths = problem.edges
    trees = [Edges(parents, lengths * rng.random(len(lengths))) for _ in range(3)]
    ratios = rng.uniform(0.5, 2, (3, len(problem.varying)))
    joint = WithBlock(model, stacked(trees), ratios, np.zeros(layout.dense_width))
    new_cross = np.zeros((len(problem.varying), layout.dense_width - len(layout.shared)))
    with patch.object(moments, "_BATCH", batch):
        weights, terms = _mixture_of_batches(
            joint.moments(), joint, new_cross, np.eye(0), Job(problem.design, 0)
        )
        of_mean = joint.covariance_of_mean_in_all()

    dense = []
    for problem.edges, ratio in zip(trees, ratios, strict=True):
        step = ratio[:, None] * problem.hyper.step_factor
        dense.append(problem.dense(problem.hyper._replace(step_factor=step))[1:])
    means, covariances = map(np.array, zip(*dense, strict=True))
    covariance, places = covariances.mean(0), problem.places
    assert_allclose(weights.means, means[:, places], atol=1e-9)
    design = Problem(10_001, layout, False, False).design
    new_task = Mixture(weights.means[:1, :1], weights.covariance[:1])
    found = Predictor(Loadings.of(design), weights, new_task, terms, None)
    columns = problem.columns_of(design)
    assert_allclose(found.means, columns @ means.T, atol=1e-9)
    assert_allclose(found.within, variances(columns, covariance), atol=1e-9)
    assert_allclose(of_mean, covariance[places[:, :, None, None], places].mean((0, 2)), atol=1e-9)


@given(problems)
def test_a_chain_draws_the_block_from_its_dense_posterior(problem):
    model = problem.evidence.summary.with_block(problem.hyper, problem.design.layout)
    frame, dense = Frame.of(model.split().own), DenseBlock.of(model)
    state = BlockState.of(dense, frame.basis, frame.root_sds, problem.edges)
    sites = np.zeros((TASKS, len(frame.basis), 8))
    drawn = []
    for noise in np.eye(model.width + 1, model.width, -1):
        redraw_block(state, *problem.edges, np.array([0.6, 0.3]), noise, sites)
        drawn.append(state.value * dense.sds)
    shifts = model.split().given(drawn[-1]).sites.shift
    assert_allclose(sites[:, :, len(frame.basis)], shifts @ frame.basis, atol=1e-9)

    problem.edges = with_variances(problem.edges, 0.6, 0.3, np.ones(TASKS))
    _, mean, covariance = problem.dense(problem.hyper)
    block = TASKS * len(problem.varying) + np.arange(model.width)
    steps = np.array(drawn)[1:] - drawn[0]
    assert_allclose(drawn[0], mean[block], atol=1e-9)
    assert_allclose(steps.T @ steps, covariance[block[:, None], block], atol=1e-9)


@given(problems)
def test_the_evidences_of_many_scales_at_once_differ_as_the_dense_ones_do(problem):
    hyper = problem.hyper
    steps = (
        np.random.default_rng(0).uniform(0.3, 3, (3, len(problem.varying), 1)) * hyper.step_factor
    )
    block = DenseBlock.of(problem.evidence.model(hyper))
    found = log_evidences(block, stacked([problem.edges] * 3), steps)
    expected = [problem.dense(hyper._replace(step_factor=step))[0] for step in steps]
    assert_allclose(np.diff(found), np.diff(expected), atol=1e-8)
