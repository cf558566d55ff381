"""ArviZ's own functions on what `to_arviz` returns, and the diagnostics of MCMC."""

import re
from dataclasses import replace

import arviz_plots
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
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
    noise = (
        draws["posterior"]["noise"].values[..., None]
        if method == "nuts"
        else fits[method].noise["a"]
    )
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
        atol=0.3,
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
    pooled = fit(in_other_units(), "pooled").to_arviz(log_likelihood=True)
    ranking = arviz_stats.compare({**exported, "pooled": pooled})
    assert ranking.index[-1] == "pooled"
    assert arviz_stats.loo(exported["em"]).elpd == pytest.approx(
        arviz_stats.loo(exported["nuts"]).elpd, abs=5
    )


@pytest.mark.parametrize("plot", ["trace", "rank", "forest", "ppc_dist"])
@pytest.mark.parametrize("method", ["nuts", "em"])
def test_the_plots(fits, exported, method, plot):
    draws = fits["em"].to_arviz(chains=4) if (method, plot) == ("em", "rank") else exported[method]
    options = {} if plot == "ppc_dist" else {"coords": {"task": ["a"]}}
    figure = getattr(arviz_plots, f"plot_{plot}")(draws, backend="matplotlib", **options)
    assert any(axes.has_data() for axes in figure.viz["figure"].item().axes)
    plt.close("all")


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
    assert set(loaded.to_arviz().children) == {"posterior", "prior", "sample_stats"}
    with pytest.raises(InputError, match="Pass them as data="):
        loaded.to_arviz(log_likelihood=True)
    draws = loaded.to_arviz(data=tasks(in_other_units()), log_likelihood=True)
    assert list(draws["prior"]["task"].values) == list(SHOPS)
    draws.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
