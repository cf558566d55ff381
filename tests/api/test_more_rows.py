"""`refit(data=more)` is a fresh fit of the larger table, and the new rows alone do not pass."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import TRIALS, rated_shops, shops, tasks

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning
from taskgrove.inference._mstep import BlockEvidence

FORMULA = "sales ~ scale(size) + price * kind + (price | shop) + (1 | rater)"


def old_and_more(likelihood="gaussian"):
    """The new rows bring a task, a grouping's level and a feature's level."""
    frame = rated_shops(likelihood)
    rng = np.random.default_rng(0)
    frame = frame.assign(kind=rng.choice(list("pq"), 240), n=TRIALS, days=rng.integers(1, 4, 240))
    is_new = (frame["shop"] == "f") | (frame["rater"] == "z") | (rng.random(240) < 0.1)
    frame.loc[is_new & (rng.random(240) < 0.3), "kind"] = "r"
    return frame[~is_new], pd.concat([frame[~is_new], frame[is_new]], ignore_index=True)


def assert_same(found, fresh, frame):
    assert list(found.effects.index) == list(fresh.effects.index)
    apart = (found.effects["mean"] - fresh.effects["mean"]) / fresh.effects["sd"]
    assert_allclose(apart, 0, atol=0.01)
    assert_allclose(found.components, fresh.components, rtol=0.01, atol=1e-3)
    assert_allclose(found.predict(frame), fresh.predict(frame), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    ("likelihood", "formula", "options"),
    [
        ("gaussian", FORMULA, {"sample_weight": "days", "relative_weights": True}),
        ("gaussian", "sales ~ price + (1 | rater) + (price || shop)", {"task": "shop"}),
        ("gaussian", "sales ~ 0 + kind + size", {"offset": "price"}),
        ("logistic", FORMULA, {"positive": 0}),
        ("ordinal", FORMULA, {"likelihood": "ordinal"}),
        ("binomial", "cbind(sales, n - sales) ~ price + offset(size) + (price | shop)", {}),
        ("negative-binomial", FORMULA, {"exposure": "days"}),
        ("gaussian", None, {"target": "sales", "task": "shop", "groupings": ["rater"]}),
    ],
)
def test_a_loaded_fit_reads_a_larger_file_as_a_fresh_fit_does(
    likelihood, formula, options, tmp_path
):
    old, more = old_and_more(likelihood)
    more.to_csv(tmp_path / "more.csv", index=False)
    options = options | ({"formula": formula} if formula else {"features": ["price", "kind"]})
    options |= {} if formula else {"smooth": []}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*overdispersed")
        tg.fit(old, "yu", **options).save(tmp_path / "fit.nc")
        found = tg.load(tmp_path / "fit.nc").refit(data=tmp_path / "more.csv")
        assert_same(found, tg.fit(more, "yu", **options), more)


def test_it_takes_fewer_evaluations_and_finds_the_same_groups(monkeypatch):
    old, more = old_and_more()
    first = tg.fit(old, formula=FORMULA)
    calls = []
    evaluate = BlockEvidence.value_and_gradient
    monkeypatch.setattr(
        BlockEvidence, "value_and_gradient", lambda *x: calls.append(1) or evaluate(*x)
    )
    found = first.refit(data=more.sample(frac=1, random_state=0))
    warm = len(calls)
    fresh = tg.fit(more, formula=FORMULA)
    assert warm < len(calls) - warm
    assert found.groups == fresh.groups
    assert_allclose(found.effects["mean"], fresh.effects["mean"], atol=0.03)
    assert len(first.weights) == 5


def test_the_options_for_gaps_are_kept_and_priors_may_change_too():
    old, more = (x.assign(price=x["price"].mask(x["age"] > 58, -7.0)) for x in old_and_more())
    options = {"formula": FORMULA, "missing": "drop", "na": [-7]}
    with pytest.warns(TaskgroveWarning):
        found = tg.fit(old, "yu", **options).refit(data=more, scale=0.3)
    with pytest.warns(TaskgroveWarning):
        fresh = tg.fit(more, tg.models.LinearMultitask(scale=0.3), **options)
    assert_same(found, fresh, more[more["age"] <= 58])


def test_several_targets_and_tasks_are_served():
    old, new = shops().drop(columns="shop"), shops(seed=1).drop(columns="shop")
    more, options = pd.concat([old, new]), {"target": ["sales", "size"], "smooth": []}
    first, fresh = (tg.fit(x, "yu", **options) for x in (old, more))
    for data in (more, tg.Tasks.from_frame(more, **options)):
        assert_allclose(first.refit(data=data).weights, fresh.weights, atol=1e-3)


@pytest.mark.parametrize("likelihood", ["gaussian", "logistic"])
def test_the_new_rows_alone_do_not_pass_for_an_update(likelihood, tmp_path):
    fit = tg.fit(tasks(shops(likelihood)), "yu")
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    larger = shops(likelihood, rows=60, seed=1)
    for each in (fit, loaded):
        with pytest.raises(InputError, match=r"fewer rows .* pd.concat"):
            each.refit(data=shops(likelihood, rows=5, seed=1))
        with pytest.raises(InputError, match="its values differ"):
            each.refit(data=shops(likelihood, seed=1))
        with pytest.raises(InputError, match="fewer rows than that had of the tasks 'a'"):
            each.refit(data=larger.replace({"shop": {"a": "new"}}))
    with pytest.raises(InputError, match="lacks 240 of those 240 rows"):
        fit.refit(data=larger)
    with pytest.warns(TaskgroveWarning, match="could not be confirmed"):
        assert "could not be confirmed" in loaded.refit(data=larger).summary()


def test_tasks_of_another_model_are_refused():
    old, more = old_and_more()
    fit = tg.fit(old, "yu", formula=FORMULA)
    with pytest.raises(InputError, match="its formula differs"):
        fit.refit(data=tg.Tasks.from_formula("sales ~ price + (1 | shop)", more))
    with pytest.raises(InputError, match="its likelihood differs"):
        fit.refit(data=tg.Tasks.from_formula(FORMULA, more, likelihood="student-t"))


@pytest.mark.slow
def test_the_command_refits_and_writes_the_components(run):
    old, more = old_and_more()
    formula = "sales ~ price + (price || shop) + (size | rater)"
    tg.fit(old, "yu", formula=formula).save("fit.nc")
    more.to_csv("more.csv", index=False)
    more[len(old) :].to_csv("new.csv", index=False)
    assert "fewer rows" in run("refit", "fit.nc", "new.csv", "--out", "out", status=2).err
    assert (
        "240 rows in 6 tasks" in run("refit", "fit.nc", "more.csv", "--quick", "--out", "out").out
    )

    fresh = tg.fit(more, "yu", formula=formula)
    assert_allclose(
        pd.read_csv("out/components.csv", index_col=[0, 1]), fresh.components, atol=1e-3
    )
    ((*names, value),) = pd.read_csv("out/correlations.csv").itertuples(index=False)
    assert names == ["rater", "intercept", "size"]
    assert value == pytest.approx(fresh.correlations("rater").iloc[0, 1], abs=1e-3)
    levels = pd.read_csv("out/levels.csv", index_col=["level", "term"])["mean"]
    assert_allclose(levels[fresh.levels("rater").index], fresh.levels("rater")["mean"], atol=1e-3)
    page = Path("out/report.html").read_text("utf-8")
    assert f"<td>{value:.2f}</td>" in page
