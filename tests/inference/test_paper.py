"""The paper's variants and routines, with their corrections."""

import itertools

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from oracles import dense_posterior, shared_lengths
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression
from tables import BRIEF, fit, shifted_shops, shops, tasks

import taskgrove as tg
from taskgrove import TaskgroveWarning
from taskgrove.datasets._tables.folds import held_out_rows
from taskgrove.inference import HardEM
from taskgrove.inference._gaussian.diffusion import Diffusion
from taskgrove.inference._gaussian.messages import Site
from taskgrove.inference._paper import steps as _paper_steps
from taskgrove.inference._tree_search.greedy import greedy_rate1
from taskgrove.models import LKJ, InverseWishart, ScaleDiffusion, WeightDiffusion
from taskgrove.models._inputs.kernels import Belief, Inputs, log_likelihood
from taskgrove.models._inputs.summaries import summarise_inputs
from taskgrove.models._trees.edges import Edges

MERGES = np.array([[0, 2, 0.2], [1, 4, 0.5], [3, 5, 1.4]])
EDGES = Edges(np.array([4, 5, 4, 6, 5, 6]), np.array([0.2, 0.5, 0.2, 1.4, 0.3, 0.9]))
PAIRS = {frozenset("ad"), frozenset("be"), frozenset("cf")}
VARIANTS = {
    "Full": {},
    "Diag": {"correlation": None},
    "Full+X": {"inputs": "joint"},
    "Diag+X": {"inputs": "joint", "correlation": None},
    "Data": {"inputs": "tree"},
}


def brute_force_gaussian_greedy(means, covariances):
    nodes, heights, last = dict(enumerate(zip(means, covariances, [0] * 9, strict=False))), [], 0
    identity = np.eye(means.shape[1])

    def wanted_height(pair):
        (m1, v1, t1), (m2, v2, t2) = (nodes[node] for node in pair)
        least = (t1 + t2 - np.linalg.eigvalsh(v1 + v2)[0]) / 2 + 1e-6

        def loss(t):
            return t - multivariate_normal.logpdf(m1, m2, v1 + v2 + (2 * t - t1 - t2) * identity)

        return minimize_scalar(loss, bounds=(least, 30)).x

    while len(nodes) > 1:
        pair = min(itertools.combinations(nodes, 2), key=wanted_height)
        heights.append(last := max(wanted_height(pair), last))
        (m1, v1, t1), (m2, v2, t2) = (nodes.pop(node) for node in pair)
        a, b = (np.linalg.inv(v + (last - t) * identity) for v, t in ((v1, t1), (v2, t2)))
        nodes[-len(heights)] = np.linalg.solve(a + b, a @ m1 + b @ m2), np.linalg.inv(a + b), last
    return heights


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("seed", range(3))
def test_greedy_rate1_on_gaussian_leaves(seed):
    rng = np.random.default_rng(seed)
    means, roots = rng.normal(0, 2, (6, 3)), rng.normal(0, 0.2, (6, 3, 5))
    merges, _ = jax.jit(greedy_rate1)(means, roots @ roots.swapaxes(1, 2))
    expected = brute_force_gaussian_greedy(means, roots @ roots.swapaxes(1, 2))
    assert_allclose(merges[:, 2], expected, rtol=5e-3, atol=1e-3)


def test_the_scatter_of_points_is_the_dense_quadratic_form():
    points = np.random.default_rng(0).normal(size=(4, 3))
    inverse = np.linalg.inv(shared_lengths(*EDGES, 4))
    flat_root = inverse - np.outer(inverse.sum(0), inverse.sum(0)) / inverse.sum()
    assert_allclose(
        _paper_steps.contrast_scatter(dict(enumerate(points)), EDGES), points.T @ flat_root @ points
    )


@pytest.mark.usefixtures("float64")
def test_the_expected_scatter_is_the_dense_one():
    rng = np.random.default_rng(0)
    X, shift, factor = (
        rng.normal(size=(4, 5, 2)),
        rng.normal(size=(4, 2)),
        np.array([[1, 0], [0.4, 0.7]]),
    )
    precision = X.swapaxes(1, 2) @ X
    found = _paper_steps.expected_scatter(
        Diffusion(Site(precision, shift), factor, 2 * np.eye(2)), EDGES
    )

    prior = np.kron(shared_lengths(*EDGES, 7), factor @ factor.T) + np.kron(
        np.ones((7, 7)), 4 * np.eye(2)
    )
    _, mean, covariance = dense_posterior(
        prior, [*precision, np.zeros((6, 6))], [*shift.ravel(), *[0] * 6]
    )
    moments, expected = covariance + np.outer(mean, mean), 0
    for node, (parent, length) in enumerate(zip(*EDGES, strict=True)):
        gap = np.kron(np.eye(7)[node] - np.eye(7)[parent], np.eye(2))
        expected += gap @ moments @ gap.T / length
    assert_allclose(found, expected)


