"""Targets that are only bounds, by `censored=` or by Surv()."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import most_likely
from report_pages import report_of
from scipy import stats
from scipy.special import expit
from tables import SAMPLER

import taskgrove as tg
from taskgrove._report.survival import product_limit

FORMULA = "y ~ x + (1 | g)"
SCIPYS = {  # given f and a parameter, whose true value follows
    "gaussian": (lambda f, x: stats.norm(f, x), 0.7),
    "student-t": (lambda f, x: stats.t(4, f, x), 0.7),
    "gamma": (lambda f, x: stats.gamma(x, scale=np.exp(f) / x), 2.0),
    "lognormal": (lambda f, x: stats.lognorm(x, scale=np.exp(f)), 0.7),
    "weibull": (lambda f, x: stats.weibull_min(x, scale=np.exp(f)), 1.5),
    "beta": (lambda f, x: stats.beta(x * expit(f), x * expit(-f)), 8.0),
}


def rows_of(name, count=300, between=0.5, low=0.15, high=0.65):
    """The true values are cut off at these quantiles."""
    rng = np.random.default_rng(0)
    g, x = np.arange(count) % 10, rng.normal(size=count)
    distribution, parameter = SCIPYS[name]
    f = 0.3 + 0.6 * x + between * rng.normal(size=10)[g]
    true = distribution(f, parameter).rvs(random_state=rng)
    y = true.clip(*np.quantile(true, [low, high]))
    how = np.select([true < y, true > y], ["left", "right"], "none")
    return pd.DataFrame({"g": g, "x": x, "y": y, "how": how, "true": true})


def table(frame, formula=FORMULA, **options):
    return tg.Tasks.from_formula(formula, frame, **options)


@cache
def times():
    frame = rows_of("weibull", low=0)
    return frame.assign(seen=frame["how"] == "none", arm=np.where(frame["x"] > 0, "a", "b"))


@cache
def fitted_times():
    return tg.fit(table(times(), "Surv(y, seen) ~ x + (1 | g)", likelihood="weibull"))


@pytest.mark.parametrize("name", SCIPYS)
def test_it_is_the_regression_of_most_likelihood(name):
    frame = rows_of(name, between=0)
    y, how = frame["y"].to_numpy(), frame["how"]

    def log_likelihoods(x):
        own = SCIPYS[name][0](x[0] + x[1] * frame["x"].to_numpy(), np.exp(x[2]))
        return np.select(
            [how == "left", how == "right"], [own.logcdf(y), own.logsf(y)], own.logpdf(y)
        )

    best, errors = most_likely(log_likelihoods, [0.3, 0.6, np.log(SCIPYS[name][1])])
    data = table(frame, "y ~ x", likelihood=name, censored="how")
    fit = tg.fit(data, tg.models.Pooled(df=4.0) if name == "student-t" else "pooled")
    assert_allclose(fit.effects["mean"], best[:2], atol=0.25 * errors[:2].min())
    assert_allclose(fit.effects["sd"], errors[:2], rtol=0.06)
    # Leaving rows out costs about one for each parameter. No tail has a Jacobian.
    assert fit.loo.log_density == pytest.approx(log_likelihoods(best).sum() - 3, abs=1.5)
    lower, upper = fit.predict_interval(frame.drop(columns="how")).T
    assert 0.85 < frame["true"].between(lower, upper).mean() < 0.95


@pytest.mark.parametrize("name", ["gaussian", "weibull"])
def test_no_censoring_is_the_plain_family(name):
    frame = rows_of(name, 100, low=0, high=1)
    plain = tg.fit(table(frame, likelihood=name), "yu")
    fit = tg.fit(table(frame, likelihood=name, censored="how"), "yu")
    assert_allclose(fit.effects, plain.effects, rtol=1e-9)
    assert fit.loo.log_density == pytest.approx(plain.loo.log_density)


@pytest.mark.parametrize(
    "left",
    [
        "Surv(y, seen)",
        "Surv(time = y, event = one_two)",
        "survival::Surv(y, one_two == 2)",
        "Surv(y, how == 'none')",
        "censored(y, how)",
        "y | cens(1 - seen)",
    ],
)
def test_each_way_to_write_it_marks_the_same_rows(left):
    frame = times().assign(one_two=times()["seen"] + 1)
    found = tg.prepare(table(frame, f"{left} ~ x + (1 | g)", likelihood="weibull"))
    assert_allclose(found["censored"], frame["how"] == "right")


@pytest.mark.parametrize(
    ("left", "likelihood"),
    [
        ("Surv(y, seen)", "weibull"),
        ("Surv(log(y), seen)", "gaussian"),
        ("y | cens(how)", "gaussian"),
    ],
)
def test_survival_times_are_weibull_by_default(left, likelihood):
    assert table(times(), f"{left} ~ x + (1 | g)").likelihood == likelihood


@pytest.mark.slow
def test_the_constructors_the_estimator_and_the_command_take_it(run):
    frame = rows_of("gaussian", 100)
    sides = frame["how"].map({"left": -1, "none": 0, "right": 1})
    arrays = tg.Tasks.from_arrays(frame[["x"]], frame["y"], frame["g"], censored=sides, smooth=[])
    assert_allclose(tg.prepare(arrays)["censored"], sides)
    left = table(frame.assign(seen=sides == 0), "Surv(y, seen, type = 'left') ~ x + (1 | g)")
    assert_allclose(tg.prepare(left)["censored"], -abs(sides))
    expected = tg.fit(arrays, "yu").predict(frame[["x"]], task=frame["g"])

    X = frame[["g", "x", "how"]]
    regressor = tg.MultitaskRegressor("g", model="yu", smooth=[], censored="how").fit(X, frame["y"])
    assert_allclose(regressor.predict(X), expected)

    frame.to_csv("rows.csv", index=False)
    flags = ["--formula", "y ~ x + (x | g)", "--censored", "how", "--link", "identity", "--quick"]
    printed = run("fit", "rows.csv", *flags, "--model", "yu", "--out", "out")
    assert "15 as left-censored" in printed.out
    assert_allclose(tg.load("out/fit.nc").predict(frame[["g", "x"]]), expected)


@pytest.mark.parametrize(
    ("left", "options", "message"),
    [
        ("y", {"censored": "odd"}, "'odd' has 'interval' in rows 3, 7.*Surv"),
        ("y", {"censored": "true"}, "'left', 'right' and 'none', or -1, 1 and 0, but 'true' has"),
        ("Surv(y, g)", {}, r"event of 0 or 1.*in rows 2, 3.*'g' is 2.*status == 2"),
        ("Surv(x, y, seen)", {}, "Intervals and late entries"),
        ("Surv(y, seen)", {"censored": "how"}, "leave censored= out"),
        ("Surv(y, seen * 0)", {}, "every row as censored"),
        ("Surv(y, seen)", {"likelihood": "poisson"}, "'weibull', 'beta', not 'poisson'"),
        ("Surv(y, seen)", {"likelihood": "tweedie"}, "not 'tweedie'"),
        ("Surv(y, seen)", {"se": "true"}, "does not go with se="),
    ],
)
def test_what_cannot_be_read_is_refused(left, options, message):
    frame = times().assign(odd=times()["how"].mask(times().index.isin([3, 7]), "interval"))
    with pytest.raises(tg.InputError, match=message):
        table(frame, f"{left} ~ arm + (1 | g)", **options)


def test_what_cannot_fit_it_is_refused_by_name(tmp_path):
    frame = rows_of("gaussian", 100)
    with pytest.raises(tg.InputError, match=r"'xue' cannot fit a table with censored=.*'yu'"):
        tg.fit(table(frame, "y ~ x + (x | g)", censored="how"), "xue")
    tg.fit(table(frame, "y ~ x + (x | g)", censored="how"), "yu").save(tmp_path / "fit.nc")
    with pytest.raises(tg.InputError, match="needs the training rows"):
        tg.load(tmp_path / "fit.nc").refit(scale=0.1)
    with pytest.raises(tg.InputError, match=r"ar\(t, g\).*censor"):
        table(frame.assign(t=frame.index), "y ~ x + (1 | g) + ar(t, g)", censored="how")


@pytest.mark.parametrize("name", ["gaussian", "student-t", "weibull"])
def test_a_task_that_is_all_censored_is_finite_and_high(name):
    frame = rows_of(name, 150, low=0)
    frame.loc[frame["g"] == 4, ["y", "how"]] = frame["y"].max(), "right"
    fit = tg.fit(table(frame, likelihood=name, censored="how"))
    assert fit.diagnostics.converged
    assert fit.weights["intercept"].idxmax() == "4"
    assert fit.weights_sd["intercept"].max() < 1.5
    assert "Tasks whose rows are all censored" in fit.summary()


def test_the_steps_are_kaplan_and_meiers_or_turnbulls():
    rng = np.random.default_rng(0)
    y, sides = rng.integers(20, size=60).astype(float), rng.integers(2, size=60)
    at, share = product_limit(y, sides, np.ones(60))
    assert_allclose(share, stats.ecdf(stats.CensoredData.right_censored(y, sides)).sf.evaluate(at))
    # With only left censoring, it is the same estimate in a mirror.
    y = np.append(rng.normal(size=60), -5)
    sides = np.append(sides, 0)
    at, share = product_limit(y, -sides, np.ones(61))
    mirrored = stats.ecdf(stats.CensoredData.right_censored(-y, sides)).sf.evaluate(-at - 1e-9)
    assert_allclose(share, 1 - mirrored, atol=2e-3)


def test_the_survival_curves_follow_the_true_times():
    frame = times()
    ax = tg.plots.survival(fitted_times(), "arm")
    for line, (_, rows) in zip(ax.lines[::2], frame.groupby("arm"), strict=True):
        at, share = line.get_data()
        assert_allclose(share, (rows["true"].to_numpy() > at[:, None]).mean(1), atol=0.08)
    assert len(tg.plots.survival(fitted_times(), "x").get_legend().get_texts()) == 3


def test_it_is_saved_checked_and_exported(tmp_path):
    fit = fitted_times()
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert loaded.summary() == fit.summary()
    assert "Censored Weibull mixed model" in fit.summary()
    assert "Try" not in repr(fit.check_residuals())
    tree = loaded.to_arviz(draws=200, prior=False, log_likelihood=True, data=times())
    is_censored = ~times()["seen"].to_numpy()
    above = (tree["posterior_predictive"]["y"] > times()["y"].to_numpy()).mean(("chain", "draw"))
    tails = np.exp(tree["log_likelihood"]["y"]).mean(("chain", "draw"))
    assert np.abs(above - tails)[is_censored].mean() < 0.03


@pytest.mark.slow
def test_it_is_reported(tmp_path):
    assert "Survival curves" in report_of(fitted_times(), tmp_path, quick=True).pictures


@pytest.mark.mcmc
def test_it_agrees_with_mcmc():
    fit = tg.fit(table(rows_of("gaussian"), censored="how"), "yu")
    found = tg.validate(fit, method=SAMPLER)
    assert found.agrees, found.verdict
    ends = ["sd", "lower", "upper"]
    assert_allclose(found.mcmc.variation.loc["noise", ends], fit.variation.loc["noise", ends], 0.03)
