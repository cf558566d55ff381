"""Links, spellings, bad input, and the choice among the families."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import gumbel_l
from statsmodels.miscmodels.ordinal_model import OrderedModel
from tables import TARGETS

import taskgrove as tg

VAGUE = tg.models.Pooled(root_scale=10.0)
FORMULA = "y ~ x + (1 | g)"


def rows_of(target, count=600, between=0.4, seed=0):
    """`target` is a likelihood's name, or draws y from f."""
    rng = np.random.default_rng(seed)
    g, x = np.arange(count) % 12, rng.normal(size=count)
    f = -0.3 + 0.6 * x + between * rng.normal(size=12)[g]
    return pd.DataFrame({"g": g, "x": x, "y": TARGETS.get(target, target)(f, rng), "n": 6})


def table(frame, formula=FORMULA, **options):
    return tg.Tasks.from_formula(formula, frame, **options)


@pytest.mark.parametrize("trials", [1, 6])
@pytest.mark.parametrize(
    ("link", "theirs"),
    [("probit", sm.families.links.Probit()), ("cloglog", sm.families.links.CLogLog())],
)
def test_a_link_is_fitted_as_a_glms_is(link, theirs, trials, tmp_path):
    frame = rows_of(lambda f, rng: rng.binomial(trials, theirs.inverse(f)), between=0)
    options = {"trials": "n"} if trials > 1 else {}
    fit = tg.fit(table(frame, "y ~ x", likelihood="binomial", link=link, **options), VAGUE)
    X = sm.add_constant(frame["x"])
    weights = np.full(len(X), trials)
    glm = sm.GLM(frame["y"] / trials, X, sm.families.Binomial(theirs), var_weights=weights)
    glm = glm.fit(method="newton")
    assert_allclose(fit.effects["mean"], glm.params, atol=0.15 * glm.bse.min())
    assert_allclose(fit.effects["sd"], glm.bse, rtol=0.04)
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert (loaded.likelihood, loaded.link) == ("binomial" if options else "logistic", link)
    assert_allclose(loaded.predict(frame), trials * glm.predict(X), rtol=0.02, atol=0.005)


def test_ratings_under_cloglog_have_proportional_hazards_as_in_clmm():
    """There P(y ≤ j) is 1 − exp(−exp(cut point j − f))."""
    frame = rows_of(lambda f, rng: np.digitize(f - rng.gumbel(size=len(f)), [-1.5, -0.5, 0.5]))
    fit = tg.fit(table(frame, "y ~ x", likelihood="ordinal", link="cloglog"), VAGUE)
    theirs = OrderedModel(frame["y"], frame[["x"]], distr=gumbel_l).fit(method="bfgs", disp=False)
    assert fit.effects.loc["x", "mean"] == pytest.approx(
        theirs.params["x"], abs=0.2 * theirs.bse["x"]
    )
    assert fit.effects.loc["x", "sd"] == pytest.approx(theirs.bse["x"], rel=0.04)
    assert_allclose(fit.predict_proba(frame), theirs.predict(), atol=0.01)


@pytest.mark.parametrize(
    ("spelling", "name", "link"),
    [
        ("Gamma", "gamma", "log"),
        ('Gamma(link = "log")', "gamma", "log"),
        ("gaussian()", "gaussian", "identity"),
        ("nbinom2", "negative-binomial", "log"),
        ("negativebinomial", "negative-binomial", "log"),
        ("nbinom1", "negative-binomial-1", "log"),
        ("betabinomial", "beta-binomial", "logit"),
        ("beta_family()", "beta", "logit"),
        ("bernoulli", "logistic", "logit"),
        ("binomial", "logistic", "logit"),
        ("binomial(link='probit')", "logistic", "probit"),
        ("binomial(cloglog)", "logistic", "cloglog"),
        ("cumulative('probit')", "ordinal", "probit"),
        ("t", "student-t", "identity"),
    ],
)
def test_the_spellings_of_r_and_bambi_are_read(spelling, name, link):
    trials = {"trials": "n"} if name == "beta-binomial" else {}
    data = table(rows_of(name, 48), likelihood=spelling, **trials)
    assert (data.likelihood, data.link) == (name, link)


