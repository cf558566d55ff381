"""Rows with no target, and tasks that have only such rows."""

import io

import numpy as np
import pandas as pd
import pytest
from tables import BRIEF, SAMPLER, SHOPS, TRUE_WEIGHTS, shops, tasks

import taskgrove as tg
from taskgrove.models import WeightDiffusion
from taskgrove.models._zoo.names import MODELS

JOINT = WeightDiffusion(inputs="joint")


def placeable(likelihood="gaussian"):
    """The two clusters' prices differ as their weights do. Shop c has no labels."""
    frame = shops(likelihood)
    shift = np.where(frame["shop"] < "d", 1.5, -1.5)
    moved = frame.assign(price=frame["price"] + shift)
    if likelihood == "gaussian":
        moved["sales"] += shift * np.repeat(TRUE_WEIGHTS[:, 1], 40)
    return moved.assign(sales=moved["sales"].mask(frame["shop"] == "c")), moved[80:120]


def unlabelled(frame):
    return tasks(frame, missing="unlabelled")


def error(fit, rows):
    return np.mean((fit.predict(rows) - rows["sales"]) ** 2)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (JOINT, "em"),
        (WeightDiffusion(inputs="tree"), "em"),
        (JOINT, "laplace-em"),
        ("bickel", "em"),
    ],
)
@pytest.mark.slow
def test_a_task_without_labels_is_placed_by_its_inputs(model, method):
    frame, hidden = placeable()
    placed = tg.fit(unlabelled(frame), model, method)
    with pytest.warns(tg.TaskgroveWarning, match="not seen"):
        unseen = error(tg.fit(tasks(frame.dropna()), model, method), hidden)
    assert error(placed, hidden) < unseen / 2
    assert placed.weights.loc["c", "price"] < 0


@pytest.mark.mcmc
def test_em_places_it_as_mcmc_does():
    data = unlabelled(placeable()[0])
    em, mcmc = tg.fit(data, JOINT), tg.fit(data, JOINT, SAMPLER)
    for fit in (em, mcmc):
        assert fit.tree.clades()[frozenset("abc")] > 0.6
    assert ((em.weights - mcmc.weights).abs() < mcmc.weights_sd).all(axis=None)


def test_without_inputs_unlabelled_rows_change_nothing(fitted):
    frame = shops()
    more = frame.sample(50, random_state=0).assign(sales=np.nan, price=98.5)
    mixed = unlabelled(pd.concat([more, frame], ignore_index=True))
    pd.testing.assert_frame_equal(tg.fit(mixed).weights, fitted.weights)
    with pytest.warns(tg.TaskgroveWarning, match="labelled rows only"):
        assert len(tg.prepare(mixed)["y"]) == 240


def test_without_inputs_it_is_a_new_task_and_the_user_is_told():
    frame, hidden = placeable()
    with pytest.warns(tg.TaskgroveWarning, match="no labels: 'c'.*--inputs joint"):
        fit = tg.fit(unlabelled(frame), "yu")
    with pytest.warns(tg.TaskgroveWarning, match="not seen"):
        new = fit.predict_interval(hidden.assign(shop="z"))
    np.testing.assert_allclose(fit.predict_interval(hidden), new, atol=0.02)


