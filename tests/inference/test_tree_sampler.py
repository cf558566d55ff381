"""`em`'s tree sampler, against an enumeration, the prior, and messages passed from scratch."""

import dataclasses
from collections import Counter
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import every_tree, exact_gaussian
from scipy.linalg import block_diag
from scipy.special import logsumexp
from scipy.stats import chisquare, kstest, multivariate_normal
from tables import SAMPLER, fit, shops, tasks

import taskgrove as tg
from taskgrove._fit.result import record_of
from taskgrove._state.tree_checks import sampler_warnings
from taskgrove.inference import EM
from taskgrove.inference._gaussian.diffusion import Diffusion, evidence_of
from taskgrove.inference._gaussian.messages import Site
from taskgrove.inference._tree_search.chain import Chain, Frame
from taskgrove.inference._tree_search.first_tree import draw_on_star, first_parents
from taskgrove.inference._tree_search.greedy_loops import greedy_tree
from taskgrove.inference._tree_search.share import share_prior
from taskgrove.models import WeightDiffusion
from taskgrove.models._trees.edges import Edges, stacked, with_variances
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._trees.shape import clade_masks, heights
from taskgrove.models._trees.tree import dendrogram_of

FIXED = {"scale": 0.9, "root_scale": 0.3, "noise": 0.6, "spread": 0, "correlation": None}
NEWICK = "(((a:0.1,b:0.3):0,c:0.2):0.9,(d:0.5,e:0.5,f:0):0.7);"


def four_tasks():
    task, y = np.repeat(range(4), 2), [1.0, 1.6, 1.1, 0.7, -0.8, -1.5, 0.4, -0.1]
    data = tg.Tasks.from_frame(pd.DataFrame({"y": y, "task": task}), "y", "task")
    return data, task, tg.prepare(data)["y"]


def topology_of(edges):
    masks = clade_masks(edges)[:-1]
    return frozenset(frozenset(k for k in range(4) if mask >> k & 1) for mask in masks)


@pytest.mark.parametrize("share", [1.0, 0.8, dist.Beta(2.0, 1.0)], ids=["1", "0.8", "learned"])
def test_on_four_tasks_it_matches_an_enumeration(share):
    data, task, y = four_tasks()
    result = tg.fit(data, WeightDiffusion(**FIXED, tree_share=share), EM(trees=1500, sweeps=4500))

    topologies, shared = every_tree(12)
    # Beta(2, 1), at points of equal mass.
    grid = [share] if isinstance(share, float) else np.sqrt((np.arange(12) + 0.5) / 12)
    covariances = np.concatenate([0.81 * (x * shared + (1 - x) * np.eye(4)) + 0.9 for x in grid])
    mass, mean, square = exact_gaussian(covariances, task, y)
    expected = pd.Series(mass).groupby(np.tile(topologies, len(grid)), sort=False).sum()
    assert len(expected) == 15
    assert expected.max() > 0.13

    trees = record_of(result).trees()
    found = Counter(map(topology_of, trees))
    assert_allclose([found[each] / len(trees) for each in expected.index], expected, atol=0.02)
    unit = data.y.std()
    assert_allclose((result.weights["intercept"] - data.y.mean()) / unit, mean, atol=0.02)
    assert_allclose(result.weights_sd["intercept"] / unit, np.sqrt(square - mean**2), rtol=0.02)
    if len(grid) > 1:
        drawn = record_of(result).posterior.tree_shares
        assert drawn.mean() == pytest.approx(mass @ np.repeat(grid, len(shared)), abs=0.015)


def after_sweeps(chain, count):
    chain.run(np.zeros(count, bool), np.zeros(count, bool))
    return chain.draw()


@pytest.mark.parametrize("leaves", [4, 9])
def test_with_no_rows_it_returns_the_prior(leaves):
    silent = Site(np.zeros((leaves, 2, 2)), np.zeros((leaves, 2)))
    prior = share_prior(dist.Beta(2.0, 3.0), dist.HalfNormal(1.5), 0.4)
    frame = Frame.of(Diffusion(silent, np.eye(2), np.eye(2)))
    chain = Chain(frame, prior, np.random.default_rng(0))
    draws = [after_sweeps(chain, 50) for _ in range(800)]

    waits = np.diff([heights(each.edges)[leaves - 1 :] for each in draws])
    lineages = np.arange(leaves, 1, -1)
    for scaled in (waits * lineages * (lineages - 1) / 2).T:
        assert kstest(scaled, "expon").pvalue > 0.001
    first_merges = Counter(clade_masks(each.edges)[0] for each in draws)
    assert len(first_merges) == leaves * (leaves - 1) / 2
    assert chisquare(list(first_merges.values())).pvalue > 0.001
    if leaves == 4:
        histories = Counter(each.edges.parents.tobytes() for each in draws)
        assert len(histories) == 18
        assert chisquare(list(histories.values())).pvalue > 0.001
    assert kstest([each.share for each in draws], "beta", (2, 3)).pvalue > 0.001
    scales = [0.4 * np.sqrt(each.variances.sum()) / 1.5 for each in draws]
    assert kstest(scales, "halfnorm").pvalue > 0.001


