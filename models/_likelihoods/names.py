"""The table of likelihoods."""

from taskgrove.datasets._encoding import TARGET_KINDS, check_likelihood
from taskgrove.models._likelihoods.base import Likelihood
from taskgrove.models._likelihoods.gaussian import GaussianLikelihood
from taskgrove.models._likelihoods.logistic import Logistic

LIKELIHOODS: dict[str, Likelihood] = {}


def register(likelihood: Likelihood) -> None:
    LIKELIHOODS[likelihood.name] = likelihood
    TARGET_KINDS[likelihood.name] = likelihood.target_kind


register(GaussianLikelihood())
register(Logistic())


def likelihood_named(name: str) -> Likelihood:
    check_likelihood(name)
    return LIKELIHOODS[name]
