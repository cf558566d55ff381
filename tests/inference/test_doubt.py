"""The doubt about the variances, against exact analyses of balanced tables, and quadrature."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess
from tables import shops, tasks_under

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.models._trees import held_by_both_chains, with_twins_together


def six_clusters(seed):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(6), 20)
    y = 2 * rng.normal(size=6)[g] + rng.normal(size=120)
    return pd.DataFrame({"g": g, "arm": g % 2, "rater": np.arange(120) % 20, "y": y})


def by_formula(formula, frame, model="yu", **options):
    return tg.fit(tg.Tasks.from_formula(formula, frame, **options), model)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("bars", "model"),
    [("(1 | g)", "yu"), ("(1 | g)", "weight-diffusion"), ("(1 | rater) + (1 | g)", "yu")],
)
def test_an_effect_between_six_clusters_has_the_exact_t_interval(seed, bars, model):
    frame = six_clusters(seed)
    row = by_formula(f"y ~ arm + {bars}", frame, model).effects.loc["arm"]
    means = frame.groupby("g")["y"].mean()
    lower, upper = stats.ttest_ind(means[1::2], means[::2]).confidence_interval(0.9)
    assert row["upper"] - row["lower"] == pytest.approx(upper - lower, rel=0.17)
    assert stats.t.ppf(0.95, 8) < (row["upper"] - row["mean"]) / row["sd"] < stats.t.ppf(0.95, 3.5)


def test_a_new_cluster_has_the_exact_t_interval():
    frame = six_clusters(0)
    with pytest.warns(tg.TaskgroveWarning, match="not seen"):
        lower, upper = by_formula("y ~ 1 + (1 | g)", frame).predict_interval(frame.assign(g=9))[0]
    between = frame.groupby("g")["y"].mean().var()
    variance = between * 7 / 6 + 0.95 * frame.groupby("g")["y"].var().mean()
    freedom = 5 * (variance / (between * 7 / 6)) ** 2
    assert (upper - lower) / 2 == pytest.approx(
        stats.t.ppf(0.95, freedom) * variance**0.5, rel=0.06
    )


def test_the_tables_and_the_draws_agree():
    frame = six_clusters(1).assign(year=lambda f: 2000 + f["rater"] + f["g"])
    result = by_formula("y ~ year + arm + (1 | g)", frame, "weight-diffusion")
    effects, tasks = result.effects, result.variation.loc["g"]
    assert effects.loc["intercept", "between"] == pytest.approx(tasks["sd"])
    drawn = result.to_arviz(draws=8000, prior=False, predictive=False)["posterior"]
    ends = np.quantile(drawn["effects"][0], [0.05, 0.95], 0).T
    assert_allclose((ends - effects[["lower", "upper"]]).div(effects["sd"], axis=0), 0, atol=0.15)
    assert_allclose(
        np.quantile(drawn["between"], [0.05, 0.95]), tasks[["lower", "upper"]], rtol=0.06
    )


def test_the_joint_draws_hold_the_doubt_about_the_cut_points():
    record = record_of(tg.fit(tasks_under("ordinal", shops("ordinal")), "yu"))
    sds = np.sqrt(record.posterior.task_covariances().diagonal(0, 1, 2))
    assert_allclose(record.draws["weights"].std(0), sds, rtol=0.06)
    assert record.draws["cut_points"].std(0).min() > 0.02


def by_quadrature(y, x, start):
    """Maximum likelihood for ratings in tasks of equal size: the estimates, and their errors.

    They are of the slope, the tasks' sd, the first cut point, and the gaps to any others."""
    nodes, weights = hermegauss(50)

    def loss(values):
        cuts = np.r_[-1e3, np.cumsum(values[2:]), 1e3]
        f = values[0] * x[..., None] + values[1] * nodes
        chances = special.expit(cuts[y + 1, None] - f) - special.expit(cuts[y, None] - f)
        return -special.logsumexp(np.log(chances + 1e-300).sum(1), 1, b=weights).sum()

    best = optimize.minimize(loss, start, method="L-BFGS-B").x
    return best, np.sqrt(np.linalg.inv(approx_hess(best, loss)).diagonal())


def weak_tasks(cuts, count=500):
    rng = np.random.default_rng(7)
    x = rng.normal(size=(count, 3))
    y = np.digitize(x + rng.normal(0, 3.5, (count, 1)) + rng.logistic(size=x.shape), cuts)
    frame = pd.DataFrame({"g": np.repeat(np.arange(count), 3), "x": x.ravel(), "y": y.ravel()})
    return y, x, frame


