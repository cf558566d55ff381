"""Every field reaches every routine, and swapping one is quick."""

from dataclasses import fields, replace
from functools import cache

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.handlers import seed, trace
from numpyro.infer.util import log_density
from scipy.stats import gamma, uniform
from tables import BRIEF, LIKELIHOODS, few_rows, fit, shops, tasks

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning
from taskgrove.inference._base import bound
from taskgrove.models import LKJ, Barnard, InverseWishart, ScaleDiffusion, WeightDiffusion
from taskgrove.models._priors import quantiles
from taskgrove.models._zoo import MODELS, usual_priors

# Each is of its default's family, so that it needs no compiling. The site shows the change.
TIGHTER = {
    "scale": (lambda: dist.HalfNormal(0.01), "scale"),
    "root_scale": (lambda: dist.HalfNormal(0.01), "root_scale"),
    "noise": (lambda: dist.HalfNormal(0.01), "noise"),
    "level": (lambda: dist.HalfNormal(0.01), "level"),
    "concentration": (lambda: dist.Gamma(2.0, 100.0), "concentration"),
    "feature_concentration": (lambda: dist.Gamma(2.0, 100.0), "feature_concentration"),
    "spread": (lambda: 0, "scales"),
    "level_spread": (lambda: 0, "levels"),
    "correlation": (lambda: LKJ(1e4), "correlation"),
    "weight_correlation": (lambda: LKJ(1e4), "weight_correlation"),
}
# These change the model's shape, and have tests of their own.
STRUCTURAL = ("tree", "inputs", "components", "covariance", "noise_spread", "tree_share")
STRUCTURAL += ("shared_scale", "curve_scale", "grouping_scale", "dispersion", "df", "cut_spacing")
STRUCTURAL += ("shape", "sigma", "precision", "phi", "power")
STRUCTURAL += ("autocorrelation", "grouping_correlation")
FIELDS = [(n, f.name) for n, cls in MODELS.items() for f in fields(cls) if f.name not in STRUCTURAL]


def looser(name):
    return ScaleDiffusion(spread=0.5) if name == "scale-diffusion" else MODELS[name]()


def fitted_with(model, method):
    if method == "em":
        return fit(shops(), model, tg.inference.EM(trees=8))
    return fit(few_rows(), model, replace(BRIEF, chains=1, draws=50))


@cache
def baseline(name, method):
    return fitted_with(looser(name), method)


def size_of(result, site):
    values = getattr(result._record.posterior.joint, "values", result.diagnostics.hyperparameters)[
        site
    ]
    if site.endswith("correlation"):
        return np.abs(values - np.eye(3)).mean()
    return np.ptp(np.log(values), -1).mean() if site.endswith("s") else np.median(values)


@pytest.mark.filterwarnings("ignore:The data overruled")
@pytest.mark.filterwarnings("ignore:The prior holds")
@pytest.mark.filterwarnings("ignore:MCMC did not converge")
@pytest.mark.parametrize(
    ("name", "field", "method"),
    [*((*pair, "em") for pair in FIELDS), ("yu", "scale", "nuts"), ("yu", "noise", "nuts")],
)
@pytest.mark.slow
def test_each_field_moves_each_method(name, field, method):
    value, site = TIGHTER[field]
    before = baseline(name, method)
    after = fitted_with(replace(looser(name), **{field: value()}), method)
    assert size_of(after, site) < 0.8 * size_of(before, site)
    assert not after.weights.equals(before.weights)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", [name for name in MODELS if name != "bickel"])
@pytest.mark.slow
def test_each_field_reaches_the_density_that_nuts_samples(name):
    """NUTS gets the model as a pytree, which must keep every field of the model as it was given."""
    given = tg.prepare(tasks(few_rows()))
    usual = replace(looser(name), **usual_priors(looser(name), 3, 6))
    sites = trace(seed(usual, 0)).get_trace(**given)
    point = {k: site["value"] for k, site in sites.items() if site["type"] == "sample"}
    before = log_density(usual, (), given, point)[0]
    for field in (field for model, field in FIELDS if model == name):
        model = replace(usual, **{field: TIGHTER[field][0]()})
        as_sampled = jax.device_put(bound(model, 3, 6, None, None))
        after = log_density(as_sampled, (), given, point)[0]
        assert after == pytest.approx(log_density(model, (), given, point)[0]), field
        assert after != pytest.approx(before), field


@pytest.mark.filterwarnings("ignore:The tasks differ in more ways")
@pytest.mark.filterwarnings("ignore:The prior holds")
def test_the_structural_fields_move_em():
    assert (
        fit(shops(), tg.models.DirichletMixture(components=2, noise=0.01))
        .weights["price"]
        .round(6)
        .nunique()
        == 2
    )
    wide, narrow = (fit(shops(), WeightDiffusion(covariance=InverseWishart(df))) for df in (4, 400))
    scales = [result.diagnostics.hyperparameters["scales"] for result in (narrow, wide)]
    assert (scales[0] < 0.7 * scales[1]).all()


def other_values(model):
    changes = {f.name: TIGHTER[f.name][0]() for f in fields(model) if f.name in TIGHTER}
    return replace(model, **changes | {"noise": dist.HalfNormal(np.float32(3))})


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_new_values_for_priors_compile_nothing(name, likelihood, caplog):
    usual = MODELS[name]()
    if getattr(usual, "root_scale", 1) is None:  # which is of another family than its new value
        usual = replace(usual, root_scale=dist.HalfNormal(1.0))
    first, model = fit(shops(likelihood), usual), other_values(usual)
    with jax.log_compiles():
        fit(shops(likelihood, seed=1), model)
        first.refit(noise=dist.HalfNormal(2))
        assert caplog.text.count("Compiling") == 0
        jax.jit(lambda x: x + 1)(1)
        assert caplog.text.count("Compiling") == 1


