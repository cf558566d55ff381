"""The table of likelihoods."""

from taskgrove.datasets._encoding import TARGET_KINDS, check_likelihood
from taskgrove.models._likelihoods.base import Likelihood
from taskgrove.models._likelihoods.binomial import Binomial
from taskgrove.models._likelihoods.gaussian import GaussianLikelihood
from taskgrove.models._likelihoods.logistic import Logistic
from taskgrove.models._likelihoods.negative_binomial import NegativeBinomial
from taskgrove.models._likelihoods.ordinal import Ordinal
from taskgrove.models._likelihoods.poisson import Poisson
from taskgrove.models._likelihoods.student_t import StudentT

LIKELIHOODS: dict[str, Likelihood] = {}


def register(likelihood: Likelihood) -> None:
    LIKELIHOODS[likelihood.name] = likelihood
    TARGET_KINDS[likelihood.name] = likelihood.target_kind


register(GaussianLikelihood())
register(Logistic())
register(Poisson())
register(NegativeBinomial())
register(Binomial())
register(StudentT())
register(Ordinal())


def likelihood_named(name: str) -> Likelihood:
    check_likelihood(name)
    return LIKELIHOODS[name]
