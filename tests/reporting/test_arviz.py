"""ArviZ's own functions on what `to_arviz` returns, and the diagnostics of MCMC."""

import re
from dataclasses import replace

import arviz_plots
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import halfnorm, norm, pareto
from tables import SAMPLER, SHOPS, fit, shops, tasks

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning
from taskgrove._fit import exporting as _export


def in_other_units():
    return shops().assign(sales=lambda f: 100 + 30 * f["sales"], price=lambda f: f["price"] / 10)


@pytest.fixture(scope="module")
def fits():
    methods = {"nuts": SAMPLER, "em": "em", "hard-em": "hard-em"}
    return {name: fit(in_other_units(), method=method) for name, method in methods.items()}


@pytest.fixture(scope="module")
def exported(fits):
    return {name: result.to_arviz(log_likelihood=True) for name, result in fits.items()}


@pytest.mark.parametrize("method", ["nuts", "em"])
@pytest.mark.slow
def test_the_groups_of_rows_are_in_the_users_units(fits, exported, method):
    frame, draws = in_other_units(), exported[method]
    weights = draws["posterior"]["weights"].sel(task=frame["shop"].to_numpy(str)).values
    f = (weights * np.column_stack([np.ones(240), frame[["price", "size"]]])).sum(-1)
    noise = draws["posterior"]["noise"].values[..., None]
    assert np.mean(noise) == pytest.approx(15, rel=0.1)
    found = draws["log_likelihood"]["y"]
    assert (found.dtype, found.dims) == (np.float64, ("chain", "draw", "row"))
    assert_allclose(found, norm.logpdf(frame["sales"], f, noise))
    assert_allclose(draws["observed_data"]["y"], frame["sales"])
    assert list(draws["constant_data"]["row_task"].values) == list(frame["shop"])
    new = draws["posterior_predictive"]["y"].values
    assert np.std((new - f) / noise) == pytest.approx(1, abs=0.01)
    assert_allclose(
        fits[method].predict_interval(frame).mean(0),
        np.quantile(new, [0.05, 0.95], (0, 1)).mean(1),
        atol=0.45,  # of which 0.15 is by how much a quantile of 1,000 draws falls short
    )
    # HalfNormal(1), in sds of the target.
    assert draws["prior"]["noise"].mean() == pytest.approx(0.8 * frame["sales"].std(), rel=0.1)
    above = draws["prior_predictive"]["y"] > frame["sales"].mean()
    assert above.mean() == pytest.approx(0.5, abs=0.06)
    assert draws["prior_predictive"]["y"].quantile(0.75) > frame["sales"].max()


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_summary_loo_and_compare(exported):
    summary = arviz_stats.summary(exported["nuts"], round_to=4)
    assert np.isfinite(summary.astype(float)).all(axis=None)
    assert {"weights[a, price]", "correlation[price & size]", "scales[size]", "tree_height"} < set(
        summary.index
    )
    assert list(arviz_stats.summary(exported["em"]).index[:2]) == [
        "weights[a, intercept]",
        "weights[a, price]",
    ]
    pooled = fit(in_other_units(), "pooled").to_arviz(log_likelihood=True, prior=False)
    ranking = arviz_stats.compare({**exported, "pooled": pooled})
    assert ranking.index[-1] == "pooled"
    assert arviz_stats.loo(exported["em"]).elpd == pytest.approx(
        arviz_stats.loo(exported["nuts"]).elpd, abs=5
    )


OF_THE_POSTERIOR = {
    "var_names": ["effects", "task_sd", "noise"],
    "coords": {"feature": ["price"], "term": ["price"]},
}
PLOTS = {
    **dict.fromkeys(
        ["dist", "trace", "rank", "forest", "ess", "autocorr", "trace_dist"], OF_THE_POSTERIOR
    ),
    **dict.fromkeys(["prior_posterior", "psense_dist"], OF_THE_POSTERIOR),
    "pair": {"var_names": ["effects"]},
    **{name: {} for name in ("ppc_dist", "loo_pit")},
}
ARVIZ_WARNS = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Estimated shape")


@ARVIZ_WARNS
@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("method", ["nuts", "em"])
def test_the_plots(exported, method, plot):
    draw = getattr(arviz_plots, f"plot_{plot}")
    figure = draw(exported[method], backend="matplotlib", **PLOTS[plot])
    assert any(axes.has_data() for axes in figure.viz["figure"].item().axes)
    plt.close("all")