def test_only_a_family_without_a_closed_form_is_compiled(fitted, caplog):
    with jax.log_compiles():
        fitted.refit(scale=dist.Weibull(1.0, 2.0), root_scale=0.5, noise=dist.Gamma(2.0, 2.0))
        assert "_log_prob_and_slope" not in caplog.text
        fitted.refit(scale=dist.Kumaraswamy(2.0, 2.0))
        assert "_log_prob_and_slope" in caplog.text


def test_rough_prior_draws_follow_the_real_priors(float64):
    levels = np.array([0.05, 0.5, 0.95])
    for prior, peer in (
        (dist.Gamma(2.0, 3.0), gamma(2, scale=1 / 3)),
        (dist.Uniform(1, 2), uniform(1)),
    ):
        assert_allclose(quantiles(prior, levels), peer.ppf(levels), rtol=0.03)


@pytest.mark.filterwarnings("ignore:The data overruled")
def test_refit_is_the_fit_under_the_new_priors_and_leaves_the_old_one(fitted):
    before, prior = fitted.weights, dist.HalfNormal(0.02)
    result, fresh = fitted.refit(scale=prior), fit(shops(), WeightDiffusion(scale=prior))
    assert (result.model.scale, fitted.model.scale.scale) == (prior, 1)
    assert_allclose(result.weights, fresh.weights, atol=2e-3)
    assert_array_equal(fitted.weights, before)
    # The scales start at the top. The correlations start afresh.
    diagonal = fit(shops(), WeightDiffusion(correlation=None))
    first, *_, last = diagonal.diagnostics.objective
    assert diagonal.refit().diagnostics.objective[0] > last - 1 > first
    assert fitted.refit(method="hard-em").diagnostics.method == "hard-em"
    assert fitted.refit(tree="((a,b),(c,d),(e,f));").tree.clades().keys() == set(
        map(frozenset, ["ab", "cd", "ef"])
    )


@pytest.mark.parametrize("name", ["weight-diffusion", "scale-diffusion", "xue"])
def test_a_loaded_gaussian_fit_refits_without_its_rows(name, tmp_path):
    result = fit(shops(), name)
    result.save(tmp_path / "fit.nc")
    found = tg.load(tmp_path / "fit.nc").refit(noise=dist.HalfNormal(0.02))
    expected = result.refit(noise=dist.HalfNormal(0.02))
    assert_allclose(found.noise, expected.noise, rtol=1e-3)
    assert_allclose(found.weights, expected.weights, atol=2e-3)


def test_a_loaded_fit_knows_the_size_of_a_two_valued_target(tmp_path):
    frame = shops().assign(sales=lambda f: (f["sales"] > 2) * 1.0)
    result = tg.fit(tasks(frame, likelihood="gaussian"), "feda")
    result.save(tmp_path / "fit.nc")
    assert_allclose(tg.load(tmp_path / "fit.nc").refit().noise, result.noise, rtol=1e-3)


def test_a_loaded_logistic_fit_says_what_it_lacks(tmp_path):
    result = fit(shops("logistic"), "yu")
    result.save(tmp_path / "fit.nc")
    loaded, expected = tg.load(tmp_path / "fit.nc"), result.refit(scale=dist.HalfNormal(0.5))
    with pytest.warns(TaskgroveWarning, match="Pass data="):
        assert_allclose(
            loaded.refit(scale=expected.model.scale).weights, expected.weights, atol=0.15
        )
    rows = tasks(shops("logistic"))
    assert_array_equal(
        loaded.refit(data=rows, scale=expected.model.scale).weights, expected.weights
    )
    with pytest.raises(InputError, match="needs the training rows"):
        loaded.refit(method="nuts")
    for other in (shops("logistic", seed=1), shops("logistic", rows=39), shops()):
        with pytest.raises(InputError, match="must be the table that this fit was trained on"):
            loaded.refit(data=tasks(other))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.refit(scael=1.0), "no field 'scael'. Did you mean 'scale'"),
        (lambda f: f.refit(inputs="both"), "inputs takes"),
        (lambda f: f.refit(inputs="tree", tree="(a,b);"), "does not go with tree="),
        (lambda f: f.refit(covariance=Barnard()), "covariance takes"),
        (lambda f: f.refit(covariance=InverseWishart(), scale=2), "scale would be ignored"),
        (lambda f: f.refit(covariance=InverseWishart(), correlation=Barnard()), "would be ignored"),
        (lambda f: f.refit(covariance=InverseWishart(2)), "df must be above 2"),
        (lambda _: tg.models.DirichletMixture(components=1), "components must be"),
        (lambda _: tg.models.DirichletMixture(concentration=-1), "concentration must be"),
        (lambda _: fit(shops(), ScaleDiffusion(weight_correlation=LKJ(0.5))), "no mode"),
        (lambda _: tg.inference.NUTS(target_accept=90), "between 0 and 1"),
        (lambda _: tg.inference.HardEM(iterations=0), "iterations must be"),
    ],
)
def test_a_bad_prior_or_setting_is_refused(fitted, call, message):
    with pytest.raises(InputError, match=message):
        call(fitted)
