"""The quasi-Newton search, against textbook BFGS and known tops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import taskgrove as tg
from taskgrove.inference._runtime import RecentCurvature, WholeCurvature, quasi_newton_ascent

SEEDS = st.integers(0, 2**32)
WIDE = np.array([[-9.0], [9.0]]) * np.ones(6)


def bowl(rng):
    factor = rng.normal(size=(6, 12))
    return factor @ factor.T


@given(seed=SEEDS, steps=st.integers(1, 9))
@pytest.mark.parametrize("is_whole", [False, True])
def test_both_forms_are_the_bfgs_update(is_whole, seed, steps):
    rng = np.random.default_rng(seed)
    units, gradient = rng.uniform(0.2, 2, 6), rng.normal(size=6)
    pairs = [(step, bowl(rng) @ step) for step in rng.normal(size=(steps, 6))]
    inverse = np.diag(units**2) / np.mean([np.sum((units * y) ** 2) / (s @ y) for s, y in pairs])
    known = WholeCurvature(np.linalg.inv(inverse)) if is_whole else RecentCurvature(units)
    for s, y in pairs:
        known.learn(s, y)
        known.learn(s, -y)  # negative curvature teaches nothing
        turn = np.eye(6) - np.outer(s, y) / (s @ y)
        inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
    assert_allclose(known.ascent(gradient), inverse @ gradient, atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_a_second_climb_profits_from_the_first(seed):
    rng, calls = np.random.default_rng(seed), []
    curvature, x = bowl(rng), np.zeros(6)
    known = RecentCurvature(np.diag(curvature) ** -0.5)
    for top in rng.uniform(-0.7, 0.7, (4, 6)):
        calls.append(0)

        def function(x, top=top):
            calls[-1] += 1
            return -(x - top) @ curvature @ (x - top) / 2, curvature @ (top - x)

        gap = -(x - top) @ curvature @ (x - top) / 2
        x, value = quasi_newton_ascent(function, x, WIDE, known)
        assert value > gap / 100
    assert calls[-1] < calls[0]


@pytest.mark.parametrize("beyond", [np.nan, 0.0])
def test_a_bound_or_a_hole_is_left_to_the_careful_search(beyond):
    def function(x):
        return x.sum() + beyond * x.any() if x.any() else 0.0, np.ones(6)

    bounds = WIDE if np.isnan(beyond) else WIDE / 1000
    assert quasi_newton_ascent(function, np.zeros(6), bounds, RecentCurvature(np.ones(6))) is None


@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_target_without_noise_leaves_the_tasks_sds_to_be_found(seed):
    """There the objective's value has hardly a digit left, and the noise lies on its floor."""
    rng = np.random.default_rng(seed)
    task, X = np.repeat(np.arange(30), 25), rng.normal(size=(750, 2))
    weights = rng.normal([1, 2], [1, 0.5], (30, 2))
    frame = pd.DataFrame({"g": task, "x": X[:, 0], "z": X[:, 1]})
    frame["y"] = weights[task, 0] + weights[task, 1] * X[:, 0] + 0.3 * X[:, 1]
    fit = tg.fit(frame, "yu", formula="y ~ x + z + (x | g)", progress=False)
    assert fit.diagnostics.converged
    assert fit.effects.loc["x", "between"] == pytest.approx(weights[:, 1].std(ddof=1), rel=0.06)
