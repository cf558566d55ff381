"""EP against numerical integration."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import most_likely
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import betabinom, multivariate_normal, nbinom, norm

import taskgrove as tg
from taskgrove.datasets._encoding.design import Design
from taskgrove.datasets._families import Forecast
from taskgrove.datasets._families.binary import Logistic
from taskgrove.datasets._glm.sigmoid import tilted_sigmoid
from taskgrove.inference._gaussian.diffusion import Diffusion, log_evidence, posterior
from taskgrove.inference._runtime.anderson import Anderson, Move
from taskgrove.inference._sites import columns
from taskgrove.inference._sites.ep import Cavities
from taskgrove.inference._sites.in_memory import EPSites
from taskgrove.inference._sites.observations import Observations
from taskgrove.models._trees.edges import star

pytestmark = pytest.mark.usefixtures("float64")


def on_grid(points, log_density, cell):
    log_mass = logsumexp(log_density)
    share = np.exp(log_density - log_mass)
    mean = share @ points
    return log_mass + np.log(cell), mean, (points - mean).T * share @ (points - mean)


@pytest.mark.parametrize("sd", [0.01, 0.3, 1, 3, 10, 100])
def test_tilted_moments(sd):
    means = np.array([-3 * sd - 40, -3 * sd, -5, -1, 0, 0.5, 4, 2 * sd + 20])
    log_mass, slope, curvature = tilted_sigmoid(means, np.full(8, sd**2))
    for i, m in enumerate(means):
        f, cell = np.linspace(m - 15 * sd, m + 15 * sd, 40001, retstep=True)
        exact, mean, variance = on_grid(f, log_expit(f) + norm.logpdf(f, m, sd), cell)
        assert log_mass[i] == pytest.approx(exact, abs=3e-4)
        assert m + sd**2 * slope[i] == pytest.approx(mean, abs=1e-3 * np.sqrt(variance))
        assert sd**2 - sd**4 * curvature[i] == pytest.approx(variance, rel=2e-3)
        forecast = Forecast(np.array([[m]]), np.array([[sd**2]]), np.zeros((1, 1)))
        assert Logistic().predictive_mean(forecast)[0] == pytest.approx(
            np.exp(exact), rel=3e-4, abs=0
        )


def test_tilted_moments_are_finite_anywhere():
    mean, variance = np.meshgrid([-1e8, -5e5, -700, 0, 700, 1e8], [0, 1e-12, 1, 1e6])
    assert np.isfinite(tilted_sigmoid(mean, variance)).all()


def run_ep(X, y, prior_sd):
    size = X.shape[1]
    rows = EPSites(Design(X, np.zeros(len(y), int), y, 1, "logistic"))
    diffusion = Diffusion(rows.summary.sites, prior_sd * np.eye(size), np.zeros((size, size)))

    def marginals(summary):
        return posterior(diffusion._replace(sites=summary.sites), star(1))[0]

    assert any(rows.refresh(marginals) < 1e-7 for _ in range(400))
    diffusion = diffusion._replace(sites=rows.summary.sites)
    (mean, covariance), _ = jax.device_get(posterior(diffusion, star(1)))
    return jax.jit(log_evidence)(diffusion, star(1)) + rows.summary.constant, mean[0], covariance[0]


def integrate(X, y, prior_sd):
    size = X.shape[1]
    axis, step = np.linspace(-7 * prior_sd, 7 * prior_sd, 4001 if size == 1 else 401, retstep=True)
    w = np.stack(np.meshgrid(*[axis] * size), -1).reshape(-1, size)
    prior = multivariate_normal.logpdf(w, np.zeros(size), prior_sd**2)
    return on_grid(w, prior + log_expit(w @ X.T * (2 * y - 1)).sum(1), step**size)


def textbook_ep(X, y, prior_sd):
    """One row at a time, with each tilted distribution integrated on a grid."""
    sites = np.zeros((len(y), 2))
    for i in list(range(len(y))) * 12:
        sites[i] = 0
        cavity = np.linalg.inv(np.eye(X.shape[1]) / prior_sd**2 + X.T * sites[:, 0] @ X)
        m, v = X[i] @ cavity @ X.T @ sites[:, 1], X[i] @ cavity @ X[i]
        f = m + np.sqrt(v) * np.linspace(-9, 9, 1001)
        _, mean, variance = on_grid(f, log_expit(f * (2 * y[i] - 1)) - (f - m) ** 2 / v / 2, 1)
        sites[i] = 1 / variance - 1 / v, mean / variance - m / v
    covariance = np.linalg.inv(np.eye(X.shape[1]) / prior_sd**2 + X.T * sites[:, 0] @ X)
    return covariance @ X.T @ sites[:, 1], covariance


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("case", ["one row", "noisy", "separable"])
def test_posterior_and_evidence(size, case):
    rng = np.random.default_rng(size)
    X = rng.normal(size=(1 if case == "one row" else 16, size))
    noise = 0 if case == "separable" else 2 * rng.logistic(size=len(X))
    y = (X.sum(1) > noise).astype(float)
    evidence, mean, covariance = run_ep(X, y, 2.0)
    textbook_mean, textbook_covariance = textbook_ep(X, y, 2.0)
    assert_allclose(mean, textbook_mean, atol=3e-4)
    assert_allclose(covariance, textbook_covariance, atol=3e-4)

    # EP is exact for one row. With a few, the posterior is skewed, and EP's is a little narrow.
    tolerance = 1e-4 if case == "one row" else 0.06
    true_evidence, true_mean, true_covariance = integrate(X, y, 2.0)
    sds = np.sqrt(np.diag(true_covariance))
    assert evidence == pytest.approx(true_evidence, abs=tolerance)
    assert_allclose(mean / sds, true_mean / sds, atol=tolerance)
    assert_allclose(np.sqrt(np.diag(covariance)), sds, rtol=tolerance)


def test_a_large_task_with_one_class_settles():
    X, y = np.ones((3000, 1)), np.zeros(3000)
    _, mean, _ = run_ep(X, y, 5.0)
    _, true_mean, true_variance = integrate(X, y, 5.0)
    assert mean[0] == pytest.approx(true_mean[0], abs=0.1 * np.sqrt(true_variance[0, 0]))


@pytest.mark.parametrize("seed", range(3))
def test_the_columns_products_are_the_dense_ones(seed, monkeypatch):
    """Some tasks have no rows, and some have several blocks or pieces of them."""
    monkeypatch.setattr(columns, "PIECE", 300)
    rng = np.random.default_rng(seed)
    task = np.sort(rng.choice(9, 2000, p=np.arange(9) ** 3 / 1296))
    X, (precision, shift) = rng.normal(size=(2000, 3)), rng.random((2, 2000))
    found = columns.TaskColumns(Design(X, task, np.zeros(2000), 10, "logistic"))
    means, factors = rng.normal(size=(10, 3)), rng.normal(size=(10, 3, 3))
    assert_allclose(found.times(means), (X * means[task]).sum(1))
    expected = np.square(X[:, None] @ factors[task]).sum((1, 2))
    assert_allclose(found.variances(factors @ factors.mT), expected)
    members = np.eye(10)[task]
    sums = found.sums(precision, shift)
    assert_allclose(sums.precision, np.einsum("nk,n,ni,nj->kij", members, precision, X, X))
    assert_allclose(sums.shift, members.T * shift @ X)


def iterated(rates, count):
    """Run x ← 1 + rates · (x − 1) from near 1, with Anderson's extrapolation."""
    anderson = Anderson()
    x = np.full(len(rates), 1.01)
    for _ in range(count):
        result = 1 + rates * (x - 1)
        anderson.extrapolate([Move(result, result - x, np.abs(result - x).max())])
        x = result
    return x