@pytest.mark.parametrize(("likelihood", "gaps"), [("logistic", [2.5]), ("ordinal", [2.5, 1.5])])
def test_tasks_of_three_discrete_rows_agree_with_quadrature(likelihood, gaps):
    y, x, frame = weak_tasks(np.cumsum(gaps))
    result = by_formula("y ~ x + (1 | g)", frame, "weight-diffusion", likelihood=likelihood)
    (slope, sd, cut, *_), errors = by_quadrature(y, x, [1, 3.5, *gaps])
    effects = result.effects
    assert effects.loc["x", "mean"] == pytest.approx(slope, abs=0.2 * errors[0])
    assert effects.loc["x", "sd"] == pytest.approx(errors[0], rel=0.12)
    assert effects.loc["intercept", "between"] == pytest.approx(sd, abs=0.25 * errors[1])
    if likelihood == "logistic":
        assert effects.loc["intercept", "mean"] == pytest.approx(-cut, abs=0.25 * errors[2])
        assert effects.loc["intercept", "sd"] == pytest.approx(errors[2], rel=0.12)
    assert result.groups == []
    assert "no tree was learned" in " ".join(result.diagnostics.warnings)


def test_with_many_weak_tasks_the_priors_spread_leaves_the_intercepts_error():
    """One weight's offset only repeats the common scale, which 3,000 tasks fix."""
    frame = weak_tasks([2.5], 3000)[2]
    models = [tg.models.LinearMultitask(scale=dist.HalfNormal(10), spread=x) for x in (0, 0.1, 2.5)]
    without, *others = (by_formula("y ~ x + (1 | g)", frame, x).effects["sd"] for x in models)
    assert_allclose(others, [without, without], rtol=0.02)


@pytest.mark.slow
def test_a_varying_slope_on_few_binary_rows_agrees_with_quadrature():
    rng = np.random.default_rng(8)
    time = np.linspace(-1, 1, 6)
    own = rng.normal([-1.5, 0.5], [3, 1.5], (400, 2))
    y = rng.logistic(size=(400, 6)) < own[:, :1] + own[:, 1:] * time
    frame = pd.DataFrame(
        {"g": np.repeat(range(400), 6), "x": np.tile(time, 400), "y": 1 * y.ravel()}
    )
    model = tg.models.LinearMultitask(correlation=None)
    effects = by_formula("y ~ x + (x | g)", frame, model).effects
    patterns, counts = np.unique(2 * y - 1, axis=0, return_counts=True)
    nodes, weights = hermegauss(30)

    def loss(values):
        level, slope = np.meshgrid(*(values[:2, None] + values[2:, None] * nodes))
        f = level.ravel() + slope.ravel() * time[:, None]
        logs = special.log_expit(patterns[..., None] * f).sum(1)
        return -counts @ special.logsumexp(logs, 1, b=np.outer(weights, weights).ravel())

    best = optimize.minimize(loss, [-1.5, 0.5, 3, 1.5]).x
    errors = np.sqrt(np.linalg.inv(approx_hess(best, loss)).diagonal())
    assert_allclose(
        (effects[["mean", "between"]].to_numpy().T.ravel() - best) / errors, 0, atol=0.4
    )


def test_weak_tasks_on_dask_are_refused_by_name():
    import dask.dataframe as dd

    frame = dd.from_pandas(weak_tasks([2.5], 60)[2], 2)
    with pytest.raises(tg.InputError, match="so few discrete rows without bias needs the rows"):
        tg.fit(tg.Tasks.from_dask(frame, "y", "g", varying=[]), "yu")


def test_twins_are_never_parted():
    kinds = np.array([0, 0, 0, 1, 1, 2, 3, 4])
    found = with_twins_together([np.array([0, 1, 3, 5]), np.array([2, 4, 6, 7])], kinds)
    assert [list(each) for each in found] == [[0, 1, 2, 5], [6, 7]]


def test_a_group_that_one_chain_lacks_is_not_named():
    first, second = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 0, 1, 2, 3])
    labels = np.repeat(np.column_stack([first, second]), 5, axis=1)
    found = held_by_both_chains([np.arange(3), np.arange(3, 6)], labels)
    assert [list(each) for each in found] == [[0, 1, 2]]
