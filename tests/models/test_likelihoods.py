"""One suite over every likelihood, and one more likelihood, which is defined here alone."""

import subprocess
import sys

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from report_pages import report_of
from scipy.integrate import tanhsinh
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import binom, kstest, nbinom, norm, poisson
from scipy.stats import t as student
from statsmodels.discrete.discrete_model import Probit as ProbitRegression
from tables import SAMPLER, shops, tasks

import taskgrove as tg
from taskgrove._core.backend import namespace, special_functions
from taskgrove.datasets._encoding.target import TARGET_KINDS
from taskgrove.models._likelihoods.base import Forecast
from taskgrove.models._likelihoods.binary import BinaryLikelihood
from taskgrove.models._likelihoods.names import LIKELIHOODS, register
from taskgrove.models._likelihoods.quadrature import Expansion


class Probit(BinaryLikelihood):
    name = "probit"
    predictor_unit = "probits"

    def distribution(self, f, noise):
        log_ndtr = jax.scipy.special.log_ndtr
        return dist.BernoulliLogits(log_ndtr(f) - log_ndtr(-f))

    def mean(self, f):
        return special_functions(f).ndtr(f)

    def expansion(self, y, f):
        return self.tilted(y, f, 0.0)

    def tilted(self, y, mean, variance):
        unit = (2 * y - 1) / (1 + variance) ** 0.5
        z = unit * mean
        value = special_functions(z).log_ndtr(z)
        ratio = namespace(z).exp(-(z**2) / 2 - value) / np.sqrt(2 * np.pi)
        return Expansion(value, unit * ratio, unit**2 * ratio * (z + ratio))


@pytest.fixture
def probit():
    register(Probit())
    yield tasks(shops("logistic", rows=60), likelihood="probit")
    del LIKELIHOODS["probit"], TARGET_KINDS["probit"]


FACTS = {
    "negative-binomial": {"parameter": np.array(2.5)},
    "binomial": {"trials": np.array(6.0)},
    "student-t": {"parameter": np.array(4.0)},
    "ordinal": {"parameter": np.array([-1.5, 0.2, 1.0])},
}
ALL = [each.given(**FACTS.get(name, {})) for name, each in LIKELIHOODS.items()]
EACH = pytest.mark.parametrize("likelihood", [*ALL, Probit()], ids=lambda each: each.name)
F = np.linspace(-3, 3.2, 7)  # without 0, where NumPyro's Bernoulli has a false gradient
ONE = np.ones(())


def some_targets(likelihood):
    return likelihood.sample(F, ONE, np.random.default_rng(0)).astype(float)


def forecast_at(likelihood, sd):
    return Forecast(F[:, None], np.full((7, 1), sd**2), np.full((7, 1), 1 * likelihood.has_noise))


@EACH
def test_its_density_and_expansion_are_numpyros(likelihood, float64):
    y = some_targets(likelihood)
    observed = y.astype(int) if likelihood.is_discrete else y

    def log_density(f, y):
        return likelihood.distribution(f, ONE).log_prob(y)

    assert_allclose(likelihood.log_density(y, F, ONE), log_density(F, observed), rtol=1e-6)
    _, slope, curvature = likelihood.expansion(y, F)
    assert_allclose(slope, jax.vmap(jax.grad(log_density))(F, observed), rtol=1e-6)
    assert_allclose(-curvature, jax.vmap(jax.hessian(log_density))(F, observed), rtol=1e-6)
    assert (likelihood.working(y, F).curvature > 0).all()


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
    density = np.exp(likelihood.log_density(y[:, None], f, ONE)) @ prior
    assert_allclose(likelihood.predictive_log_density(forecast, y), np.log(density), atol=3e-4)
    assert_allclose(likelihood.predictive_mean(forecast), likelihood.mean(f) @ prior, atol=5e-5)


@EACH
def test_its_draws_have_its_mean(likelihood):
    draws = likelihood.sample(np.tile(F, (20_000, 1)), ONE, np.random.default_rng(0))
    assert (np.abs(draws.mean(0) - likelihood.mean(F)) < 4 * draws.std(0) / 20_000**0.5).all()