@pytest.mark.parametrize(
    ("name", "stray", "message"),
    [
        *(
            (name, 0, f"'{name}', amounts are above 0, but 'y' has 0 in rows 3, 7.*'tweedie'")
            for name in ("gamma", "lognormal", "weibull")
        ),
        ("tweedie", -2, "'y' has -2 in rows 3, 7.*'gaussian'"),
        ("beta", 0, "strictly between 0 and 1, but 'y' has 0 in rows 3, 7.*'beta-binomial'"),
        ("beta", 1, "'y' has 1 in rows 3, 7.*'beta-binomial'"),
        ("beta", 35, "Divide a percentage by 100"),
        ("negative-binomial-1", 0.5, "'y' has 0.5 in rows 3, 7.*'tweedie'"),
    ],
)
def test_a_value_that_a_family_cannot_hold_is_named_with_one_that_can(name, stray, message):
    frame = rows_of(name, 48).astype({"y": float})
    frame.loc[[3, 7], "y"] = stray
    with pytest.raises(tg.InputError, match=message):
        table(frame, likelihood=name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"likelihood": "poisson", "link": "probit"},
            "'y'.*'poisson'.*'log', not 'probit'.*'ordinal'",
        ),
        ({"likelihood": "Gamma(link=inverse)"}, "'log', not 'inverse'. No likelihood here"),
        ({"link": "log"}, "'gaussian'.*'identity', not 'log'.*'gamma'"),
        ({"likelihood": "binomial(probit)", "link": "logit", "trials": "n"}, "leave link= out"),
        ({"likelihood": "beta-binomial"}, "needs trials="),
        ({"likelihood": "binomial"}, "needs trials="),
        ({"likelihood": "gamma", "exposure": "n"}, "exposure= goes with"),
        ({"likelihood": "censored gaussian"}, "no likelihood"),
    ],
)
def test_a_link_or_an_option_that_a_family_lacks_is_refused(options, message):
    with pytest.raises(tg.InputError, match=message):
        table(rows_of("binomial", 48).eval("y = y + 1").assign(n=9), **options)


@pytest.mark.parametrize("name", ["gamma", "weibull", "tweedie"])
def test_the_unit_of_an_amount_does_not_matter(name):
    frame = rows_of(name, 240)
    small, large = (
        tg.fit(table(frame.assign(y=unit * frame["y"]), likelihood=name), "yu")
        for unit in (1e-4, 1e5)
    )
    assert_allclose(large.predict(frame), 1e9 * small.predict(frame), rtol=0.01)
    assert_allclose(large.effects["sd"], small.effects["sd"], rtol=0.02)
    assert_allclose(large.variation["sd"], small.variation["sd"], rtol=0.02)


@pytest.mark.parametrize("name", ["lognormal", "weibull"])
def test_every_mean_is_that_of_y_and_not_its_median_or_scale(name):
    noises = {
        "lognormal": lambda rng, n: rng.lognormal(0, 1, n),
        "weibull": lambda rng, n: rng.weibull(0.6, n),
    }
    frame = rows_of(lambda f, rng: np.exp(f) * noises[name](rng, len(f)), 3000, between=0.2)
    frame["arm"] = np.where(frame.index % 24 < 12, "a", "b")
    fit = tg.fit(table(frame, "y ~ x + arm + (1 | g)", likelihood=name), "yu")
    lower, upper = fit.predict_interval(frame, kind="mean").T
    assert ((lower < fit.predict(frame)) & (fit.predict(frame) < upper)).all()
    found = fit.predict(frame), fit.means("arm")["mean"], fit.draws(frame[:600], kind="mean")
    assert_allclose([float(each.mean()) for each in found], frame["y"].mean(), rtol=0.1)


@pytest.mark.parametrize(
    ("name", "target", "parameter"),
    [
        ("nbinom1", lambda f, rng: rng.poisson(rng.gamma(np.exp(2 + 3 * f))), 1),
        ("beta", lambda f, rng: rng.beta(300 * expit(3 * f - 3), 300 * expit(3 - 3 * f)), 300),
    ],
)
def test_means_over_many_decades_get_no_curve_that_they_lack(name, target, parameter):
    """Where the mean is small, the rows tell only its product with the parameter."""
    frame = rows_of(target, 900, between=0)
    fit = tg.fit(tg.Tasks.from_frame(frame, "y", "g", features=["x"], likelihood=name), "pooled")
    assert fit.found.empty
    assert fit.parameters.iloc[0] == pytest.approx(parameter, rel=0.3)