@given(seed=st.integers(0, 10_000), leaves=st.integers(3, 30), size=st.integers(1, 6))
def test_the_messages_that_it_keeps_are_those_of_its_tree(seed, leaves, size):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(leaves, 2, size)) * (rng.random((leaves, 1, 1)) < 0.8)
    sites = Site(X.mT @ X, (rng.normal(size=(leaves, 1, 2)) @ X)[:, 0])
    step, root = np.tril(rng.random((2, size, size))) + np.eye(size)
    diffusion = Diffusion(sites, step, root * (rng.random(size) < 0.8))
    prior = share_prior(dist.Beta(1.0, 1.0), dist.HalfNormal(), 1.0)
    chain = Chain(Frame.of(diffusion), prior, rng)
    edges, variances = after_sweeps(chain, 3)
    tree = chain.tree
    whole = with_variances(edges, *variances, np.ones(leaves))
    terms = tree.terms[tree.slot[: 2 * leaves - 1]]
    kept = terms[:, 0].sum() - np.log(terms[:, 1]).sum() / 2
    assert kept == pytest.approx(evidence_of(diffusion, whole), abs=1e-8)
    assert (np.diff(tree.height[tree.ranked]) > 0).all()
    assert tree.merges[tree.ranked].tolist() == list(range(1, leaves + 1))


def pagels_covariances(given, shares):
    shared = shared_paths([dendrogram_of(tg.Tree.from_newick(NEWICK)).edges])
    task, X = given["task"], given["X"]
    root = X @ np.diag(0.09 * np.array([10, 1, 1])) @ X.T + 0.36 * np.eye(len(X))
    for share in shares:
        tasks = share * shared + (1 - share) * np.diag(np.diagonal(shared))
        yield root + 0.81 * tasks[np.ix_(task, task)] * (X @ X.T)


def test_on_a_known_tree_it_is_pagels_lambda():
    data = tasks(shops(rows=10))
    given, grid = tg.prepare(data), (np.arange(100) + 0.5) / 100
    logs = [multivariate_normal.logpdf(given["y"], cov=c) for c in pagels_covariances(given, grid)]
    fixed = tg.fit(data, WeightDiffusion(**FIXED, tree=NEWICK, tree_share=grid[60]))
    offsets = dist.SoftLaplace(0.0, 2 / np.pi).log_prob(np.zeros(3)).sum()
    assert fixed.diagnostics.objective[-1] == pytest.approx(logs[60] + float(offsets), abs=1e-4)

    model = WeightDiffusion(**FIXED, tree=NEWICK, tree_share=dist.Beta(1.0, 1.0))
    learned = tg.fit(data, model, EM(trees=600))
    cumulative = np.cumsum(np.exp(logs - logsumexp(logs)))
    expected = np.interp([0.05, 0.5, 0.95], cumulative, grid + 0.005)
    assert_allclose(learned.diagnostics.tree_share, expected, atol=0.05)
    assert learned.tree == tg.Tree.from_newick(NEWICK)
    assert tg.fit(data, WeightDiffusion(**FIXED, tree=NEWICK)).diagnostics.tree_share is None


@pytest.mark.mcmc
@pytest.mark.parametrize("tree", [None, NEWICK])
def test_nuts_learns_the_same_share(tree):
    model = WeightDiffusion(**FIXED, tree=tree, tree_share=dist.Beta(1.0, 1.0))
    em = fit(shops(rows=10), model, EM(trees=400, sweeps=2000))
    check = tg.validate(em, method=dataclasses.replace(SAMPLER, draws=1500))
    assert check.agrees
    # As probabilities, since the lower tail is so thin that its quantile swings widely.
    shares = check.mcmc._record.posterior.tree_shares
    below = np.array([np.mean(shares < point) for point in em.diagnostics.tree_share])
    assert (np.abs(below - [0.05, 0.5, 0.95]) < [0.03, 0.08, 0.03]).all()
    assert_allclose(check.mcmc.alike, em.alike, atol=0.1)
    if tree is None:
        assert_allclose(check.alike["em"], check.alike["mcmc"], atol=0.1)
        assert "no probability that two tasks are alike differs by more than 0.0" in check.verdict


def test_at_a_share_of_zero_it_is_the_star():
    data = tasks(shops(rows=10))
    found = tg.fit(data, WeightDiffusion(**FIXED, tree_share=0))
    assert_allclose(found.weights, tg.fit(data, tg.models.LinearMultitask(**FIXED)).weights)
    assert found.groups == []


@pytest.mark.parametrize(
    "share", [-0.1, 1.5, np.nan, "half", True, dist.HalfNormal(1.0), dist.Uniform(0.0, 2.0)]
)
def test_a_share_outside_0_to_1_is_refused(share):
    with pytest.raises(tg.InputError, match=r"tree_share .*(from 0 to 1|between 0 and 1)"):
        WeightDiffusion(tree_share=share)


