"""Awkward tables, and changes to a table that should make no difference."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tables import LIKELIHOODS, TRUE_WEIGHTS, fit, shops, tasks

import taskgrove as tg

both = pytest.mark.parametrize("likelihood", LIKELIHOODS)


def sound_fit(frame, *args):
    result = fit(frame, *args)
    assert result.diagnostics.converged
    for values in (
        result.weights,
        result.weights_sd,
        result.similarity,
        result.predict_interval(frame),
    ):
        assert np.isfinite(values).all(axis=None)
    assert set(tg.Tree.from_newick(result.tree.to_newick()).labels) == set(frame["shop"])
    return result


def error(result, frame):
    return np.mean((result.predict(frame) - frame["sales"]) ** 2)


def assert_learned(result, frame):
    assert (
        error(result, frame)
        < (0.2 if result.likelihood == "gaussian" else 0.9) * frame["sales"].var()
    )


@both
@pytest.mark.parametrize("kept", ["a", "ad"])
def test_one_or_two_tasks(likelihood, kept):
    frame = shops(likelihood)
    frame = frame[frame["shop"].isin(list(kept))]
    result = sound_fit(frame)
    assert_learned(result, frame)
    assert result.tree.clades() == {}


@both
def test_a_task_with_one_row(likelihood):
    result = sound_fit(shops(likelihood)[39:])
    assert (result.weights_sd.loc["a"] > result.weights_sd.loc["b"]).all()


def test_a_task_with_one_class():
    frame = shops("logistic")
    frame.loc[frame["shop"] == "a", "sales"] = 0
    result = sound_fit(frame)
    assert 0 < result.predict(frame[:40]).mean() < 0.1
    assert "one class only" in str(result.diagnostics)


def test_complete_separation():
    frame = shops("logistic").assign(sales=lambda f: f["price"] > 0)
    result = sound_fit(frame)
    assert np.mean((result.predict(frame) > 0.5) == frame["sales"]) > 0.97
    far_out = result.predict(frame.assign(price=frame["price"] * 1e6))
    assert ((far_out > 0) & (far_out < 1)).all()


@both
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e9])
def test_a_constant_column(likelihood, constant):
    frame = shops(likelihood).assign(size=constant)
    result = sound_fit(frame)
    assert (result.weights["size"].abs() < 0.05 * result.weights_sd["size"]).all()
    assert (np.sign(result.weights["price"]) == np.sign(TRUE_WEIGHTS[:, 1])).all()
    assert "never vary" in str(result.diagnostics)


@both
def test_a_duplicated_column(likelihood):
    weights = sound_fit(shops(likelihood).assign(size=lambda f: f["price"])).weights
    assert_allclose(weights["price"], weights["size"], atol=0.15)
    assert_allclose(weights["price"] + weights["size"], TRUE_WEIGHTS[:, 1], atol=0.8)


@both
def test_more_weights_than_rows(likelihood):
    frame = shops(likelihood, rows=3)
    frame[[f"noise{j}" for j in range(20)]] = np.random.default_rng(0).normal(size=(18, 20))
    result = sound_fit(frame, "weight-diffusion", tg.inference.EM(trees=8))
    assert error(result, frame) < frame["sales"].var()
    assert result.weights.filter(like="noise").abs().max(axis=None) < 3


def test_no_features():
    frame = shops()[["shop", "sales"]]
    intercepts = sound_fit(frame).weights["intercept"]
    assert_allclose(intercepts, frame.groupby("shop")["sales"].mean(), atol=0.3)


@both
def test_identical_tasks_keep_their_shared_weights(likelihood):
    frame = shops(likelihood)
    frame = frame.iloc[np.tile(range(40), 6)].assign(shop=frame["shop"].to_numpy())
    lines = tasks(frame, smooth=[])  # since the copies would pass for evidence of a curve
    result = tg.fit(lines)
    assert result.diagnostics.converged
    assert_allclose(result.weights, tg.fit(lines, "pooled").weights, atol=0.15)
    assert result.groups == []


@pytest.mark.parametrize("weights", [TRUE_WEIGHTS, TRUE_WEIGHTS[[0] * 6]], ids=["varied", "same"])
def test_a_target_with_no_noise(weights):
    frame, each = shops(), np.repeat(weights, 40, axis=0)
    frame["sales"] = each[:, 0] + (each[:, 1:] * frame[["price", "size"]]).sum(axis=1)
    result = sound_fit(frame)
    assert_allclose(result.weights, weights, atol=1e-4)
    assert "exactly" in str(result.diagnostics)


def test_one_row_in_every_task_gets_a_warning():
    with pytest.warns(tg.TaskgroveWarning, match="cannot be told apart"):
        sound_fit(shops(rows=1))


CHANGES = {
    "rows": lambda f: f.sample(frac=1, random_state=0),
    "huge": lambda f: f.assign(price=f["price"] * 1e9),
    "tiny": lambda f: f.assign(price=f["price"] * 1e-9),
    "vast": lambda f: f.assign(price=f["price"] * 1e200),
    "offset": lambda f: f.assign(price=f["price"] + 1e6),
}
RESHUFFLES = {
    "columns": lambda f: f[f.columns[::-1]],
    "sign": lambda f: f.assign(price=-f["price"]),
    "tasks": lambda f: f.assign(shop=f["shop"].map(dict(zip("abcdef", "zxvywu", strict=True)))),
}


def predictions(frame, *args, **options):
    return fit(frame, *args, **options).predict(frame.sort_index())


@both
@pytest.mark.parametrize("change", CHANGES)
def test_row_order_and_units_change_nothing(likelihood, change):
    frame = shops(likelihood)
    assert_allclose(predictions(CHANGES[change](frame)), predictions(frame), atol=1e-4)


@cache
def by_seeds(likelihood, change):
    frame = RESHUFFLES[change](shops(likelihood)) if change else shops(likelihood)
    return np.array([predictions(frame, seed=seed) for seed in range(12)])


@both
@pytest.mark.parametrize("change", RESHUFFLES)
@pytest.mark.slow
def test_column_and_task_order_change_no_more_than_the_seed(likelihood, change):
    frame = shops(likelihood)
    changed = RESHUFFLES[change](frame)
    assert_allclose(predictions(changed, "yu"), predictions(frame, "yu"), atol=2e-4)
    plain, moved = by_seeds(likelihood, None), by_seeds(likelihood, change)
    by_seed, by_change = (
        np.mean((plain[1:] - plain[:-1]) ** 2),
        np.mean((moved[1:] - plain[:-1]) ** 2),
    )
    assert 0 < np.sqrt(by_change) < 1.5 * np.sqrt(by_seed)


def test_the_targets_units_carry_through(fitted):
    frame = shops().assign(sales=lambda f: f["sales"] * 1e9 + 5e9)
    assert_allclose(
        fit(frame).predict_interval(frame), fitted.predict_interval(frame) * 1e9 + 5e9, atol=1e5
    )


def awkward_tables():
    gaussian, logistic = shops(), shops("logistic")
    return {
        "no noise": gaussian.assign(sales=2 * gaussian["price"] + 1),
        "separation": logistic.assign(sales=logistic["price"] > 0),
        "one class": logistic.assign(sales=logistic["sales"] * (logistic["shop"] > "b")),
        "a duplicate": gaussian.assign(size=gaussian["price"]),
        "a constant": logistic.assign(size=3.0),
        "identical tasks": gaussian.iloc[np.arange(240) % 40].assign(shop=gaussian["shop"].values),
    }


@pytest.mark.parametrize("case", awkward_tables())
@pytest.mark.parametrize(
    "pairing",
    [
        ("scale-diffusion", "em"),
        ("xue", "em"),
        ("matrix-stick-breaking", "em"),
        ("weight-diffusion", "laplace-em"),
        ("weight-diffusion", "hard-em"),
        ("scale-diffusion", "hard-em"),
    ],
    ids="-".join,
)
@pytest.mark.slow
def test_the_other_routines_on_awkward_tables(pairing, case):
    frame = awkward_tables()[case]
    result = fit(frame, *pairing)
    assert np.isfinite(result.predict_interval(frame)).all()
    assert error(result, frame) < 0.7 * frame["sales"].var()
