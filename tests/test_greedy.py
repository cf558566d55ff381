import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import brute_force_greedy
from scipy.cluster.hierarchy import cophenet
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from taskgrove.inference._greedy import greedy_rate1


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
