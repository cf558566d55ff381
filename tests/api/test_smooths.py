"""s(x, k=), s(x, by=) and te(x, z), against mgcv's fits in tests/recorded/ and their own rows."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.inference._base import Loadings

RECORDED = Path(__file__).parents[1] / "recorded"
ROWS = pd.read_csv(RECORDED / "smooths.csv")
OF_MGCV = {x["formula"]: x for x in json.loads((RECORDED / "smooths.json").read_text("utf-8"))}
BY_LEVEL, BY_NUMBER, SURFACE = "of_f ~ f + s(x, by = f)", "of_w ~ s(x, by = w)", "of_z ~ te(x, z)"
EVERY_KIND = "of_z ~ s(w, k = 4) + s(x, by = f) + s(z, by = w) + te(x, z)"


@cache
def fitted(formula):
    likelihood = "poisson" if formula.startswith("count") else "gaussian"
    model = tg.models.LinearMultitask(noise_spread=0)
    return tg.fit(ROWS, model, formula=f"{formula} + (1 | g)", likelihood=likelihood)


def beside_mgcv(formula):
    """How many of mgcv's standard errors each row's predictor is off, and the ratio of the two."""
    record = record_of(fitted(formula))
    found = record.posterior.linear(Loadings.of(record.read(ROWS[:60], None, {})))
    mean, sd = record.scaling.target_unit * found.mean, record.scaling.target_unit * found.sd
    if not formula.startswith("count"):  # whose centre is in its offset
        mean = mean + record.scaling.target_centre
    theirs = OF_MGCV[formula]
    return (mean - theirs["mean"]) / theirs["se"], sd / theirs["se"]


@pytest.mark.parametrize("formula", OF_MGCV)
def test_its_fit_is_mgcvs(formula):
    off, ratios = beside_mgcv(formula)
    # With k = 5, both surfaces are held back by their bases, which differ.
    most = 2.5 if "z, k = 5" in formula else 1.2 if "z" in formula else 0.4
    assert np.abs(off).max() < most
    assert 0.95 < np.median(ratios) < 1.08


def test_k_limits_a_curve_to_that_many_coefficients():
    stiff, free = (fitted(f"of_x ~ s(x, k = {k})").curve("x")["mean"] for k in (3, 20))
    turns = [np.abs(np.diff(np.sign(np.diff(each)))).sum() / 2 for each in (stiff, free)]
    assert turns[0] <= 1
    assert turns[1] >= 4


def mean_prediction(fit, **settings):
    """Every task has the same share of these rows, as in the average task's curve."""
    rows = ROWS.assign(**settings)
    return fit.predict(pd.concat(rows.assign(g=task) for task in fit.weights.index)).mean()


def test_each_curve_is_the_mean_of_its_fits_predictions():
    fit = fitted(EVERY_KIND)
    for _, (x, mean, *_) in fit.curve("w").iloc[::50].iterrows():
        assert mean == pytest.approx(mean_prediction(fit, w=x), abs=0.01)
    for _, (level, x, mean, *_) in fit.curve("x:f").iloc[20::90].iterrows():
        assert mean == pytest.approx(mean_prediction(fit, x=x, f=level), abs=0.01)
    for _, (x, z, mean, *_) in fit.curve("x:z").iloc[100::300].iterrows():
        assert mean == pytest.approx(mean_prediction(fit, x=x, z=z), abs=0.02)
    usual = ROWS["w"].mean()
    for _, (z, mean, *_) in fit.curve("z:w").iloc[::50].iterrows():
        gain = mean_prediction(fit, z=z, w=usual + 1) - mean_prediction(fit, z=z, w=usual)
        assert mean == pytest.approx(gain, abs=1e-6)


def test_a_curve_holds_the_jump_of_a_comparison():
    fit = fitted("of_x ~ s(x, k = 4) + I(x > 2010)")
    curve = fit.curve("x").iloc[[10, 49, 52, 90]]
    assert_allclose(curve["mean"], [mean_prediction(fit, x=x) for x in curve["x"]], atol=0.01)


