"""The sampler against the coalescent, against enumeration, and against NumPyro's own NUTS."""

import itertools
from collections import Counter
from dataclasses import replace

import jax
import jax.flatten_util
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.handlers import seed, substitute, trace
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density
from oracles import every_tree, exact_gaussian, importance_check
from scipy.special import log_expit, logsumexp, softmax
from scipy.stats import chisquare, kstest
from tables import BRIEF, LIKELIHOODS, few_rows, fit, shifted_shops, shops, tasks

import taskgrove as tg
from taskgrove.inference._mcmc.density import LogDensity
from taskgrove.models import (
    Barnard,
    DirichletMixture,
    InverseWishart,
    LinearMultitask,
    WeightDiffusion,
)
from taskgrove.models._zoo import model_with_assignments
from taskgrove.models._zoo.names import MODELS

FIXED = {"scale": 0.9, "root_scale": 0.3, "noise": 0.6, "spread": 0, "correlation": None}


@pytest.mark.mcmc
def test_with_no_data_the_kernel_returns_the_coalescent():
    mcmc = MCMC(
        tg.inference.kernel(WeightDiffusion(correlation=None)),
        num_warmup=100,
        num_samples=4500,
        thinning=3,
        progress_bar=False,
    )
    mcmc.run(
        jax.random.key(0), np.ones((1, 1)), np.zeros(1, int), num_tasks=4, likelihood="logistic"
    )
    draws = jax.device_get(mcmc.get_samples())
    histories = Counter(merges[:, :2].tobytes() for merges in draws["tree"])
    assert len(histories) == 6 * 3
    assert chisquare(list(histories.values())).pvalue > 0.001
    for waits, rate in zip(np.diff(draws["tree"][..., 2], prepend=0).T, (6, 3, 1), strict=True):
        assert kstest(waits[::2] * rate, "expon").pvalue > 0.001
    assert kstest(draws["scale"][::2], "halfnorm").pvalue > 0.001
    assert not mcmc.get_extra_fields()["diverging"].any()


def exact_logistic(covariances, task, y):
    normals = np.random.default_rng(0).normal(size=(len(covariances), 4, 40))
    weights = np.linalg.cholesky(covariances) @ normals
    ones, rows = np.bincount(task, y)[:, None], np.bincount(task)[:, None]
    shares = softmax((ones * log_expit(weights) + (rows - ones) * log_expit(-weights)).sum(1))
    return shares.sum(1), *((shares[:, None] * weights**n).sum((0, 2)) for n in (1, 2))


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.mcmc
def test_on_four_tasks_it_matches_an_enumeration(likelihood):
    if likelihood == "gaussian":
        task, y = np.repeat(range(4), 2), [1.0, 1.6, 1.1, 0.7, -0.8, -1.5, 0.4, -0.1]
    else:
        task, y = np.repeat(range(4), 8), (np.arange(8) < np.c_[[7, 8, 1, 3]]).ravel()
    data = tg.Tasks.from_frame(pd.DataFrame({"y": y, "task": task}), "y", "task")
    result = tg.fit(
        data, WeightDiffusion(**FIXED, tree_share=1), tg.inference.NUTS(warmup=100, draws=1500)
    )

    topologies, shared = every_tree(14)
    exact = exact_gaussian if likelihood == "gaussian" else exact_logistic
    shares, mean, square = exact(0.81 * shared + 0.9, task, tg.prepare(data)["y"])
    expected = pd.Series(shares).groupby(topologies, sort=False).sum()
    assert (len(expected), expected.max() > 0.2) == (15, True)

    found = Counter()
    for merges in result._record.posterior.joint.values["tree"].reshape(-1, 3, 3):
        clades = tg.Tree.from_merges(merges, range(4)).clades()
        found[frozenset(frozenset(map(int, clade)) for clade in clades)] += 1 / 6000
    assert_allclose([found[topology] for topology in expected.index], expected, atol=0.02)
    for clade, support in result.tree.clades().items():
        holds = [frozenset(map(int, clade)) in topology for topology in expected.index]
        assert support == pytest.approx(expected[holds].sum(), abs=0.05)
    unit = data.y.std() if likelihood == "gaussian" else 1
    assert_allclose(result.weights_sd["intercept"] / unit, np.sqrt(square - mean**2), rtol=0.05)
    centre = data.y.mean() if likelihood == "gaussian" else 0
    assert_allclose((result.weights["intercept"] - centre) / unit, mean, atol=0.06)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", ["weight-diffusion", "scale-diffusion", "matrix-stick-breaking"])
@pytest.mark.slow
def test_the_change_of_variables_has_the_right_jacobian(name):
    density = LogDensity(MODELS[name](), tg.prepare(tasks(few_rows())))
    position, surrogates = jax.jit(density.start)(jax.random.key(0))
    if surrogates.log_sds is not None:
        surrogates = surrogates._replace(log_sds=surrogates.weights)
    moved = ("root", "steps", "innovations", "level_offsets")
    noise = {k: v for k, v in position.free.items() if k in moved}
    flat, unravel = jax.flatten_util.ravel_pytree(noise)

    def sites(x, surrogates):
        found = density.evaluate(position._replace(free=position.free | unravel(x)), surrogates)
        values = jax.flatten_util.ravel_pytree({k: found.values[k] for k in noise})[0]
        return values, found.log_density - found.lp

    both = jax.jit(
        lambda: (jax.jacfwd(sites, has_aux=True)(flat, surrogates), sites(flat, None)[1])
    )
    (jacobian, claimed), of_the_rest = both()
    assert claimed - of_the_rest == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-8)


