"""`Fit`, as a user meets it."""

import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from tables import LIKELIHOODS, TRUE_WEIGHTS, fit, shops, tasks

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning
from taskgrove.inference import EM
from taskgrove.models import LKJ, WeightDiffusion


def test_the_tree_finds_the_two_clusters(fitted):
    assert set(fitted.groups) == {frozenset("abc"), frozenset("def")}
    similarity = fitted.similarity
    assert_array_equal(similarity, similarity.T)
    assert_array_equal(np.diag(similarity), 1)
    assert similarity.loc["a", "b"] > 0.8
    assert similarity.loc["a", "d"] < 0.1


def test_the_tree_pays_on_clustered_tasks(fitted):
    def error(result):
        return np.mean((result.weights.to_numpy() - TRUE_WEIGHTS) ** 2)

    assert error(fitted) < 0.7 * error(fit(shops(), "yu"))


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_predictions_match_those_from_the_draws(likelihood):
    result, rows = fit(shops(likelihood)), shops(likelihood, rows=2, seed=1)
    draws = result.to_arviz(draws=20000, prior=False, predictive=False)["posterior"]["weights"].sel(
        task=rows["shop"].to_numpy(str)
    )
    f = (draws.values[0] * np.column_stack([np.ones(12), rows[["price", "size"]]])).sum(-1)
    if likelihood == "gaussian":
        y = f + np.random.default_rng(0).normal(0, result.noise["a"], f.shape)
    else:
        y = expit(f)
    assert_allclose(result.predict(rows), y.mean(0), atol=0.012)
    assert_allclose(
        result.predict_interval(rows, prob=0.8), np.quantile(y, [0.1, 0.9], 0).T, atol=0.025
    )


def test_arviz_summarises_the_draws(fitted):
    summary = arviz_stats.summary(fitted.to_arviz(), var_names="weights", kind="stats", round_to=3)
    assert_allclose(summary["mean"].astype(float), fitted.weights.to_numpy().ravel(), atol=0.02)


def test_rows_are_read_by_name_and_keep_their_order(fitted):
    frame = shops(rows=1500, seed=1).sample(frac=1, random_state=0)
    weights = fitted.weights.loc[frame["shop"]].to_numpy()
    expected = weights[:, 0] + (weights[:, 1:] * frame[["price", "size"]].to_numpy()).sum(1)
    assert_allclose(fitted.predict(frame[["size", "shop", "price"]].assign(other="?")), expected)
    assert_allclose(fitted.predict(frame[:1]), expected[:1])
    assert_allclose(fitted.predict(frame[["price", "size"]], task=list(frame["shop"])), expected)
    with pytest.warns(TaskgroveWarning, match="taken to be 'price', 'size'"):
        assert_allclose(
            fitted.predict(frame[["price", "size"]].to_numpy(), frame["shop"]), expected
        )
    assert fitted.predict(frame[:0]).shape == (0,)
    assert fitted.predict_interval(frame[:0]).shape == (0, 2)


def test_any_name_serves_for_the_task_column(fitted):
    frame = shops().rename(columns={"shop": "self"})
    result = tg.fit(tg.Tasks.from_frame(frame, "sales", "self"))
    assert_array_equal(result.predict(frame), fitted.predict(shops()))


def test_a_task_is_found_under_any_spelling():
    frame = shops()
    X = frame[["price", "size"]].to_numpy()
    result = tg.fit(tg.Tasks.from_arrays(X, frame["sales"], np.repeat(range(6), 40)))
    assert np.ptp(result.predict(X[[0] * 4], task=[3, 3.0, "3", "3.0"])) == 0
    assert result.predict(X[:1], task=3) == result.predict(X[:1], task=[3])


def test_an_unseen_task_is_predicted_as_a_new_leaf(fitted):
    rows = shops(rows=30, seed=1).assign(shop="z")
    with pytest.warns(TaskgroveWarning, match="not seen in training: 'z'"):
        found = fitted.predict(rows), fitted.predict_interval(rows)
    # The same as a leaf of the star that has no rows.
    with pytest.warns(TaskgroveWarning, match="no rows: 'z'"):
        with_leaf = fit(shops(), WeightDiffusion(tree="(a,b,c,d,e,f,z);"))
    assert_allclose(found[0], with_leaf.predict(rows), atol=1e-5)
    assert_allclose(found[1], with_leaf.predict_interval(rows), rtol=0.02, atol=0.02)
    assert np.mean((found[1][:, 0] < rows["sales"]) & (rows["sales"] < found[1][:, 1])) > 0.85


