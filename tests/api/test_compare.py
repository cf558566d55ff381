"""Cross-validation, against the same folds worked by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm, sem, ttest_rel
from sklearn.metrics import brier_score_loss, log_loss
from tables import SHOPS, noisy_shops, shops, tasks

import taskgrove as tg
from taskgrove._evaluation.comparison import on_sharing
from taskgrove._evaluation.cross_validation import HeldOut, Plan, _deal, baseline_for, inheriting
from taskgrove._evaluation.scoring import Scores, paired
from taskgrove.datasets._tasks import table_of
from taskgrove.models import Independent, LinearMultitask, Pooled
from taskgrove.models._editing import changed_fields


def by_hand(frame, model, by="rows"):
    """Each row's prediction and 90% interval, from a fit to the other folds."""
    folds, found = _deal(table_of(tasks(frame)), Plan(by=by))[0], np.empty((len(frame), 3))
    for fold in range(5):
        result, rows = tg.fit(tasks(frame[folds != fold]), model), frame[folds == fold]
        found[folds == fold] = np.c_[result.predict(rows), result.predict_interval(rows)]
    return found


def test_the_table_is_that_of_the_folds_worked_by_hand():
    frame = shops().sample(frac=1, random_state=0)
    result = tg.compare(tasks(frame), ["pooled", "yu"])
    y = frame["sales"]
    yu, pooled, alone = (
        (by_hand(frame, name)[:, 0] - y) ** 2 / y.var(ddof=0)
        for name in ("yu", "pooled", "independent")
    )
    assert isinstance(result, pd.DataFrame)
    assert list(result.index) == ["yu", "pooled"]
    assert_allclose(result["loss"], [yu.mean(), pooled.mean()], rtol=1e-5)
    assert_allclose(result["difference"], [0, (pooled - yu).mean()], rtol=1e-5)
    assert_allclose(result["se"], [0, sem(pooled - yu)], rtol=1e-5)
    assert list(result["distinct"]) == [False, True]
    gains = (alone - pooled).groupby(frame["shop"])
    assert_allclose(result.per_task.loc["pooled"]["gain"], gains.mean(), rtol=1e-5)
    assert_allclose(result.per_task.loc["pooled"]["se"], gains.sem(), rtol=1e-5)
    assert result.loc["pooled", "hurt"] == 6
    assert "'yu' is clearly the best" in repr(result)

    again = pickle.loads(pickle.dumps(result))
    assert (again.verdict, again.per_task.shape) == (result.verdict, (12, 7))
    assert type(result.head(1)) is pd.DataFrame


def test_the_other_losses():
    frame = shops("logistic")
    p = by_hand(frame, "yu")[:, 0]
    for loss, metric in ((None, log_loss), ("squared", brier_score_loss)):
        found = tg.compare(tasks(frame), "yu", loss=loss)["loss"].item()
        assert found == pytest.approx(metric(frame["sales"], p), rel=1e-6)

    mean, _, high = by_hand(shops(), "yu").T
    y, sd = shops()["sales"], (high - mean) / norm.ppf(0.95)
    expected = -norm.logpdf(y, mean, sd).mean() - np.log(y.std(ddof=0))
    assert tg.compare(tasks(shops()), "yu", loss="log")["loss"].item() == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.filterwarnings("ignore:Tasks not seen")
def test_whole_tasks_are_left_out_and_are_the_units_of_the_error():
    frame = shops().query("shop != 'f'")
    result = tg.compare(tasks(frame), ["pooled", "independent"], by="tasks")
    losses = {
        name: (by_hand(frame, name, "tasks")[:, 0] - frame["sales"]) ** 2
        / frame["sales"].var(ddof=0)
        for name in result.index
    }
    assert_allclose(result["loss"], [each.mean() for each in losses.values()])
    best, other = losses.values()
    assert result["se"].iloc[1] == pytest.approx((other - best).groupby(frame["shop"]).mean().sem())
    assert result["loss"].min() > 0.9  # the shops' weights are opposed
    assert "leaving whole tasks out" in result.verdict


