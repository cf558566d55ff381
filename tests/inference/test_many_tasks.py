"""What serves many tasks or wide ones: the stars' evidence, the tips' sampler and the anchors."""

from itertools import product
from math import factorial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import prior_covariance, shared_lengths
from scipy.linalg import block_diag
from scipy.stats import chisquare

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import (
    Diffusion,
    Site,
    evidence_and_gradient,
    evidence_of,
)
from taskgrove.inference._mstep import TreeEvidence
from taskgrove.inference._star import WideStar
from taskgrove.inference._tree_search import tips
from taskgrove.inference._tree_search.chain import Chain, Frame
from taskgrove.inference._tree_search.share import SharePrior
from taskgrove.models._trees import Edges, anchors, depths, shared_paths, star
from taskgrove.models._zoo import Hyperparameters


def random_sites(rng, tasks, size, most_rows):
    X = rng.normal(size=(tasks, most_rows, size))
    X *= np.arange(most_rows)[:, None] < rng.integers(most_rows + 1, size=(tasks, 1, 1))
    return Site(X.mT @ X, np.einsum("krd,kr->kd", X, rng.normal(1, 2, (tasks, most_rows))))


@pytest.mark.parametrize(("tasks", "size", "rows"), [(3, 1, 3), (130, 4, 6), (5, 30, 12)])
@pytest.mark.parametrize("own_noises", [False, True])
def test_a_stars_evidence_and_gradient_are_those_of_any_tree(tasks, size, rows, own_noises):
    rng = np.random.default_rng(0)
    sites = random_sites(rng, tasks, size, rows)
    edges = star(tasks)._replace(lengths=rng.choice([0, 1, 7.0], tasks))
    step, root = np.tril(rng.normal(0, 0.1, (2, size, size)), -1) + np.eye(size) * 0.8
    noise = rng.uniform(0.5, 2, tasks) if own_noises else np.array(0.7)
    scaled = Site(*((part.T / noise**2).T for part in sites))
    evidence = TreeEvidence(Summary.of_sites(sites), edges)
    hyper = Hyperparameters(step, root, noise)
    assert (evidence.on_star(hyper) or WideStar.of(sites, edges)) is not None
    value, gradient = evidence.value_and_gradient(hyper)
    expected, slopes = evidence_and_gradient(Diffusion(scaled, step, root), edges)
    assert_allclose(value, expected, rtol=1e-10)
    in_noise = -2 * (slopes.log_sites if own_noises else slopes.log_sites.sum()) / noise
    for found, wanted in zip(gradient[:3], [*slopes[:2], in_noise], strict=True):
        assert_allclose(found, wanted, rtol=1e-7, atol=1e-8)


def test_a_site_that_only_pulls_has_no_rows_to_stand_for_it():
    sites = random_sites(np.random.default_rng(0), 4, 30, 5)
    assert WideStar.of(sites._replace(shift=sites.shift + 1), star(4)) is None
    assert WideStar.of(random_sites(np.random.default_rng(0), 4, 30, 90), star(4)) is None


def test_tasks_are_dealt_to_tips_as_an_enumeration_says():
    rng = np.random.default_rng(0)
    lifted = np.zeros((4, 1, 4))
    lifted[:, 0, :2] = np.column_stack([rng.uniform(0.5, 1, 4), rng.normal(size=4)])
    values = np.array([[-0.5], [0.8]])
    fits = lifted[:, 0, 1:2] * values.T - lifted[:, 0, :1] * values.T**2 / 2
    ways = [way for way in product(range(2), repeat=4) if 0 < sum(way) < 4]
    chances = np.array(
        [factorial(sum(x)) * factorial(4 - sum(x)) * np.exp(fits[range(4), x].sum()) for x in ways]
    )
    state, counts = np.array([0, 1, 0, 1], np.uint32), dict.fromkeys(ways, 0)
    for _ in range(3000):
        for _ in range(12):
            luck = rng.random((4, 2)), rng.standard_exponential((4, 2))
            tips.deal(lifted, values, state, np.bincount(state), *luck)
        counts[tuple(state)] += 1
    assert chisquare(list(counts.values()), 3000 * chances / chances.sum()).pvalue > 1e-3


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_site_is_read_at_a_tips_weights_as_its_formula_says(size):
    rng = np.random.default_rng(0)
    (precision,), (shift,) = random_sites(rng, 1, size, 9)
    lifted = np.zeros((3, size, 4))
    lifted[:, :, : size + 1] = np.column_stack([precision + np.eye(size), shift])
    values = rng.normal(size=(2, size))
    logs = values @ shift - np.sum(values @ (precision + np.eye(size)) * values, 1) / 2
    for margin, expected in (1e-9, 1), (-1e-9, 0):
        state = np.array([0, 0, 1], np.uint32)
        luck = np.full((3, 1), 0.99), np.array([[logs[0] - logs[1] + margin], [-np.inf], [-np.inf]])
        tips.deal(lifted, values, state, np.bincount(state), *luck)
        assert state.tolist() == [expected, 0, 1]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_chain_on_tips_keeps_the_evidence_of_the_tree_that_it_draws(size):
    rng = np.random.default_rng(0)
    step = np.diag([0.7, 0.4, 0.5][:size])
    diffusion = Diffusion(random_sites(rng, 300, size, 4), step, np.tri(size))
    flat = np.zeros(50)
    chain = tips.TipChain(Frame.of(diffusion), SharePrior(flat, flat, 0.5), rng, 2)
    for _ in range(3):
        chain.run(np.zeros(1, bool), np.zeros(1, bool))
        chain._move_share()
        terms = chain.tree.terms[chain.tree.slot[: 2 * tips.TIPS - 1]]
        kept = terms[:, 0].sum() - np.log(terms[:, 1]).sum() / 2 + chain._own_evidence
        assert_allclose(kept, evidence_of(diffusion, chain.draw().stretched(np.ones(300))))


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_tips_weights_are_drawn_from_their_posterior(size):
    rng = np.random.default_rng(0)
    frame = Frame.of(Diffusion(random_sites(rng, 6, size, 4), np.eye(size), 2 * np.tri(size)))
    chain = Chain(frame, SharePrior(np.zeros(0), np.zeros(0), 1.0), rng)
    chain.run(np.zeros(5, bool), np.zeros(5, bool))
    paths = shared_lengths(*chain.draw().edges, 6)
    prior = prior_covariance(paths, np.eye(size), np.diag(frame.root_sds**2))
    covariance = np.linalg.inv(np.linalg.inv(prior) + block_diag(*frame.sites.precision))
    noises = np.eye(11 * size + 1, 11 * size, -1).reshape(-1, 11, size)
    mean, *moved = (tips.draw_tips(chain.tree, noise).ravel() for noise in noises)
    assert_allclose(mean, covariance @ frame.sites.shift.ravel())
    assert_allclose((moved - mean).T @ (moved - mean), covariance, atol=1e-10)


