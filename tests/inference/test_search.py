"""The quasi-Newton search, against textbook BFGS and known tops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from taskgrove.inference._runtime.optimisers import InverseHessian, quasi_newton_ascent

SEEDS = st.integers(0, 2**32)
WIDE = np.array([[-9.0], [9.0]]) * np.ones(6)


def bowl(rng):
    factor = rng.normal(size=(6, 12))
    return factor @ factor.T


@given(seed=SEEDS, steps=st.integers(1, 9))
def test_the_compact_form_is_the_bfgs_update(seed, steps):
    rng, known = np.random.default_rng(seed), InverseHessian(6)
    units, gradient = rng.uniform(0.2, 2, 6), rng.normal(size=6)
    pairs = [(step, bowl(rng) @ step) for step in rng.normal(size=(steps, 6))]
    inverse = np.diag(units**2) / np.mean([np.sum((units * y) ** 2) / (s @ y) for s, y in pairs])
    for s, y in pairs:
        known.learn(s, y)
        known.learn(s, -y)  # negative curvature teaches nothing
        turn = np.eye(6) - np.outer(s, y) / (s @ y)
        inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
    assert_allclose(known.ascent(gradient, units), inverse @ gradient, atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_a_second_climb_profits_from_the_first(seed):
    rng, known, calls = np.random.default_rng(seed), InverseHessian(6), []
    curvature, x = bowl(rng), np.zeros(6)
    for top in rng.uniform(-0.7, 0.7, (4, 6)):
        calls.append(0)

        def function(x, top=top):
            calls[-1] += 1
            return -(x - top) @ curvature @ (x - top) / 2, curvature @ (top - x)

        gap = -(x - top) @ curvature @ (x - top) / 2
        x, value = quasi_newton_ascent(function, x, WIDE, np.diag(curvature) ** -0.5, known)
        assert value > gap / 100
    assert calls[-1] < calls[0]


@pytest.mark.parametrize("beyond", [np.nan, 0.0])
def test_a_bound_or_a_hole_is_left_to_the_careful_search(beyond):
    def function(x):
        return x.sum() + beyond * x.any() if x.any() else 0.0, np.ones(6)

    bounds = WIDE if np.isnan(beyond) else WIDE / 1000
    assert quasi_newton_ascent(function, np.zeros(6), bounds, np.ones(6), InverseHessian(6)) is None
