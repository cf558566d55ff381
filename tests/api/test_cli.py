"""The command line, and the files that it writes."""

import io
import re
from pathlib import Path

import matplotlib.image
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import SHOPS, TRUE_WEIGHTS, shops, tasks

import taskgrove as tg

TABLE = ("table.csv", "--target", "sales", "--task", "shop")
FIT = ("fit", *TABLE, "--out", "out", "--quick")


def test_fit_and_predict_match_the_library(run, fitted):
    assert "a, b, c" in run(*FIT).out
    assert_allclose(pd.read_csv("out/weights.csv", index_col="shop"), fitted.weights)
    assert tg.Tree.from_newick(Path("out/tree.nwk").read_text()).clades() == fitted.tree.clades()

    rows = shops(rows=3, seed=1).sample(frac=1, random_state=0)[["size", "shop", "price"]]
    rows.to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict", "out/fit.nc", "new.csv", "--prob", "0.5").out))
    assert list(found) == ["shop", "prediction", "lower", "upper"]
    assert list(found["shop"]) == list(rows["shop"])
    assert_allclose(found["prediction"], fitted.predict(rows))
    assert_allclose(found[["lower", "upper"]], fitted.predict_interval(rows, prob=0.5))


def test_options_and_warnings(run):
    frame = shops("logistic").assign(code=["01", "2"] * 120, note="unused")
    frame["sales"] = frame["sales"].map({0: "lost", 1: "kept"})
    frame.loc[5, "sales"] = None
    frame.to_csv("table.csv", index=False)
    options = [
        "--features",
        "code",
        "--categorical",
        "code",
        "--positive",
        "kept",
        "--missing",
        "drop",
    ]
    printed = run(*FIT, *options, "--model", "yu")
    assert "'code=01', 'code=2'" in printed.out
    assert "positive class 'kept'" in printed.out
    assert "Warning: Dropped 1 of 240 rows" in printed.err
    assert "(line 7)" in printed.err

    Path("new.csv").write_text("shop,code\nz,01\na,2\n")
    printed = run("predict", "out/fit.nc", "new.csv")
    assert printed.err.count("not seen in training") == 1
    assert [line[:2] for line in printed.out.splitlines()[1:]] == ["z,", "a,"]


def test_a_known_tree(run):
    Path("known.nwk").write_text("((a,b,f),(c,d,e));")
    run(*FIT, "--tree", "known.nwk")
    assert set(tg.load("out/fit.nc").tree.clades()) == {frozenset("abf"), frozenset("cde")}


def test_compare(run):
    printed = run("compare", *TABLE, "--models", "pooled,yu", "--folds", "3", "--out", "out").out
    expected = tg.compare(tasks(shops()), ["pooled", "yu"], folds=3)
    assert expected.verdict in printed
    assert len(re.findall(r"^[a-f] +40 ", printed, re.M)) == 6
    assert_allclose(pd.read_csv("out/comparison.csv")["se"], expected["se"])
    assert_allclose(pd.read_csv("out/gains.csv")["gain"], expected.per_task["gain"])
    assert matplotlib.image.imread("out/gains.png").std() > 0.05


def test_an_interrupted_check_leaves_no_report_of_another_fit(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    run(*FIT, "--model", "pooled")
    monkeypatch.setattr("taskgrove._report.pages.check", interrupt)
    run(*FIT[:-1], "--model", "yu", status=130)
    assert "yu by em" in repr(tg.load("out/fit.nc"))
    assert "The yu model" in Path("out/report.html").read_text("utf-8")


@pytest.mark.mcmc
def test_validate(run):
    shops().rename(columns={"price": "=price"}).to_csv("table.csv", index=False)
    printed = run("validate", *FIT[1:-1], "--model", "yu", "--warmup", "100", "--draws", "200").out
    assert re.search(r"EM (agrees|does not agree) with MCMC", printed)
    assert re.search(r"EM took [\d.]+ s and MCMC [\d.]+ s", printed)
    table = pd.read_csv("out/validation.csv")
    assert list(table["feature"][:3]) == ["intercept", "'=price", "size"]
    assert_allclose(table["mcmc_mean"], TRUE_WEIGHTS.ravel(), atol=0.25)
    assert matplotlib.image.imread("out/validation.png").std() > 0.05


@pytest.mark.parametrize(
    ("model", "method", "expected"),
    [("xue", "em", "EM converged"), ("scale-diffusion", "hard-em", "hard-em kept iteration")],
)
def test_other_models_and_methods(run, model, method, expected):
    printed = run(*FIT, "--model", model, "--method", method).out
    assert expected in printed
    assert "support" not in printed
    assert expected in Path("out/report.html").read_text("utf-8")
    assert len(run("predict", "out/fit.nc", "table.csv").out.splitlines()) == 241


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*FIT, "--target", "sale"), "Did you mean 'sales'"),
        ((*FIT, "--features", "price,cost"), "no column 'cost'"),
        ((*FIT, "--model", "forest"), "no model 'forest'"),
        ((*FIT, "--method", "vi"), "no method 'vi'"),
        ((*FIT, "--out", "table.csv/x"), "is a file"),
        ((*FIT, "--model", "yu", "--tree", "t.nwk"), "--tree goes with"),
        ((*FIT, "--model", "xue", "--method", "hard-em"), "For this model use 'em', 'nuts'"),
        ((*FIT, "--inputs", "both"), "inputs takes"),
        (("validate", *FIT[1:-1], "--model", "bickel"), "does not fit 'bickel'"),
        (("validate", *FIT[1:-1], "--method", "nuts"), "the routine to check"),
        (("fit", "absent.csv", *FIT[2:]), "Cannot read absent.csv"),
        (("fit", "out/weights.csv", *FIT[2:]), "would overwrite"),
        ((*FIT, "--noise-spread", "-1"), "noise_spread must be"),
        (("compare", *TABLE, "--models", "yu,poold"), "Did you mean 'pooled'"),
        (("compare", *TABLE, "--by", "site"), "by takes"),
        (("explore", "table.csv", "--task", "shop"), "needs both --target"),
        (("explore", "--task", "shop"), "--task goes with a table"),
        (("explore", *TABLE, "--port", "70000"), "port must be"),
        (("predict", "table.csv", "table.csv"), "not a saved taskgrove fit"),
    ],
)
def test_bad_input_gets_one_message(run, arguments, message):
    printed = run(*arguments, status=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert not Path("out").exists()


def test_the_heat_maps_rows_are_the_trees_leaves():
    frame = shops().assign(shop=lambda f: f["shop"].map(dict(zip(SHOPS, "acebdf", strict=True))))
    result = tg.fit(tg.Tasks.from_frame(frame, "sales", "shop"))
    ax = result.plot_tree().axes[1]
    order = [text.get_text() for text in ax.get_yticklabels()]
    assert (set(order[:3]), set(order[3:])) == (set("ace"), set("bdf"))
    expected = result.weights.loc[order, "price"] * frame["price"].std(ddof=0)
    assert_allclose(ax.images[0].get_array()[:, 1], expected)