@pytest.mark.parametrize(
    "likelihood", [x for x in ALL if x.name != "logistic"], ids=lambda x: x.name
)
@pytest.mark.parametrize("sd", [0, 0.3, 3])
def test_its_intervals_are_the_quantiles_of_its_draws(likelihood, sd):
    rng = np.random.default_rng(0)
    draws = likelihood.sample(rng.normal(F, sd, (40_000, 7)), ONE, rng)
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
    ends = LIKELIHOODS["poisson"].predictive_interval(forecast, 0.9)[0]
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
}
EXTREMES = [
    *(("poisson", y, 0.0) for y in (0, 1, 3, 1e6)),
    *(("negative-binomial", y, r) for y, r in ((0, 0.1), (1e6, 0.1), (4, 500.0))),
    *(("binomial", y, n) for y, n in ((0, 5.0), (3e5, 1e6))),
    *(("student-t", y, df) for y, df in ((0, 1.0), (200, 4.0), (3, 100.0))),
    *(("ordinal", y, CUTS) for y in (1, 2)),
]


@pytest.mark.parametrize(("name", "y", "fact"), EXTREMES)
@np.errstate(all="ignore")
def test_tilted_moments_match_adaptive_quadrature(name, y, fact):
    likelihood = LIKELIHOODS[name].given(parameter=np.array(fact), trials=np.array(fact), noise=0.2)
    peak = y if name == "student-t" else likelihood.first_guess(np.array(float(y)))

    def log_likelihood(f):
        return DENSITIES[name](y, f, fact)

    for mean, variance in ((-6, 0.3), (0.5, 4), (8, 4), (-6, 400)):
        value, slope, curvature = likelihood.tilted(*np.array([[y], [mean], [variance]], float))
        log_mass, centre, spread = adaptive_moments(log_likelihood, peak, mean, variance)
        assert_allclose(value, log_mass, atol=1e-4)
        assert_allclose(mean + variance * slope, centre, atol=1e-3 * spread**0.5)
        assert_allclose(variance - variance**2 * curvature, spread, rtol=1e-3)


def test_the_readers_know_every_likelihood_before_the_models_are_imported():
    code = "from taskgrove.datasets._encoding import TARGET_KINDS; print(TARGET_KINDS)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == str({name: each.target_kind for name, each in LIKELIHOODS.items()})


def test_a_new_likelihood_is_fitted_as_another_library_fits_it(probit):
    frame = probit.to_frame()
    fit = tg.fit(probit, tg.models.Pooled(root_scale=10.0))
    X = np.column_stack([np.ones(len(frame)), frame[["price", "size"]]])
    theirs = ProbitRegression(probit.y, X).fit(disp=False)
    assert_allclose(fit.weights.iloc[0], theirs.params, atol=0.1 * theirs.bse.min())
    assert_allclose(fit.weights_sd.iloc[0], theirs.bse, rtol=0.02)
    assert_allclose(fit.predict(frame), theirs.predict(X), atol=0.005)


def test_a_new_likelihood_is_saved_compared_and_reported(probit, tmp_path):
    fit = tg.fit(probit)
    lower, upper = fit.predict_interval(probit).T
    assert np.mean((lower < fit.predict(probit)) & (fit.predict(probit) < upper)) > 0.95
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert loaded.likelihood == "probit"
    assert_allclose(loaded.predict(probit), fit.predict(probit))
    assert list(tg.compare(probit, ["yu", "pooled"], folds=2).index) == ["yu", "pooled"]
    assert "as probits" in report_of(fit, tmp_path, quick=True).words
    assert set(fit.to_arviz(draws=8, prior=False)["posterior_predictive"]["y"].values.flat) == {
        0,
        1,
    }


@pytest.mark.mcmc
def test_a_new_likelihood_agrees_with_mcmc(probit):
    assert tg.validate(tg.fit(probit, "yu"), method=SAMPLER).agrees
