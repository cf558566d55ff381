"""One suite over every family, with those that are defined in the tests alone."""

import jax
import numpy as np
import pytest
from new_families import NEW
from numpy.testing import assert_allclose
from scipy.integrate import tanhsinh
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import binom, gamma, gumbel_l, kstest, nbinom, norm, poisson
from scipy.stats import t as student

from taskgrove.datasets._families import BINARY, FAMILIES, Family, Forecast

EVERY = FAMILIES | {family.name: family for family in NEW}
FACTS = {
    "negative-binomial": {"parameter": np.array(2.5)},
    "binomial": {"trials": np.array(6.0)},
    "student-t": {"parameter": np.array(4.0)},
    "ordinal": {"parameter": np.array([-1.5, 0.2, 1.0])},
    "gamma": {"parameter": np.array(2.5)},
}
ALL = [each.given(**FACTS.get(name.removeprefix("cloglog-"), {})) for name, each in EVERY.items()]
EACH = pytest.mark.parametrize("likelihood", ALL, ids=lambda each: each.name)
F = np.linspace(-3, 3.2, 7)  # without 0, where NumPyro's Bernoulli has a false gradient


def some_targets(likelihood):
    return likelihood.sample(F, np.random.default_rng(0)).astype(float)


def forecast_at(likelihood, sd):
    return Forecast(F[:, None], np.full((7, 1), sd**2), np.full((7, 1), 1 * likelihood.has_noise))


@EACH
def test_its_density_and_expansion_are_numpyros(likelihood, float64):
    y = some_targets(likelihood)
    observed = y.astype(int) if likelihood.is_discrete else y

    def log_density(f, y):
        return likelihood.distribution(f).log_prob(y)

    assert_allclose(likelihood.log_density(y, F), log_density(F, observed), 1e-6, 1e-12)
    _, slope, curvature = likelihood.expansion(y, F)
    close = {"rtol": 1e-6} if likelihood.name in FAMILIES else {"rtol": 1e-5, "atol": 1e-6}
    assert_allclose(slope, jax.vmap(jax.grad(log_density))(F, observed), **close)
    assert_allclose(-curvature, jax.vmap(jax.hessian(log_density))(F, observed), **close)
    assert (likelihood.working(y, F).curvature > 0).all()
    traced = jax.jit(likelihood.expansion)(y, F)
    assert_allclose(traced[1:], (slope, curvature), **close)


@EACH
@pytest.mark.parametrize("power", [1, 0.3])
def test_its_tilted_moments_are_those_on_a_grid(likelihood, power):
    y, sd = some_targets(likelihood), 0.8
    z, cell = np.linspace(-12, 12, 4001, retstep=True)
    f, prior = F[:, None] + sd * z, norm.pdf(z) * cell
    tilted = prior * np.exp(power * likelihood.expansion(y[:, None], f).value)
    mass = tilted.sum(1)
    mean = (tilted * f).sum(1) / mass
    value, slope, curvature = likelihood.powered(y, F, np.full(7, sd**2), np.full(7, power))
    assert_allclose(value, np.log(mass), atol=3e-4)
    assert_allclose(F + sd**2 * slope, mean, atol=1e-3)
    assert_allclose(sd**2 - sd**4 * curvature, (tilted * f**2).sum(1) / mass - mean**2, rtol=2e-3)


@EACH
@pytest.mark.parametrize("sd", [0, 0.8])
def test_its_predictions_are_those_on_a_grid(likelihood, sd):
    y = some_targets(likelihood)
    z, cell = np.linspace(-9, 9, 4001, retstep=True)
    f, prior = F[:, None] + sd * z, norm.pdf(z) * cell
    forecast = forecast_at(likelihood, sd)
    density = np.exp(likelihood.log_density(y[:, None], f)) @ prior
    assert_allclose(likelihood.predictive_log_density(forecast, y), np.log(density), atol=3e-4)
    assert_allclose(likelihood.predictive_mean(forecast), likelihood.mean(f) @ prior, atol=5e-5)


@EACH
def test_its_draws_have_its_mean_and_its_cdf(likelihood):
    draws = likelihood.sample(np.tile(F, (20_000, 1)), np.random.default_rng(0))
    assert (
        np.abs(draws.mean(0) - likelihood.mean(F)) < 4 * draws.std(0) / 20_000**0.5 + 1e-4
    ).all()
    y = some_targets(likelihood)
    assert_allclose((draws <= y).mean(0), likelihood.cdf(y, F), atol=0.012)


@pytest.mark.parametrize(
    "likelihood", [x for x in ALL if x.target_kind != BINARY], ids=lambda x: x.name
)
@pytest.mark.parametrize("sd", [0, 0.3, 3])
def test_its_intervals_are_the_quantiles_of_its_draws(likelihood, sd):
    rng = np.random.default_rng(0)
    draws = likelihood.sample(rng.normal(F, sd, (40_000, 7)), rng)
    forecast = forecast_at(likelihood, sd)
    lower, upper = ends = likelihood.predictive_interval(forecast, 0.8).T
    for end, level in ((lower, 0.1), (upper, 0.9)):
        assert ((draws < end).mean(0) < level + 0.006).all()
        assert ((draws <= end).mean(0) > level - 0.006).all()
    if likelihood.is_discrete:
        assert (ends == np.abs(ends).round()).all()
    many = Forecast(*(np.tile(part, (1000, 1)) for part in forecast))
    quantiles = likelihood.predictive_cdf(many, draws[:1000].ravel().astype(float))
    assert kstest(quantiles, "uniform").pvalue > 1e-3


