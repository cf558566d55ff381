import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import brute_force_greedy, shared_lengths
from scipy.cluster.hierarchy import cophenet
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from taskgrove.inference._tree_search import greedy_loops as _greedy_loops
from taskgrove.inference._tree_search.greedy import greedy_rate1
from taskgrove.inference._tree_search.greedy_loops import greedy_tree


def build(points, compiled=jax.jit(greedy_rate1)):  # noqa: B008
    with jax.enable_x64(True):
        return jax.device_get(compiled(points))


@pytest.mark.parametrize("shape", [(3, 1), (20, 4)])
@given(seed=st.integers(0, 2**32), spread=st.sampled_from([0.01, 1, 30]))
def test_matches_brute_force(shape, seed, spread):
    points = np.random.default_rng(seed).normal(0, spread, shape)
    merges, mean_height = build(points)
    clades = [frozenset([leaf]) for leaf in range(len(points))]
    for left, right, _ in merges:
        clades.append(clades[int(left)] | clades[int(right)])
    found = dict(zip(clades[len(points) :], merges[:, 2], strict=True))
    assert found == pytest.approx(brute_force_greedy(points), abs=1e-9)
    sizes = [len(clade) for clade in found]
    assert mean_height == pytest.approx(cophenet(np.column_stack([merges, sizes])).mean())


def test_a_pair_merges_where_its_density_peaks():
    points = np.array([[0.0], [1.3], [50.0]])
    peak = minimize_scalar(lambda t: t - norm.logpdf(1.3, 0, np.sqrt(2 * t)), bounds=(1e-3, 9))
    assert build(points)[0][0, 2] == pytest.approx(peak.x, abs=1e-4)


def test_identical_points_merge_at_zero():
    merges, _ = build(np.repeat(np.eye(4), 5, axis=0))
    assert merges[:16, 2] == pytest.approx(0, abs=1e-9)
    assert (merges[16:, 2] > 0.1).all()


def clades_of(edges):
    """{clade: height}, for a binary tree."""
    count = len(edges.parents) // 2 + 1
    clades = [frozenset([node] if node < count else []) for node in range(2 * count - 1)]
    heights = np.zeros(len(clades))
    for node, (parent, length) in enumerate(zip(*edges, strict=True)):
        clades[parent] |= clades[node]
        heights[parent] = heights[node] + length
    return dict(zip(clades[count:], heights[count:], strict=True))


@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(2, 24), st.integers(1, 6)),
    spread=st.sampled_from([0.01, 1, 30]),
)
def test_the_loops_match_brute_force(seed, shape, spread):
    points = np.random.default_rng(seed).normal(0, spread, shape)
    edges, mean_height = greedy_tree(points)
    assert clades_of(edges) == pytest.approx(brute_force_greedy(points), abs=1e-9)
    shared = shared_lengths(*edges, len(points))
    assert mean_height == pytest.approx(
        (shared[0, 0] - shared)[np.triu_indices(shape[0], 1)].mean()
    )


def test_the_loops_stay_exact_as_they_close_their_gaps(monkeypatch):
    monkeypatch.setattr(_greedy_loops, "_FEW", 4)
    points = np.random.default_rng(0).normal(size=(45, 3))
    assert clades_of(greedy_tree(points)[0]) == pytest.approx(brute_force_greedy(points), abs=1e-9)


@pytest.mark.parametrize("size", [2, 10])
def test_the_neighbour_search_finds_nearly_the_exact_tree(size, monkeypatch):
    rng, cluster = np.random.default_rng(size), np.arange(3001) % 6
    points = 30 * 3.0 ** cluster[:, None] + rng.normal(size=(3001, size))
    edges, height = greedy_tree(points)
    monkeypatch.setattr(_greedy_loops, "MOST_EXACT", 4000)
    exact_edges, exact_height = greedy_tree(points)
    found, exact = clades_of(edges), clades_of(exact_edges)

    assert (np.bincount(edges.parents)[3001:] == 2).all()
    assert (edges.lengths >= 0).all()
    assert {frozenset(np.flatnonzero(cluster == each)) for each in range(6)} <= found.keys()
    twins = {clade for clade in exact if len(clade) == 2}
    assert len(twins & found.keys()) > 0.75 * len(twins)
    assert found.keys() != exact.keys()
    assert height == pytest.approx(exact_height, rel=0.02)


@pytest.mark.parametrize("copies", [5, 700])
def test_the_loops_merge_identical_points_at_zero(copies):
    heights = sorted(clades_of(greedy_tree(np.repeat(np.eye(4), copies, axis=0))[0]).values())
    assert heights[:-3] == pytest.approx([0] * (4 * copies - 4), abs=1e-9)
    assert heights[-3] > 0.1


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_points_that_are_not_finite_give_no_height(value):
    assert np.isnan(greedy_tree(np.array([[0.0], [1.0], [value]]))[1])
