"""What each model is for, and the identities between them."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import dense_posterior, dense_regression, prior_covariance
from scipy.special import betaln, softmax
from scipy.stats import invwishart, kstest
from simulation import observe, planted
from sklearn.linear_model import LogisticRegression, Ridge
from tables import LIKELIHOODS, fit, shifted_shops, shops, tasks

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.datasets._families.binary import Logistic
from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.inference._gaussian.scale_sites import given_scale
from taskgrove.inference._sites.laplace import LaplaceSites, TaskRows
from taskgrove.models import (
    FEDA,
    Barnard,
    DirichletMixture,
    Independent,
    InverseWishart,
    LinearMultitask,
    MatrixStickBreaking,
    ScaleDiffusion,
)
from taskgrove.models._priors.matrices import matrix_distribution, unit_diagonal


@pytest.mark.parametrize("size", [2, 5])
def test_barnards_prior_has_uniform_marginals(size):
    draws = np.asarray(matrix_distribution(Barnard(), size).sample(jax.random.key(0), (3000,)))
    for i, j in zip(*np.triu_indices(size, 1), strict=True):
        assert kstest(draws[:, i, j], "uniform", (-1, 2)).pvalue > 0.001


@pytest.mark.usefixtures("float64")
def test_barnards_density_is_the_corrected_formula_and_has_uniform_marginals():
    assert matrix_distribution(Barnard(), 2).log_prob(
        np.array([[1, 0.7], [0.7, 1]])
    ) == pytest.approx(-np.log(2))
    entries = np.random.default_rng(0).uniform(-1, 1, (200_000, 3))
    matrices = np.column_stack([np.ones(len(entries)), entries])[
        :, [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    ]
    inside = np.linalg.det(matrices) > 0
    density = np.exp(matrix_distribution(Barnard(), 3).log_prob(matrices[inside]))
    paper = np.linalg.det(matrices[inside]) ** 2 / np.prod(1 - entries[inside] ** 2, 1) ** 2
    assert_allclose(density / paper, density[0] / paper[0], rtol=1e-5)
    # Away from ±1, where the density has poles that a Monte Carlo sum cannot integrate.
    masses, _ = np.histogram(entries[inside, 0], 4, (-0.8, 0.8), weights=8 * density / len(entries))
    assert_allclose(masses, 0.2, rtol=0.05)


def test_under_barnard_em_rescales_the_inverse_wishart_mode():
    # So little noise that the weights are known, and both features vary alike.
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(6, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]]
    weights /= np.sqrt(np.mean(weights**2, 0))
    task, X = np.repeat(range(6), 40), np.tile([[1.0, 1], [1, -1], [-1, 1], [-1, -1]], (60, 1))
    f = weights[task, 0] + (X * weights[task, 1:]).sum(1)
    data = tg.Tasks.from_arrays(X, f + rng.normal(0, 0.01, 240), task)
    result = tg.fit(data, ScaleDiffusion(weight_correlation=Barnard()))
    z = result._record.posterior.weights.means / np.exp(result._record.posterior.joint.log_sds)
    expected = unit_diagonal(np.eye(3) + (z.swapaxes(1, 2) @ z).mean(0))
    assert abs(expected[0, 1]) > 0.4
    assert_allclose(result.diagnostics.hyperparameters["weight_correlation"], expected, atol=0.06)


def test_the_normal_inverse_wishart_fit_is_at_the_dense_mode():
    data = tasks(shops())
    model = LinearMultitask(covariance=InverseWishart(6, 0.5), root_scale=2.0, noise=0.3)
    found, given = tg.fit(data, model).diagnostics, tg.prepare(data)
    scales = found.hyperparameters["scales"]
    mode = np.outer(scales, scales) * found.hyperparameters["correlation"]

    def objective(matrix):
        prior = prior_covariance(np.eye(6), matrix, 4 * matrix)
        evidence = dense_regression(prior, given["X"], given["task"], given["y"], 0.3)[0]
        return evidence + invwishart.logpdf(matrix, 6, 0.25 * np.eye(3))

    for nudge in np.random.default_rng(0).normal(0, 2e-4, (10, 3, 3)):
        assert objective(mode + nudge + nudge.T) < objective(mode)


@pytest.mark.parametrize(
    "model",
    [LinearMultitask(correlation=Barnard()), LinearMultitask(covariance=InverseWishart())],
    ids=["Barnard", "inverse-Wishart"],
)
def test_the_order_of_the_columns_is_irrelevant(model):
    swapped = fit(shops()[["shop", "sales", "size", "price"]], model).weights
    assert_allclose(swapped[["intercept", "price", "size"]], fit(shops(), model).weights, atol=1e-3)


def test_feda_is_ridge_regression_on_augmented_features_and_a_star_with_equal_covariances():
    data = tasks(shops())
    X, task, y, *_ = tg.prepare(data).values()
    found = (tg.fit(data, FEDA(scale=0.2, noise=0.6)).predict(data) - data.y.mean()) / data.y.std()
    augmented = np.hstack([X, *(X * (task == k)[:, None] for k in range(6))])
    ridge = Ridge(alpha=9, fit_intercept=False).fit(augmented, y)
    assert_allclose(found, ridge.predict(augmented), atol=1e-9)

    # So many degrees of freedom hold Λ at 0.2² I, and the root's covariance with it.
    wishart = InverseWishart(1e8, 0.2 * 1e4)
    star = LinearMultitask(covariance=wishart, correlation=None, root_scale=1.0, noise=0.6)
    assert_allclose(
        (tg.fit(data, star).predict(data) - data.y.mean()) / data.y.std(), found, atol=1e-3
    )


@pytest.mark.usefixtures("float64")
def test_the_site_on_the_log_sds_has_the_dense_evidence_and_its_derivatives():
    rng = np.random.default_rng(0)
    X, s = rng.normal(size=(2, 3)), rng.normal(size=3)
    correlation = unit_diagonal(np.cov(rng.normal(size=(3, 8))))
    given = jax.jit(
        lambda y, s: given_scale(Site(X.T @ X, y @ X), s, np.linalg.cholesky(correlation))
    )

    def dense(y, s):
        return dense_posterior(np.exp(s[:, None] + s) * correlation, [X.T @ X], y @ X)

    y = np.array([1.0, -2.0])
    found = given(y, s)
    for ours, theirs in zip((found.log_evidence, *found.weights), dense(y, s), strict=True):
        assert_allclose(ours, theirs)
    slopes = [(dense(y, s + step)[0] - dense(y, s - step)[0]) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert_allclose(found.slope, slopes, atol=1e-7)
    total = X @ (np.exp(s[:, None] + s) * correlation) @ X.T + np.eye(2)
    scores = jax.vmap(given, (0, None))(rng.multivariate_normal([0, 0], total, 100_000), s).slope
    assert_allclose(found.fisher, np.cov(scores.T), atol=0.03)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_scale_diffusion_without_diffusion_is_independent_fits(likelihood):
    still = ScaleDiffusion(scale=1e-4, root_scale=1e-4, weight_correlation=None, correlation=None)
    ours, theirs = fit(shops(likelihood), still), fit(shops(likelihood), Independent())
    # Its search ends on a gain of 1e-3, which is a step of 0.045 sds.
    assert (abs(ours.weights - theirs.weights) < 0.045 * theirs.weights_sd).all(axis=None)
    at_mode = [record_of(each).posterior.weights.total_covariance() for each in (ours, theirs)]
    assert_allclose(*(each.diagonal(0, 1, 2) for each in at_mode), rtol=0.02)


@pytest.mark.slow
def test_scale_diffusion_beats_independent_fits_on_its_own_model():
    generative, errors = ScaleDiffusion(level=0.3, level_spread=0, scale=1.0, noise=1.0), []
    for seed in range(6):
        data, truth = tg.simulate(generative, tasks=16, features=7, rows=10, seed=seed)
        fits = [tg.fit(data, name) for name in ("scale-diffusion", "independent")]
        errors.append([np.mean((f.weights - truth["weights"]).to_numpy() ** 2) for f in fits])
    ratios = np.divide(*np.transpose(errors))
    assert ratios.mean() < 0.97
    assert (ratios < 1).sum() >= 5


@pytest.mark.slow
def test_the_dirichlet_mixture_recovers_planted_clusters():
    data, clusters = planted(seed=0, rows=100)
    result = tg.fit(data, "xue")
    together = np.array(
        [[any({a, b} <= c for c in clusters) for a in data.tasks] for b in data.tasks]
    )
    assert result.similarity.to_numpy()[together].mean() > 0.9
    assert result.similarity.to_numpy()[~together].max() < 0.1


def test_matrix_stick_breaking_shares_some_weights_and_not_others():
    weights = np.column_stack([np.zeros(6), np.repeat([-1, 1], 3), np.tile([-1, 1], 3)])
    result = tg.fit(
        observe(np.random.default_rng(0), weights, 40, "gaussian"), MatrixStickBreaking()
    )
    labels = result._record.posterior.assignments
    shared = (labels[:, :, None] == labels[:, None]).mean(0)[..., 1:]
    truly = (weights[:, None] == weights)[..., 1:]
    assert shared[truly].mean() > 0.8
    assert shared[~truly].max() < 0.05


@pytest.mark.parametrize("generative", [DirichletMixture, MatrixStickBreaking])
def test_ems_assignments_match_an_enumeration(generative):
    """With two atoms, an intercept and fixed hyperparameters, there are eight cases."""
    frame = shops(rows=3).query("shop in ['a', 'b', 'd']")[["shop", "sales"]]
    more = {"feature_concentration": 0.5} if generative is MatrixStickBreaking else {}
    fields = {"scale": 0.7, "root_scale": 0.2, "noise": 0.9, "spread": 0, "concentration": 1.5}
    result = fit(frame, generative(components=2, **fields, **more), tg.inference.EM(trees=2000))

    X, task, y, *_ = tg.prepare(tasks(frame)).values()
    cases = np.indices((2, 2, 2)).reshape(3, -1).T
    same, second = cases[:, :, None] == cases[:, None], cases.sum(1)
    prior = np.exp(betaln(4 - second, 1.5 + second))
    if more:
        # The first atom has probability E[U] V, given V.
        first = np.random.default_rng(0).beta(1, 0.5, (100_000, 1)) / 2.5
        prior = np.mean(first ** (3 - second) * (1 - first) ** second, 0)
    evidence, means, _ = zip(
        *(dense_regression(0.49 * s + 0.4, X, task, y, 0.9) for s in same), strict=True
    )
    shares = softmax(np.log(prior) + evidence)
    assert_allclose(result.similarity, np.tensordot(shares, same, 1), atol=0.04)
    assert_allclose(result._record.posterior.weights.means.mean(0)[:, 0], shares @ means, atol=0.03)


def test_weighted_laplace_sites_give_the_weighted_ridge_mode():
    X, _, y, *_ = tg.prepare(tasks(shops("logistic"))).values()
    weights = np.random.default_rng(0).exponential(size=240)
    rows = LaplaceSites([TaskRows(X, y, weights)], Logistic())

    def marginals(summary):
        return Gaussian(*(p[None] for p in dense_posterior(0.1 * np.eye(3), *summary.sites)[1:]))

    rows.settle(marginals)
    peer = LogisticRegression(C=0.1, fit_intercept=False, tol=1e-10).fit(X, y, weights)
    assert_allclose(marginals(rows.summary).mean, peer.coef_, atol=1e-6)


def test_bickel_pools_the_tasks_whose_inputs_are_alike():
    frame = shifted_shops()
    frame["sales"] = np.abs(frame["price"] - 3) + np.random.default_rng(0).normal(0, 0.3, 240)
    slopes = fit(frame, "bickel").weights["price"]
    assert (slopes[["a", "d"]] < -0.7).all()
    assert (slopes[["c", "f"]] > 0.7).all()
    # Where all inputs are alike, it is the pooled fit, whatever the targets.
    assert_allclose(fit(shops(), "bickel").weights, fit(shops(), "pooled").weights, atol=0.1)
    with pytest.raises(tg.InputError, match="not a generative model"):
        tg.models.Bickel()(**tg.prepare(tasks(frame)))