def test_the_paired_test_is_students_and_the_clustered_error_is_statsmodels():
    rng = np.random.default_rng(0)
    for _ in range(100):
        first, second = rng.normal([[0.7], [0]], 1, (2, 8))
        test = ttest_rel(first, second)
        assert paired(first - second).sign(0) == np.sign(test.statistic) * (test.pvalue < 0.05)
    values, clusters = rng.normal(size=50), rng.integers(3, 9, 50)
    peer = sm.OLS(values, np.ones(50)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    assert paired(values, clusters).se == pytest.approx(peer.bse[0])


def test_negative_transfer_is_named():
    frame = shops()
    frame["sales"] = np.where(frame["shop"] == "d", -1, 1) * frame["price"]
    frame["sales"] += np.random.default_rng(1).normal(0, 0.5, 240)
    result = tg.compare(tasks(frame), {"tight": LinearMultitask(scale=0.05, spread=0)})
    assert result.per_task["gain"].idxmin() == ("tight", "d")
    assert "(negative transfer): 'd'" in result.verdict


def test_a_slight_difference_is_not_trusted_and_labels_are_kept_apart(fitted):
    result = tg.compare(tasks(shops()), ["yu", LinearMultitask(spread=0.69), fitted], folds=2)
    assert set(result.index) == {"yu", "yu (2)", "weight-diffusion"}
    pair = tg.compare(tasks(shops()), ["yu", LinearMultitask(spread=0.69)], folds=2)
    assert not pair["distinct"].any()
    assert "too small to" in pair.verdict


@pytest.mark.parametrize(("scatter", "words"), [(1e-4, "to matter"), (1.0, "to trust")])
def test_a_sure_but_slight_gain_is_too_small_to_matter(scatter, words):
    table = table_of(tasks(shops()))
    losses = {"a": np.full(240, 2.0), "b": 2.0004 + scatter * np.cos(np.pi * np.arange(240))}
    scores = {label: Scores(table.rows.y, each, each) for label, each in losses.items()}
    held = HeldOut.of(table.schema, table.rows, "squared", False, "", scores)
    assert on_sharing(held, "a", "b").endswith(f"each task alone, which is too small {words}.")


def test_a_fit_is_cross_validated_as_the_model_that_it_is(tmp_path):
    frame, options = shops(), {"folds": 2, "loss": "log"}
    tables = {
        "slopes": tg.Tasks.from_formula("sales ~ price + size + (price + size | shop)", frame),
        "null": tg.Tasks.from_formula("sales ~ 1 + (1 | shop)", frame),
        "shared": tasks(frame, varying=["price"]),
    }
    fits = {label: tg.fit(data, "yu") for label, data in tables.items()}
    alone = {label: tg.compare(data, "yu", **options) for label, data in tables.items()}
    found = tg.compare(fits, **options)
    for label, each in alone.items():
        assert_allclose(
            found.loc[label, ["loss", "gain"]].astype(float), each[["loss", "gain"]].iloc[0]
        )
    assert "each task alone" in alone["slopes"].verdict
    assert "beside the same shared terms" in alone["shared"].verdict

    for label in ("null", "shared"):
        fits[label].save(tmp_path / f"{label}.nc")
    loaded = tg.compare(tasks(frame), [tg.load(tmp_path / "shared.nc")], **options)
    assert loaded["loss"].item() == pytest.approx(found.loc["shared", "loss"])
    with pytest.raises(tg.InputError, match=r"The fit 'old' cannot.*does not hold its rows"):
        tg.compare(tasks(frame), {"old": tg.load(tmp_path / "null.nc")})
    with pytest.raises(tg.InputError, match=r"The fit 'null' cannot.*other rows"):
        tg.compare(tasks(frame[::-1]), {"null": fits["null"]})
    counts = tasks(frame.assign(sales=shops("poisson")["sales"]))
    with pytest.raises(tg.InputError, match=r"as in 'slopes'.*would not be fair"):
        tg.compare(counts, {"slopes": fits["slopes"], "counts": "yu"})


def test_the_baselines_inherit_every_prior_but_those_of_sharing():
    common = {"noise": 0.5, "dispersion": 3.0, "df": 4.0, "cut_spacing": 2.0, "shared_scale": 9.0}
    common |= {"noise_spread": 0.2, "curve_scale": 0.1, "grouping_scale": 0.3}
    model = LinearMultitask(scale=0.1, spread=0, root_scale=2.0, **common)
    assert changed_fields(baseline_for(model).model) == common
    assert changed_fields(inheriting(Pooled, model)) == common | {"root_scale": 2.0}
    assert not changed_fields(inheriting(Pooled, tg.models.ScaleDiffusion(root_scale=0.1)))


def test_separate_fits_are_never_said_to_share_and_labels_are_text():
    result = tg.compare(
        tasks(shops()), {"<b>": Independent(scale=0.01), 1.0: "independent"}, folds=2
    )
    assert result.loc["1.0", "gain"] == 0 > result.loc["<b>", "gain"]
    assert "Sharing" not in result.verdict
    assert "<b>" not in result._repr_html_()


def test_a_noise_for_each_task_is_not_credited_to_sharing():
    models = [Independent(noise_spread=0), LinearMultitask(noise_spread=0.5)]
    result = tg.compare(tasks(noisy_shops()), models, loss="log", folds=2)
    assert result.loc["independent", "difference"] > 0.15
    assert abs(result.loc["yu", "gain"]) < 0.03


@pytest.mark.slow
def test_identical_tasks_of_a_rare_class_gain_and_none_is_said_to_lose():
    rng, gains = np.random.default_rng(0), []
    for _ in range(4):
        y, task = rng.random(600) < 0.1, np.repeat(range(30), 20)
        result = tg.compare(tg.Tasks.from_arrays(rng.normal(size=600), y, task), "yu")
        gains.append(result["gain"].item())
        assert result["hurt"].item() <= 1
    assert np.mean(gains) > 0.005


def test_a_lone_row_and_a_rare_level_stay_usable():
    frame = shops().drop(range(201, 240)).assign(size=lambda f: np.where(f.index == 7, "x", "y"))
    result = tg.compare(tasks(frame.drop(columns="price")), "yu")
    assert list(result.per_task.loc["yu"].index) == list(SHOPS[:5])
    assert np.isfinite(result.to_numpy(float)).all()


@given(st.lists(st.integers(0, 5), min_size=8, max_size=60), st.integers(2, 7))
def test_folds_are_even_and_never_take_a_whole_task(task, count):
    task = np.array(task)
    data = tg.Tasks.from_arrays(np.empty((len(task), 0)), np.arange(len(task)) / 3, task)
    folds = _deal(table_of(data), Plan(count))[0]
    assert ((folds < 0) == (np.bincount(task)[task] == 1)).all()
    for rows in (folds >= 0, *(task == k for k in set(task[folds >= 0]))):
        assert np.ptp(np.bincount(folds[rows], minlength=count)) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": []}, "at least one model"),
        ({"models": {"a": ("bickel", "nuts")}}, "does not fit 'bickel'"),
        ({"models": [("yu", "em", 1)]}, "a pair"),
        ({"models": [LinearMultitask]}, "is not a model"),
        ({"models": {1: "yu", "1": "pooled"}}, "read the same"),
        ({"folds": 1}, "folds, if not 'loo', must be"),
        ({"loss": "square"}, "Did you mean 'squared'"),
        ({"data": shops()}, "Expected Tasks"),
        ({"data": tasks(shops(rows=1))}, "Every task has one row"),
        ({"data": tasks(shops()[:40]), "by": "tasks"}, "two tasks or more"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tg.InputError, match=message):
        tg.compare(**{"data": tasks(shops()), **options})
