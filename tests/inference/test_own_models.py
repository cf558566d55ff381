"""Models that a user writes, and tables simulated from any model."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import t
from tables import BRIEF, LIKELIHOODS, SAMPLER, few_rows, fit, shops, tasks

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning
from taskgrove.inference._mcmc.density import LogDensity
from taskgrove.models import Independent, WeightDiffusion
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._trees.tree import dendrogram_of
from taskgrove.models._zoo import hyperparameters_of
from taskgrove.models._zoo.names import MODELS


@dataclass(frozen=True)
class Ridge:
    """`Independent`, written anew, with any distribution for y."""

    observe: object = lambda f, task: dist.Normal(f, 0.2 + 0.2 * (task == 0))
    site: str = "weights"

    def __call__(self, X, task, y=None, *, num_tasks, likelihood):
        prior = dist.Normal(0, 0.5).expand([num_tasks, X.shape[1]]).to_event(2)
        weights = numpyro.sample(self.site, prior)
        numpyro.deterministic("inner/factor", jnp.tril(weights[:2, :2]))
        numpyro.sample("y", self.observe((X * weights[task]).sum(1), task), obs=y)


@pytest.mark.mcmc
def test_an_own_model_fits_predicts_saves_and_converts(tmp_path):
    frame, result = shops(), fit(shops(), Ridge(), SAMPLER)
    for rows, noise in ((slice(1), 0.4), (slice(1, 6), 0.2)):
        exact = fit(frame, Independent(scale=0.5, noise=noise, spread=0))
        assert (np.abs(result.weights - exact.weights) < 0.2 * exact.weights_sd)[rows].all(
            axis=None
        )
        assert_allclose(result.noise[rows], exact.noise[rows])
    assert_allclose(
        result.predict_interval(frame)[40:], exact.predict_interval(frame)[40:], atol=0.05
    )
    assert result.tree is None

    draws = result.to_arviz(log_likelihood=True)
    assert draws["posterior"]["inner.factor"].shape == (2, 500, 3)
    assert draws["prior_predictive"]["y"].shape == (1, 1000, 240)
    result.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert "Ridge by nuts" in repr(loaded)
    assert_array_equal(loaded.predict_interval(frame), result.predict_interval(frame))
    assert (
        loaded.to_arviz(data=tasks(frame))["posterior"]
        .to_dataset()
        .equals(draws["posterior"].to_dataset())
    )
    with pytest.raises(InputError, match="holds no code"):
        loaded.refit(data=tasks(frame))


@pytest.mark.mcmc
def test_another_likelihood_is_the_models_own_in_arviz():
    data, model = tasks(shops()), Ridge(lambda f, _: dist.StudentT(4, f, 0.3))
    with pytest.warns(TaskgroveWarning, match="y is StudentT"):
        result = tg.fit(data, model, SAMPLER)
    X, task, y, *_ = tg.prepare(data).values()
    f = (result._record.posterior.joint.values["weights"][:, :, task] * X).sum(-1)
    found = result.to_arviz(log_likelihood=True, predictive=False)["log_likelihood"]["y"]
    assert_allclose(found, t.logpdf(y, 4, f, 0.3) - np.log(data.y.std()), atol=1e-5)


class Rising(WeightDiffusion):
    """The weights are positive, and one is pinned."""

    def __call__(self, X, task, y=None, *, num_tasks, likelihood):
        hyper = hyperparameters_of(self, X.shape[1], num_tasks, likelihood)
        leaves = self._diffuse(hyper, X, task, num_tasks)
        weights = numpyro.deterministic("weights", jnp.exp(leaves).at[0, 1].set(0.5))
        numpyro.sample("y", dist.Normal((X * weights[task]).sum(1), hyper.noise), obs=y)


class Rootless(WeightDiffusion):
    def __call__(self, *args, **others):
        numpyro.handlers.condition(super().__call__, {"root": jnp.zeros(3)})(*args, **others)


@pytest.mark.filterwarnings("ignore:MCMC did not converge", "ignore:Tasks not seen")
@pytest.mark.mcmc
def test_a_subclass_is_sampled_and_predicted_by_its_own_model():
    frame = few_rows()
    result = fit(frame, Rising(tree="((a,b,c),(d,e,f));", correlation=None, spread=0), BRIEF)
    assert (result.weights[["price", "size"]] > 0).all(axis=None)
    assert (result._record.posterior.new_task.means > 0).all()
    assert np.isfinite(result.diagnostics.r_hat)


def test_a_subclass_that_drops_a_site_keeps_its_own_coordinates():
    arguments = tg.prepare(tasks(few_rows()))
    for model, reparameterised in ((Rising(), True), (Rootless(), False)):
        _, surrogates = jax.eval_shape(LogDensity(model, arguments).start, jax.random.key(0))
        assert (surrogates is not None) == reparameterised


def with_a_coin(X, task, y=None, **others):
    numpyro.sample("coin", dist.Bernoulli(0.5))
    Ridge()(X, task, y, **others)


@pytest.mark.parametrize(
    ("model", "method", "message"),
    [
        (Ridge(), "em", "For this model use 'nuts'"),
        (lambda X, y: None, "nuts", "must take the arguments"),
        (Ridge(site="w"), "nuts", "needs a site called 'weights'"),
        (Ridge(lambda f, _: dist.Normal(f + 1)), "nuts", "the mean of y is not"),
        (Ridge(lambda f, _: dist.Normal(f, 1 + f**2)), "nuts", "varies within a task"),
        (Ridge(lambda f, _: dist.Normal(f[:, None])), "nuts", "one number a row"),
        (Ridge(lambda f, _: dist.Bernoulli(logits=f)), "nuts", "The target is gaussian"),
        (Ridge(lambda f, _: dist.Gumbel(f, 1.0)), "nuts", "the mean of y is not"),
        (Rootless(inputs="tree"), "nuts", "cannot take inputs"),
        (with_a_coin, "nuts", "discrete site 'coin'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Out-of-support", "ignore:y is Gumbel")
def test_a_model_that_a_fit_would_misread_is_refused(model, method, message):
    with pytest.raises(InputError, match=message):
        fit(shops(), model, method)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_simulated_table_follows_its_truth(likelihood):
    generative = WeightDiffusion(scale=0.5, root_scale=0.5, spread=0, correlation=None)
    data, truth = tg.simulate(
        generative, tasks=6, features=2, rows=3000, seed=1, likelihood=likelihood
    )
    result = tg.fit(data, "yu")
    assert (data.likelihood, truth["tree"].labels) == (likelihood, data.tasks)
    assert (np.abs(result.weights - truth["weights"]) < 4 * result.weights_sd).all(axis=None)
    if likelihood == "gaussian":
        assert_allclose(result.noise, truth["noise"], rtol=0.03)
    assert_array_equal(tg.simulate(generative, 6, 2, 3000, 1, likelihood=likelihood)[0].y, data.y)


def test_simulated_inputs_diffuse_on_the_tree():
    generative, gaps = WeightDiffusion(inputs="joint", correlation=None), []
    for seed in range(20):
        data, truth = tg.simulate(generative, tasks=6, features=2, rows=2000, seed=seed)
        means = data.to_frame().groupby("task")[["x0", "x1"]].mean().to_numpy()
        shared = shared_paths([dendrogram_of(truth["tree"]).edges]) + np.eye(6) / 2000
        gaps.append(np.linalg.solve(np.linalg.cholesky(shared), means))
    assert np.std(gaps) == pytest.approx(1, abs=0.15)


def test_what_can_be_simulated():
    data, truth = tg.simulate(Ridge(), tasks=12, rows=2)
    assert list(truth["weights"].index) == list(data.tasks) == list(map(str, range(12)))
    data, truth = tg.simulate(WeightDiffusion(tree="((x,y),z);", correlation=None), features=0)
    assert (data.tasks, truth["weights"].shape) == (("x", "y", "z"), (3, 1))
    with pytest.raises(InputError, match="not a generative model"):
        tg.simulate(MODELS["bickel"]())
    with pytest.raises(InputError, match="rows must be"):
        tg.simulate(rows=0)
