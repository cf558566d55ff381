"""One suite, over every valid pairing of model and method."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import importance_check
from pandas.testing import assert_frame_equal
from tables import BRIEF, SHOPS, TRUE_WEIGHTS, few_rows, fit, shops, tasks

import taskgrove as tg
from taskgrove.inference._base.methods import METHODS
from taskgrove.models import LKJ
from taskgrove.models._zoo import traits_of
from taskgrove.models._zoo.names import MODELS

PAIRINGS = [(name, "em") for name in MODELS]
PAIRINGS += [(name, "nuts") for name in MODELS if name != "bickel"]
PAIRINGS += [("weight-diffusion", m) for m in ("laplace-em", "hard-em")]
PAIRINGS += [("scale-diffusion", "hard-em")]
GROUPS = {"posterior", "prior", "posterior_predictive", "prior_predictive", "observed_data"}
GROUPS |= {"sample_stats", "log_likelihood", "constant_data"}
# Each run of NUTS is compiled anew, so each model is sampled under one likelihood.
SAMPLED_AS_BINARY = ("scale-diffusion", "yu", "matrix-stick-breaking", "feda")


def cases():
    for name, method in PAIRINGS:
        if method == "nuts":
            yield name, method, "logistic" if name in SAMPLED_AS_BINARY else "gaussian"
        else:
            yield name, method, "gaussian"
            yield pytest.param(name, method, "logistic", marks=pytest.mark.slow)


@pytest.mark.filterwarnings("ignore:MCMC did not converge")
@pytest.mark.filterwarnings("ignore:Tasks not seen")
@pytest.mark.parametrize(("name", "method", "likelihood"), list(cases()))
def test_fits_predicts_saves_converts_and_repeats(name, method, likelihood, tmp_path):
    sampled = method == "nuts"
    frame = few_rows(likelihood) if sampled else shops(likelihood)
    model = MODELS[name]()
    if sampled and getattr(model, "root_scale", 1) is None:  # too wide for importance sampling
        model = replace(model, root_scale=dist.HalfNormal(1.0), correlation=LKJ(4))
    result = fit(frame, model, BRIEF if sampled else method, seed=3)
    assert f"{name} by {method}" in repr(result)
    assert list(result.weights.index) == list(SHOPS)
    assert list(result.weights) == ["intercept", "price", "size"]
    assert (result.tree is not None) == name.endswith("diffusion")
    assert_array_equal(np.diag(result.similarity), 1)
    if sampled:
        importance_check(result, tasks(frame))
    else:
        assert result.diagnostics.converged
    if name == "pooled":
        assert_allclose(result.weights.std(), 0, atol=1e-12)
    elif not sampled and name != "bickel" and (name, method) != PAIRINGS[-1]:  # which over-shrinks
        assert (np.abs(result.weights - TRUE_WEIGHTS) < 3.5 * result.weights_sd).all(axis=None)

    rows = shops(likelihood, rows=3, seed=1).replace("f", "unseen")
    predicted, interval = result.predict(rows), result.predict_interval(rows)
    assert type(predicted) is np.ndarray
    assert ((interval[:, 0] < predicted) & (predicted < interval[:, 1]))[:15].all()
    assert np.isfinite(predicted).all()
    assert (interval[:, 0] < interval[:, 1]).all()

    result.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert_array_equal(loaded.predict(rows), predicted)
    assert_array_equal(loaded.predict_interval(rows), interval)
    assert_frame_equal(loaded.similarity, result.similarity)
    assert (loaded.tree, loaded.method) == (result.tree, result.method)
    np.testing.assert_equal(vars(loaded.diagnostics), vars(result.diagnostics))

    draws = result.to_arviz(log_likelihood=True)
    draws_priors = name != "bickel" and method in ("em", "nuts")
    assert set(draws.children) == GROUPS | ({"log_prior"} if draws_priors else set())
    again = loaded.to_arviz(log_likelihood=True, data=tasks(frame))
    assert all(
        again[group].to_dataset().equals(draws[group].to_dataset()) for group in draws.children
    )
    for group in ("posterior", "prior"):
        for values in draws[group].values():
            assert (values.std(["chain", "draw"]) > 1e-9).all()
    weights = draws["posterior"]["weights"]
    assert weights.dims == ("chain", "draw", "task", "feature")
    gaps = (weights.mean(["chain", "draw"]).values - result.weights) / result.weights_sd
    assert np.abs(gaps).max(axis=None) < 0.15
    assert_allclose(weights.std(["chain", "draw"]), result.weights_sd, rtol=0.12)

    if sampled:
        start = fit(frame, model, replace(BRIEF, draws=20), seed=3).to_arviz(
            prior=False, predictive=False
        )
        assert_array_equal(start["posterior"]["weights"], weights[:, :20])
    else:
        assert_array_equal(fit(frame, name, method, seed=3).predict(rows), predicted)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", MODELS)
def test_any_other_pairing_lists_those_that_work(name, method):
    if (name, method) in PAIRINGS:
        assert method in traits_of(MODELS[name]()).methods
        return
    with pytest.raises(
        tg.InputError, match=f"does not fit '{name}'. For this model use 'em'.*serves"
    ):
        fit(shops(), name, method)
