"""EM's draws of the hyperparameters, against their posterior on a grid and against formulas."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy.special import log_expit, logsumexp
from scipy.stats import gamma, multivariate_normal
from tables import fit, shops, tasks

import taskgrove as tg
from taskgrove.models import Independent, LinearMultitask


def posterior_of(result, **options):
    draws = result.to_arviz(draws=2000, chains=1, prior=False, predictive=False, **options)
    return draws["posterior"].dataset.isel(chain=0)


def assert_matches_grid(draws, logs, log_density):
    shares = np.exp(log_density - logsumexp(log_density))
    mean = shares @ logs
    sd = np.sqrt(shares @ (logs - mean) ** 2)
    assert np.log(draws).mean() == pytest.approx(mean, abs=0.25 * sd)
    assert np.log(draws).std() == pytest.approx(sd, rel=0.13)


@pytest.fixture(scope="module")
def clusters():
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(60), 6)
    return pd.DataFrame({"g": task, "f": rng.normal(0, 1.2, 60)[task], "e": rng.logistic(size=360)})


def test_a_gaussian_models_variance_components_follow_the_exact_posterior(clusters):
    frame = clusters.assign(y=40 * (clusters["f"] + clusters["e"]))
    model = Independent(spread=0, noise_spread=0)
    found = posterior_of(tg.fit(tg.Tasks.from_formula("y ~ 1 + (1 | g)", frame), model))
    unit = frame["y"].std(ddof=0)
    y = ((frame["y"] - frame["y"].mean()) / unit).to_numpy().reshape(60, 6)
    scales, noises = np.linspace(-1.6, 0.2, 40), np.linspace(-0.5, 0.1, 40)
    grid = np.array(
        [
            [
                multivariate_normal(cov=s**2 + n**2 * np.eye(6)).logpdf(y).sum()
                + np.log(s * n)
                - (s**2 + n**2) / 2
                for n in np.exp(noises)
            ]
            for s in np.exp(scales)
        ]
    )
    assert_matches_grid(found["task_sd"] / unit, scales, logsumexp(grid, 1))
    assert_matches_grid(found["noise"] / unit, noises, logsumexp(grid, 0))
    # Draws that were not paired would be uncorrelated.
    sizes = np.log(found["weights"].std("task")).squeeze()
    assert np.corrcoef(sizes, np.log(found["scale"]))[0, 1] > 0.3


def test_the_sites_follow_the_scale_where_the_target_is_binary(clusters):
    frame = clusters.assign(y=clusters["f"] + clusters["e"] > 0)
    found = posterior_of(
        tg.fit(tg.Tasks.from_formula("y ~ 1 + (1 | g)", frame), Independent(spread=0))
    )
    ups = frame["y"].to_numpy().reshape(60, 6).sum(1)[:, None]
    nodes, weights = hermegauss(60)
    logs = np.linspace(-1.5, 1.2, 80)
    each = [ups * log_expit(s * nodes) + (6 - ups) * log_expit(-s * nodes) for s in np.exp(logs)]
    grid = logsumexp(each, -1, b=weights).sum(1) + logs - np.exp(2 * logs) / 2
    assert_matches_grid(found["scale"], logs, grid)


def test_the_variance_components_are_in_the_tables_units():
    frame = shops().assign(clerk=np.arange(240) % 8)
    frame["sales"] = 50 * (frame["sales"] + np.sin(frame["clerk"]))
    frame["price"] = 1000 + frame["price"] / 10
    result = tg.fit(
        tg.Tasks.from_formula("sales ~ price + size + (price | shop) + (1 | clerk)", frame), "yu"
    )
    found = posterior_of(result).median("draw")
    assert_allclose(found["task_sd"], result.weights[["intercept", "price"]].std(), rtol=0.3)
    assert_allclose(found["grouping_sd"], result.levels("clerk")["mean"].std(), rtol=0.3)


def test_a_likelihoods_parameter_is_drawn_with_its_standard_error():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    y = rng.negative_binomial(2, 0.25, 600)
    frame = pd.DataFrame({"y": y, "g": np.arange(600) % 5})
    data = tg.Tasks.from_formula("y ~ 1 + (1 | g)", frame, likelihood="negative-binomial")
    found = np.log(posterior_of(tg.fit(data, "pooled"))["dispersion"])
    peer = sm.NegativeBinomial(y, np.ones(600)).fit(disp=0)
    assert found.mean() == pytest.approx(-np.log(peer.params[1]), abs=0.02)
    assert found.std() == pytest.approx(peer.bse[1] / peer.params[1], rel=0.1)


@pytest.mark.parametrize("name", ["scale-diffusion", "xue"])
@pytest.mark.slow
def test_the_other_routines_draw_theirs_about_their_mode(name):
    result = fit(shops(), name)
    found = posterior_of(result)
    assert found["noise"].median() == pytest.approx(result.noise.iloc[0], rel=0.03)
    assert 0.02 < np.log(found["noise"]).std() < 0.06  # 240 rows give 0.046
    assert np.log(found["scale"]).std() > 0.1


def test_a_fit_that_cannot_draw_them_says_so(tmp_path):
    data = tasks(shops("logistic"))
    tg.fit(data, LinearMultitask(scale=dist.Gamma(2.0, 2.0))).save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    without = loaded.to_arviz(prior=False)["posterior"]
    assert "scale" not in without
    assert "may need data=" in without.attrs["note"]
    assert "scale" in posterior_of(loaded, data=data)
    assert "scale" not in posterior_of(loaded, data=data, hyperparameters=False)


def test_the_prior_on_the_cut_points_is_taken_at_the_cut_points_that_were_drawn(clusters):
    frame = clusters.assign(y=np.digitize(clusters["f"] + clusters["e"], [-1.5, 0, 1.5]))
    data = tg.Tasks.from_formula("y ~ 1 + (1 | g)", frame, likelihood="ordinal")
    found = tg.fit(data, "yu").to_arviz(draws=40, prior=False, predictive=False)
    gaps = np.diff(found["posterior"]["cut_points"].to_numpy())
    expected = gamma(1.5, scale=1 / 0.75).logpdf(gaps).sum(-1)
    assert_allclose(found["log_prior"]["cut_spacing"], expected)
