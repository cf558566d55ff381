"""One suite over the table of likelihoods: each must serve all that a user may ask of a fit."""

from functools import cache

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import most_likely
from report_pages import report_of
from scipy import stats
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from tables import (
    BLOCK,
    SAMPLER,
    SHOPS,
    TARGETS,
    TRIALS,
    TRUE_WEIGHTS,
    rated_shops,
    shops,
    tasks_under,
)

import taskgrove as tg
from taskgrove._cli import options
from taskgrove._explore.controls import controls, edited
from taskgrove.datasets import _families

# Classes have several predictors, and a suite of their own in test_categorical.py.
FAMILIES = {name: each for name, each in _families.FAMILIES.items() if name != "categorical"}
EACH = pytest.mark.parametrize("name", FAMILIES)
OTHERS = [name for name in FAMILIES if name not in ("gaussian", "logistic")]
EACH_OTHER = pytest.mark.parametrize("name", OTHERS)
# Those that take no path of their own through a slow test.
LIKE_OTHERS = ("lognormal", "weibull", "beta", "negative-binomial-1")


@cache
def fitted_under(name):
    return tg.fit(tasks_under(name))


def test_the_tests_and_the_help_know_every_likelihood():
    assert [*TARGETS, "categorical"] == list(_families.FAMILIES) == list(options.LIKELIHOODS)


@EACH_OTHER
def test_it_finds_the_weights_and_the_groups(name):
    fit = fitted_under(name)
    assert fit.diagnostics.converged
    assert (np.abs(fit.weights - TRUE_WEIGHTS) < 3.5 * fit.weights_sd).all(axis=None)
    assert set(fit.groups) == {frozenset(SHOPS[:3]), frozenset(SHOPS[3:])}


@EACH_OTHER
def test_its_intervals_hold_new_rows(name):
    new = tasks_under(name, shops(name, rows=200, seed=1))
    # The usual table of proportions happens to scatter too little.
    fit = tg.fit(tasks_under(name, shops(name, 150))) if name == "beta" else fitted_under(name)
    lower, upper = ends = fit.predict_interval(new, prob=0.8).T
    assert np.mean((lower <= new.y) & (new.y <= upper)) > 0.76
    assert np.mean((lower < new.y) & (new.y < upper)) < 0.84
    assert (ends == np.abs(ends).round()).all() == FAMILIES[name].is_discrete


BY_SCIPY = {
    "gamma": lambda y, f, x: stats.gamma.logpdf(y, x, scale=np.exp(f) / x),
    "lognormal": lambda y, f, x: stats.lognorm.logpdf(y, x, scale=np.exp(f)),
    "weibull": lambda y, f, x: stats.weibull_min.logpdf(y, x, scale=np.exp(f)),
    "beta": lambda y, f, x: stats.beta.logpdf(y, x * expit(f), x * expit(-f)),
    "beta-binomial": lambda y, f, x: stats.betabinom.logpmf(y, TRIALS, x * expit(f), x * expit(-f)),
    "negative-binomial-1": lambda y, f, x: stats.nbinom.logpmf(y, np.exp(f) / x, 1 / (1 + x)),
}


def by_scipy(name, y, X):
    found = most_likely(lambda x: BY_SCIPY[name](y, X @ x[:3], np.exp(x[3])), [1, -1.5, 0.8, 0.5])
    return found[0][1:3], found[1][1:3], np.exp(found[0][3:])


def by_statsmodels(name, y, X):
    """Its slopes, their standard errors, and its parameters as we name them."""
    design = sm.add_constant(X)
    if name == "ordinal":
        found = OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=False)
        return found.params[:2], found.bse[:2], np.exp(found.params[3:])
    if name == "student-t":
        found = TLinearModel(y, design).fit([0, -1, 1, 3, 0.5], method="bfgs", disp=False)
        return found.params[1:3], found.bse[1:3], found.params[3:4]
    if name == "negative-binomial":
        found = sm.NegativeBinomial(y, design).fit(disp=False)
        return found.params[1:3], found.bse[1:3], 1 / found.params[3:]
    if name in BY_SCIPY:
        return by_scipy(name, y, design)
    if name == "tweedie":
        found = sm.GLM(y, design, sm.families.Tweedie(var_power=1.5)).fit(scale=1.0)
        return found.params[1:], found.bse[1:], [1.0, 1.5]
    if name == "binomial":
        found = sm.GLM(np.column_stack([y, TRIALS - y]), design, sm.families.Binomial()).fit()
    else:
        found = sm.GLM(y, design, sm.families.Poisson()).fit()
    return found.params[1:], found.bse[1:], []


