"""Leaving rows out by their cavities, beside real refits; and the checks of the residuals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import taskgrove as tg
from taskgrove._evaluation import LossScale, score_table
from taskgrove._fit import record_of
from taskgrove.datasets._tasks import table_of
from taskgrove.models import LinearMultitask

FORMULA = "y ~ x + (x | g)"
DRAWS = {
    "gaussian": lambda f, rng: f + rng.normal(size=len(f)),
    "student-t": lambda f, rng: f + rng.standard_t(4, len(f)),
    "logistic": lambda f, rng: rng.binomial(1, expit(f)),
    "binomial": lambda f, rng: rng.binomial(9, expit(f)),
    "ordinal": lambda f, rng: np.digitize(f + rng.logistic(size=len(f)), [-0.5, 1.5]),
    "poisson": lambda f, rng: rng.poisson(np.exp(f + 1)),
    "negative-binomial": lambda f, rng: rng.poisson(np.exp(f + 1) * rng.gamma(3, 1 / 3, len(f))),
}
# With these nothing is learned but the weights, so a cavity should be just what a refit gives.
FIXED = {"scale": 0.5, "spread": 0, "correlation": None, "root_scale": 2.0}
OWN = {"gaussian": {"noise": tg.in_units(1.0)}, "student-t": {"noise": tg.in_units(1.0), "df": 4.0}}
OWN |= {"negative-binomial": {"dispersion": 3.0}, "ordinal": {"cut_spacing": 2.0}}


def table(likelihood, tasks=20, rows=15, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(tasks), rows)
    frame = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "n": 9})
    weights = rng.normal([0.4, 0.5], [0.5, 0.2], (tasks, 2))[g]
    f = weights[:, 0] + weights[:, 1] * frame["x"].to_numpy()
    return frame.assign(y=DRAWS[likelihood](f, rng), f=f)


def read(frame, likelihood, formula=FORMULA, **options):
    trials = {"trials": "n"} if likelihood == "binomial" else {}
    return tg.Tasks.from_formula(formula, frame, likelihood=likelihood, **trials, **options)


def refitted(frame, likelihood, model, row, **options):
    fit = tg.fit(read(frame.drop(row), likelihood, **options), model)
    whole = table_of(read(frame, likelihood))
    return -score_table(record_of(fit), whole, "log", LossScale()).loss[row]


@pytest.mark.parametrize("likelihood", DRAWS)
def test_a_row_gets_the_density_of_a_refit_without_it(likelihood):
    frame = table(likelihood, 40, 4)
    model = LinearMultitask(**FIXED, **OWN.get(likelihood, {}))
    fit = tg.fit(read(frame, likelihood), model)
    seen = -score_table(record_of(fit), table_of(read(frame, likelihood)), "log", LossScale()).loss
    rows = np.argsort(seen - fit.loo.pointwise.to_numpy())[[80, 120, 150]]  # that it matters for
    real = np.array([refitted(frame, likelihood, model, row) for row in rows])
    assert_allclose(fit.loo.pointwise[rows], real, rtol=0.035)
    assert (seen[rows] - real).max() > 0.15


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["gaussian", "ordinal"])
def test_with_the_variances_learned_the_sum_is_that_of_refits(likelihood):
    frame = table(likelihood, 8, 4)
    loo = tg.fit(read(frame, likelihood), "yu").loo
    real = sum(refitted(frame, likelihood, "yu", row) for row in frame.index)
    assert abs(loo.log_density - real) < loo.se / 3
    assert loo.se == pytest.approx(np.sqrt(32) * loo.pointwise.std())


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
def test_whole_weights_are_repeats_and_a_relative_one_is_left_out_whole(likelihood):
    frame = table(likelihood, 12, 6).assign(w=np.tile([1, 3, 0, 2], 18))
    repeated = frame.loc[frame.index.repeat(frame["w"])]
    weighted = tg.fit(read(frame, likelihood, sample_weight="w"), "yu").loo
    plain = tg.fit(read(repeated, likelihood), "yu").loo
    assert_allclose([weighted.log_density, weighted.se], [plain.log_density, plain.se], rtol=2e-3)

    options = {"sample_weight": "w", "relative_weights": True}
    model = LinearMultitask(**FIXED, **OWN.get(likelihood, {}))
    found = tg.fit(read(frame, likelihood, **options), model).loo.pointwise[1]
    assert found / 1.5 == pytest.approx(refitted(frame, likelihood, model, 1, **options), abs=0.05)


def test_a_loaded_fit_takes_its_rows_and_keeps_its_verdict(tmp_path):
    frame = table("poisson").set_axis(np.arange(300) * 2)
    fit = tg.fit(data := read(frame, "poisson"), "yu")
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert loaded.diagnostics.residuals == fit.diagnostics.residuals != ()
    pd.testing.assert_series_equal(loaded.leave_one_out(data).pointwise, fit.loo.pointwise)
    assert fit.loo.pointwise.index.equals(frame.index)
    with pytest.raises(tg.InputError, match=r"fit\.leave_one_out.*Pass them as data="):
        _ = loaded.loo
    with pytest.raises(tg.InputError, match="does not serve 'bickel'"):
        _ = tg.fit(tg.Tasks.from_frame(table("gaussian", 3), "y", "g", ["x"]), "bickel").loo


def test_formulas_are_compared_on_the_scale_of_the_column():
    frame = table("gaussian").assign(y=lambda rows: np.exp(rows["y"]))
    formulas = "log(y) ~ x + (1 | g)", "log10(y) ~ x + (1 | g)", "y ~ x + (1 | g)", "log(y) ~ x"
    fits = {text: tg.fit(frame, "yu", formula=text) for text in formulas}
    in_sds = np.log(frame["y"].std(ddof=0))
    lognormal = fits[formulas[0]].loo.pointwise - np.log(frame["y"])
    expected = [-(each.mean() + in_sds) for each in (lognormal, fits[formulas[2]].loo.pointwise)]
    by_loo, by_folds = tg.compare(fits, folds="loo"), tg.compare(fits, folds=3)
    assert_allclose(by_loo.loc[list(formulas[:3]), "loss"], [expected[0], *expected], atol=1e-6)
    assert list(by_folds.index[2:]) == list(by_loo.index[2:]) == [formulas[3], formulas[2]]
    assert_allclose(by_folds["loss"][:3], by_loo["loss"][:3], atol=0.06)
    with pytest.raises(tg.InputError, match="transforms, are compared by their log density"):
        tg.compare(fits, loss="squared")
    with pytest.raises(tg.InputError, match="need a number"):
        tg.compare(fits, folds="loo", by="tasks")
    for other in ("I((y - 2)^2) ~ x + (1 | g)", "I(y - f) ~ x + (1 | g)"):
        with pytest.raises(tg.InputError, match="has another target"):
            tg.compare([fits[formulas[0]], tg.fit(frame, "yu", formula=other)])


@pytest.mark.parametrize("likelihood", DRAWS)
def test_a_right_models_residuals_are_standard_normal(likelihood):
    check = tg.fit(read(table(likelihood, 30, 20), likelihood), "yu").check_residuals()
    assert check.table["passes"].all()
    assert stats.kstest(check.residuals, "norm").pvalue > 0.01
    if "tails" in check.table.index:
        expected = stats.kurtosistest(check.residuals, alternative="greater").pvalue
        assert check.table.loc["tails", "p"] == pytest.approx(expected)


FAULTS = {
    "zeros": ("negative-binomial", lambda x, rng: x["y"] * (rng.random(len(x)) > 0.3)),
    "scatter": ("poisson", lambda x, rng: DRAWS["negative-binomial"](x["f"], rng)),
    "even scatter": ("gaussian", lambda x, rng: x["f"] + rng.normal(0, np.exp(x["f"] / 2))),
    "skew": ("gaussian", lambda x, rng: x["f"] + rng.exponential(size=len(x))),
    "tails": ("gaussian", lambda x, rng: x["f"] + rng.standard_t(3, len(x))),
    "correlation in time": ("gaussian", lambda x, rng: x["y"] + np.sin(x.index / 3) * 1.5),
}


@pytest.mark.filterwarnings("ignore:The target 'y' is overdispersed")
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(fault):
    likelihood, spoilt = FAULTS[fault]
    frame = table(likelihood, 30, 20)
    frame["y"] = spoilt(frame, np.random.default_rng(1))
    fit = tg.fit(read(frame, likelihood), LinearMultitask(noise_spread=0))
    check = fit.check_residuals()
    assert not check.table.loc[fault, "passes"]
    assert check.verdict in fit.summary()


def test_the_report_does_not_call_extra_zeros_about_right(tmp_path):
    frame = table("poisson")
    frame["y"] *= np.random.default_rng(1).random(len(frame)) > 0.3
    tg.fit(read(frame, "negative-binomial", "y ~ x + (1 | g)"), "yu").report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "too many zeros" in page
    assert "about right" not in page
    assert "Quantile residuals" in page
    assert "each predicted from all the others" in page
