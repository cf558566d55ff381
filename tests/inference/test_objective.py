"""EM against the NumPyro models that it claims to fit, and against other libraries."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS
from oracles import dense_regression, prior_covariance, shared_lengths
from scipy.special import expit
from scipy.stats import multivariate_normal
from simulation import simulate
from sklearn.linear_model import Ridge
from tables import fit, shops, tasks

import taskgrove as tg
from taskgrove.models import LKJ, Independent, LinearMultitask, Pooled, WeightDiffusion
from taskgrove.models._trees.tree import dendrogram_of

NEWICK = "(((a:0.1,b:0.3):0,c:0.2):0.9,(d:0.5,e:0.5,f:0):0.7);"
FIXED = {"scale": 0.6, "root_scale": 0.5, "spread": 0, "correlation": None}


def test_the_fit_is_at_the_mode_of_the_dense_objective():
    data = tasks(shops())
    given = tg.prepare(data)
    model = LinearMultitask(root_scale=dist.HalfNormal(1.0), correlation=LKJ(3), spread=0)
    found = tg.fit(data, model).diagnostics.hyperparameters

    def objective(scale, root_scale, noise, correlation):
        root = root_scale**2 * np.diag([10, 1, 1])
        prior = prior_covariance(np.eye(6), scale**2 * correlation, root)
        evidence, _, _ = dense_regression(prior, given["X"], given["task"], given["y"], noise)
        scales = np.array([scale, root_scale, noise])
        return (
            evidence
            + (np.log(scales) - scales**2 / 2).sum()
            + 2 * np.log(np.linalg.det(correlation))
        )

    mode = [found[name] for name in ("scale", "root_scale", "noise", "correlation")]
    rng = np.random.default_rng(0)
    for _ in range(20):
        turn = np.triu(rng.normal(0, 0.003, (3, 3)), 1)
        scales = np.array(mode[:3]) * np.exp(rng.normal(0, 0.003, 3))
        assert objective(*scales, mode[3] + turn + turn.T) < objective(*mode)


def test_a_known_tree_gives_the_dense_posterior_in_the_users_units():
    frame = shops()
    frame[["sales", "price"]] = frame[["sales", "price"]] * [30, 0.01] + [100, 5]
    model = WeightDiffusion(tree=NEWICK, noise=0.3, **FIXED)
    result, given = fit(frame, model), tg.prepare(tasks(frame))
    shared = shared_lengths(*dendrogram_of(model.tree).edges, 6)
    prior = prior_covariance(shared, 0.36 * np.eye(3), 0.25 * np.diag([10, 1, 1]))
    _, mean, covariance = dense_regression(prior, given["X"], given["task"], given["y"], 0.3)

    raw = np.column_stack([np.ones(len(frame)), frame[["price", "size"]]])
    unit = frame["sales"].std(ddof=0)
    to_user = np.kron(np.eye(6), unit * np.linalg.lstsq(raw, given["X"])[0])
    mean = (to_user @ mean).reshape(6, 3) + np.array([frame["sales"].mean(), 0, 0])
    covariance = to_user @ covariance @ to_user.T
    assert_allclose(result.weights, mean, rtol=1e-8)
    assert_allclose(result.weights_sd.to_numpy().ravel(), np.sqrt(np.diag(covariance)), rtol=1e-8)
    assert_allclose(result.noise, 0.3 * unit)

    centre, sd = raw[0] @ mean[0], np.sqrt(raw[0] @ covariance[:3, :3] @ raw[0] + (0.3 * unit) ** 2)
    assert_allclose(
        result.predict_interval(frame[:1])[0], centre + sd * np.array([-1.644854, 1.644854])
    )
    draws = (
        result.to_arviz(draws=4000, prior=False)["posterior"]["weights"]
        .to_numpy()
        .reshape(4000, -1)
    )
    sds = np.sqrt(np.diag(covariance))
    assert_allclose(np.corrcoef(draws.T), covariance / np.outer(sds, sds), atol=0.07)
    assert multivariate_normal.logpdf((draws.mean(0) - mean.ravel()) / sds, np.zeros(18)) > -16.6


@pytest.mark.mcmc
def test_ep_on_a_tree_agrees_with_nuts():
    data, model = tasks(shops("logistic")), WeightDiffusion(tree=NEWICK, **FIXED)
    given = tg.prepare(data)
    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0), **given)
    weights = np.asarray(mcmc.get_samples()["weights"])
    p = expit(np.einsum("snd,nd->sn", weights[:, given["task"]], given["X"]))
    result = tg.fit(data, model)
    assert np.abs((result.predict(data) - p.mean(0)) / p.std(0)).max() < 0.15
    assert_allclose(
        result.predict_interval(data), np.quantile(p, [0.05, 0.95], axis=0).T, atol=0.03
    )


def test_yu_is_close_to_mixedlm():
    data, _ = simulate("star", "gaussian", seed=0, tasks=60, size=3, rows=15)
    frame = data.to_frame()
    peer = smf.mixedlm("y ~ x0 + x1", frame, groups=frame["task"], re_formula="~x0 + x1").fit()
    theirs = np.array(
        [peer.fe_params.to_numpy() + peer.random_effects[k].to_numpy() for k in range(60)]
    )
    for model, tolerance in (
        (LinearMultitask(), 0.15),
        (LinearMultitask(correlation=LKJ(1)), 0.03),
    ):
        ours = tg.fit(data, model)
        z = ((ours.weights - theirs) / ours.weights_sd).to_numpy()
        assert np.sqrt(np.mean(z**2)) < tolerance
        assert ours.noise.iloc[0] == pytest.approx(np.sqrt(peer.scale), rel=0.01)


def test_independent_is_ridge_regression_for_each_task():
    data = tasks(shops())
    X, task, y, *_ = tg.prepare(data).values()
    found = tg.fit(data, Independent(scale=0.2, noise=0.6, spread=0)).predict(data) - data.y.mean()
    for rows in (task == k for k in range(6)):
        ridge = Ridge(alpha=9, fit_intercept=False).fit(X[rows], y[rows])
        assert_allclose(found[rows] / data.y.std(), ridge.predict(X[rows]), atol=1e-9)


def test_pooled_is_one_ridge_regression():
    data = tasks(shops())
    X, _, y, *_ = tg.prepare(data).values()
    found = tg.fit(data, Pooled(root_scale=0.1, noise=0.9)).predict(data)
    ridge = Ridge(alpha=81).fit(X[:, 1:], y)
    assert_allclose((found - data.y.mean()) / data.y.std(), ridge.predict(X[:, 1:]), atol=1e-9)


def test_yu_is_weight_diffusion_on_a_star():
    on_star = fit(shops(), WeightDiffusion(tree="(a,b,c,d,e,f);"))
    assert_allclose(on_star.weights, fit(shops(), "yu").weights, atol=1e-9)