@ARVIZ_WARNS
@pytest.mark.parametrize("method", ["nuts", "em"])
def test_the_summaries(exported, method):
    draws = exported[method]
    for name in ("summary", "psense_summary"):
        table = getattr(arviz_stats, name)(draws, var_names=["effects", "task_sd", "noise"])
        assert {"effects[price]", "task_sd[price]", "noise"} < set(table.index)
        assert np.isfinite(table.iloc[:, :2].astype(float)).all(axis=None)
    for name in ("rhat", "ess", "mcse", "hdi", "eti"):
        assert np.isfinite(getattr(arviz_stats, name)(draws)["effects"]).all()
    assert set(draws["prior"].data_vars) >= {"effects", "between", "task_sd", "noise"}


@pytest.mark.parametrize("method", ["nuts", "em"])
def test_the_log_prior_is_each_fields_density(exported, method):
    posterior, found = exported[method]["posterior"], exported[method]["log_prior"]
    assert set(found.data_vars) == {"scale", "root_scale", "noise", "correlation", "tree_share"}
    assert_allclose(found["root_scale"], pareto(1, scale=2.5).logpdf(posterior["root_scale"]))
    unit = in_other_units()["sales"].std(ddof=0)
    assert_allclose(found["noise"], halfnorm.logpdf(posterior["noise"] / unit))
    a, b, c = np.moveaxis(posterior["correlation"].values, -1, 0)
    log_determinant = np.log(1 + 2 * a * b * c - a**2 - b**2 - c**2)
    assert np.corrcoef(log_determinant.ravel(), found["correlation"].values.ravel())[0, 1] > 0.99999


def test_the_diagnostics_are_arvizs(fits, exported):
    found, draws = fits["nuts"].diagnostics, exported["nuts"]
    summary = arviz_stats.summary(draws, round_to=6)
    assert found.converged
    assert found.r_hat == pytest.approx(summary["r_hat"].max(), abs=1e-5)
    assert found.ess == pytest.approx(summary["ess_bulk"].min(), abs=1e-3)
    assert found.divergences == draws["sample_stats"]["diverging"].sum()
    ks = arviz_stats.loo(draws, pointwise=True, reff=1.0).pareto_k
    assert found.pareto_k == pytest.approx(float(ks.max()))
    assert fits["em"].diagnostics.r_hat is None


@pytest.mark.mcmc
def test_each_trouble_has_a_warning_that_says_what_to_try():
    frame = shops()
    frame.loc[47, "price"] = 60
    with pytest.warns(TaskgroveWarning, match="MCMC did not converge"):
        found = fit(
            frame, "feda", tg.inference.NUTS(warmup=100, draws=50, target_accept=0.05)
        ).diagnostics
    assert not found.converged
    for pattern in ("diverged.*target_accept=0.905", "R-hat is.*draws=200", "ESS.*draws=200"):
        assert any(re.search(pattern, text) for text in found.warnings)
    found = fit(frame, method=replace(SAMPLER, draws=400)).diagnostics
    assert re.search("Pareto k.*positions 47.*in tasks 'b'.*held-out", str(found))


def test_the_large_groups_are_optional(fits, tmp_path, monkeypatch):
    result = fits["nuts"]
    assert "log_likelihood" not in result.to_arviz().children
    assert result.to_arviz(draws=100)["posterior"]["weights"].shape == (2, 50, 6, 3)
    monkeypatch.setattr(_export, "_MOST_PREDICTIVE", 1000)
    assert "posterior_predictive" not in result.to_arviz().children
    assert "posterior_predictive" in result.to_arviz(predictive=True).children
    with pytest.raises(InputError, match="made 1,000 draws"):
        result.to_arviz(draws=1001)

    result.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert set(loaded.to_arviz().children) == {"posterior", "prior", "log_prior", "sample_stats"}
    with pytest.raises(InputError, match="Pass them as data="):
        loaded.to_arviz(log_likelihood=True)
    draws = loaded.to_arviz(data=tasks(in_other_units()), log_likelihood=True)
    assert list(draws["prior"]["task"].values) == list(SHOPS)
    draws.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
