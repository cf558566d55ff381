"""Every gradient that the M-step uses, against finite differences."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from tables import LIKELIHOODS, shops, tasks

import taskgrove as tg
from taskgrove.datasets._tasks.tasks import table_of
from taskgrove.inference._base import Job
from taskgrove.inference._gaussian import diffusion as diffusion_module
from taskgrove.inference._gaussian.diffusion import Diffusion
from taskgrove.inference._gaussian.messages import Site
from taskgrove.inference._mstep.evidence import TreeEvidence
from taskgrove.inference._mstep.objective import Objective
from taskgrove.inference._mstep.search import Search
from taskgrove.inference._sites import exact_summary
from taskgrove.models import InverseWishart, LinearMultitask, ScaleDiffusion
from taskgrove.models._priors.kinds import POSITIVE
from taskgrove.models._priors.specs import HALF_NORMAL, Spec
from taskgrove.models._trees.edges import Edges, star
from taskgrove.models._zoo.names import MODELS, traits_of

BY_EM = {name: generative() for name, generative in MODELS.items()} | {
    "wishart": LinearMultitask(covariance=InverseWishart(scale=dist.HalfNormal(1.0))),
    "noises": LinearMultitask(noise_spread=dist.HalfNormal(0.5)),
}


def differences(function, x, step=1e-5):
    moves = step * np.eye(len(x))
    return np.array([(function(x + move) - function(x - move)) / 2 / step for move in moves])


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("name", BY_EM)
@pytest.mark.filterwarnings("ignore:.*does nothing here")
def test_the_objectives_gradient(name, likelihood, monkeypatch):
    """Away from the mode, in each kind of evidence that the model's routine uses."""
    improve, checked = Search.improve, set()

    def checking(search, evidence, **options):
        found = improve(search, evidence, **options)
        if type(evidence) not in checked:
            checked.add(type(evidence))
            x = search.mode + np.random.default_rng(0).normal(0, 0.2, len(search.mode))
            expected = differences(search.objective.value, x)
            assert_allclose(
                search.objective.value_and_gradient(x)[1], expected, rtol=1e-4, atol=1e-4
            )
        return found

    monkeypatch.setattr(Search, "improve", checking)
    tg.fit(tasks(shops(likelihood)), BY_EM[name])
    assert len(checked) == 1 + traits_of(BY_EM[name]).has_atoms


@pytest.mark.slow
def test_the_gradient_in_the_edges_lengths(float64):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4, 5, 2))
    diffusion = Diffusion(Site(X.mT @ X, rng.normal(size=(4, 2))), 0.7 * np.eye(2), np.eye(2))
    parents, lengths = np.array([4, 4, 5, 6, 5, 6]), rng.uniform(0.2, 1, 6)

    def evidence(lengths):
        return diffusion_module.log_evidence(diffusion, Edges(parents, lengths))

    assert_allclose(jax.grad(evidence)(lengths), differences(jax.jit(evidence), lengths), rtol=1e-6)


def test_a_hyperparameter_without_a_gradient_is_an_error():
    design = table_of(tasks(shops())).design()
    objective = Objective(ScaleDiffusion(), Job(design, 0))
    with pytest.raises(NotImplementedError, match="no gradient in levels"):
        objective.use(TreeEvidence(exact_summary(design), star(6)))


def test_a_prior_that_is_not_among_the_hyperparameters_is_an_error():
    @dataclass(frozen=True, kw_only=True)
    class Forgetful(LinearMultitask):
        stretch: float = Spec(POSITIVE, "a new field").field(HALF_NORMAL)

    with pytest.raises(NotImplementedError, match="stretch is not among the hyperparameters"):
        tg.fit(tasks(shops()), Forgetful())
