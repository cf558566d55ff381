"""report.html, a notebook's view of a fit, and the plots."""

import csv
import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from report_pages import Page, report_of
from tables import ODD_NAMES, SHOPS, fit, odd_shops, shops, tasks

import taskgrove as tg
from taskgrove import plots


def test_the_report_gives_the_librarys_own_findings(tmp_path):
    result = fit(shops("logistic"), method=tg.inference.EM(trees=8))
    page = report_of(result, tmp_path)
    models = {"weight-diffusion": result, **{k: k for k in ("yu", "independent", "pooled")}}
    for loss in tg.compare(tasks(shops("logistic")), models, folds="loo")["loss"]:
        assert f"{loss:.4g}" in page.texts
    assert f"{result.weights.loc['d', 'price']:.3g} " in page.texts
    assert f"{shops('logistic')['sales'].mean():.1%} of them are positive" in page.words
    for question in ("Does sharing help", "go together", "depend on the priors", "be trusted"):
        assert question in page.words
    starts = {title.split()[0] for title in page.pictures}
    assert starts >= {"sales", "Held-out", "Each", "The", "Similarity", "Weight", "Shrinkage:"}
    assert starts >= {"Calibration", "Residuals", "Sensitivity", "Convergence"}


def test_a_report_says_what_it_leaves_out(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    page = report_of(tg.load(tmp_path / "fit.nc"), tmp_path)
    assert "left out. A saved fit has only sums" in page.words
    assert "Group 1 is 'a', 'b', 'c'. Probability" in page.words
    assert "Group 2 is 'd', 'e', 'f'. Probability" in page.words
    with pytest.warns(tg.TaskgroveWarning, match="Every task has one row"):
        lone = fit(shops(rows=1), "independent")
    assert "left out. Every task has one row" in report_of(lone, tmp_path).words
    with pytest.raises(tg.InputError, match="no folder"):
        fitted.report(tmp_path / "absent" / "report.html")


def test_names_stay_text(run):
    odd_shops().to_csv("table.csv", index=False)
    table = ("table.csv", "--target", "<i>$y$", "--task", "=shop", "--out", "out")
    run("fit", *table, "--model", "weight-diffusion")
    loaded, names = tg.load("out/fit.nc"), set(ODD_NAMES)

    page = Page(Path("out/report.html").read_text("utf-8"))
    for view in (page, Page(loaded._repr_html_())):
        assert {*names, "<iframe>$x^$"} <= set(view.texts)
        assert not {"script", "iframe", "i"} & view.tags
    named = [title for title, texts in page.pictures.items() if names <= texts]
    # The data, the gains, three of the tree, the similarity, three weights and three splits.
    assert len(named) == 12
    assert "Weight of <iframe>$x^$" in page.pictures["Weight of <iframe>$x^$"]
    assert set(tg.Tree.from_newick(Path("out/tree.nwk").read_text("utf-8")).labels) == names
    assert set(loaded.weights.index) == names
    draws = loaded.to_arviz(draws=1, prior=False)
    assert set(draws["posterior"]["task"].values) == names
    for ax in (loaded.plot_tree().axes[1], plots.weights(loaded, ax=Figure().subplots())):
        assert {t.get_text() for t in ax.get_yticklabels() if not t.get_parse_math()} == names

    def rows(text):
        return list(csv.reader(text.splitlines()))

    in_csv = {f"'{name}" if name[0] in "=-" else name for name in names}
    run("compare", *table, "--models", "yu", "--folds", "2")
    files = [Path("out", name).read_text("utf-8") for name in ("weights.csv", "gains.csv")]
    assert rows(files[0])[0] == ["'=shop", "intercept", "<iframe>$x^$", "'@intercept"]
    for text in (*files, run("predict", "out/fit.nc", "table.csv").out):
        assert {row[0] for row in rows(text)[1:]} == in_csv


@pytest.fixture(scope="module")
def crowd():
    """What each plot takes, for 200 tasks."""
    rng = np.random.default_rng(0)
    task = np.repeat(range(200), 8)
    x = rng.normal(size=len(task))
    frame = pd.DataFrame({"shop": [f"Branch office {k}" for k in task], "price": x})
    frame["sales"] = np.where(task % 2, 1, -1) * x + rng.normal(0, 0.5, len(x))
    data = tasks(frame)
    result = tg.fit(data, method=tg.inference.EM(trees=4, rounds=2))
    comparison = tg.compare(data, ["yu", "independent"], folds=2)
    given = {"data": data, "comparison": comparison, "gains": comparison}
    given["sensitivity"] = tg.sensitivity(result, folds=None)
    frame["rater"] = [f"Inspector {k}" for k in rng.permutation(task)]
    block = tg.fit(tasks(frame, groupings=["rater"], smooth=["price"]), "yu")
    arguments = {name: (given.get(name, result),) for name in plots.__all__}
    arguments |= dict.fromkeys(("means", "differences", "slopes"), (result, "price"))
    return arguments | {"curve": (block, "price"), "levels": (block, "rater")}


@pytest.mark.parametrize("own_axes", [True, False])
@pytest.mark.parametrize("name", plots.__all__)
@pytest.mark.slow
def test_each_plot_takes_axes_and_is_legible_with_200_tasks(crowd, name, own_axes):
    plt.close("all")
    given = Figure((6, 4), layout="constrained").subplots() if own_axes else None
    ax = getattr(plots, name)(*crowd[name], ax=given)
    assert len(plt.get_fignums()) == (not own_axes)
    assert ax is given or not own_axes
    assert ax.has_data()
    ax.figure.draw_without_rendering()
    for labels in (ax.get_yticklabels(), ax.get_xticklabels()):
        assert all(text.get_fontsize() >= 7 for text in labels)
        boxes = [text.get_window_extent().padded(-1) for text in labels]
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    plt.close("all")


def test_the_plots_show_the_fits_numbers(fitted):
    ax = plots.weights(fitted, "price", ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_yticklabels()] == list(SHOPS)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends.mean(1), fitted.weights["price"])
    assert_allclose(np.ptp(ends, axis=1), 2 * 1.645 * fitted.weights_sd["price"], rtol=1e-3)

    new = shops(seed=1)
    ax = plots.residuals(fitted, tasks(new), ax=Figure().subplots())
    assert_allclose(ax.collections[0].get_offsets()[:, 1], new["sales"] - fitted.predict(new))
    ax = plots.calibration(fitted, tasks(new), ax=Figure().subplots())
    inside = new["sales"].between(*fitted.predict_interval(new, prob=0.5).T).mean()
    assert ax.lines[-1].get_ydata()[50] == pytest.approx(inside)

    ax = plots.similarity(fitted, ax=Figure().subplots())
    order = [text.get_text() for text in ax.get_yticklabels()]
    assert_allclose(ax.images[0].get_array(), fitted.similarity.loc[order, order])


def test_a_plot_refuses_what_it_would_misread(fitted):
    with pytest.raises(tg.InputError, match="Did you mean 'price'"):
        plots.weights(fitted, "prize")
    with pytest.raises(tg.InputError, match=r"taskgrove\.compare returns, not Fit"):
        plots.gains(fitted)
    with pytest.raises(tg.InputError, match="these rows have target 'sales', positive class '1'"):
        plots.calibration(fitted, tasks(shops("logistic")))
    with pytest.raises(tg.InputError, match="one matplotlib Axes"):
        plots.tree(fitted, ax=Figure().subplots(2))