@pytest.mark.filterwarnings("ignore:Tasks with no labels")
@pytest.mark.parametrize(
    ("model", "method"), [*((name, "em") for name in MODELS), (JOINT, "hard-em"), ("yu", BRIEF)]
)
@pytest.mark.mcmc
def test_every_model_copes(model, method):
    frame = placeable("logistic")[0]
    frame["sales"] = frame["sales"].mask(frame["shop"] == "f")  # the last task too
    fit = tg.fit(unlabelled(frame), model, method)
    assert tuple(fit.weights.index) == SHOPS
    assert np.isfinite(fit.predict_interval(frame)).all()


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, "", " "])
def test_the_rows_stay_in_line(blank):
    y = np.array(["yes", blank, "no", blank], object)
    data = tg.Tasks.from_arrays([[1], [2], [3], [4]], y, list("aabc"), missing="unlabelled")
    np.testing.assert_array_equal(data.y, [1, np.nan, 0, np.nan])
    assert data.tasks == ("a", "b", "c")
    assert "4 rows (2 unlabelled)" in repr(data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"price": [np.nan] + [1] * 239}, r"'price' \(row 0\).*may lack only its target"),
        ({"shop": [None] + ["a"] * 239}, r"'shop' \(row 0\)"),
        ({"sales": [np.inf, *range(239)]}, "infinite in row 0"),
        ({"sales": np.nan}, "missing in every row"),
    ],
)
def test_only_an_empty_target_makes_a_row_unlabelled(changes, message):
    with pytest.raises(tg.InputError, match=message):
        unlabelled(shops().assign(**changes))


def test_the_error_for_a_missing_target_offers_it():
    with pytest.raises(tg.InputError, match="use 'unlabelled'"):
        tasks(placeable()[0])


@pytest.mark.parametrize("by", ["rows", "tasks"])
def test_unlabelled_rows_are_never_held_out(by):
    frame = placeable()[0]
    frame.loc[:9, "sales"] = np.nan
    train, test = unlabelled(frame).split(20)
    assert (len(train), np.isnan(train.y).sum(), len(test)) == (150, 50, 90)
    assert np.isfinite(test.y).all()
    found = tg.compare(unlabelled(frame), ["independent"], folds=2, by=by)
    assert found.per_task.loc["independent", "rows"].to_dict() == {"a": 30} | dict.fromkeys(
        "bdef", 40
    )
    assert np.isfinite(found["loss"]).all()


def test_the_command_line_places_it_and_predicts_for_it(run):
    frame, hidden = placeable()
    frame.to_csv("table.csv", index=False)
    frame[80:120].to_csv("new.csv", index=False)
    options = "--target sales --task shop --missing unlabelled --inputs joint --out out"
    printed = run("fit", "table.csv", *options.split(), "--quick")
    assert "200 rows in 6 tasks, and 40 unlabelled rows" in printed.out
    predicted = pd.read_csv(io.StringIO(run("predict", "out/fit.nc", "new.csv").out))
    assert (
        np.mean((predicted["prediction"] - hidden["sales"].to_numpy()) ** 2)
        < hidden["sales"].var() / 2
    )
    loaded = tg.load("out/fit.nc")
    with pytest.raises(tg.InputError, match="training rows"):
        loaded.refit(spread=0)
    with pytest.raises(tg.InputError, match="its tasks or their numbers of rows differ"):
        loaded.refit(data=tasks(frame.dropna()), spread=0)
    assert loaded.refit(data=unlabelled(frame), spread=0).weights.loc["c", "price"] < 0


@pytest.mark.slow
def test_compare_measures_what_the_inputs_add(run):
    frame, hidden = placeable()
    frame.fillna(hidden).to_csv("table.csv", index=False)
    options = "--target sales --task shop --models weight-diffusion --by labels --folds 6"
    printed = run("compare", "table.csv", *options.split(), "--inputs", "joint").out
    assert "leaving whole tasks' labels out" in printed
    assert "'weight-diffusion, inputs joint' is clearly the best" in printed
    refused = run(
        "compare", "table.csv", *options.split()[:4], "--models=yu", "--inputs=joint", status=2
    )
    assert "--inputs goes with" in refused.err


@pytest.mark.slow
def test_the_whole_report_and_arviz(tmp_path):
    fit = tg.fit(unlabelled(placeable()[0]), JOINT)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Sharing" in page
    assert "Tasks with no labels, which are placed by their inputs: &#39;c&#39;" in page
    assert fit.to_arviz(log_likelihood=True)["log_likelihood"]["y"].shape[-1] == 200
    for plot in (tg.plots.calibration, tg.plots.prior_predictive):
        assert plot(fit).has_data()