@pytest.mark.usefixtures("float64")
def test_the_site_on_s_has_the_corrected_gradient():
    weights, s, correlation = (
        np.array([1.0, -2.0]),
        np.array([0.3, 0.1]),
        np.array([[1, -0.6], [-0.6, 1]]),
    )

    def density(s):
        sds = jax.numpy.exp(s)
        return dist.MultivariateNormal(np.zeros(2), sds[:, None] * correlation * sds).log_prob(
            weights
        )

    precision, shift = _paper_steps.log_sd_sites(weights[None], s[None], correlation)
    assert_allclose(shift[0] - precision[0] @ s, jax.jit(jax.grad(density))(s))
    assert np.linalg.eigvalsh(precision[0]).min() > 0


@pytest.mark.usefixtures("float64")
def test_the_inputs_likelihood_is_the_dense_gaussian_and_the_sum_over_all_states():
    rng = np.random.default_rng(0)
    means, variances, shares = rng.normal(size=4), rng.random(4), np.array([0.2, 0.5, 0.3])
    levels = rng.random((4, 3))
    levels /= (levels @ shares)[:, None]
    inputs = Inputs(Belief(means[:, None], variances[:, None], levels[:, None]), shares[None])

    contrasts = np.diff(np.eye(4), axis=0)
    covariance = contrasts @ (shared_lengths(*EDGES, 4) + np.diag(variances)) @ contrasts.T
    gaussian = multivariate_normal.logpdf(contrasts @ means, cov=covariance) + 1.5 * np.log(
        2 * np.pi
    )
    states, kept = np.indices([3] * 7).reshape(7, -1), np.exp(-EDGES.lengths)[:, None]
    moves = kept * (states[:6] == states[EDGES.parents]) + (1 - kept) * shares[states[:6]]
    discrete = shares[states[6]] * moves.prod(0) @ np.take_along_axis(levels, states[:4], 1).prod(0)
    assert jax.jit(log_likelihood)(inputs, MERGES) == pytest.approx(gaussian + np.log(discrete))


def test_a_text_column_is_one_discrete_input():
    frame = shifted_shops().assign(region=np.tile(np.repeat(list("xyz"), 40), 2), flat=1)
    given = tg.prepare(tasks(frame))
    leaves, shares = summarise_inputs(given["X"], given["task"], 6)
    assert leaves.mean.shape == (6, 1)
    assert_allclose(shares[-1], 1 / 3)
    assert list(leaves.levels[:, -1].argmax(1)) == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("generative", "method"),
    [
        (WeightDiffusion, "em"),
        (WeightDiffusion, "laplace-em"),
        (WeightDiffusion, "hard-em"),
        (ScaleDiffusion, "em"),
        (ScaleDiffusion, "hard-em"),
    ],
)
@pytest.mark.slow
def test_the_five_variants(generative, method, variant, tmp_path):
    # The targets are noise, so any tree must come from the inputs.
    frame = shifted_shops().assign(sales=np.random.default_rng(1).normal(size=240))
    result = fit(frame, generative(**VARIANTS[variant]), method)
    assert ("correlation" in result.diagnostics.hyperparameters) == ("Diag" not in variant)
    found = {frozenset(pair) for pair in PAIRS if result.similarity.loc[tuple(pair)] > 0.6}
    if variant == "Data":
        assert result.tree.clades().keys() >= PAIRS
    elif "+X" in variant and method != "hard-em":  # whose collapsed weights are identical points
        assert found == PAIRS
    elif method == "em":
        assert not found
    result.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert (loaded.tree, loaded.model.inputs) == (result.tree, result.model.inputs)


@pytest.mark.parametrize("kept", ["price", "size"], ids=["gaussian", "mutation"])
def test_each_kernel_alone_finds_the_tree(kept):
    result = fit(shifted_shops()[["shop", "sales", kept]], WeightDiffusion(inputs="tree"))
    assert frozenset("be") in result.tree.clades()


