"""Tree messages against the dense Gaussian formula."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import dense_posterior, prior_covariance, shared_lengths

from taskgrove.inference._base.summary import Summary
from taskgrove.inference._gaussian import messages
from taskgrove.inference._gaussian.diffusion import (
    Diffusion,
    evidence_of,
    joint_draws,
    log_evidence,
    posterior,
)
from taskgrove.inference._gaussian.message_loops import upward
from taskgrove.inference._gaussian.messages import Site
from taskgrove.inference._mstep.evidence import TreeEvidence
from taskgrove.inference._tree_search.ensemble import binary_star
from taskgrove.models._trees.edges import Edges, descend, star
from taskgrove.models._trees.paths import leaf_correlation, shared_paths
from taskgrove.models._zoo.base import Hyperparameters

evidence_and_gradient = jax.jit(jax.value_and_grad(log_evidence))
SEEDS = st.integers(0, 2**32)
# Leaves, inner nodes and weights: a binary tree, one with polytomies, a star, and a lone leaf.
SHAPES = [(6, 5, 3), (7, 3, 4), (6, 1, 3), (1, 1, 1)]


def random_problem(seed, leaves, inner, size):
    rng = np.random.default_rng(seed)
    parents, loose = np.zeros(leaves + inner - 1, int), list(range(leaves))
    for node in range(leaves, leaves + inner):
        later = leaves + inner - 1 - node
        taken = rng.integers(2, len(loose) - later + 1) if later else len(loose)
        rng.shuffle(loose)
        parents[loose[:taken]] = node
        loose = [*loose[taken:], node]
    lengths = rng.exponential(size=len(parents)) * (rng.random(len(parents)) > 0.3)
    # A task has from no rows up to more rows than weights.
    rows = [rng.normal(size=(rng.integers(size + 2), size)) for _ in range(leaves)]
    sites = Site(
        np.stack([X.T @ X for X in rows]), np.stack([rng.normal(size=len(X)) @ X for X in rows])
    )
    factor = np.tril(rng.normal(0, 0.5, (size, size)), -1) + np.diag(rng.uniform(0.2, 2, size))
    root_sds = rng.uniform(0, 3, size) * (rng.random(size) > 0.2)
    return Diffusion(sites, factor, np.diag(root_sds)), Edges(parents, lengths)


def dense(diffusion, edges):
    sites, factor, root = diffusion
    shared = shared_lengths(*edges, len(sites.shift))
    return dense_posterior(prior_covariance(shared, factor @ factor.T, root @ root.T), *sites)


@jax.jit
def in_jax(diffusion, edges, noise):
    passed = diffusion.upward(edges)
    factor = diffusion.step_factor
    nodes = jax.vmap(messages.draw_nodes, (None, 0))(passed, noise)
    draws = nodes[:, : len(diffusion.sites.shift)] @ factor.T
    return passed.log_evidence, messages.colour(messages.marginals(passed), factor), draws


@pytest.mark.parametrize(
    ("shape", "in_loops"), [*((shape, True) for shape in SHAPES), (SHAPES[1], False)]
)
@given(seed=SEEDS)
def test_evidence_marginals_and_joint_draws(shape, in_loops, seed):
    leaves, inner, size = shape
    diffusion, edges = random_problem(seed, *shape)
    evidence, mean, covariance = dense(diffusion, edges)
    # A draw is affine in its noise, so no noise gives its mean, and unit vectors its covariance.
    count = (leaves + inner) * size
    noise = np.eye(count + 1, count, -1).reshape(count + 1, -1, size)
    if in_loops:
        found = evidence_of(diffusion, edges)
        marginals, _ = posterior(diffusion, edges)
        draws = joint_draws(diffusion, edges, noise)
    else:
        with jax.enable_x64(True):
            found, marginals, draws = jax.device_get(in_jax(diffusion, edges, noise))
    draws = draws.reshape(count + 1, -1)

    close = {"atol": 1e-8, "rtol": 0}
    blocks = np.einsum("kikj->kij", covariance.reshape(leaves, size, leaves, size))
    assert_allclose(found, evidence, **close)
    assert_allclose(marginals.mean.ravel(), mean, **close)
    assert_allclose(marginals.covariance, blocks, **close)
    assert_allclose(draws[0], mean, **close)
    assert_allclose((draws[1:] - draws[0]).T @ (draws[1:] - draws[0]), covariance, **close)


@pytest.mark.parametrize("size", [16, 19, 22])
def test_the_loops_for_many_weights(size):
    diffusion, edges = random_problem(size, 5, 3, size)
    diffusion = diffusion._replace(step_factor=diffusion.step_factor / 4 + np.eye(size))
    evidence, mean, covariance = dense(diffusion, edges)
    marginals, _ = posterior(diffusion, edges)
    assert evidence_of(diffusion, edges) == pytest.approx(evidence, abs=1e-8)
    assert_allclose(marginals.mean.ravel(), mean, atol=1e-8)
    blocks = np.einsum("kikj->kij", covariance.reshape(5, size, 5, size))
    assert_allclose(marginals.covariance, blocks, atol=1e-8)


@given(seed=SEEDS)
def test_gradient_matches_finite_differences_of_the_dense_evidence(seed):
    diffusion, edges = random_problem(seed, *SHAPES[0])
    direction, _ = random_problem(seed + 1, *SHAPES[0])
    with jax.enable_x64(True):
        _, gradient = jax.device_get(evidence_and_gradient(diffusion, edges))
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, direction)))

    def moved(by):
        return dense(jax.tree.map(lambda x, d: x + by * d, diffusion, direction), edges)[0]

    assert slope == pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("noise_shape", [(), (7,)])
@given(seed=SEEDS, size=st.integers(1, 9))
def test_the_loops_slopes_match_finite_differences_of_the_dense_evidence(noise_shape, seed, size):
    (sites, *factors), edges = random_problem(seed, 7, 3, size)
    _, *turns = random_problem(seed + 1, 7, 3, size)[0]
    rng = np.random.default_rng(seed)
    constant, rows = -rng.exponential(size=7), rng.integers(9, size=7)
    noise, turn = rng.uniform(0.5, 2, (2, *noise_shape))
    hyper, direction = Hyperparameters(*factors, noise), Hyperparameters(*turns, turn)

    def moved(by):
        step, root, sds, *_ = jax.tree.map(lambda x, d: x + by * d, hyper, direction)
        variance = np.broadcast_to(sds**2, 7)
        scaled = Site(sites.precision / variance[:, None, None], sites.shift / variance[:, None])
        rest = constant / variance - rows * np.log(2 * np.pi * variance) / 2
        return dense(Diffusion(scaled, step, root), edges)[0] + rest.sum()

    evidence = TreeEvidence(Summary(sites, constant, rows), edges)
    value, slopes = evidence.value_and_gradient(hyper)
    assert [value, evidence.value(hyper)] == pytest.approx([moved(0)] * 2, abs=1e-8)
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, slopes, direction)))
    assert slope == pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("parents", [[3, 3, 4], [3, 3, -1], [1, 3, 3], [3, 3], [3, 3, 4, 3]])
def test_the_loops_refuse_what_would_take_them_out_of_bounds(parents):
    sites, _, root = random_problem(0, 3, 1, 2)[0]
    with pytest.raises(ValueError, match="do not fit the tree"):
        upward(sites, Edges(np.array(parents), np.ones(len(parents))), root)


@given(seed=SEEDS, inner=st.integers(1, 8))
def test_shared_paths_and_correlations_are_the_means_over_the_trees(seed, inner):
    trees = [random_problem(seed + number, 9, inner, 1)[1] for number in range(3)]
    assert_allclose(shared_paths(trees), np.mean([shared_lengths(*t, 9) for t in trees], 0))
    trees = [Edges(parents, lengths + 0.1) for parents, lengths in trees]
    shared = [shared_lengths(*tree, 9) for tree in trees]
    expected = np.mean([s / np.sqrt(np.outer(np.diag(s), np.diag(s))) for s in shared], 0)
    assert_allclose(leaf_correlation(trees), expected)


@pytest.mark.parametrize("leaves", [2, 3, 9])
def test_the_binary_star_is_the_star(leaves):
    assert_allclose(
        shared_lengths(*binary_star(leaves), leaves), shared_lengths(*star(leaves), leaves)
    )


@pytest.mark.parametrize("edges", [random_problem(0, 7, 3, 1)[1], binary_star(7), star(7)])
def test_descend_sums_each_path(edges):
    count = len(edges.parents)
    paths = np.asarray(descend(edges, np.zeros(count), np.eye(count)))[:7]
    assert_allclose(paths @ paths.T, shared_lengths(edges.parents, np.ones(count), 7))
