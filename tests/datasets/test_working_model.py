"""The quick mixed model by which terms and bases are chosen, against dense formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import taskgrove as tg
from taskgrove.datasets._bases import MixedRows, MixedSolution, Tally, axes_for, spline_for
from taskgrove.datasets._finding.evidence import Information, log_bayes_factor
from taskgrove.datasets._tasks import table_of


@given(seed=st.integers(0, 1000), rows=st.integers(4, 40), size=st.integers(1, 5))
def test_its_equations_are_those_of_one_ridge_regression(seed, rows, size):
    rng = np.random.default_rng(seed)
    A, own, B = (rng.normal(size=(rows, width)) for width in (3, size, 2))
    task, z = rng.permutation(rows) % 4, rng.normal(size=rows)
    p, ridges, own_ridges = (rng.lognormal(size=count) for count in (rows, 3, size))
    solved = MixedSolution(MixedRows(A, own, task, p), p * z, ridges, own_ridges)

    Z = np.hstack([own * (task == k)[:, None] for k in range(4)])
    both, priors = np.hstack([A, Z]), np.append(ridges, np.tile(own_ridges, 4))
    covariance = np.linalg.inv(both.T * p @ both + np.diag(priors))
    mean = covariance @ (p * z @ both)
    freedom = 1 - priors * covariance.diagonal()
    assert_allclose(np.append(solved.beta, solved.b), mean, atol=1e-9)
    assert_allclose(solved.fitted, both @ mean, atol=1e-9)
    assert_allclose(solved.freedom(), freedom[:3], atol=1e-9)
    assert_allclose(solved.own_freedom(), freedom[3:].reshape(4, size).sum(0), atol=1e-9)
    left = np.linalg.solve(np.diag(1 / p) + Z / priors[3:] @ Z.T, B)
    assert_allclose(np.vstack(solved.beside_tasks(B)), np.vstack([B.T, A.T]) @ left, atol=1e-9)


@given(
    seed=st.integers(0, 1000),
    tasks=st.integers(1, 12),
    width=st.integers(1, 12),
    rows=st.integers(1, 20),
    size=st.sampled_from([0.0, 1.0, 300.0]),
)
def test_the_evidence_is_a_ratio_of_gaussian_densities(seed, tasks, width, rows, size):
    """With fewer rows than columns the precision is singular, and with large columns its
    determinant would overflow."""
    rng = np.random.default_rng(seed)
    B, sds = size * rng.normal(size=(tasks, rows, width)), rng.lognormal(size=width)
    z = B @ sds + rng.normal(size=(tasks, rows))
    information = Information(B.mT @ B, np.einsum("knw,kn->kw", B, z), 1.0)

    axes, roots, _ = np.linalg.svd(block_diag(*B * sds), full_matrices=False)
    stretches = 1 + np.logspace(-7, 2, 37)[:, None] * roots**2
    ratios = (1 - 1 / stretches) @ (z.ravel() @ axes) ** 2 - np.log(stretches).sum(1)
    assert log_bayes_factor(information, sds)[0] == pytest.approx(ratios.max() / 2, 1e-6, 1e-9)


@pytest.mark.parametrize("spread", [0.1, 3.0])
def test_a_basis_on_very_many_values_has_no_line_and_a_mean_square_of_one(spread):
    rng = np.random.default_rng(0)
    x, weights = rng.lognormal(0, spread, 60_000), rng.random(60_000)
    x = (x - x.mean()) / x.std()
    tally = Tally.of(x, weights)
    basis = spline_for(tally, axis=axes_for(tally.distinct)[0]).basis(x)
    assert len(tally.x) < len(x) / 2
    assert_allclose(np.vander(x, 2).T * weights @ basis / weights.sum(), 0, atol=1e-5)
    assert np.average(np.square(basis).sum(1), 0, weights) == pytest.approx(1, 1e-4)


def test_found_curves_get_fewer_knots_where_their_values_would_pass_the_budget(monkeypatch):
    rng = np.random.default_rng(0)
    x, task = rng.uniform(-3, 3, 3000), np.arange(3000) % 5
    y = np.sin(6 * x) + 0.1 * rng.normal(size=3000)

    def knots():
        (curve,) = table_of(tg.Tasks.from_arrays(x[:, None], y, task)).searched.scaling.smooths
        return len(curve.knots)

    assert knots() == 40
    monkeypatch.setattr("taskgrove.datasets._bases.pilot.MOST_FOUND_VALUES", 3000 * 25)
    assert knots() == 20