def clustered(tasks, apart):
    rng = np.random.default_rng(0)
    kinds = np.arange(tasks) % 3
    weights = apart * np.array([[2, 1], [-2, 1], [0, -2]])[kinds] + rng.normal(0, 0.2, (tasks, 2))
    task = np.repeat(np.arange(tasks), 10)
    x = rng.normal(size=len(task))
    y = weights[task, 0] + weights[task, 1] * x + rng.normal(size=len(task))
    return tg.Tasks.from_arrays(x, y, task), weights, kinds


@pytest.mark.slow
def test_many_tasks_get_their_groups_and_tree_with_no_matrix_of_pairs(tmp_path, monkeypatch):
    data, weights, kinds = clustered(2400, 1)
    tg.fit(data).save(tmp_path / "fit.nc")
    fit = tg.load(tmp_path / "fit.nc")
    errors = fit.weights - weights
    even = tg.fit(data, "yu").weights - weights
    assert np.square(errors).mean(axis=None) < 0.5 * np.square(even).mean(axis=None)
    assert 0.85 < (np.abs(errors) < 1.645 * fit.weights_sd).mean(axis=None) < 0.95

    assert len(fit.groups) == 3
    for group in fit.groups:
        assert np.bincount(kinds[list(map(int, group))]).max() > 0.98 * max(len(group), 800)
    order = record_of(fit).dendrogram.leaf_order()
    assert np.mean(np.diff(kinds[order]) == 0) > 0.98
    assert np.ptp(depths(record_of(fit).dendrogram.edges)[:2400]) < 1e-9
    assert "Groups of task that go together" in fit.summary()
    assert fit.plot_tree().axes
    assert "alike" not in vars(record_of(fit))


@pytest.mark.slow
def test_many_tasks_with_no_structure_get_no_group():
    data, weights, _ = clustered(800, 0)
    fit, even = tg.fit(data), tg.fit(data, "yu")
    assert fit.groups == []
    errors = [np.square(each.weights - weights).mean(axis=None) for each in (fit, even)]
    assert errors[0] < 1.03 * errors[1]


def test_a_part_of_a_tree_keeps_its_leaves_paths():
    tree = Edges(np.array([5, 5, 6, 6, 7, 8, 7, 8]), np.array([1, 1, 0.5, 0.5, 2, 2, 1.5, 1]))
    for leaves in ([0, 2, 3], [2, 4], [0, 1, 2, 3, 4]):
        part = anchors.of_leaves(tree, np.array(leaves))
        assert_allclose(shared_paths([part]), shared_paths([tree])[np.ix_(leaves, leaves)])


@pytest.mark.slow
def test_among_many_tasks_an_unrelated_one_is_set_apart_beside_a_shared_weight():
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(600), 30)
    X = rng.normal(size=(len(task), 3))
    slopes = rng.normal(1, 0.2, (600, 2))
    slopes[5] = -2
    y = (X[:, :2] * slopes[task]).sum(1) + 0.5 * X[:, 2] + rng.normal(size=len(task))
    fit = tg.fit(tg.Tasks.from_arrays(X, y, task, varying=["x0", "x1"]))
    assert fit.unrelated == ("5",)
    assert_allclose(fit.weights.loc["5", ["x0", "x1"]], -2, atol=0.6)
    assert_allclose(fit.weights["x2"], 0.5, atol=0.03)
    assert len(fit.tree.labels) == 600