def test_extrapolation_ends_a_slow_iteration_but_never_returns_to_an_unstable_point():
    assert_allclose(iterated(np.array([0.95, 0.5, -0.6]), 12), 1, atol=1e-6)
    assert_allclose(iterated(np.array([1.1]), 12), 1 + 0.01 * 1.1**12)


def by_formula(formula, frame, likelihood, **options):
    found = tg.fit(frame, "yu", formula=formula, likelihood=likelihood, **options)
    assert found.diagnostics.converged
    return found


def counts(seed, tasks, rows, mean, sd):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(tasks), rows), rng.normal(size=tasks * rows)
    f = rng.normal(mean, sd, tasks)[g] + 0.5 * x
    successes = rng.binomial(40, expit(f))
    return pd.DataFrame({"g": g, "x": x, "y": rng.poisson(np.exp(f)), "s": successes, "n": 40})


@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
@pytest.mark.parametrize("seed", range(6))
def test_full_steps_do_not_overshoot_on_many_trials_of_a_rare_event(seed):
    frame = counts(seed, 6, 300, -5, 2)
    found = by_formula("s ~ x + (x | g)", frame, "binomial", trials="n")
    totals = frame.assign(fitted=found.predict(frame)).groupby("g")[["s", "fitted"]].sum()
    assert_allclose(totals["fitted"], totals["s"], atol=3)


def test_a_tweedie_on_small_whole_counts_converges_to_the_poisson():
    frame = counts(0, 10, 30, 0, 0.5)
    tweedie, poisson = (by_formula("y ~ x + (1 | g)", frame, x) for x in ("tweedie", "poisson"))
    assert_allclose(tweedie.parameters, [1, 1.01], atol=0.02)
    assert_allclose(tweedie.effects[["mean", "sd"]], poisson.effects[["mean", "sd"]], atol=0.02)


@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
def test_a_dispersion_that_starts_far_too_low_reaches_its_mode():
    """Most counts are tiny, so φ starts near 1, where the few huge ones have huge scores."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    y = rng.poisson(rng.gamma(np.exp(0.5 * x) / 20, 1e5))
    found = by_formula("y ~ x", pd.DataFrame({"x": x, "y": y}), "negative-binomial-1")

    def log_density(p):
        return nbinom.logpmf(y, np.exp(p[0] + p[1] * x), expit(-p[2]))

    best, errors = most_likely(log_density, [-3, 0.5, 11])
    assert np.log(found.parameters["phi"]) == pytest.approx(best[2], abs=errors[2])


def test_a_floor_on_the_curvature_leaves_a_wide_cavitys_site_finite():
    """All the trials succeed, against a cavity that is wide and low."""
    design = Design(np.ones((1, 1)), np.zeros(1, int), np.array([40.0]), 1, "beta-binomial")
    rows = Observations.of(design)._replace(trials=design.y)
    family = design.family.given(parameter=3.2)
    _, (precision, shift) = Cavities(rows, np.array([-4.6]), np.array([24.0])).proposal(family)
    f, cell = np.linspace(-50, 50, 20001, retstep=True)
    log_density = betabinom.logpmf(40, 40, 3.2 * expit(f), 3.2 * expit(-f))
    _, mean, variance = on_grid(f, log_density + norm.logpdf(f, -4.6, 24**0.5), cell)
    matched = 1 / (precision[0] + 1 / 24)
    assert matched == pytest.approx(variance, rel=0.01)
    assert matched * (shift[0] - 4.6 / 24) == pytest.approx(mean, abs=0.01)
