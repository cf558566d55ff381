"""One suite over every likelihood, and one more likelihood, which is defined here alone."""

import subprocess
import sys

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from report_pages import report_of
from scipy.stats import norm
from statsmodels.discrete.discrete_model import Probit as ProbitRegression
from tables import SAMPLER, shops, tasks

import taskgrove as tg
from taskgrove._core.backend import namespace, special_functions
from taskgrove.datasets._encoding.target import TARGET_KINDS
from taskgrove.models._likelihoods.base import Expansion, Forecast
from taskgrove.models._likelihoods.binary import BinaryLikelihood
from taskgrove.models._likelihoods.names import LIKELIHOODS, register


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


EACH = pytest.mark.parametrize(
    "likelihood", [*LIKELIHOODS.values(), Probit()], ids=lambda each: each.name
)
F = np.linspace(-3, 3.2, 7)  # without 0, where NumPyro's Bernoulli has a false gradient
ONE = np.ones(())


def some_targets(likelihood):
    return likelihood.sample(F, ONE, np.random.default_rng(0)).astype(float)


@EACH
def test_its_density_and_expansion_are_numpyros(likelihood, float64):
    y = some_targets(likelihood)

    def log_density(f, y):
        return likelihood.distribution(f, ONE).log_prob(y)

    assert_allclose(likelihood.log_density(y, F, ONE), log_density(F, y))
    assert_allclose(likelihood.mean(F), likelihood.distribution(F, ONE).mean)
    _, slope, curvature = likelihood.expansion(y, F)
    assert_allclose(slope, jax.vmap(jax.grad(log_density))(F, y), rtol=1e-6)
    assert_allclose(-curvature, jax.vmap(jax.hessian(log_density))(F, y), rtol=1e-6)


@EACH
def test_its_integrals_are_those_on_a_grid(likelihood):
    y, sd = some_targets(likelihood), 0.8
    z, cell = np.linspace(-9, 9, 4001, retstep=True)
    f, prior = F[:, None] + sd * z, norm.pdf(z) * cell
    tilted = prior * np.exp(likelihood.expansion(y[:, None], f).value)
    mass = tilted.sum(1)
    mean = (tilted * f).sum(1) / mass
    value, slope, curvature = likelihood.tilted(y, F, np.full(7, sd**2))
    assert_allclose(value, np.log(mass), atol=3e-4)
    assert_allclose(F + sd**2 * slope, mean, atol=1e-3)
    assert_allclose(sd**2 - sd**4 * curvature, (tilted * f**2).sum(1) / mass - mean**2, rtol=2e-3)

    forecast = Forecast(
        F[:, None], np.full((7, 1), sd**2), np.full((7, 1), 1 * likelihood.has_noise)
    )
    density = np.exp(likelihood.log_density(y[:, None], f, ONE)) @ prior
    assert_allclose(likelihood.predictive_log_density(forecast, y), np.log(density), atol=3e-4)
    assert_allclose(likelihood.predictive_mean(forecast), likelihood.mean(f) @ prior, atol=1e-5)


@EACH
def test_its_draws_have_its_mean(likelihood):
    draws = likelihood.sample(np.tile(F, (20_000, 1)), ONE, np.random.default_rng(0))
    assert_allclose(draws.mean(0), likelihood.mean(F), atol=0.03)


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