@EACH_OTHER
def test_pooled_it_is_the_regression_of_another_library(name):
    frame = shops(name, rows=300).query("shop < 'd'")
    fit = tg.fit(tasks_under(name, frame, smooth=[]), tg.models.Pooled(root_scale=10.0))
    slopes, errors, own = by_statsmodels(
        name, frame["sales"].to_numpy(), frame.iloc[:, 2:].to_numpy()
    )
    assert_allclose(fit.effects["mean"][1:], slopes, atol=0.15 * errors.min())
    assert_allclose(fit.effects["sd"][1:], errors, rtol=0.07)
    found = fit.parameters.to_numpy()
    assert_allclose(np.diff(found) if name == "ordinal" else found, own, rtol=0.06)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in LIKE_OTHERS])
@pytest.mark.parametrize("block", [{}, BLOCK], ids=["plain", "block"])
@pytest.mark.filterwarnings("ignore:.*looks nested")  # repeated rows hide the noise
def test_a_weight_of_two_is_a_repeated_row_and_of_zero_no_row(name, block):
    frame = rated_shops(name) if block else shops(name)
    frame["w"] = np.random.default_rng(0).integers(3, size=len(frame))
    repeated = frame.loc[frame.index.repeat(frame["w"])].drop(columns="w")
    weighted = tg.fit(tasks_under(name, frame, sample_weight="w", **block), "yu")
    plain = tg.fit(tasks_under(name, repeated, **block), "yu")
    assert (np.abs(weighted.weights - plain.weights) < 5e-3 * plain.weights_sd).all(axis=None)
    assert_allclose(weighted.weights_sd, plain.weights_sd, rtol=5e-3)
    assert_allclose(weighted.parameters, plain.parameters, rtol=5e-3, atol=1e-3)


@EACH
def test_two_halves_of_a_row_are_nearly_the_row(name):
    frame = pd.concat([shops(name)] * 2).assign(w=0.5)
    halves = tg.fit(tasks_under(name, frame, sample_weight="w", relative_weights=False), "yu")
    whole = tg.fit(tasks_under(name), "yu")
    assert (np.abs(halves.weights - whole.weights) < 0.1 * whole.weights_sd).all(axis=None)
    assert_allclose(halves.weights_sd, whole.weights_sd, rtol=0.05)


@EACH
def test_an_offset_takes_its_part_of_a_slope(name):
    """Under priors so wide that they do not mind where the slope lies."""
    frame = shops(name).query("shop < 'd'").assign(known=lambda rows: 3 + 0.5 * rows["price"])
    model = tg.models.Pooled(root_scale=100.0)
    plain = tg.fit(tasks_under(name, frame.drop(columns="known")), model)
    data = tasks_under(name, frame, offset="known")
    offset = tg.fit(data, model)
    assert_allclose(plain.effects["mean"] - offset.effects["mean"], [3, 0.5, 0], atol=5e-3)
    assert_allclose(offset.predict(data), plain.predict(data), rtol=5e-3, atol=5e-3)


@EACH_OTHER
def test_it_is_saved_summarised_and_exported(name, tmp_path):
    data, fit = tasks_under(name), fitted_under(name)
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert loaded.summary() == fit.summary()
    assert_allclose(loaded.predict_interval(data), fit.predict_interval(data))
    assert_allclose(loaded.variation, fit.variation)
    ratio = FAMILIES[name].link.ratio_name
    if ratio:
        assert_allclose(fit.effects[ratio.replace(" ", "_")], np.exp(fit.effects["mean"]))

    tree = loaded.to_arviz(draws=2000, chains=1, prior=False, log_likelihood=True, data=data)
    assert_allclose(tree["observed_data"]["y"], data.y)
    assert_allclose(tree["posterior"]["weights"].std(("chain", "draw")), fit.weights_sd, rtol=0.1)
    drawn = tree["posterior_predictive"]["y"][0].to_numpy()
    assert np.mean(np.abs(drawn.mean(0) - fit.predict(data)) < 3 * drawn.std(0) / 2000**0.5) > 0.95
    assert np.isfinite(tree["log_likelihood"]["y"]).all()


