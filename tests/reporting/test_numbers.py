"""Each number in the report's sentences and pictures, against the fit's own tables."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from report_pages import report_of
from tables import shops

import taskgrove as tg
from taskgrove import plots
from taskgrove._answers import described_groups, on_target
from taskgrove._estimates import Meanings
from taskgrove._fit import record_of
from taskgrove._report import on_effects
from taskgrove.datasets._tasks import table_of

pytestmark = pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")

NUMBER = r"[−+]?\d[\d,]*(?:\.\d+)?"
FORMULA = "sales ~ price + size + year * kind + sale + income + (price + size | shop)"


def table(likelihood):
    rng = np.random.default_rng(3)
    frame = shops().assign(
        year=rng.integers(1995, 2005, 240),
        kind=rng.choice(["new", "old"], 240),
        sale=rng.integers(2, size=240),
        income=rng.normal(30_000, 8000, 240),
    )
    slope = np.where(frame["kind"] == "old", 0.05, -0.1)
    f = frame["sales"] / 2 + slope * (frame["year"] - 2000) - frame["sale"] + 4e-5 * frame["income"]
    return frame.assign(sales=rng.poisson(np.exp(f)) if likelihood == "poisson" else f)


@pytest.fixture(scope="module", params=["gaussian", "poisson"])
def case(request, tmp_path_factory):
    frame = table(request.param)
    fit = tg.fit(tg.Tasks.from_formula(FORMULA, frame, likelihood=request.param))
    return frame, fit, report_of(fit, tmp_path_factory.mktemp("report"), quick=True)


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


def check(text, values):
    """The text has just these numbers, each to its last digit, and to two digits at least."""
    shown = re.findall(NUMBER, re.sub(r"'[^']*'|90% interval|group \d", "", text))
    assert len(shown) == len(values), text
    for each, value in zip(shown, values, strict=True):
        decimals = len(each.partition(".")[2])
        error = abs(number(each) - value)
        assert error <= 0.51 * 10.0**-decimals or (not decimals and error < 0.05 * abs(value)), text
        assert error <= 0.05 * abs(value) + 0.5 * (f"{each}%" in text), text


def slopes(fit):
    """Tasks by terms, from the weights of every level."""
    weights = fit.weights.copy()
    weights["intercept"] += weights["kind=new"]
    weights["kind=old"] -= weights.pop("kind=new")
    return weights


def test_the_sentences_on_effects(case):
    _, fit, page = case
    *lines, interaction, sharing, last = on_effects(fit._inquiry(), 12)
    assert all(line in page.words for line in (*lines, interaction, sharing, last, FORMULA))
    by_name = {re.findall(r"'(\w+)'", line.replace("'sales'", ""))[0]: line for line in lines}
    for name, per in {"year": 1, "income": 10_000}.items():
        row = per * fit.slopes(name).iloc[0]
        check(by_name[name], [*[per] * (per > 1), row["mean"], row["lower"], row["upper"]])
    gap = fit.differences("kind").iloc[0]
    check(by_name["kind"], [*fit.means("kind")["mean"], gap["mean"], gap["lower"], gap["upper"]])
    for name in ("price", "size"):
        row = fit.slopes(name).iloc[0]
        on_link = [fit.effects.loc[name, "mean"]] * (fit.likelihood == "poisson")
        in_groups = [fit.weights.loc[list(group), name].mean() for group in fit.groups]
        among = [*on_link, fit.effects.loc[name, "between"], *in_groups]
        check(by_name[name], [row["mean"], row["lower"], row["upper"], *among])
    slopes = fit.slopes("year", by="kind")["mean"]
    check(interaction.partition("(")[0], [*slopes, slopes["old"] - slopes["new"]])
    assert set(re.findall(r"'(\w+)'", sharing)) == {"year", "kind", "sale", "income"}
    task, noise = fit.variation.itertuples()
    check(last, [task.sd, 100 * task.share, *([noise.sd] if fit.noise is not None else [])])


def test_the_sentences_on_groups(case):
    frame, fit, page = case
    weights = slopes(fit)
    columns = frame.assign(**{"kind=old": frame["kind"] == "old"})
    columns["year:kind=old"] = columns["year"] * columns["kind=old"]
    weights["sales"] = weights @ columns.assign(intercept=1)[weights.columns].mean()
    groups = described_groups(record_of(fit))
    assert len(groups) == 2
    for group in groups:
        inside = weights.index.isin(group.tasks)
        alike = fit.alike.loc[inside, inside].to_numpy()
        assert f"Probability {alike[~np.eye(len(alike), dtype=bool)].mean():.0%}." in page.words
        for line in group.distinctions:
            assert line in page.words
            values = weights[line.split("'")[1]]
            here, elsewhere = values[inside].mean(), values[~inside].mean()
            check(line, [here, elsewhere] if "against" in line else [abs(here - elsewhere)])


def test_the_tables(case):
    _, fit, page = case
    effects = page.words.partition("Sd among tasks")[2].partition("* This term")[0]
    rows = re.split(r" (?=[a-z][\w:=]+ (?:\* )?[−\d][\d,.]* ±)", effects)[1:]
    for text, row in zip(rows, fit.effects.itertuples(), strict=True):
        expected = [row.mean, row.sd, row.lower, row.upper, max(row.p, 0.001), row.between]
        per = [10_000] if row.Index == "income" else []
        logs = np.prod(per) * np.array([row.mean, row.lower, row.upper])
        if fit.likelihood == "poisson" and abs(logs[0]) < 13:
            expected += [*np.exp(logs), *per]
        check(text, expected)
        assert ("*" in text) == ("year" in row.Index or "kind" in row.Index)
    assert "× 10" not in effects
    assert not re.search(r"\de\+\d", fit.summary())
    assert "per 10,000" in fit.summary() or fit.likelihood == "gaussian"

    assert {"intercept, at the first levels", "kind=old, against new"} <= set(page.texts)
    cells = page.words.rpartition("year:kind=old a 40 ")[2].partition(" b 40 ")[0]
    check(re.sub(rf"± {NUMBER}", "", cells), slopes(fit).loc["a"].tolist())


def test_the_pictures(case):
    frame, fit, page = case
    product = frame["year"] * (frame["kind"] == "old")
    steps = frame[["price", "size", "year", "income"]].assign(**{"year:kind=old": product})
    steps = steps.std(ddof=0).reindex(fit.effects.index[1:], fill_value=1)
    effects = fit.effects[1:].mul(steps, axis=0)

    ax = plots.effects(fit, ax=Figure().subplots())
    reach, interval, dots = ax.collections
    assert_allclose(dots.get_offsets()[:, 0], effects["mean"])
    assert_allclose(np.array(interval.get_segments())[..., 0], effects[["lower", "upper"]])
    widths = np.ptp(np.array(reach.get_segments())[..., 0], axis=1)
    assert_allclose(widths, 2 * 1.645 * effects["between"], atol=1e-9)
    for label, step in zip(ax.get_yticklabels(), steps, strict=True):
        assert label.get_text() in page.pictures["Effects"]
        check(label.get_text(), [] if step == 1 else [step])

    for ax in (plots.heat_map(fit, ax=Figure().subplots()), fit.plot_tree().axes[1]):
        order = [text.get_text() for text in ax.get_yticklabels()]
        drawn = pd.DataFrame(ax.images[0].get_array(), order, fit.weights.columns)
        assert_allclose(drawn[steps.index], slopes(fit).loc[order, steps.index] * steps)


@pytest.mark.parametrize(
    ("formula", "term", "expected"),
    [
        (
            "price * size",
            "price",
            (("'size' is 0",), False, ("price:size",)),
        ),
        ("price * size", "price:size", ((), True)),
        ("price + I(price * size)", "price", (("'size' is 0",),)),
        ("kind / price", "kind=old:price", (("'kind' is 'old'",), False)),
        ("price + price:kind", "price", (("'kind' is not 'old'",),)),
        ("price + I(price^2)", "price", ((), False, (), ("I(price^2)",))),
        ("price * log(year)", "price", (("'log(year)' is 0",),)),
        ("kind * C(sale)", "kind=old:sale=1", ((), True)),
    ],
)
def test_where_a_term_holds(formula, term, expected):
    data = tg.Tasks.from_formula(f"sales ~ {formula} + (1 | shop)", table("gaussian"))
    meaning = Meanings(table_of(data).schema).of(term)
    assert meaning[: len(expected)] == expected
    assert not meaning.is_overall


def test_what_the_table_was_taken_to_be_comes_first(fitted):
    record = record_of(fitted)
    target = replace(record.schema.target, choices=("It was taken for a measurement.",))
    record = replace(record, schema=replace(record.schema, target=target))
    assert on_target(record)[0] == "It was taken for a measurement."
    assert "for a measurement.</p>" in tg.Fit(record)._repr_html_()
