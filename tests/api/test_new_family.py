"""A new family takes one class, and one line in a table. Each is held to statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from new_families import NEW
from numpy.testing import assert_allclose
from report_pages import report_of
from scipy.stats import gamma, gumbel_l, gumbel_r, norm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from tables import SAMPLER

import taskgrove as tg
from taskgrove.datasets._families import FAMILIES

SHAPE = 3.0
TARGETS = {
    "probit": lambda f, rng: rng.random(len(f)) < norm.cdf(f),
    "cloglog": lambda f, rng: rng.random(len(f)) < gumbel_l.cdf(f),
    "cloglog-binomial": lambda f, rng: rng.binomial(8, gumbel_l.cdf(f)),
    "cloglog-ordinal": lambda f, rng: np.digitize(f + rng.gumbel(size=len(f)), [-0.5, 0.5, 2]),
    "gamma": lambda f, rng: rng.gamma(SHAPE, 500 * np.exp(f) / SHAPE),
}
LINKS = sm.families.links
THEIRS = {
    "probit": sm.families.Binomial(LINKS.Probit()),
    "cloglog": sm.families.Binomial(LINKS.CLogLog()),
    "cloglog-binomial": sm.families.Binomial(LINKS.CLogLog()),
    "gamma": sm.families.Gamma(LINKS.Log()),
}
VAGUE = tg.models.Pooled(root_scale=10.0)


@pytest.fixture(autouse=True)
def in_the_table(monkeypatch):
    for family in NEW:
        monkeypatch.setitem(FAMILIES, family.name, family)


def rows_of(name, between=0.0, count=900):
    rng = np.random.default_rng(0)
    shop = np.arange(count) % 6
    price, size = rng.normal(size=(2, count))
    f = -0.3 + 0.6 * price - 0.3 * size + between * np.linspace(-1, 1, 6)[shop]
    return pd.DataFrame(
        {"shop": shop, "price": price, "size": size, "y": 1 * TARGETS[name](f, rng)}
    )


def table(name, frame, formula="y ~ price + size + (price + size | shop)"):
    trials = {"trials": "n"} if name == "cloglog-binomial" else {}
    return tg.Tasks.from_formula(formula, frame.assign(n=8), likelihood=name, **trials)


@pytest.mark.parametrize("name", THEIRS)
def test_it_is_fitted_as_a_glm_is(name):
    frame = rows_of(name)
    fit = tg.fit(table(name, frame), VAGUE)
    X = sm.add_constant(frame[["price", "size"]])
    trials = 8 if name == "cloglog-binomial" else 1
    glm = sm.GLM(frame["y"] / trials, X, THEIRS[name], var_weights=np.full(len(X), trials))
    theirs = glm.fit(method="newton")
    assert_allclose(fit.weights.iloc[0], theirs.params, atol=0.15 * theirs.bse.min())
    assert_allclose(fit.weights_sd.iloc[0], theirs.bse, rtol=0.04)
    assert_allclose(
        fit.predict(frame.assign(n=8)), trials * theirs.predict(X), rtol=0.02, atol=0.005
    )


def test_ratings_under_an_asymmetric_link_are_fitted_as_an_ordered_model_is():
    frame = rows_of("cloglog-ordinal")
    fit = tg.fit(table("cloglog-ordinal", frame), VAGUE)
    model = OrderedModel(frame["y"], frame[["price", "size"]], distr=gumbel_r)
    theirs = model.fit(method="bfgs", disp=False)
    assert_allclose(fit.weights.iloc[0, 1:], theirs.params[:2], atol=0.2 * theirs.bse[:2].min())
    assert_allclose(fit.weights_sd.iloc[0, 1:], theirs.bse[:2], rtol=0.04)
    assert_allclose(fit.predict_proba(frame), theirs.predict(), atol=0.01)


def test_a_gamma_learns_its_shape_and_gives_its_quantiles():
    frame = rows_of("gamma")
    fit = tg.fit(table("gamma", frame), VAGUE)
    mean = fit.predict(frame)
    shape, *_ = gamma.fit(frame["y"] / mean, floc=0)
    assert fit.parameters["shape"] == pytest.approx(shape, rel=0.01)
    ends = np.transpose(gamma.interval(0.9, shape, scale=mean[:50] / shape))
    assert_allclose(fit.predict_interval(frame[:50]), ends, rtol=0.02)
    assert "Gamma mixed model" in fit.summary()
    expected, residuals = tg.plots.likelihood(fit).collections[0].get_offsets().T
    assert np.abs(residuals - expected).mean() < 0.1


def test_a_gamma_reads_its_own_target():
    frame = rows_of("gamma")
    with pytest.raises(tg.InputError, match="Amounts are positive, but 'y' has 0 in row 3"):
        table("gamma", frame.assign(y=frame["y"].mask(frame.index == 3, 0)))
    # Its priors are centred on the target's mean, so that the unit does not matter.
    formula = "y ~ price + s(size) + (price | shop)"
    small, large = (
        tg.fit(table("gamma", frame.assign(y=unit * frame["y"]), formula), "yu").predict(frame)
        for unit in (1e-6, 1e6)
    )
    assert_allclose(large, 1e12 * small, rtol=1e-3)


@pytest.mark.parametrize("name", ["cloglog", "gamma"])
def test_it_is_saved_compared_and_reported(name, tmp_path):
    data = table(name, rows_of(name, between=1.0, count=360))
    fit = tg.fit(data)
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert loaded.likelihood == name
    assert_allclose(loaded.predict(data), fit.predict(data))
    assert list(tg.compare(data, ["yu", "pooled"], folds=2).index) == ["yu", "pooled"]
    assert f"as {FAMILIES[name].link.unit}" in report_of(fit, tmp_path, quick=True).words
    drawn = fit.to_arviz(draws=40, prior=False)["posterior_predictive"]["y"]
    assert float(drawn.mean()) == pytest.approx(data.y.mean(), rel=0.05)


@pytest.mark.mcmc
@pytest.mark.parametrize("name", ["cloglog", "gamma"])
def test_it_agrees_with_mcmc(name):
    data = table(name, rows_of(name, between=1.0, count=360))
    assert tg.validate(tg.fit(data, "yu"), method=SAMPLER).agrees
