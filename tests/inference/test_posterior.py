"""Tables, bands, predictions and draws agree with one another, and with one dense Gaussian."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.inference._predict import linear_predictors

TASKS, RATERS = 6, 5


@cache
def ratings():
    """So few tasks and raters that the doubt about their variances counts."""
    rng = np.random.default_rng(3)
    g, rater = rng.integers(TASKS, size=60), rng.integers(RATERS, size=60)
    x, z, noise = rng.normal(size=(3, 60))
    own = rng.normal(0, [0.6, 0.3], (TASKS, 2))
    y = own[g, 0] + (1 + own[g, 1]) * x + np.sin(2 * z) + rng.normal(0, 0.5, RATERS)[rater] + noise
    return pd.DataFrame({"g": g, "rater": rater, "x": x, "z": z, "y": y})


@cache
def fit_of(model):
    formula = "y ~ x + s(z) + (x | g) + (1 | rater)"
    return tg.fit(tg.Tasks.from_formula(formula, ratings()), model)


def dense_rows(design):
    """Each row's loadings on the root, on the step of each task and of a new one, on the shared
    block, and on a new rater's level."""
    shared = list(design.layout.shared)
    varying = np.delete(design.X, shared, 1)
    steps = np.eye(TASKS + 1)[design.task][:, :, None] * varying[:, None]
    levels = np.eye(RATERS + 1)[design.levels[:, 0]]
    return np.hstack(
        [varying, steps.reshape(len(design), -1), design.X[:, shared], design.basis, levels]
    )


def test_the_predictor_at_the_mode_is_that_of_one_dense_gaussian():
    record = record_of(fit_of("yu"))
    posterior, frame = record.posterior, ratings()
    model = posterior.joint.model
    root, step = (factor @ factor.T for factor in (model.root_factor, model.step_factor))
    prior = block_diag(
        root, *[step] * (TASKS + 1), np.diag(np.append(model.prior.sds, model.prior.sds[-1]) ** 2)
    )
    seen = dense_rows(record.read(frame))
    noise = posterior.hyperparameters["noise"]
    gain = prior @ seen.T @ np.linalg.inv(seen @ prior @ seen.T + noise**2 * np.eye(len(frame)))
    mean = gain @ (frame["y"] - record.scaling.target_centre) / record.scaling.target_unit
    covariance = prior - gain @ seen @ prior

    with pytest.warns(tg.TaskgroveWarning, match="not seen"):
        design = record.read(pd.concat([frame, frame.assign(g=99), frame.assign(rater=99)]))
    rows = dense_rows(design)
    found = posterior.predictor(design)
    assert_allclose(found.mean, rows @ mean, atol=1e-8)
    assert_allclose(found.means[:, 0], rows @ mean, atol=1e-8)
    assert_allclose(found.variance_at_mode, np.diag(rows @ covariance @ rows.T), rtol=1e-7)


@pytest.mark.parametrize("model", ["yu", "weight-diffusion"])
def test_the_draws_have_the_moments_of_the_predictor_and_of_the_tables(model):
    fit = fit_of(model)
    record = record_of(fit)
    design = record.read(ratings())
    draws = record.posterior.draw(design, np.random.default_rng(0), 64_000)
    unit = record.scaling.target_unit

    def assert_moments(drawn, mean, sd):
        assert_allclose((drawn.mean(0) - mean) / sd, 0, atol=0.02)
        assert_allclose(drawn.std(0), sd, rtol=0.015)

    f = record.posterior.predictor(design)
    assert (f.sd / np.sqrt(f.variance_at_mode)).max() > 1.05  # so the draws must have the response
    assert_moments(linear_predictors(draws, design), f.mean, f.sd)
    assert_allclose(fit.predict(ratings()), record.user_targets(f.mean, design))

    levels = fit.levels("rater")
    assert_moments(unit * draws["terms"][:, -RATERS:], levels["mean"], levels["sd"])
    slopes = fit.task_effects("x")
    weights = draws["weights"] @ record.scaling.user_loadings().T
    assert_moments(weights[..., list(fit.weights).index("x")], slopes["mean"], slopes["sd"])
    contrast = fit.contrast("x", 0, 1)
    gaps = weights[:, 0] - weights[:, 1]
    assert contrast["sd"] == pytest.approx(gaps[:, list(fit.weights).index("x")].std(), rel=0.06)


def test_a_curves_band_is_that_of_the_draws_in_the_average_task():
    fit = fit_of("yu")
    record = record_of(fit)
    band = fit.curve("z").iloc[::10]
    rng = np.random.default_rng(0)
    design = record.read(
        pd.DataFrame({"g": 0, "rater": 0, "x": ratings()["x"].mean(), "z": band["x"]})
    )
    draws = record.posterior.draw(design, rng, 64_000)
    by_task = draws["weights"] @ design.X.T
    f = by_task.mean(1) + draws["terms"][:, :-RATERS] @ design.basis.T
    assert_allclose(record.user_targets(f.mean(0), design), band["mean"], atol=0.01)

    # The tasks are a sample, whose spread the band takes at the mode.
    at_mode = record.posterior.joint.draw(rng, 64_000)["weights"] @ design.X.T
    sd = record.scaling.target_unit * np.sqrt(f.var(0) + at_mode.var(1, ddof=1).mean(0) / TASKS)
    on_terms = np.hstack([design.basis, np.zeros((len(band), RATERS))])
    estimate = record.population.estimate(design.X, on_terms)
    assert_allclose(record.scaling.target_unit * estimate.sd, sd, rtol=0.015)
    lower, upper = estimate.interval(0.9)
    assert_allclose(band["upper"] - band["lower"], record.scaling.target_unit * (upper - lower))
