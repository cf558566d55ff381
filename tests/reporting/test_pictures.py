"""Names and numbers as the pictures and the report's page show them."""

import re
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from report_pages import report_of
from tables import SHOPS, fit, shops, tasks

import taskgrove as tg
from taskgrove import plots
from taskgrove._core.figures import written_out
from taskgrove.datasets._tasks.tasks import table_of
from taskgrove.models._editing.spelling import in_words, spelled
from taskgrove.models._trees.tree import dendrogram_of
from taskgrove.models._zoo.names import MODELS
from taskgrove.reporting._plots.text import inches_of, short_names
from taskgrove.reporting._plots.trees import Groups, plot_tree

LONG = "Regional distribution centre of the north, shop {}, wholesale and retail division"


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


def heat_map_of(effects, task_names=None, features=("price", "size")):
    """The axes of the map and of its colour bar, drawn from these weights without a fit."""
    task_names = task_names or [f"shop {k}" for k in range(len(effects))]
    frame = pd.DataFrame({"shop": np.repeat(task_names, 2)})
    frame[["sales", *features]] = np.random.default_rng(0).normal(size=(len(frame), 3))
    star = ",".join(f"'{name}':1" for name in task_names)
    figure = plot_tree(
        dendrogram_of(tg.Tree.from_newick(f"({star});")),
        Groups({}),
        effects,
        table_of(tasks(frame)).schema,
    )
    figure.draw_without_rendering()
    return figure.axes[1:]


@pytest.mark.parametrize(
    ("size", "unit", "name"),
    [
        (670, 1, "feature"),
        (4e5, 1, "feature"),
        (0.004, 1, "feature"),
        (3e7, 1e6, "in millions"),
        (2e-5, 1e-6, "in millionths"),
        (5e19, 1e18, "in units of 10¹⁸"),
    ],
)
def test_the_heat_maps_numbers_are_plain_and_true(size, unit, name):
    ax, bar = heat_map_of(size * np.linspace(-1, 1, 18).reshape(6, 3))
    cells = [text.get_text() for text in ax.texts]
    ticks = [text.get_text() for text in bar.get_yticklabels()]
    assert all(re.fullmatch(r"−?[\d,.]{1,7}", text) for text in cells + ticks)
    shown = unit * np.array([number(text) for text in cells])
    assert_allclose(shown, ax.images[0].get_array().ravel(), atol=0.02 * size)
    assert_allclose([unit * number(text) for text in ticks], bar.get_yticks())
    assert bar.get_ylabel().endswith(name)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-670.2, "−670"),
        (999.7, "1,000"),
        (2.5e9, "2,500,000,000"),
        (1.234e-5, "0.0000123"),
        (-0.0, "0"),
        (-1.5e-9, "−1.5 × 10⁻⁹"),
        (np.inf, "∞"),
        (np.nan, "–"),
    ],
)
def test_a_tables_numbers_are_plain(value, text):
    assert written_out(value) == text


def test_a_priors_numbers_are_plain():
    assert spelled(tg.models.LKJ(1516)) == "LKJ(1516)"


def test_no_row_of_a_tall_heat_map_is_far_from_the_columns_names():
    ax, _ = heat_map_of(np.random.default_rng(0).normal(size=(150, 3)))
    texts = [text for text in (*ax.get_xticklabels(), *ax.texts) if text.get_text() == "price"]
    heights = np.sort([text.get_window_extent().y0 for text in texts])
    assert heights[0] < ax.bbox.y0
    assert heights[-1] > ax.bbox.y1
    assert np.diff(heights).max() / ax.figure.dpi < 9


def test_long_names_leave_the_heat_map_its_room_and_can_be_told_apart():
    effects = np.random.default_rng(0).normal(size=(12, 3))
    usual, _ = heat_map_of(effects)
    features = [LONG.format(name) for name in ("price", "size")]
    ax, _ = heat_map_of(effects, [LONG.format(k) for k in range(12)], features)
    assert np.all(ax.bbox.size > 0.85 * usual.bbox.size)
    numbers = [re.search(r"\d+", text.get_text())[0] for text in ax.get_yticklabels()]
    assert sorted(map(int, numbers)) == list(range(12))
    _, price, size = (text.get_text() for text in ax.get_xticklabels()[:3])
    assert "price" in price
    assert "size" in size


@pytest.mark.parametrize("plot", [plots.tree, plots.weights, plots.heat_map, plots.similarity])
def test_long_names_leave_room_on_a_users_axes(plot):
    result = fit(shops().replace({shop: LONG.format(shop) for shop in SHOPS}))
    ax = plot(result, ax=Figure((6, 5), layout="constrained").subplots())
    ax.figure.draw_without_rendering()
    assert ax.bbox.width > 0.35 * ax.figure.bbox.width
    assert len({text.get_text() for text in ax.get_yticklabels()}) == len(SHOPS)


@given(st.lists(st.lists(st.text("ab \n\0東#1…", max_size=3), min_size=3, max_size=3), max_size=9))
def test_names_that_differ_get_short_labels_that_differ(parts):
    names = [filler.join(["", *each, ""]) for each in parts for filler in ("", "x" * 40)]
    labels = short_names(names)
    assert len(set(labels)) == len(set(names))
    assert all(label.isprintable() and inches_of(label) < 3 for label in labels)
    assert short_names(reversed(names)) == labels[::-1]


def test_the_report_shows_names_as_written_and_lists_them_in_quotes(tmp_path):
    names = ("Smith, Jones", "Smith", "it's", r"C:\new", "two\nlines", "<b>$東京$")
    frame = shops("logistic", rows=200).replace(dict(zip(SHOPS, names, strict=True)))
    frame["sales"] = frame["sales"].map({0: "no", 1: r"a\b"})
    frame["size"] = np.where(frame["size"] > 0, "large, new", "small")
    page = report_of(tg.fit(tasks(frame, positive=r"a\b")), tmp_path, quick=True)
    assert page.words.count("""\"it's", 'Smith', 'Smith, Jones'""") == 2
    assert page.words.count(r"'<b>$東京$', 'C:\new', 'two↵lines'") == 2
    assert "2 levels: 'large, new', 'small'" in page.words
    assert r"Share of 'a\b', with its 90% interval" in page.pictures["sales by shop"]
    assert "How far tasks differ: scale=HalfNormal(1)" in page.words


@pytest.mark.parametrize("model", MODELS.values())
def test_every_field_has_a_readers_words(model):
    for field in fields(model):
        assert re.fullmatch(rf"[a-z' ]+ \({field.name}\)", in_words(model(), field.name))