def test_an_interval_for_millions_is_the_rates_own():
    forecast = Forecast(np.array([[15.0]]), np.array([[0.04]]), np.zeros((1, 1)))
    ends = EVERY["poisson"].predictive_interval(forecast, 0.9)[0]
    assert_allclose(ends, np.exp(15 + 0.2 * norm.ppf([0.05, 0.95])), rtol=1e-4)


def adaptive_moments(log_likelihood, peak, mean, variance):
    def log_tilted(f):
        return log_likelihood(f) + norm.logpdf(f, mean, variance**0.5)

    mode = minimize_scalar(lambda f: -log_tilted(f), bracket=(peak - 1e-3, peak)).x
    near = np.outer([-1, 1], 10.0 ** np.arange(-3, 1.5, 0.5)).ravel()
    points = np.unique(np.r_[mode + near, peak + near, mean + variance**0.5 * np.arange(-9, 10, 3)])
    top = log_tilted(points).max()
    pieces = [
        tanhsinh(
            lambda f, k=k: (f - mode) ** k * np.exp(log_tilted(f) - top), points[:-1], points[1:]
        )
        for k in range(3)
    ]
    mass, first, second = (each.integral.sum() for each in pieces)
    return top + np.log(mass), mode + first / mass, second / mass - (first / mass) ** 2


CUTS = np.array([-2, -0.5, -0.49, 3])
DENSITIES = {  # written apart from ours
    "poisson": lambda y, f, _: poisson.logpmf(y, np.exp(f)),
    "negative-binomial": lambda y, f, r: nbinom.logpmf(y, r, expit(np.log(r) - f)),
    "binomial": lambda y, f, n: binom.logpmf(y, n, expit(f)),
    "student-t": lambda y, f, df: student.logpdf(y, df, f, 0.2),
    "ordinal": lambda y, f, cuts: np.log(expit(cuts[y] - f) - expit(cuts[y - 1] - f)),
    "probit": lambda y, f, _: norm.logcdf(f) if y else norm.logsf(f),
    "cloglog": lambda y, f, _: gumbel_l.logcdf(f) if y else gumbel_l.logsf(f),
    "cloglog-binomial": lambda y, f, n: binom.logpmf(y, n, gumbel_l.cdf(f)),
    "gamma": lambda y, f, shape: gamma.logpdf(y, shape, scale=np.exp(f) / shape),
}
EXTREMES = [
    *(("poisson", y, 0.0) for y in (0, 1, 3, 1e6)),
    *(("negative-binomial", y, r) for y, r in ((0, 0.1), (1e6, 0.1), (4, 500.0))),
    *(("binomial", y, n) for y, n in ((0, 5.0), (3e5, 1e6))),
    *(("student-t", y, df) for y, df in ((0, 1.0), (200, 4.0), (3, 100.0))),
    *(("ordinal", y, CUTS) for y in (1, 2)),
    *((name, y, 0.0) for name in ("probit", "cloglog") for y in (0, 1)),
    ("cloglog-binomial", 30, 100.0),
    *(("gamma", y, shape) for y, shape in ((1e-3, 0.3), (2, 2.5), (1e4, 500.0))),
]


@pytest.mark.parametrize(("name", "y", "fact"), EXTREMES)
@np.errstate(all="ignore")
def test_tilted_moments_match_adaptive_quadrature(name, y, fact):
    likelihood = EVERY[name].given(parameter=np.array(fact), trials=np.array(fact), noise=0.2)
    peak = y if name == "student-t" else likelihood.first_guess(np.array(float(y)))

    def log_likelihood(f):
        return DENSITIES[name](y, f, fact)

    for mean, variance in ((-6, 0.3), (0.5, 4), (8, 4), (-6, 400)):
        value, slope, curvature = likelihood.tilted(*np.array([[y], [mean], [variance]], float))
        log_mass, centre, spread = adaptive_moments(log_likelihood, peak, mean, variance)
        assert_allclose(value, log_mass, atol=1e-4)
        assert_allclose(mean + variance * slope, centre, atol=1e-3 * spread**0.5)
        assert_allclose(variance - variance**2 * curvature, spread, rtol=1e-3)


@pytest.mark.parametrize("name", ["gaussian", "student-t", "negative-binomial", "binomial"])
def test_quadrature_alone_gives_what_the_closed_forms_do(name):
    closed = EVERY[name].given(**FACTS.get(name, {}))
    generic = ["step", "at_most", "predictive_mean", "predictive_interval"]
    bare = type("Bare", (type(closed),), {each: getattr(Family, each) for each in generic})()
    bare = bare.given(**FACTS.get(name, {}))
    forecast, y = forecast_at(closed, 0.8), some_targets(closed)
    assert_allclose(bare.at_most(forecast, y), closed.at_most(forecast, y), atol=1e-4)
    assert_allclose(bare.predictive_mean(forecast), closed.predictive_mean(forecast), atol=1e-4)
    ends = closed.predictive_interval(forecast, 0.9)
    assert_allclose(bare.predictive_interval(forecast, 0.9), ends, atol=2e-3)
