"""The variance components of every grouping, wherever they are shown."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import taskgrove as tg
from taskgrove import InputError

FORMULA = "y ~ x + z + (x | g) + (0 + z | g) + (x | h)"


def crossed(tasks=30, levels=25):
    """Each grouping's intercept and slope are correlated at x = 0, which is far from the mean."""
    rng = np.random.default_rng(0)
    g, h = np.divmod(np.arange(tasks * levels), levels)
    x, z = rng.normal([[4], [0]], 2, (2, len(g)))
    own = rng.multivariate_normal([0, 0, 0], [[9, -2, 0], [-2, 1, 0], [0, 0, 0.25]], tasks)
    other = rng.multivariate_normal([0, 0], [[4, 0.5], [0.5, 0.25]], levels)
    f = own[g, 0] + other[h, 0] + (own[g, 1] + other[h, 1]) * x + own[g, 2] * z
    frame = pd.DataFrame({"g": g, "h": h, "x": x, "z": z, "y": f + rng.normal(0, 0.3, len(g))})
    return frame, {"g": own, "h": other}


@cache
def fitted():
    return tg.fit(crossed()[0], "yu", formula=FORMULA)


def test_with_little_noise_they_are_those_of_the_true_effects():
    fit, (frame, truth) = fitted(), crossed()
    assert list(fit.components.index) == [
        *(("g", term) for term in ("intercept", "x", "z")),
        *(("h", term) for term in ("intercept", "x")),
    ]
    for name, effects in truth.items():
        found = fit.components.loc[name]
        assert_allclose(found["sd"], effects.std(0, ddof=1), rtol=0.1)
        ratios = (len(effects) - 1) / stats.chi2.ppf([0.95, 0.05], len(effects) - 1)
        assert_allclose(found[["lower", "upper"]], np.outer(found["sd"], ratios**0.5), rtol=0.05)
        correlation = np.corrcoef(effects.T)[0, 1]
        assert fit.correlations(name).loc["x", "intercept"] == pytest.approx(correlation, abs=0.2)
        at_the_mean = effects[:, :2] @ [1, frame["x"].mean()]
        assert fit.variation.loc[name, "sd"] == pytest.approx(at_the_mean.std(ddof=1), rel=0.08)
    assert list(fit.correlations()["z"]) == [0, 0, 1]
    levels = fit.levels("h")
    assert_allclose((levels["mean"] - truth["h"].ravel()) / levels["sd"], 0, atol=3)
    assert_allclose(levels["mean"], (truth["h"] - truth["h"].mean(0)).ravel(), atol=0.5)


def test_uncorrelated_terms_of_a_grouping_vary_as_at_the_average_row():
    frame = crossed()[0]
    fit = tg.fit(frame, "yu", formula="y ~ x + (x | g) + (x || h)")
    expected = np.linalg.norm(fit.components.loc["h", "sd"] * [1, frame["x"].mean()])
    assert fit.variation.loc["h", "sd"] == pytest.approx(expected)


def test_the_summary_lays_them_out_as_lme4_does():
    fit = fitted()
    lines = fit.summary().partition("Random effects:\n")[2].splitlines()[:7]
    rows = [line.split() for line in lines]
    names = [[cell for cell in row if cell[0].isalpha()] for row in rows]
    assert names == [
        ["Groups", "Name", "Std.Dev.", "Corr"],
        *(["g", "intercept"], ["x"], ["g", "z"], ["h", "intercept"], ["x"], ["Residual"]),
    ]
    assert float(rows[5][1]) == pytest.approx(fit.components.loc[("h", "x"), "sd"], rel=0.01)
    assert float(rows[5][2]) == pytest.approx(fit.correlations("h").iloc[0, 1], abs=0.01)
    assert "2.5%" in fit.summary(prob=0.95)


def test_a_saved_fit_and_arviz_have_them(tmp_path):
    fit = fitted()
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert_frame_equal(loaded.components, fit.components)
    assert_frame_equal(loaded.variation, fit.variation)
    posterior = fit.to_arviz(draws=400, prior=False, predictive=False)["posterior"]
    sds = posterior["components"].median(("chain", "draw")).to_series()
    assert list(sds.index) == ["intercept | g", "x | g", "z | g", "intercept | h", "x | h"]
    assert_allclose(sds, fit.components["sd"], rtol=0.1)
    drawn = posterior["correlations"].sel(term_pair="intercept & x | h").median()
    assert drawn == pytest.approx(fit.correlations("h").iloc[0, 1], abs=0.1)


def test_a_wider_probability_gives_wider_intervals():
    usual, wide = fitted().components, fitted().estimates(0.99, "components")
    assert (wide["lower"] < usual["lower"]).all()
    assert (wide["upper"] > usual["upper"]).all()


def test_an_unknown_grouping_gets_a_suggestion():
    with pytest.raises(InputError, match=r"no grouping 'G'.*'g'"):
        fitted().correlations("G")
    with pytest.raises(InputError, match="no bar"):
        tg.fit(crossed()[0], formula="y ~ x").correlations("g")
