"""Fits that would be wrong without a word, and the same fits done rightly, which must be quiet."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from tables import BRIEF, LIKELIHOODS, fit, shops, tasks

import taskgrove as tg
from taskgrove import TaskgroveWarning
from taskgrove.models import Independent, LinearMultitask, MatrixStickBreaking


def curved(likelihood, origin, bend=0.3):
    rng = np.random.default_rng(0)
    frame = shops(likelihood)
    year = rng.integers(2015, 2025, len(frame))
    f = bend * ((year - 2020) ** 2 - 8)
    binary = f > rng.logistic(size=len(f))
    y = binary if likelihood == "logistic" else f + rng.normal(size=len(f))
    return frame[["shop"]].assign(sales=y, year=year, square=(year - origin) ** 2)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_year_beside_its_square(likelihood):
    raw, centred = (fit(curved(likelihood, origin), "yu") for origin in (0, 2020))
    assert raw.effects.loc["square", "mean"] == pytest.approx(0.3, abs=0.07)
    assert raw.weights["square"].mean() == pytest.approx(centred.weights["square"].mean(), rel=0.03)


def test_the_papers_routine_says_that_it_shrinks_a_year_beside_its_square():
    with pytest.warns(TaskgroveWarning, match="Nearly collinear features: 'year', 'square'"):
        fit(curved("gaussian", origin=0), method="hard-em")


@pytest.mark.mcmc
@pytest.mark.filterwarnings("ignore:MCMC did not converge")
def test_a_year_beside_its_square_under_nuts():
    found = fit(curved("gaussian", origin=0), "pooled", BRIEF)
    assert found.effects.loc["square", "mean"] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    ("unit", "noise"), [(50, 25.0), (50, dist.LogNormal(np.log(25), 0.05)), (0.1, 0.05)]
)
def test_a_noise_in_the_tables_units(unit, noise):
    frame = shops().assign(sales=lambda rows: unit * rows["sales"])
    sd = frame["sales"].std(ddof=0)
    with pytest.warns(TaskgroveWarning, match=f"standardised units.*target's sd, {sd:.4g}"):
        fit(frame, LinearMultitask(noise=noise))
    advised = fit(frame, LinearMultitask(noise=0.5 * unit / sd))
    assert advised.noise.mean() == pytest.approx(0.5 * unit)


def test_a_scale_in_the_tables_units():
    with pytest.warns(TaskgroveWarning, match=r"\(scale\) at 25 or more.*standardised"):
        fit(shops(), Independent(scale=25.0, spread=0))
    fit(shops(), Independent(scale=dist.HalfNormal(25.0)))  # which is only weak


@pytest.mark.parametrize("scale", [0.01, dist.HalfNormal(0.003)])
def test_a_scale_that_the_data_overrule(scale):
    with pytest.warns(TaskgroveWarning, match=r"overruled.*'intercept'.*spread=0"):
        fit(shops(), LinearMultitask(scale=scale))


def test_no_spread_holds_the_scale():
    held = fit(shops(), LinearMultitask(scale=0.01, spread=0))
    np.testing.assert_allclose(held.diagnostics.hyperparameters["scales"], 0.01)


@pytest.mark.parametrize("model", [MatrixStickBreaking, tg.models.DirichletMixture])
@pytest.mark.slow
def test_too_few_atoms_are_not_blamed_on_noise(model):
    frame = shops()
    frame["sales"] += 10 * pd.factorize(frame["shop"])[0] ** 2
    with pytest.warns(TaskgroveWarning, match="2 clusters can hold.*components="):
        crowded = fit(frame, model(components=2))
    assert not any("noise_spread" in text for text in crowded.diagnostics.warnings)
    assert fit(shops(), model(components=3)).noise.mean() == pytest.approx(0.5, rel=0.15)


def test_a_doubt_of_the_table_stays_with_its_fit(tmp_path):
    frame = shops()
    frame.loc[0, "price"] = 123456
    with pytest.warns(TaskgroveWarning, match="123456"):
        data = tasks(frame)
    tg.fit(data, "pooled").save(tmp_path / "fit.nc")
    for each in (loaded := tg.load(tmp_path), loaded.refit()):
        assert any("'price' has 123456" in text for text in each.diagnostics.warnings)