@pytest.mark.parametrize("name", [name for name in OTHERS if name not in LIKE_OTHERS])
@pytest.mark.slow
def test_it_is_simulated_compared_and_reported(name, tmp_path):
    data, truth = tg.simulate("yu", 6, 2, 40, likelihood=name)
    fit = tg.fit(data, "yu")
    assert (np.abs(fit.weights - truth["weights"]) < 4 * fit.weights_sd).all(axis=None)

    assert list(tg.compare(tasks_under(name), ["yu", "pooled"], folds=2).index) == ["yu", "pooled"]
    page = report_of(fit, tmp_path, quick=True)
    assert ("Rootogram" in page.pictures) == FAMILIES[name].is_discrete
    assert f"under the likelihood {name}" in page.words


@EACH
def test_explore_has_a_control_for_each_of_its_parameters(name):
    model, family = tg.models.Pooled(), FAMILIES[name]
    own = {field for each in FAMILIES.values() for field in each.fields}
    shown = [each for each in controls(model, 3, family) if each["field"] in own]
    assert [each["field"] for each in shown] == family.fields
    for each in shown:
        assert getattr(edited(model, 3, each["field"], "fixed", [1.25]), each["field"]) == 1.25
        assert each["parameters"]


@pytest.mark.mcmc
@pytest.mark.parametrize(
    ("name", "model", "block"),
    [
        ("poisson", "weight-diffusion", {}),
        ("negative-binomial", "yu", BLOCK),
        ("binomial", "yu", {}),
        ("student-t", "yu", {}),
        ("ordinal", "yu", BLOCK),
    ],
)
def test_it_agrees_with_mcmc_beside_weights_and_an_offset(name, model, block):
    frame = rated_shops(name) if block else shops(name)
    rng = np.random.default_rng(1)
    frame = frame.assign(w=rng.choice([0, 0.5, 1, 2], 240), known=rng.normal(0, 0.03, 240))
    fit = tg.fit(tasks_under(name, frame, sample_weight="w", offset="known", **block), model)
    found = tg.validate(fit, method=SAMPLER)
    assert found.agrees, found.verdict
    assert_allclose(found.mcmc.parameters, fit.parameters, rtol=0.15, atol=0.05)


@pytest.mark.parametrize("name", [name for name in OTHERS if FAMILIES[name].field])
def test_its_parameter_follows_the_models_prior(name):
    field = FAMILIES[name].field
    model = tg.models.Pooled(**{field: dist.LogNormal(np.log(0.7), 0.002)})
    fit = tg.fit(tasks_under(name), model)
    assert_allclose(fit.diagnostics.hyperparameters[field], 0.7, rtol=0.01)


@EACH_OTHER
@pytest.mark.parametrize(("model", "method"), [("bickel", "em"), ("weight-diffusion", "hard-em")])
def test_what_cannot_fit_it_is_refused_by_name(name, model, method):
    culprit = model if method == "em" else method
    with pytest.raises(tg.InputError, match=f"'{culprit}' cannot fit .* '{name}'.*'yu'"):
        tg.fit(tasks_under(name), model, method)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["xue", "scale-diffusion"])
def test_the_other_models_fit_counts_but_have_no_dispersion(model):
    fit = tg.fit(tasks_under("poisson"), model)
    assert (np.abs(fit.weights - TRUE_WEIGHTS) < 4 * fit.weights_sd).all(axis=None)
    with pytest.raises(tg.InputError, match=f"'{model}' cannot fit .*'negative-binomial'"):
        tg.fit(tasks_under("negative-binomial"), model)
