"""Curves beside known truths: their knots, their axes, and what they say beyond their rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from tables import TARGETS, TRIALS

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.datasets._tasks import table_of

DOSES = np.array([0, 0.01, 0.1, 1, 10, 100, 1000, 10000])


def uniform(rng, count):
    return rng.uniform(0, 10, count)


def table(truth, draw=uniform, likelihood="gaussian", tasks=20, rows=60, seed=0):
    """The tasks' levels, and the part of z, average to zero."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(tasks), rows)
    x, z, levels = draw(rng, len(g)), rng.normal(size=len(g)), rng.normal(0, 0.5, tasks)
    f = truth(x) + 0.5 * (z - z.mean()) + (levels - levels.mean())[g]
    return pd.DataFrame({"g": g, "x": x, "z": z, "n": TRIALS, "y": TARGETS[likelihood](f, rng)})


def read(frame, formula="y ~ s(x) + z + (1 | g)", likelihood="gaussian"):
    trials = "n" if likelihood in ("binomial", "beta-binomial") else None
    return tg.Tasks.from_formula(formula, frame, likelihood=likelihood, trials=trials)


def spline_of(data):
    return table_of(data).scaling.smooths[0].spline


def cover(fit, truth):
    curve = fit.curve("x")
    return truth(curve["x"]).between(curve["lower"], curve["upper"]).mean()


@pytest.mark.parametrize(
    "truth",
    [
        lambda x: np.sin(4 * x),
        lambda x: np.sin(12 * x),
        lambda x: (x - 5) ** 2 + 0.4 * np.sin(6 * x),
        lambda x: 2 * np.exp(-20 * (x - 3) ** 2),
    ],
    ids=["waves", "quick waves", "ripples on a bowl", "a narrow peak"],
)
def test_a_curve_gets_the_knots_that_it_needs(truth):
    fit = tg.fit(read(table(truth)), "yu")
    assert cover(fit, truth) > 0.75
    assert fit.noise.mean() == pytest.approx(0.5, rel=0.07)


@pytest.mark.parametrize("likelihood", TARGETS)
def test_any_likelihood_gets_more_knots_for_waves_and_none_for_a_gentle_bend(likelihood):
    def knots(truth, seed):
        frame = table(truth, likelihood=likelihood, seed=seed)
        return len(spline_of(read(frame, likelihood=likelihood)).knots)

    assert all(knots(lambda x: 1.5 * np.sin(4 * x), seed) >= 20 for seed in range(2))
    assert [knots(lambda x: np.sin(x / 2), seed) for seed in range(6)] == [10] * 6


def test_waves_are_seen_behind_varying_slopes_and_a_grouping():
    frame = table(lambda x: 0.3 * np.sin(4 * x))
    rng = np.random.default_rng(1)
    frame["item"] = rng.integers(30, size=len(frame))
    frame["y"] += rng.normal(0, 3, 20)[frame["g"]] * frame["x"]
    frame["y"] += rng.normal(0, 5, 30)[frame["item"]]
    assert len(spline_of(read(frame, "y ~ s(x) + z + (x | g) + (1 | item)")).knots) >= 20


def test_waves_are_seen_in_a_feature_that_is_constant_within_tasks():
    def draw(rng, count):
        return uniform(rng, count // 4).repeat(4)

    waves, line = (
        table(f, draw, tasks=300, rows=4) for f in (lambda x: np.sin(4 * x), np.negative)
    )
    assert len(spline_of(read(waves)).knots) >= 20
    assert len(spline_of(read(line)).knots) == 10


def test_wild_rows_earn_no_knots():
    frame = table(np.sin, lambda rng, count: rng.normal(size=count))
    frame.loc[frame["x"].nlargest(12).index[::3], "y"] += 8
    assert len(spline_of(read(frame)).knots) == 10


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng, count: rng.choice(DOSES, count), lambda x: 3 * x / (1 + x)),
        (lambda rng, count: -rng.choice(DOSES, count), lambda x: np.sin(np.log10(1e-3 - x))),
        (lambda rng, count: 10 ** rng.uniform(-5, 5, count), lambda x: np.log10(x) / 2),
        (lambda rng, count: rng.standard_cauchy(count) ** 3, np.arctan),
        (lambda rng, count: rng.choice(DOSES, count), lambda x: x / 2000),
    ],
    ids=["doses with a zero", "negative", "ten decades", "both signs", "a line after all"],
)
@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")  # of outlying values
def test_a_feature_over_many_decades_is_followed_in_all_of_them(draw, truth):
    frame = table(truth, draw)
    fit = tg.fit(read(frame), "yu")
    errors = [
        fit.predict(frame.assign(x=x)).mean() - truth(x)
        for x in np.quantile(frame["x"], np.linspace(0.05, 0.95, 9), method="nearest")
    ]
    assert np.abs(errors).max() < 0.2


@pytest.mark.parametrize(
    "draw", [uniform, lambda rng, count: rng.choice(DOSES, count)], ids=["plain", "in logs"]
)
def test_to_shift_rescale_or_negate_a_feature_changes_no_prediction(draw):
    frame = table(lambda x: np.sin(12 * np.log1p(x)), draw)
    new = frame.head(5).assign(x=frame["x"].max() * np.array([0, 1e-4, 0.3, 1, 1.4]))
    first = tg.fit(read(frame), "yu")
    second = tg.fit(read(frame.assign(x=40 - 3 * frame["x"])), "yu")
    found = second.predict_interval(new.assign(x=40 - 3 * new["x"]))
    assert_allclose(found, first.predict_interval(new), atol=2e-3)


