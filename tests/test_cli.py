"""The command line, and the files that it writes."""

import csv
import io
import re
import subprocess
import sys
import warnings
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import SHOPS, TRUE_WEIGHTS, shops

import taskgrove as tg
from taskgrove._cli import main
from taskgrove._outputs import FILES

FIT = ("fit", "table.csv", "--target", "sales", "--task", "shop", "--out", "out")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shops().to_csv("table.csv", index=False)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["taskgrove", *arguments])
        with warnings.catch_warnings():
            warnings.simplefilter("default", tg.TaskgroveWarning)
            with pytest.raises(SystemExit) as stop:
                main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def test_the_installed_demo(tmp_path):
    command = Path(sys.executable).with_name("taskgrove")
    done = subprocess.run(
        [command, "demo"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    errors = {name: float(x) for name, x in re.findall(r"^(\S+) +(\d\.\d{4})$", done.stdout, re.M)}
    assert errors["weight-diffusion"] < errors["yu"] < errors["independent"] < errors["pooled"]
    assert re.search(r"roups of hr.*\n  1\. \d+, \d+", done.stdout)
    assert "Warning" not in done.stderr

    out = tmp_path / "taskgrove-demo"
    assert sorted(path.name for path in out.iterdir()) == sorted(FILES)
    _, test = tg.datasets.load("bikeshare").split(30)
    error = np.sqrt(np.mean((tg.load(out / "fit.nc").predict(test) - test.y) ** 2))
    assert errors["weight-diffusion"] == round(error, 4)
    assert f"{error:.4f}" in (out / "report.html").read_text("utf-8")
    assert matplotlib.image.imread(out / "tree.png").std() > 0.1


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


def test_validate(run):
    shops().rename(columns={"price": "=price"}).to_csv("table.csv", index=False)
    printed = run("validate", *FIT[1:], "--warmup", "250", "--draws", "200").out
    assert re.search(r"EM (agrees|does not agree) with MCMC", printed)
    assert re.search(r"EM took [\d.]+ s and MCMC [\d.]+ s", printed)
    table = pd.read_csv("out/validation.csv")
    assert list(table["feature"][:3]) == ["intercept", "'=price", "size"]
    assert_allclose(table["mcmc_mean"], TRUE_WEIGHTS.ravel(), atol=0.2)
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
        (("validate", *FIT[1:], "--model", "bickel"), "does not fit 'bickel'"),
        (("validate", *FIT[1:], "--method", "nuts"), "the routine to check"),
        (("fit", "absent.csv", *FIT[2:]), "Cannot read absent.csv"),
        (("fit", "out/weights.csv", *FIT[2:]), "would overwrite"),
        (("predict", "table.csv", "table.csv"), "not a saved taskgrove fit"),
    ],
)
def test_bad_input_gets_one_message(run, arguments, message):
    printed = run(*arguments, status=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert not Path("out").exists()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), set()
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        assert all(value.startswith("data:") for name, value in attrs if name in ("src", "href"))

    def handle_data(self, data):
        self.texts.add(data)


def test_names_stay_text(run):
    names = ["<script>", "a,b (c):d'", r"$\bad{$", "=1+1", "Zürich/東京", "-3"]
    frame = shops().replace(dict(zip(SHOPS, names, strict=True)))
    frame.rename(columns={"price": "<iframe>$x^$", "size": "@intercept"}).to_csv(
        "table.csv", index=False
    )
    run(*FIT)

    page = Page(Path("out/report.html").read_text("utf-8"))
    assert {*names, "<iframe>$x^$"} <= page.texts
    assert not {"script", "iframe"} & page.tags
    assert set(tg.Tree.from_newick(Path("out/tree.nwk").read_text("utf-8")).labels) == set(names)
    loaded = tg.load("out/fit.nc")
    assert set(loaded.to_arviz(draws=1)["posterior"]["task"].values) == set(names)
    labels = loaded.plot_tree().axes[1].get_yticklabels()
    assert {text.get_text() for text in labels if not text.get_parse_math()} == set(names)

    in_csv = {*names, "'=1+1"} - {"=1+1"}
    header, *rows = csv.reader(Path("out/weights.csv").read_text("utf-8").splitlines())
    assert (header[-1], {row[0] for row in rows}) == ("'@intercept", in_csv)
    _, *rows = csv.reader(run("predict", "out/fit.nc", "table.csv").out.splitlines())
    assert {row[0] for row in rows} == in_csv


def test_the_heat_maps_rows_are_the_trees_leaves():
    frame = shops().assign(shop=lambda f: f["shop"].map(dict(zip(SHOPS, "acebdf", strict=True))))
    result = tg.fit(tg.Tasks.from_frame(frame, "sales", "shop"))
    ax = result.plot_tree().axes[1]
    order = [text.get_text() for text in ax.get_yticklabels()]
    assert (set(order[:3]), set(order[3:])) == (set("ace"), set("bdf"))
    expected = result.weights.loc[order, "price"] * frame["price"].std(ddof=0)
    assert_allclose(ax.images[0].get_array()[:, 1], expected)
