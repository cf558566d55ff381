"""Faults that users have met in other packages for these models."""

import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.handlers import seed, trace
from scipy.stats import norm
from tables import fit, shops, tasks

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning


@pytest.mark.parametrize("name", ["weight-diffusion", "xue"])
def test_an_unseen_task_is_predicted_from_all_and_follows_the_seed(name):
    def unseen(result):
        with pytest.warns(TaskgroveWarning, match="not seen in training: 'z'"):
            return result.predict_interval(rows.assign(shop="z"))

    rows, result = shops(rows=1)[:1].assign(price=2.0, size=0.0), fit(shops(), name)
    low, high = unseen(result)[0]
    known = result.predict(rows.loc[[0] * 6].assign(shop=list("abcdef")))
    assert low < known.min() < known.max() < high
    assert np.abs(known - (low + high) / 2).min() > 0.5
    assert_array_equal(unseen(result), unseen(fit(shops(), name)))
    if name == "xue":  # under a tree it is exact, so no seed enters
        assert (unseen(result) != unseen(fit(shops(), name, seed=1))).all()


@pytest.mark.parametrize("code", [6, -1])
def test_a_code_out_of_range_never_borrows_another_tasks_weights(code):
    def mean(task):
        generative = seed(tg.models.Independent(), 0)
        sites = trace(generative).get_trace(
            np.ones((2, 1)), task, num_tasks=6, likelihood="logistic"
        )
        return sites["y"]["fn"].mean

    with pytest.raises(InputError, match="from 0 to 5"):
        mean(np.array([0, code]))
    assert list(np.isnan(jax.jit(mean)(np.array([0, code])))) == [False, True]


def test_task_3_point_0_is_task_3():
    frame = shops().assign(shop=np.repeat(range(6), 40))
    result = fit(frame)
    for kind in (float, str, "Float32", "category"):
        assert_array_equal(result.predict(frame.astype({"shop": kind})), result.predict(frame))
    row = frame[120:121]
    assert_array_equal(result.predict(row.assign(shop="3.0")), result.predict(row))


def test_reordered_columns_change_nothing(fitted):
    assert_array_equal(fitted.predict(shops().iloc[:, ::-1]), fitted.predict(shops()))


def test_one_row_is_predicted_though_most_levels_are_absent():
    frame = (
        shops().drop(columns="size").assign(price=lambda f: np.where(f["price"] > 0, "hi", "lo"))
    )
    result = fit(frame)
    for row in (0, 3):
        for kind in (object, "category"):
            one = frame[row : row + 1].astype({"price": kind})
            own = result.weights.loc["a", ["intercept", f"price={frame['price'][row]}"]].sum()
            assert result.predict(one) == pytest.approx([own])


@pytest.mark.parametrize("count", [0, 1, 7, 1000])
def test_any_number_of_rows_is_predicted(fitted, count):
    rows = shops(rows=200, seed=1).sample(count, random_state=0)
    weights = fitted.weights.loc[rows["shop"]].to_numpy()
    expected = weights[:, 0] + (weights[:, 1:] * rows[["price", "size"]].to_numpy()).sum(1)
    assert_allclose(fitted.predict(rows), expected)
    assert fitted.predict_interval(rows).shape == (count, 2)


def test_separation_gives_a_finite_fit():
    frame = shops().assign(sales=lambda f: (f["price"] > 0).astype(int))
    result = fit(frame)
    assert result.diagnostics.converged
    assert np.isfinite(result.weights_sd).all(axis=None)
    assert np.mean((result.predict(frame) > 0.5) == frame["sales"]) > 0.98


def test_more_weights_than_rows_are_fitted():
    frame = shops(rows=2).assign(sales=lambda f: 2 * f["price"] + np.tile([0.1, -0.1], 6))
    result = fit(frame, "yu")
    assert result.weights.size > len(frame)
    assert_allclose(result.weights["price"], 2, atol=0.2)


@pytest.mark.parametrize("model", ["weight-diffusion", tg.models.WeightDiffusion(scale=1e-8)])
def test_no_variance_between_tasks_keeps_the_shared_weights(model):
    one = shops()[:40]
    frame = one.loc[np.tile(range(40), 6)].assign(shop=np.repeat(list("abcdef"), 40))
    ols = np.linalg.lstsq(np.c_[np.ones(40), one[["price", "size"]]], one["sales"])[0]
    assert_allclose(tg.fit(tasks(frame, smooth=[]), model).weights, np.tile(ols, (6, 1)), atol=0.01)


def test_dropped_rows_keep_their_labels_in_line():
    frame = shops().sample(frac=1, random_state=0).set_axis([0, 1, 2] * 80)
    frame.iloc[::7, 2], frame.iloc[5::11, 1], frame.iloc[3::13, 0] = np.nan, np.nan, None
    expected = fit(frame.dropna()).weights.to_numpy()
    arrays = frame[["price", "size"]].to_numpy(), frame["sales"].to_numpy(), frame["shop"].tolist()
    with pytest.warns(TaskgroveWarning, match="Dropped"):
        both = tasks(frame, missing="drop"), tg.Tasks.from_arrays(*arrays, missing="drop")
    for data in both:
        assert_array_equal(tg.fit(data).weights, expected)


def test_a_reloaded_fit_predicts_the_same(tmp_path):
    frame = shops("logistic").drop(columns="size").assign(price=["z", "10", "b", "z"] * 60)
    result = fit(frame.query("price != 'b'").astype({"price": "category"}))
    result.save(tmp_path / "fit.nc")
    with pytest.warns(TaskgroveWarning, match="not seen"):
        both = [each.predict(frame[::-1]) for each in (result, tg.load(tmp_path / "fit.nc"))]
    assert_array_equal(*both)


def test_the_log_likelihood_has_one_value_a_row_even_for_a_column_of_targets():
    frame = shops(rows=5000)
    X, y = frame[["price", "size"]].to_numpy(), frame[["sales"]].to_numpy()
    data = tg.Tasks.from_arrays(X, y, frame[["shop"]].to_numpy())
    result = tg.fit(data, "yu")
    tracemalloc.start()
    found = result.to_arviz(draws=20, log_likelihood=True, prior=False)["log_likelihood"]["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.shape == (4, 5, 30_000)
    assert peak < 8 * 30_000**2 / 20  # far from a square of the rows
    assert float(found.mean()) == pytest.approx(-norm.entropy(0, 0.5), abs=0.02)

    arguments = tg.prepare(data)
    for model in (tg.models.LinearMultitask(), tg.models.DirichletMixture()):
        with pytest.raises(InputError, match=r"y must have shape \(30000,\)"):
            seed(model, 0)(**arguments | {"y": arguments["y"][:, None]})


@pytest.mark.slow
def test_importing_and_fitting_leave_other_jax_results_alone():
    code = """
import os, jax, numpy as np
def state():
    draw = jax.random.normal(jax.random.PRNGKey(0), 3) / 3
    return draw.dtype, draw.tolist(), jax.device_count(), dict(jax.config.values), dict(os.environ)
before = state()
import taskgrove as tg
tg.plots, tg.explore
assert state() == before
tg.fit(tg.Tasks.from_arrays([1, 2, 3, 5], [1, 2, 4, 3], list("aabb")), "pooled")
assert state() == before
print(before[0])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "float32\n", done.stderr