@pytest.mark.usefixtures("float64")
@pytest.mark.slow
def test_under_scale_diffusion_the_gaussian_weights_are_as_good_as_integrated_out():
    """The sampler's noise for them is standard normal, whatever the levels and correlations."""
    density = LogDensity(MODELS["scale-diffusion"](), tg.prepare(tasks(few_rows())))
    position, surrogates = jax.jit(density.start)(jax.random.key(0))

    def log_density(noise):
        moved = position._replace(free=position.free | {"innovations": noise})
        return density.evaluate(moved, surrogates).log_density

    noise = position.free["innovations"]
    assert_allclose(jax.jit(jax.grad(log_density))(noise), -noise, atol=1e-8)


@pytest.mark.usefixtures("float64")
@pytest.mark.slow
def test_on_a_star_nested_and_crossed_slopes_are_as_good_as_integrated_out():
    """The sampler's noise for all of them is standard normal, and the Jacobian is right."""
    frame = shops(rows=8)
    rows = np.arange(len(frame))
    frame = frame.assign(
        clerk=rows % 3, till=rows // 8 * 2 + rows % 2, hour=rows // 2 - rows % 8 // 6
    )
    formula = (
        "sales ~ price + size + (price | shop) + (size | till) + (size | clerk) + (price | hour)"
    )
    model = MODELS["yu"](noise_spread=0.3)
    density = LogDensity(model, tg.prepare(tg.Tasks.from_formula(formula, frame)))
    position, surrogates = jax.jit(density.start)(jax.random.key(0))
    noise = {name: position.free[name] for name in ("root", "steps", "block")}
    flat, unravel = jax.flatten_util.ravel_pytree(noise)

    def parts(x, surrogates):
        found = density.evaluate(position._replace(free=position.free | unravel(x)), surrogates)
        values = jax.flatten_util.ravel_pytree({name: found.values[name] for name in noise})[0]
        return (values, found.log_density), found.log_density - found.lp

    both = jax.jit(
        lambda: (jax.jacfwd(parts, has_aux=True)(flat, surrogates), parts(flat, None)[1])
    )
    ((jacobian, slope), claimed), of_the_rest = both()
    assert_allclose(slope, -flat, atol=1e-7)
    assert claimed - of_the_rest == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-7)


@pytest.mark.usefixtures("float64")
@pytest.mark.slow
def test_the_mixture_sums_its_assignments_out():
    frame = shops(rows=2).query("shop < 'd'")
    model, given = DirichletMixture(components=2), tg.prepare(tasks(frame))
    sites = trace(seed(model, 0)).get_trace(**given)
    values = {
        k: s["value"] for k, s in sites.items() if s["type"] == "sample" and not s["is_observed"]
    }

    def explicit(labels):
        return log_density(
            model_with_assignments(model), (), given, {**values, "assignments": labels}
        )[0]

    each = jax.jit(jax.vmap(explicit))(np.array(list(itertools.product(range(2), repeat=3))))
    summed = jax.jit(lambda: log_density(model, (), given, values)[0])()
    assert summed == pytest.approx(logsumexp(each))

    def first_label(pick):
        generative = substitute(model, {**values, "picks": values["picks"].at[0].set(pick)})
        return trace(generative).get_trace(**given)["assignments"]["value"][0]

    picked = jax.jit(jax.vmap(first_label))(np.linspace(0, 1, 1000))
    assert picked.mean() == pytest.approx(softmax(each)[4:].sum(), abs=0.002)


@pytest.mark.mcmc
def test_numpyros_own_nuts_takes_the_mixture_as_it_is():
    data = tasks(few_rows("logistic"))
    model = DirichletMixture(spread=0, components=3)
    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=3000, progress_bar=False)
    mcmc.run(jax.random.key(0), **tg.prepare(data))
    labels = np.asarray(mcmc.get_samples()["assignments"])
    ours = tg.fit(data, model, replace(BRIEF, draws=3000))
    assert_allclose(ours.similarity, (labels[:, None] == labels[..., None]).mean(0), atol=0.08)
    assert ours._record.posterior.assignments.max() == 2


@pytest.mark.filterwarnings("ignore:MCMC did not converge")
@pytest.mark.parametrize(
    "model",
    [
        LinearMultitask(correlation=Barnard()),
        LinearMultitask(covariance=InverseWishart(5, dist.HalfNormal(1.0))),
    ],
    ids=["Barnard", "inverse-Wishart"],
)
@pytest.mark.mcmc
def test_the_matrix_priors_are_sampled_right(model):
    result = fit(few_rows("logistic"), model, BRIEF)
    importance_check(result, tasks(few_rows("logistic")))
    # Under the default LKJ, it is 0.1.
    assert result.to_arviz(prior=False)["posterior"]["correlation"].std() > 0.35


@pytest.mark.mcmc
def test_the_kernel_builds_the_tree_of_the_inputs_and_runs_several_chains():
    generative = WeightDiffusion(inputs="tree", **FIXED)
    mcmc = MCMC(
        tg.inference.kernel(generative),
        num_warmup=100,
        num_samples=400,
        num_chains=2,
        chain_method="sequential",
    )
    data = tasks(shifted_shops())
    mcmc.run(jax.random.key(0), **tg.prepare(data), extra_fields=("num_steps",))
    draws, exact = mcmc.get_samples(), tg.fit(data, generative)._record.posterior.weights
    assert "tree" not in draws
    assert_allclose(draws["weights"].mean(0), exact.means[0], atol=0.03)
    assert_allclose(draws["weights"].var(0), exact.covariance.diagonal(0, 1, 2), rtol=0.3)
