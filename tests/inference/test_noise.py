"""A noise level for each task."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import dense_regression, prior_covariance
from scipy.special import logsumexp
from scipy.stats import norm
from tables import BRIEF, fit, noisy_shops, shops, tasks

import taskgrove as tg
from taskgrove.models import LinearMultitask, Pooled, WeightDiffusion
from taskgrove.models._zoo.names import MODELS

YU = LinearMultitask(noise_spread=0.5)
TRUTH = np.repeat([0.5, 1.5], 3)


def test_the_noises_are_at_the_mode_of_the_dense_objective_and_give_the_dense_weights():
    data = tasks(noisy_shops())
    result, (X, task, y, *_) = tg.fit(data, YU), tg.prepare(data).values()
    found = result.diagnostics.hyperparameters
    step = np.outer(found["scales"], found["scales"]) * found["correlation"]
    prior = prior_covariance(np.eye(6), step, found["root_scale"] ** 2 * np.diag([10, 1, 1]))

    def dense(noises):
        # Rows divided by their noise have a noise of 1.
        sds = noises[task]
        evidence, mean, _ = dense_regression(prior, X / sds[:, None], task, y / sds, 1.0)
        offsets = np.log(noises / found["noise"]) / 0.5
        return evidence - np.log(sds).sum() - offsets @ offsets / 2, mean.reshape(6, 3)

    top, mean = dense(found["task_noise"])
    for step in 0.01 * np.vstack([np.eye(6), -np.eye(6)]):
        assert dense(found["task_noise"] * np.exp(step))[0] < top
    expected = data.y.mean() + data.y.std() * (X * mean[task]).sum(1)
    assert_allclose(result.predict(data), expected, atol=1e-9)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("pooled", "bickel")])
@pytest.mark.slow
def test_each_model_finds_the_noises(name):
    result = fit(noisy_shops(), MODELS[name](noise_spread=0.5), tg.inference.EM(trees=8))
    assert result.diagnostics.converged
    assert_allclose(result.noise, TRUTH, rtol=0.3)


@pytest.mark.filterwarnings("ignore:MCMC did not converge")
@pytest.mark.mcmc
def test_em_agrees_with_nuts():
    model = LinearMultitask(noise_spread=dist.HalfNormal(0.5))
    em, mcmc = fit(noisy_shops(), model), fit(noisy_shops(), model, BRIEF)
    assert_allclose(em.noise, mcmc.noise, rtol=0.05)
    assert ((em.weights - mcmc.weights).abs() < 0.4 * mcmc.weights_sd).all(axis=None)
    spreads = [each.diagnostics.hyperparameters["noise_spread"] for each in (em, mcmc)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.25)
    rows = shops(rows=2)
    assert_allclose(*(np.diff(each.predict_interval(rows)) for each in (em, mcmc)), rtol=0.06)

    draws = mcmc.to_arviz(log_likelihood=True, prior=False)
    noise, weights = (draws["posterior"][name].values for name in ("task_noise", "weights"))
    assert draws["posterior"]["task_noise"].dims == ("chain", "draw", "task")
    assert_allclose(noise.mean((0, 1)), mcmc.noise)
    frame, task = noisy_shops(), np.repeat(range(6), 40)
    f = (weights[:, :, task] * np.c_[np.ones(240), frame[["price", "size"]]]).sum(-1)
    assert_allclose(draws["log_likelihood"]["y"], norm.logpdf(frame["sales"], f, noise[..., task]))
    z = (draws["posterior_predictive"]["y"].values - f) / noise[..., task]
    assert_allclose(z.reshape(-1, 6, 40).std((0, 2)), 1, atol=0.03)


@pytest.mark.parametrize("spread", [0.0, 0.3, 0.8])
@pytest.mark.slow
def test_a_learned_spread_is_the_mode_by_quadrature(spread):
    rng = np.random.default_rng(0)
    task = np.repeat(range(150), 12)
    y = np.exp(spread * rng.standard_normal(150))[task] * rng.standard_normal(len(task))
    data = tg.Tasks.from_arrays(np.empty((len(y), 0)), y, task)
    model = Pooled(root_scale=1e-6, noise_spread=dist.HalfNormal(0.5))
    found = tg.fit(data, model).diagnostics.hyperparameters

    squares = np.bincount(task, tg.prepare(data)["y"] ** 2)[:, None, None]
    z, level = np.linspace(-6, 6, 161), found["noise"] * np.exp(np.linspace(-0.15, 0.15, 31))
    spreads, tops = np.exp(np.linspace(np.log(0.02), np.log(1.2), 60)), []
    for s in spreads:
        sds = level[:, None] * np.exp(s * z)
        rows = logsumexp(-squares / 2 / sds**2 - 12 * np.log(sds) - z**2 / 2, -1).sum(0)
        tops.append((rows + np.log(level * s) - level**2 / 2 - 2 * s**2).max())
    assert found["noise_spread"] == pytest.approx(spreads[np.argmax(tops)], abs=0.05)
    assert found["noise_spread"] == pytest.approx(spread, abs=0.1)


def test_bikeshares_intervals_are_right_by_night_and_by_day():
    train, test = tg.datasets.load("bikeshare").split(100)
    low, high = tg.fit(train, WeightDiffusion(noise_spread=0.3)).predict_interval(test).T
    inside, hour = (low < test.y) & (test.y < high), test.to_frame()["hr"]
    for first, last in ((0, 5), (10, 16)):
        assert 0.87 < inside[hour.between(first, last)].mean() < 0.93


def test_a_task_with_few_rows_leans_on_the_others_and_a_new_one_gets_more_room():
    frame = noisy_shops().drop(range(201, 240))
    result = fit(frame, YU)
    assert result.noise["a"] < result.noise["f"] < result.noise["e"]
    shared = result.diagnostics.hyperparameters["noise"] * frame["sales"].std(ddof=0)
    draws = shared * np.exp(0.5 * np.random.default_rng(0).standard_normal(100_000))
    new = result._record.posterior.noise[-1] * frame["sales"].std(ddof=0)
    assert new == pytest.approx(np.sqrt(np.mean(draws**2)), rel=0.01)


def test_a_task_without_noise_spoils_no_other():
    frame = shops()
    frame.loc[:39, "sales"] = 2 * frame["price"]
    result = fit(frame, YU)
    assert result.noise["a"] < 0.01
    assert_allclose(result.noise["b":], 0.5, rtol=0.3)


@pytest.mark.parametrize("before", [0.0, 0.5])
def test_a_loaded_fit_refits_exactly(before, tmp_path):
    fit(noisy_shops(), LinearMultitask(noise_spread=before)).save(tmp_path / "fit.nc")
    for after in (0.0, 0.2):
        found = tg.load(tmp_path / "fit.nc").refit(noise_spread=after)
        expected = fit(noisy_shops(), LinearMultitask(noise_spread=after))
        pd.testing.assert_series_equal(found.noise, expected.noise, rtol=2e-3)


def test_one_noise_is_doubted_only_where_it_is_wrong(fitted):
    assert fitted.noise.nunique() == 1
    (warning,) = fit(noisy_shops(), LinearMultitask(noise_spread=0)).diagnostics.warnings
    assert "The tasks differ in noise" in warning
    assert not fit(noisy_shops(), YU).diagnostics.warnings
    assert not any(fit(shops(seed=seed), "yu").diagnostics.warnings for seed in range(20))


def test_the_papers_routines_say_that_they_ignore_it():
    with pytest.warns(tg.TaskgroveWarning, match="ignore noise_spread"):
        fit(shops(), WeightDiffusion(noise_spread=0.3), tg.inference.HardEM(iterations=1))
