"""The models as NumPyro sees them, and their priors as EM sees them."""

from collections import Counter
from dataclasses import FrozenInstanceError, dataclass

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro.handlers import seed, trace
from numpyro.infer import Predictive
from scipy.stats import chisquare, expon, kstest
from tables import fit, shops, tasks

import taskgrove as tg
from taskgrove.inference._base import bound
from taskgrove.models import LKJ, Coalescent, LinearMultitask, WeightDiffusion


def test_the_coalescent_has_uniform_histories_and_exponential_waits():
    merges = np.asarray(Coalescent(4).sample(jax.random.key(0), (6000,)))
    histories = Counter(row[:, :2].tobytes() for row in merges)
    assert len(histories) == 6 * 3
    assert chisquare(list(histories.values())).pvalue > 0.001
    for waits, rate in zip(np.diff(merges[..., 2], prepend=0).T, (6, 3, 1), strict=True):
        assert kstest(waits * rate, "expon").pvalue > 0.001
    assert Coalescent(4).support(merges).all()


def test_the_coalescents_density():
    merges = np.array([[0, 2, 0.1], [1, 3, 0.5], [4, 5, 1.2]])
    expected = expon.logpdf([0.1, 0.4, 0.7], scale=[1 / 6, 1 / 3, 1]).sum() - np.log(18)
    assert Coalescent(4).log_prob(merges) == pytest.approx(expected, rel=1e-6)
    assert not Coalescent(4).support(merges[::-1])
    assert Coalescent(4).support(Coalescent(4).support.feasible_like(merges))


@pytest.mark.slow
def test_the_model_has_the_named_sites():
    with seed(rng_seed=0):
        sites = trace(WeightDiffusion()).get_trace(**tg.prepare(tasks(shops())))
    assert {"weights", "tree", "scale", "noise", "y"} <= sites.keys()
    assert sites["weights"]["value"].shape == (6, 3)
    assert tg.Tree.from_merges(sites["tree"]["value"], "abcdef").labels == tuple("abcdef")


@pytest.mark.parametrize(
    ("tree", "expected"), [("((a:0.2,b:0.1):1,c:1,d:1,e:1,f:1);", 0.3), (None, 2)]
)
@pytest.mark.slow
def test_prior_draws_differ_by_the_path_between_them(tree, expected):
    model = WeightDiffusion(scale=0.5, spread=0, tree=tree)
    arguments = {**tg.prepare(tasks(shops("logistic"))), "y": None}
    draws = Predictive(model, num_samples=4000)(jax.random.key(0), **arguments)
    assert np.var(draws["weights"][:, 0] - draws["weights"][:, 1]) == pytest.approx(
        0.25 * expected, rel=0.08
    )
    assert set(np.unique(draws["y"])) == {0, 1}


def test_a_task_code_out_of_range_is_refused():
    with seed(rng_seed=0), pytest.raises(tg.InputError, match="from 0 to 4"):
        LinearMultitask()(**{**tg.prepare(tasks(shops())), "num_tasks": 5})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"scale": dist.Normal(0, 1)}, "scale needs a distribution of one positive"),
        ({"noise": dist.Poisson(2)}, "noise needs"),
        ({"root_scale": dist.HalfNormal(np.ones(2))}, "root_scale needs"),
        ({"scale": dist.HalfNormal}, "scale takes a NumPyro distribution"),
        ({"scale": "wide"}, "scale takes"),
        ({"scale": 0}, "above 0"),
        ({"noise": float("nan")}, "above 0"),
        ({"spread": -1}, "spread must be"),
        ({"correlation": 2.0}, "correlation takes"),
        ({"tree": 3}, "Newick"),
    ],
)
def test_a_bad_field_is_refused(fields, message):
    with pytest.raises(tg.InputError, match=message):
        WeightDiffusion(**fields)


def test_a_model_is_frozen():
    with pytest.raises(FrozenInstanceError):
        WeightDiffusion().scale = 1.0


def hyperparameters(**fields):
    return fit(shops(), LinearMultitask(**fields)).diagnostics.hyperparameters


def test_spread_and_correlation_move_em():
    assert np.ptp(hyperparameters(spread=0)["scales"]) == 0 < np.ptp(hyperparameters()["scales"])
    assert hyperparameters(correlation=LKJ(1.5))["correlation"][0, 1] < -0.9
    assert -0.3 < hyperparameters(correlation=LKJ(10))["correlation"][0, 1] < 0
    assert "correlation" not in hyperparameters(correlation=None)


@pytest.mark.filterwarnings("ignore:The data overruled")
@pytest.mark.filterwarnings("ignore:The prior holds")
@pytest.mark.parametrize("name", ["scale", "root_scale", "noise"])
@pytest.mark.parametrize("width", [1e-2, 1e-3, 1e-4])
def test_a_prior_far_from_the_data_still_reaches_a_mode(name, width):
    for table in range(4):
        result = fit(shops(seed=table), LinearMultitask(**{name: dist.HalfNormal(width)}))
        found = result.diagnostics.hyperparameters
        assert result.diagnostics.converged
        assert width / 2 < found[name] < 2.5 * width**0.5
        assert np.linalg.det(found["correlation"]) > 0.05
        assert np.isfinite(result.weights).all(axis=None)


def test_a_known_tree_survives_being_a_pytree():
    model = WeightDiffusion(tree="((a,b),c);")
    bound(model, 3, 3, None, None)  # which makes its class a pytree
    assert jax.device_put(model).tree == model.tree


@pytest.mark.filterwarnings("ignore:The data overruled")
def test_a_bounded_prior_holds():
    assert 0.01 < hyperparameters(scale=dist.Uniform(0.01, 0.05))["scale"] < 0.05


def test_em_refuses_a_subclass_that_changes_the_model():
    class Changed(WeightDiffusion):
        def __call__(self, *args, **kwargs):
            return super().__call__(*args, **kwargs)

    with pytest.raises(tg.InputError, match="Changed overrides the model"):
        fit(shops(), Changed())


def test_em_takes_a_subclass_that_changes_a_default():
    @dataclass(frozen=True, kw_only=True)
    class Tight(LinearMultitask):
        spread: float = 0.0
        comment: str = "not a prior"

    assert_allclose(fit(shops(), Tight()).weights, fit(shops(), LinearMultitask(spread=0)).weights)