def test_the_curves_are_the_true_ones():
    curves = fitted(BY_LEVEL).curve("x")
    u = (curves["x"] - 2000) / 20
    wave = np.sin(2 * np.pi * u)
    truth = np.select([curves["level"] == "a", curves["level"] == "b"], [wave, 1 + u], 4 * u**2)
    assert (curves["mean"] - truth).std() < 0.1
    assert_frame_equal(
        curves.query("level == 'b'").drop(columns="level").reset_index(drop=True),
        fitted(BY_LEVEL).curve("x:f=b"),
    )
    summary = fitted(BY_LEVEL).summary()
    assert (
        "These clearly bend: 'x:f=a', 'x:f=c'.\nThe rows show no clear bend in 'x:f=b'." in summary
    )

    slope = fitted(BY_NUMBER).curve("x:w")
    assert np.abs(slope["mean"] - 1 - np.sin(2 * np.pi * (slope["x"] - 2000) / 20)).mean() < 0.06
    assert "'x' and 'z' clearly interact" in fitted(SURFACE).summary()
    assert "'x' and 'z' do not clearly interact" in fitted("of_x ~ te(x, z)").summary()


@pytest.mark.parametrize("formula", [BY_LEVEL, BY_NUMBER, SURFACE, "of_x ~ s(x, by = factor(g))"])
def test_a_columns_origin_and_unit_change_no_prediction(formula):
    other = ROWS.assign(x=(2020 - ROWS["x"]) * 1e4, z=ROWS["z"] / 1e3 + 5, w=ROWS["w"] * -100)
    model = tg.models.LinearMultitask(noise_spread=0)
    found = tg.fit(other, model, formula=f"{formula} + (1 | g)")
    assert_allclose(found.predict(other), fitted(formula).predict(ROWS), atol=0.01)


@pytest.mark.slow
def test_they_are_saved_drawn_exported_and_reported(tmp_path):
    fit = fitted(EVERY_KIND)
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    beyond = ROWS[:9].assign(x=2025, z=-1)
    assert_allclose(loaded.predict_interval(beyond), fit.predict_interval(beyond))
    assert loaded.summary() == fit.summary()
    for name in ("w", "x:f", "z:w", "x:z"):
        assert_frame_equal(loaded.curve(name), fit.curve(name))
    lines = tg.plots.curve(loaded, "x:f", ax=Figure().subplots()).get_lines()
    assert_allclose(lines[2].get_ydata(), fit.curve("x:f=c")["mean"])
    assert tg.plots.curve(loaded, "x:z", ax=Figure().subplots()).get_ylabel() == "z"

    drawn = fit.to_arviz(prior=False, hyperparameters=False, draws=40)["posterior"]["curves"]
    assert {str(x).rpartition("=")[0] for x in drawn["knot"].to_numpy()} == {
        *("w", "x", "z", "x:f=a", "x:f=b", "x:f=c", "z:w", "x:z")
    }
    fit.report(tmp_path / "report.html", quick=True)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(title in page for title in ("Curves of x, by f", "Surface of x and z"))


def test_they_follow_folds_in_which_a_level_has_few_rows():
    rows = ROWS.assign(f=np.where(ROWS.index < 3, "rare", ROWS["f"]))
    formulas = {"curves": BY_LEVEL, "lines": "of_f ~ f * x"}
    fits = {k: tg.fit(rows, "yu", formula=f"{x} + (1 | g)") for k, x in formulas.items()}
    assert tg.compare(fits, folds=2).index[0] == "curves"


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(x, k = 2)", "k is a whole number from 3 to 200"),
        ("s(x, k = z)", "k is a whole number"),
        ("s(x, k = c(4, 5))", "k is a whole number"),
        ("s(x, m = 1)", "no option 'm'"),
        ("s(x, fx = TRUE)", r"write ns\(x"),
        ("s(x, bs = 'cc')", "For a cycle"),
        ("s(x, z)", r"write te\(x, z\)"),
        ("s(x, by = x)", "another variable"),
        ("s(x, by = factor(z))", "a curve each to 50 at most"),
        ("s(x, by = I(x > 2019.7))", "needs 3 different values"),
        ("s(x, by = f) + s(x, by = f, k = 4)", "another curve"),
        ("te(x)", "two different variables"),
        ("te(x, z, w)", "two different variables"),
        ("te(x, z) + te(z, x)", "another curve"),
        ("te(x, z, by = f)", "no option 'by'"),
        ("te(x, z, k = c(3, 4, 5))", "one for each of the two"),
        ("te(x, f)", "should hold numbers"),
        ("ti(x, sign(w - 1.001))", "needs 3 different numbers"),
        ("te(x, z):f", "stands alone"),
    ],
)
def test_a_call_that_cannot_be_served_is_refused(term, message):
    with pytest.raises(tg.InputError, match=message):
        tg.Tasks.from_formula(f"of_x ~ {term} + (1 | g)", ROWS)