@pytest.mark.filterwarnings("ignore:MCMC did not converge")
@pytest.mark.mcmc
def test_the_inputs_move_mcmc():
    frame = shifted_shops().assign(sales=np.random.default_rng(1).normal(size=240))
    result = fit(frame, WeightDiffusion(inputs="joint", correlation=None), BRIEF)
    # Under the coalescent alone, a pair is a clade with probability 0.13.
    assert min(result.tree.clades()[pair] for pair in PAIRS) > 0.6


def test_inputs_that_do_not_differ_give_a_star():
    with pytest.warns(TaskgroveWarning, match="no more than by chance"):
        result = fit(shops(), WeightDiffusion(inputs="tree"))
    assert_allclose(result.weights, fit(shops(), "yu").weights, atol=1e-6)


@pytest.mark.parametrize("method", ["laplace-em", "hard-em"])
def test_held_out_rows_choose_the_iteration_and_the_noise(method):
    result = fit(shops(rows=400), method=method)
    found = result.diagnostics
    assert len(found.objective) == 21
    assert found.hyperparameters["iteration"] == 1 + found.objective[1:].argmax()
    assert result.noise["a"] == pytest.approx(0.5, rel=0.15)
    assert {frozenset("abc"), frozenset("def")} <= result.tree.clades().keys()


def test_the_held_out_choice_saves_hard_em_from_collapse():
    method = HardEM(iterations=60, held_out=0.3)
    found = fit(shops("logistic", rows=10), ScaleDiffusion(scale=2.0), method).diagnostics
    # By the end it predicts 0.5 for each of the 18 held-out rows.
    assert found.objective[-1] == pytest.approx(18 * np.log(0.5), abs=0.05)
    assert found.objective[int(found.hyperparameters["iteration"])] > found.objective[-1] + 1


@pytest.mark.parametrize("generative", [WeightDiffusion, ScaleDiffusion])
def test_hard_em_takes_no_evidence_from_a_leaf_without_rows(generative):
    tree = "((a:1,b:1{}):0.3,c:1,d:1,e:1,f:1);"
    expected = fit(shops(), generative(tree=tree.format("")), "hard-em")
    with pytest.warns(TaskgroveWarning, match="no rows"):
        found = fit(shops(), generative(tree=tree.format(",z:1")), "hard-em")
    assert_allclose(found.weights[:6], expected.weights, atol=1e-5)
    assert (found.weights_sd.loc["z"] > found.weights_sd.loc["a"]).all()


def test_the_papers_routines_read_the_priors_on_sigma_and_rho():
    def chosen(**fields):
        return fit(shops(), WeightDiffusion(**fields), "hard-em").diagnostics.hyperparameters

    assert (chosen(scale=0.3, noise=0.2)["scale"], chosen(noise=0.2)["noise"]) == (0.3, 0.2)
    assert chosen(covariance=InverseWishart(scale=0.4))["scale"] == 0.4
    assert chosen(scale=dist.HalfNormal(0.01))["scale"] < 0.2 * chosen()["scale"]
    with pytest.warns(TaskgroveWarning, match="ignore spread, correlation"):
        chosen(spread=0, correlation=LKJ(2))


def test_laplace_em_ends_at_the_mode_of_all_the_rows():
    data = tasks(shops("logistic"))
    X, task, y, *_ = tg.prepare(data).values()
    posterior = tg.fit(data, method="laplace-em")._record.posterior
    _, step, root = posterior.joint.diffusion
    parents, lengths = posterior.joint.trees
    prior = np.kron(shared_lengths(parents[0], lengths[0], 6), step @ step.T)
    sizes, axes = np.linalg.eigh(prior + np.kron(np.ones((6, 6)), root @ root.T))
    factor = axes * np.sqrt(np.maximum(sizes, 0))
    design = (np.eye(6)[task][:, :, None] * X[:, None]).reshape(240, -1)
    peer = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=1000).fit(design @ factor, y)
    assert_allclose(posterior.weights.means.ravel(), factor @ peer.coef_[0], atol=1e-4)


def test_a_tenth_is_held_out_and_never_a_tasks_last_row():
    task = np.repeat(range(3000), np.tile([1, 4, 20], 1000))
    held = np.bincount(task, held_out_rows(task, 0.1, np.random.default_rng(0))).reshape(-1, 3)
    assert_allclose(held.mean(0), [0, 0.4, 2], atol=0.04)