def test_a_leaf_without_rows_follows_its_relatives():
    with pytest.warns(TaskgroveWarning, match="no rows: 'c'"):
        result = fit(
            shops().query("shop != 'c'"),
            WeightDiffusion(tree="((a:.01,b:.01,c:.01):1.6,(d:.01,e:.01,f:.01):1.6);"),
        )
    assert_allclose(result.weights.loc["c"], TRUE_WEIGHTS[2], atol=0.2)
    assert result.tree is result.model.tree


def test_a_known_tree_must_hold_every_task_and_suit_the_priors():
    with pytest.raises(InputError, match="no leaf for these tasks: 'f'"):
        fit(shops(), WeightDiffusion(tree="(a,b,c,d,e,F);"))
    with pytest.warns(TaskgroveWarning, match="mean height of 500"):
        fit(shops(), WeightDiffusion(tree="(a:500,b:500,c:500,d:500,e:500,f:500);"))


def test_levels_absent_or_unseen_at_prediction():
    frame = shops().assign(size=lambda f: np.where(f["size"] > 1, "big", "small"))[
        ["shop", "sales", "size"]
    ]
    result = fit(frame)
    each = [result.predict(frame[:1].assign(size=level))[0] for level in ("big", "small")]
    share = np.mean(frame["size"] == "big")
    with pytest.warns(TaskgroveWarning, match="'size' has levels not seen in training: 'huge'"):
        assert result.predict(frame[:1].assign(size="huge"))[0] == pytest.approx(
            np.dot(each, [share, 1 - share])
        )
    assert each[0] > each[1] + 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, rows: f.predict(rows.drop(columns="size")), "no column 'size'"),
        (lambda f, rows: f.predict(rows.assign(size=np.nan)), "'size' .rows 0, 1"),
        (lambda f, rows: f.predict(rows.assign(shop=None)), "'shop' .rows 0, 1"),
        (lambda f, rows: f.predict(rows.assign(size="big")), "should hold numbers"),
        (lambda f, rows: f.predict(np.ones((2, 3)), task="a"), r"must be \(rows, 2\)"),
        (lambda f, rows: f.predict(np.ones((2, 2))), "task=labels"),
        (lambda f, rows: f.predict_interval(rows, 0.8), "task=0.8 is no known task"),
        (lambda f, rows: f.predict(rows, task="shop"), "Leave task= out"),
        (lambda f, rows: f.predict_interval(rows, prob=90), "between 0 and 1"),
        (lambda _, rows: fit(rows, "weight_diffusion"), "Did you mean 'weight-diffusion'"),
        (lambda _, rows: fit(rows, WeightDiffusion), "Give an instance"),
        (lambda _, rows: fit(rows, method="vi"), "no method 'vi'"),
        (lambda _, rows: fit(rows, seed=-1), "seed must be"),
        (lambda _, rows: fit(rows, method=EM(trees=0)), "trees must be"),
        (lambda _, rows: fit(rows, method=EM(trees=10**8)), "fewer trees"),
        (lambda _, rows: fit(rows, WeightDiffusion(correlation=LKJ(0.5))), "no mode"),
    ],
)
def test_a_bad_call_is_refused(fitted, call, message):
    with pytest.raises(InputError, match=message):
        call(fitted, shops())


def test_a_fit_that_stops_early_says_so():
    with pytest.warns(TaskgroveWarning, match="before it converged"):
        result = fit(shops("logistic"), method=EM(max_iterations=1, trees=2))
    assert not result.diagnostics.converged
    assert "did not converge" in str(result.diagnostics)


def test_a_long_fit_shows_progress_on_stderr(monkeypatch, capsys):
    monkeypatch.setattr("taskgrove._core.display._PATIENCE", 0)
    fit(shops(), progress=False)
    assert capsys.readouterr() == ("", "")
    fit(shops())
    shown = capsys.readouterr()
    assert "Sampling trees: 66 of 200" in shown.err
    assert not shown.out


def test_precision_is_scoped():
    data = tasks(shops())
    before = jnp.asarray(data.y).dtype
    first = tg.fit(data).predict(data)
    assert before == jnp.asarray(data.y).dtype == np.float32
    with jax.enable_x64(True):
        assert_array_equal(tg.fit(data).predict(data), first)
    assert_array_equal(tg.fit(data).predict(data), first)
    assert first.dtype == np.float64