def test_a_tweedies_power_may_be_fixed_and_has_bounds():
    data = table(rows_of("tweedie", 240), likelihood="tweedie")
    assert tg.fit(data, tg.models.Pooled(power=1.3)).parameters["power"] == 1.3
    with pytest.raises(tg.InputError, match="power must be a number between 1 and 2"):
        tg.models.Pooled(power=2.0)


def test_trials_that_scatter_too_much_are_beta_binomial_unless_told_otherwise():
    frame = rows_of(lambda f, rng: rng.binomial(40, rng.beta(8 * expit(f), 8 * expit(-f))))
    frame = frame.assign(n=40, row=frame.index)
    fit = tg.fit(table(frame, trials="n"), "yu")
    assert fit.parameters["precision"] == pytest.approx(8, rel=0.2)
    assert "times as much as independent trials would" in fit.summary()
    assert table(frame, "y ~ x + (1 | g) + (1 | row)", trials="n").likelihood == "binomial"
    with pytest.warns(tg.TaskgroveWarning, match="overdispersed.*'beta-binomial'"):
        plain = tg.fit(table(frame, trials="n", likelihood="binomial"), "yu")
    assert fit.effects.loc["x", "sd"] > 2 * plain.effects.loc["x", "sd"]
    with pytest.raises(tg.InputError, match="the trials scatter too much"):
        tg.fit(table(frame, "y ~ x + (x | g)", trials="n"), "xue")


@pytest.mark.parametrize("seed", range(6))
def test_trials_whose_scatter_the_model_explains_stay_binomial(seed):
    rng = np.random.default_rng(seed)
    g, h, x = np.arange(240) // 6, rng.integers(30, size=240), rng.normal(size=240)
    f = -seed + rng.normal(size=40)[g] + rng.normal(size=40)[g] * x + rng.normal(size=30)[h]
    n = rng.integers(1, 10 ** (1 + seed % 3), 240)
    frame = pd.DataFrame({"g": g, "h": h, "x": x, "n": n, "y": rng.binomial(n, expit(f))})
    assert table(frame, "y ~ x + (x | g) + (1 | h)", trials="n").likelihood == "binomial"


@pytest.mark.parametrize(
    ("target", "fitted", "remedy"),
    [
        ("gamma", "gaussian", "gamma"),
        ("tweedie", "gaussian", "tweedie"),
        (lambda f, rng: rng.beta(9 * expit(f - 1.5), 9 * expit(1.5 - f)), "gaussian", "beta"),
        (lambda f, rng: rng.lognormal(f, 1.2), "gamma", "lognormal"),
        (lambda f, rng: rng.gamma(1, np.exp(f)), "lognormal", "gamma"),
    ],
)
def test_a_failed_check_names_the_family_to_use(target, fitted, remedy):
    frame = rows_of(target)
    fit = tg.fit(table(frame, likelihood=fitted), "yu")
    assert f"Try likelihood={remedy!r}" in repr(fit.check_residuals())
    assert "Try" not in repr(tg.fit(table(frame, likelihood=remedy), "yu").check_residuals())


def test_the_default_fit_of_skewed_amounts_names_the_gamma():
    assert "Try likelihood='gamma'" in tg.fit(table(rows_of("gamma")), "yu").summary()


@pytest.mark.parametrize(
    ("name", "suited"),
    [
        ("lognormal", {"gaussian", "student-t", "gamma", "lognormal", "weibull"}),
        ("logistic", {"logistic", "logistic(probit)", "logistic(cloglog)"}),
    ],
)
def test_compare_ranks_the_likelihoods_that_suit_the_target(name, suited):
    target = (lambda f, rng: rng.lognormal(f, 1)) if name == "lognormal" else name
    found = tg.compare(
        table(rows_of(target, 300), "y ~ x"), ["yu"], likelihoods="auto", folds="loo"
    )
    assert {label.removeprefix("yu, ") for label in found.index} == suited
    assert name != "lognormal" or found.index[0] == "yu, lognormal"


def test_a_mass_at_zero_is_not_set_against_a_density():
    with pytest.raises(
        tg.InputError, match="a zero has a density, and under 'tweedie' a probability"
    ):
        tg.compare(table(rows_of("tweedie", 48)), ["yu"], likelihoods=["gaussian", "tweedie"])


def test_the_estimators_take_a_link():
    frame = rows_of("logistic", 120)
    X, y = frame[["g", "x"]], frame["y"]
    assert tg.MultitaskClassifier("g", model="yu", link="probit").fit(X, y).fit_.link == "probit"
