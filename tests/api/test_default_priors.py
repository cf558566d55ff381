"""The default priors never overrule the rows. The truth is what statsmodels finds."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from tables import fit, shops, tasks

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.models import LKJ, LinearMultitask
from taskgrove.models._zoo import usual_priors


def clusters(seed, count=24, rows=10):
    """A generator, and a frame whose tasks have the effects `u`."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(count), rows)
    year = np.tile(np.arange(2001, 2001 + rows), count)
    frame = pd.DataFrame({"g": g, "year": year, "arm": g % 2, "u": rng.normal(0, 0.4, count)[g]})
    return rng, frame.assign(x=rng.normal(size=len(g)))


def by_formula(formula, frame, **options):
    return tg.fit(tg.Tasks.from_formula(formula, frame, **options), "yu")


@pytest.mark.parametrize(
    ("ours", "theirs"), [("year:arm", "year:arm"), ("I(year^2)", "I((year - 2005) ** 2)")]
)
def test_a_product_of_uncentred_columns_is_what_least_squares_finds_within_tasks(ours, theirs):
    rng, frame = clusters(0)
    time = frame["year"] - 2005
    frame["y"] = frame["u"] + 0.3 * time * frame["arm"] + 0.1 * time**2 + rng.normal(size=240)
    row = by_formula("y ~ year * arm + I(year^2) + (1 | g)", frame).effects.loc[ours]
    peer = smf.ols("y ~ C(g) + year + year:arm + I((year - 2005) ** 2)", frame).fit()
    assert row["mean"] == pytest.approx(peer.params[theirs], abs=0.05 * peer.bse[theirs])
    assert row["sd"] == pytest.approx(peer.bse[theirs], rel=0.03)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_varying_square_is_the_mean_of_the_tasks_own(by_hand):
    rng, frame = clusters(1)
    bends = rng.normal(0.2, 0.05, 24)[frame["g"]]
    frame["y"] = frame["u"] + bends * (frame["year"] - 2005) ** 2 + rng.normal(0, 0.5, 240)
    if by_hand:
        table = frame.assign(square=frame["year"] ** 2)
        data = tg.Tasks.from_frame(table, "y", "g", features=["year", "square"], smooth=[])
    else:
        data = tg.Tasks.from_formula("y ~ year + I(year^2) + (year + I(year^2) | g)", frame)
    row = tg.fit(data, "yu").effects.iloc[-1]
    own = [np.polyfit(rows["year"] - 2005, rows["y"], 2)[0] for _, rows in frame.groupby("g")]
    error = np.std(own, ddof=1) / np.sqrt(24)
    assert row["mean"] == pytest.approx(np.mean(own), abs=0.1 * error)
    assert row["sd"] == pytest.approx(error, rel=0.1)


def test_a_skewed_dose_is_what_maximum_likelihood_finds():
    rng, frame = clusters(2, rows=20)
    frame["x"] = np.exp(2 * frame["x"])
    frame["y"] = 1 * (rng.random(480) < expit(1.5 * frame["x"] - 2))
    row = by_formula("y ~ x + (1 | g)", frame).effects.loc["x"]
    with np.errstate(over="ignore"):
        peer = smf.logit("y ~ x", frame).fit(disp=False)
    assert row["mean"] == pytest.approx(peer.params["x"], abs=0.5 * peer.bse["x"])
    assert row["sd"] == pytest.approx(peer.bse["x"], rel=0.2)


def test_a_rare_level_of_one_class_gets_a_small_probability_and_a_finite_effect():
    rng, frame = clusters(3, rows=20)
    frame["x"] = 1.0 * (frame.index < 8)
    frame["y"] = (1 - frame["x"]) * (rng.random(480) < 0.5)
    result = by_formula("y ~ x + (1 | g)", frame)
    assert -20 < result.effects.loc["x", "mean"] < -2
    assert result.predict(frame[:1])[0] < 0.1


def test_successes_in_billions_of_trials_are_what_a_poisson_regression_finds():
    rng, frame = clusters(4)
    frame["n"] = 3 * 10**9
    frame["y"] = rng.binomial(frame["n"], expit(0.5 * frame["x"] + frame["u"] - 19))
    row = by_formula("y ~ x + (1 | g)", frame, trials="n").effects.loc["x"]
    peer = smf.poisson("y ~ x + C(g)", frame).fit(disp=False)
    assert row["mean"] == pytest.approx(peer.params["x"], abs=0.2 * peer.bse["x"])


def test_a_noise_far_below_the_tasks_differences_is_found():
    rng, frame = clusters(5)
    frame["y"] = 0.01 * frame["x"] + 3000 * frame["u"] + rng.normal(0, 0.01, 240)
    result = by_formula("y ~ x + (1 | g)", frame)
    peer = smf.ols("y ~ x + C(g)", frame).fit()
    assert result.noise.iloc[0] == pytest.approx(np.sqrt(peer.scale), rel=0.02)
    assert result.effects.loc["x", "mean"] == pytest.approx(peer.params["x"], rel=0.01)


@pytest.mark.parametrize("count", [25, 100])
@pytest.mark.slow
def test_strong_correlations_are_kept_and_their_prior_is_shown(count):
    rng = np.random.default_rng(6)
    weights = rng.multivariate_normal(np.ones(3), 0.9 + 0.1 * np.eye(3), count)
    g, X = np.repeat(np.arange(count), 10), rng.normal(size=(10 * count, 2))
    y = weights[g, 0] + (weights[g, 1:] * X).sum(1) + rng.normal(size=len(g))
    result = tg.fit(tg.Tasks.from_arrays(X, y, g), "yu")
    found = result.diagnostics.hyperparameters["correlation"]
    pairs = np.triu_indices(3, 1)
    assert found[pairs].mean() == pytest.approx(np.corrcoef(weights.T)[pairs].mean(), abs=0.15)
    assert "(correlation): LKJ(4), which is likely from -0.52 to 0.52" in result.summary()


def test_the_priors_tighten_only_for_many_weights_beside_few_tasks(fitted):
    assert record_of(fitted).fitted_priors.root_scale.scale == 2.5
    wide = usual_priors(LinearMultitask(), 50, 8)
    assert (wide["root_scale"].family, wide["correlation"]) == ("HalfNormal", LKJ(751))
    assert usual_priors(LinearMultitask(), 6, 200)["correlation"] == LKJ(7)


def test_features_that_give_each_other_exactly_are_named():
    frame = shops().assign(total=lambda f: f["price"] + f["size"])
    with pytest.warns(tg.TaskgroveWarning, match="'price', 'size', 'total' are collinear"):
        found = tg.fit(tasks(frame, varying=[]), "yu")
    plain = tg.fit(tasks(shops(), varying=[]), "yu")
    assert_allclose(found.predict(frame), plain.predict(frame), atol=2e-3)


@pytest.mark.parametrize(
    ("likelihood", "prior", "reason"),
    [
        ("gaussian", {"df": 3.0}, "the likelihood 'gaussian' has no such parameter"),
        ("logistic", {"noise": 0.5}, "the likelihood 'logistic' has no such parameter"),
        ("gaussian", {"curve_scale": 1.0}, "the table has no curves"),
    ],
)
def test_a_prior_that_does_nothing_says_so(likelihood, prior, reason):
    with pytest.warns(tg.TaskgroveWarning, match=rf"\({min(prior)}\) does nothing here: {reason}"):
        fit(shops(likelihood), LinearMultitask(**prior))
