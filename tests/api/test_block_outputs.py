"""The shared block in the saved file, ArviZ, the report, the commands and the estimators."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from report_pages import report_of
from scipy.stats import norm
from sklearn.base import clone
from tables import BLOCK, LIKELIHOODS, rated_shops, shops, tasks

import taskgrove as tg

FLAGS = ["--varying", "price", "--groupings", "rater", "--smooth", "age"]
TABLE = ["rated.csv", "--target", "sales", "--task", "shop"]


@pytest.fixture(scope="module")
def found():
    return tg.fit(tasks(rated_shops(), **BLOCK))


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize(
    "options",
    [BLOCK, {"varying": [], "smooth": []}, {"groupings": ["rater"]}, {"smooth": "auto"}],
    ids=str,
)
def test_a_saved_fit_is_whole(options, likelihood, tmp_path):
    frame = rated_shops(likelihood)
    frame = frame if "groupings" in options else frame.drop(columns="rater")
    data = tasks(frame, **options)
    fit = tg.fit(data, "yu")
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert_array_equal(loaded.predict_interval(frame), fit.predict_interval(frame))
    for given in ({"data": data}, {"hyperparameters": False}):  # which may need the rows
        draws = (x.to_arviz(draws=20, prior=False, **given)["posterior"] for x in (loaded, fit))
        xr.testing.assert_allclose(*(each.dataset for each in draws))
    assert_allclose(loaded.refit(data=data).weights, fit.weights, atol=0.01)
    if options.get("smooth"):
        assert_frame_equal(loaded.curve("age"), fit.curve("age"))
    if likelihood == "gaussian":  # beside terms, the noise is held
        gap = 1e-6 if options.get("smooth") == [] else 0.03
        assert_allclose(loaded.refit(scale=0.1).weights, fit.refit(scale=0.1).weights, atol=gap)
    with pytest.raises(tg.InputError, match="must be the table"):
        loaded.refit(data=tasks(frame, varying=["size"]))


def test_arviz_has_the_levels_the_curves_and_their_likelihood(found):
    draws = found.to_arviz(log_likelihood=True, draws=4000)
    effects = draws["posterior"]["level_effects"]
    levels = found.levels("rater")
    assert list(effects["level"].values) == [f"rater={each}" for each in levels.index]
    assert_allclose(effects.mean(["chain", "draw"]), levels["mean"], atol=0.04)
    assert_allclose(effects.std(["chain", "draw"]), levels["sd"], rtol=0.05)
    assert draws["posterior"]["curves"].sizes["knot"] == 10
    assert {"grouping_scale", "curve_scale", "level_effects"} <= set(draws["prior"])

    frame = rated_shops()
    predicted = found.predict(frame)
    assert_allclose(
        draws["posterior_predictive"]["y"].mean(["chain", "draw"]), predicted, atol=0.05
    )
    by_row = draws["log_likelihood"]["y"][0]
    at_mean = norm.logpdf(frame["sales"], predicted, found.noise.iloc[0]).sum()
    assert at_mean - 20 < by_row.sum("row").mean() < at_mean
    at_mode = found.to_arviz(log_likelihood=True, draws=40, prior=False, hyperparameters=False)
    by_draw = at_mode["log_likelihood"]["y"].sum("row")
    assert (by_draw - at_mode["sample_stats"]["site_log_likelihood"]).std() < 1e-6


def test_unknown_names_list_the_known(found):
    with pytest.raises(tg.InputError, match=r"no grouping 'raters'.*'rater'"):
        found.levels("raters")
    with pytest.raises(tg.InputError, match=r"task column.*fit.weights"):
        found.levels("shop")
    with pytest.raises(tg.InputError, match=r"no curve in 'price'.*smooth="):
        tg.fit(tasks(shops(), smooth=[]), "yu").curve("price")


@pytest.mark.slow
def test_the_report_shows_them_and_names_stay_text(tmp_path):
    names = {"rater": "<b>$r^$", "age": "<i>$a^$", "size": "<u>s"}
    frame = rated_shops().rename(columns=names).replace({"v": "<script>"})
    data = tasks(
        frame, varying=["price"], groupings=[names["rater"]], smooth=["price", "<u>s", "<i>$a^$"]
    )
    page = report_of(tg.fit(data), tmp_path)
    assert re.search(
        r"one more of '<u>s' changes 'sales' by \+0\.[67].*?same in every task", page.words
    )
    assert "by '<b>$r^$' with an sd of" in page.words
    assert "These clearly bend: '<i>$a^$'." in page.words
    assert "no clear bend in 'price', '<u>s'" in page.words
    assert "<script>" in page.pictures["Effects of <b>$r^$"]
    assert "Curve of <i>$a^$" in page.pictures
    assert "grouping_scale=HalfNormal(1)" in page.words


@pytest.mark.slow
def test_the_report_of_lines_says_when_a_curve_would_help(fitted, tmp_path):
    frame = rated_shops().drop(columns="rater")
    words = report_of(tg.fit(tasks(frame, smooth=[]), "yu"), tmp_path, quick=True).words
    assert "finds what this fit lacks: the effect of 'age' bends" in words
    assert "lines suit these rows" in report_of(fitted, tmp_path, quick=True).words


def test_compare_and_sensitivity(found):
    data = tasks(rated_shops(), **BLOCK)
    losses = tg.compare(data, ["yu"], folds=2)["loss"]
    plain = tg.compare(tasks(rated_shops().drop(columns="rater")), ["yu"], folds=2)["loss"]
    assert losses["yu"] < 0.4 * plain["yu"]
    assert np.isfinite(tg.compare(data, ["yu"], folds=2, by="tasks")["loss"]).all()
    with pytest.raises(tg.InputError, match="'xue' cannot fit a table with"):
        tg.compare(data, ["yu", "xue"])
    result = tg.sensitivity(found, priors=["grouping_scale"], folds=None)
    weaker, stronger = (fit.levels("rater")["sd"].mean() for fit in result.fits.values())
    assert weaker > stronger


def test_the_commands(run, found):
    frame = rated_shops()
    frame.to_csv("rated.csv", index=False)
    printed = run("fit", *TABLE, *FLAGS, "--quick", "--out", "out").out
    assert "These clearly bend: 'age'." in printed
    assert "levels.csv, curves.csv to out" in printed
    assert_allclose(pd.read_csv("out/levels.csv")[["mean", "sd"]], found.levels("rater"), atol=1e-6)
    curves = pd.read_csv("out/curves.csv", index_col="feature")
    assert_allclose(curves.loc["age"], found.curve("age"), atol=1e-6)
    predicted = pd.read_csv(io.StringIO(run("predict", "out", "rated.csv").out))
    assert_allclose(predicted["prediction"], found.predict(frame), atol=1e-6)

    # An earlier fit's file goes, and one of the user's own stays.
    Path("out/curves.csv").write_text("mine")
    run("fit", *TABLE, "--varying", "intercept", "--smooth", "", "--quick", "--out", "out")
    assert not Path("out/levels.csv").exists()
    assert Path("out/curves.csv").read_text() == "mine"
    assert pd.read_csv("out/weights.csv").nunique().tolist() == [6, 6, *[1] * 8]


def test_the_estimators_take_names_or_positions(found):
    frame = rated_shops()
    X, y = frame.drop(columns="sales"), frame["sales"]
    by_name = clone(tg.MultitaskRegressor("shop", **BLOCK)).fit(X, y)
    assert_allclose(by_name.predict(X), found.predict(frame))
    by_position = tg.MultitaskRegressor(0, varying=[1], groupings=[2], smooth=[4])
    assert_allclose(by_position.fit(X.to_numpy(), y).predict(X.to_numpy()), found.predict(frame))


def test_in_an_array_a_grouping_keeps_its_column(found):
    frame = rated_shops()
    X = frame[["price", "rater", "size", "age"]].to_numpy()
    options = {"varying": ["x0"], "groupings": ["x1"], "smooth": ["x3"]}
    fit = tg.fit(tg.Tasks.from_arrays(X, frame["sales"], frame["shop"], **options))
    assert_allclose(fit.predict(X, task=frame["shop"]), found.predict(frame))


def test_the_plots(found):
    assert_allclose(tg.plots.curve(found, "age").lines[0].get_ydata(), found.curve("age")["mean"])
    dots = tg.plots.levels(found, "rater").collections[1].get_offsets()
    assert_allclose(dots[:, 0], found.levels("rater")["mean"])