def test_a_bounded_prior_on_the_share_holds():
    found = fit(shops(), WeightDiffusion(tree_share=dist.Uniform(0.2, 0.4)))
    assert 0.19 < found.diagnostics.tree_share[0] < found.diagnostics.tree_share[2] < 0.41


def test_greedy_trees_take_a_number_and_refuse_a_prior():
    greedy = EM(tree_search="greedy")
    whole, half = (fit(shops(), WeightDiffusion(tree_share=x), greedy) for x in (None, 0.5))
    assert half.similarity.loc["a", "b"] < 0.75 < whole.similarity.loc["a", "b"]
    with pytest.raises(tg.InputError, match=r"tree_search='greedy'.*tree_share cannot be learned"):
        fit(shops(), WeightDiffusion(tree_share=dist.Beta(1.0, 1.0)), greedy)


def test_chains_that_disagree_are_warned_of_with_a_remedy(fitted):
    record = record_of(fitted)
    assert sampler_warnings(record) == []
    texts = [
        "(((a:1,b:1):1,c:2):8,((d:1,e:1):1,f:2):8);",
        "(((a:1,d:1):1,c:2):8,((b:1,e:1):1,f:2):8);",
    ]
    trees = stacked([dendrogram_of(tg.Tree.from_newick(text)).edges for text in texts])
    posterior = record.posterior._replace(trees=trees, tree_shares=np.array([[0.2], [0.9]]))
    (warning,) = tg.Fit(replace(record, posterior=posterior)).diagnostics.warnings
    assert "share (20% against 90%) and on which tasks are alike" in warning
    assert "--sweeps" in warning


def test_strong_correlations_neither_hide_clusters_nor_pass_for_them():
    rng = np.random.default_rng(0)
    g, X = np.repeat(np.arange(100), 10), rng.normal(size=(1000, 2))

    def fitted_to(weights):
        y = weights[g, 0] + (weights[g, 1:] * X).sum(1) + rng.normal(size=1000)
        result = tg.fit(tg.Tasks.from_arrays(X, y, g))
        factor = record_of(result).posterior.joint.diffusion.step_factor
        assert result.diagnostics.hyperparameters["correlation"][0, 1] > 0.7
        return result.groups, factor[1, 0] / np.linalg.norm(factor[1])

    groups, on_the_tree = fitted_to(rng.multivariate_normal(np.ones(3), 0.9 + 0.1 * np.eye(3), 100))
    assert groups == []
    assert on_the_tree > 0.7
    groups, on_the_tree = fitted_to(rng.normal(np.arange(100)[:, None] % 2 * 2.0, 0.25, (100, 3)))
    assert [len(each) for each in groups] == [50, 50]
    assert on_the_tree < 0.65


@pytest.mark.parametrize(("jitter", "least", "most"), [(0.05, 0.0, 0.1), (1.0, 0.15, 0.5)])
def test_stars_stand_in_for_the_trees_that_brief_chains_hold_by_chance(jitter, least, most):
    """The weights are in two tight clusters, or else in none."""
    rng = np.random.default_rng(0)
    weights = np.sqrt(1 - jitter**2) * rng.normal(size=(2, 8))[np.arange(60) % 2]
    weights += jitter * rng.normal(size=weights.shape)
    task, X = np.repeat(range(60), 6), rng.normal(size=(360, 7))
    y = weights[task, 0] + (X * weights[task, 1:]).sum(1) + rng.normal(size=360)
    data = tg.Tasks.from_arrays(X, y, task, smooth=[])
    fits = (tg.fit(data, method=EM(sweeps=24), seed=seed) for seed in range(6))
    lengths = np.array([record_of(each).posterior.joint.trees.lengths for each in fits])
    assert least <= np.mean(~lengths[..., 60:].any(-1)) <= most


@pytest.mark.parametrize("size", [1, 3, 12])
def test_a_chain_starts_at_nearly_the_greedy_tree(size):
    points = np.random.default_rng(0).normal(size=(80, size))
    found = clade_masks(Edges(first_parents(points), np.ones(158)))
    assert len(set(found) & set(clade_masks(greedy_tree(points)[0]))) > 0.95 * 79
    assert len(set(clade_masks(Edges(first_parents(0 * points), np.ones(158))))) == 79


def test_its_first_points_are_a_draw_from_the_dense_posterior_on_the_star():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4, 2, 3))
    sites, root_sds = Site(X.mT @ X, rng.normal(size=(4, 3))), np.array([2.0, 0.5, 0.0])
    prior = np.eye(12) + np.kron(np.ones((4, 4)), np.diag(root_sds**2))
    covariance = np.linalg.inv(np.linalg.inv(prior) + block_diag(*sites.precision))
    noises = np.eye(16, 15, -1).reshape(16, 5, 3)
    mean, *moved = (draw_on_star(sites, root_sds, noise).ravel() for noise in noises)
    assert_allclose(mean, covariance @ sites.shift.ravel())
    assert_allclose((moved - mean).T @ (moved - mean), covariance, atol=1e-12)
