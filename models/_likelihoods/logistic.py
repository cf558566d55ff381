"""y ~ Bernoulli(sigmoid(f))."""

import math

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.models._likelihoods.binary import BinaryLikelihood
from taskgrove.models._likelihoods.quadrature import Expansion
from taskgrove.models._likelihoods.sigmoid import tilted_sigmoid


class Logistic(BinaryLikelihood):
    name = "logistic"
    predictor_unit = "log odds"
    ratio_name = "odds ratio"
    latent_noise = math.pi / math.sqrt(3)  # the logistic distribution's

    def distribution(self, f: Array, noise: Array) -> Distribution:
        return dist.BernoulliLogits(f)

    def mean(self, f: EitherArray) -> EitherArray:
        return special_functions(f).expit(f)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        value = -namespace(f).logaddexp(0, (1 - 2 * y) * f)
        probability = self.mean(f)
        return Expansion(value, y - probability, probability * self.mean(-f))

    def tilted(self, y: EitherArray, mean: EitherArray, variance: EitherArray) -> Expansion:
        sign = 2 * y - 1
        found = tilted_sigmoid(sign * mean, variance)
        return found._replace(slope=sign * found.slope)