@pytest.mark.parametrize(
    "truth",
    [lambda x: 5 - 5 * np.exp(-x), np.sqrt, np.sin, lambda x: np.sin(4 * x)],
    ids=["a plateau", "a root", "a wave", "many waves"],
)
def test_beyond_the_rows_an_interval_widens_and_holds_the_truth(truth):
    frame = table(truth)
    fit = tg.fit(read(frame), "yu")
    x = np.array([10.0, 11, 12.5, 15])
    ends = [fit.predict_interval(frame.assign(x=each, z=0.0)).mean(0) for each in x]
    lower, upper = np.transpose(ends)
    assert ((lower < truth(x)) & (truth(x) < upper)).all()
    assert (np.diff(upper - lower) > 0).all()
    assert upper[-1] - lower[-1] < 20 * np.ptp(truth(frame["x"]))


def test_the_doubt_beyond_the_rows_is_the_priors_error_about_the_mean():
    spline = spline_of(read(table(np.sin)))
    _, memory, wander = spline.beyond
    rng = np.random.default_rng(0)
    end, distance, steps, draws = spline.knots[-1], 2.0, 200, 20_000
    before, at_end, beyond = spline.basis(end + np.array([-1e-6, 0, distance]))
    coefficients = rng.normal(size=(spline.width - 1, draws))
    values, slopes = at_end[:-1] @ coefficients, (at_end - before)[:-1] @ coefficients / 1e-6
    step = distance / steps
    for _ in range(steps):
        slopes += -slopes * step / memory + wander * rng.normal(0, step**0.5, draws)
        values += step * slopes
    assert beyond[-1] == pytest.approx(np.std(values - beyond[:-1] @ coefficients), rel=0.03)


def test_a_line_is_carried_on_as_a_line():
    frame = table(lambda x: x)
    new = frame.head(1).assign(x=15.0)
    curved, straight = (
        tg.fit(read(frame, f"y ~ {term} + z + (1 | g)"), "yu") for term in ("s(x)", "x")
    )
    assert_allclose(curved.predict_interval(new), straight.predict_interval(new), atol=0.25)


@pytest.mark.parametrize(
    ("terms", "feature", "undone"),
    [
        ("s(x) + arm + x:arm", "x", np.positive),
        ("s(x) + I(x^2) + x:z", "x", np.positive),
        ("s(x) + poly(x, 2):arm + I(sqrt(x + z^2))", "x", np.positive),
        ("s(x) + s(I(x * z))", "x", np.positive),
        ("s(log(x)) + x:arm", "log(x)", np.exp),
    ],
)
@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")  # of collinear columns
def test_a_curve_is_the_mean_of_the_fits_own_predictions(terms, feature, undone, tmp_path):
    frame = table(np.sin, lambda rng, count: rng.uniform(1, 6, count), rows=20)
    frame["z"] += 2
    frame["arm"] = np.random.default_rng(1).choice(list("aabc"), len(frame))
    frame["y"] += frame["x"] * ((frame["arm"] == "b") + frame["z"]) + np.sin(
        frame["x"] * frame["z"]
    )
    tg.fit(read(frame, f"y ~ {terms} + (1 | g)"), "yu").save(tmp_path / "fit.nc")
    fit = tg.load(tmp_path / "fit.nc")
    curve = fit.curve(feature).iloc[::25]
    own = [fit.predict(frame.assign(x=x)).mean() for x in undone(curve["x"])]
    assert_allclose(curve["mean"], own, atol=1e-4)


def test_a_saved_curve_in_logs_predicts_as_before(tmp_path):
    frame = table(np.log1p, lambda rng, count: rng.choice(DOSES, count))
    fit = tg.fit(read(frame), "yu")
    assert record_of(fit).scaling.smooths[0].spline.axis.is_in_logs
    assert (fit.curve("x")["x"] < 1).mean() > 0.25  # the small doses are shown too
    fit.save(tmp_path / "fit.nc")
    new = frame.head(3).assign(x=[0.0, 3.0, 30000.0])
    assert_allclose(tg.load(tmp_path / "fit.nc").predict_interval(new), fit.predict_interval(new))


def test_the_doubt_beyond_the_rows_widens_a_counts_interval_and_leaves_its_mean():
    frame = table(lambda x: 2 - 2 * np.exp(-x), likelihood="poisson")
    fit = tg.fit(read(frame, likelihood="poisson"), "yu")
    new = frame.head(2).assign(x=[10.0, 20.0], z=0.0)
    near, far = fit.predict(new)
    assert near / 2 < far < 5 * near
    assert fit.predict_interval(new)[1, 1] > 10 * near


def test_a_band_allows_for_the_tasks_being_a_sample():
    """With a line in truth and the same x in every task, the tasks' own lines give Student's t."""
    frame = table(np.positive, lambda rng, count: np.resize(np.arange(10.0), count), rows=10)
    frame["y"] += np.random.default_rng(1).normal(size=20)[frame["g"]] * frame["x"]
    frame["y"] -= 0.5 * frame["z"]
    last = tg.fit(read(frame, "y ~ s(x) + (x | g)"), "yu").curve("x").iloc[-1]
    ends = [np.polyval(np.polyfit(own["x"], own["y"], 1), 9) for _, own in frame.groupby("g")]
    exact = stats.t.interval(0.9, 19, np.mean(ends), stats.sem(ends))
    assert_allclose(last[["lower", "upper"]], exact, atol=0.1 * np.ptp(exact))


def test_values_that_differ_by_rounding_are_not_taken_for_many_decades():
    frame = table(np.positive, lambda rng, count: rng.choice([0, 0.1 + 0.2, 0.3, 0.6, 0.9], count))
    assert not spline_of(read(frame.assign(x=frame["x"] - 0.3))).axis.is_in_logs
