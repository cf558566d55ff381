"""Families that the package lacks, each written as it would be in a file of its own."""

import numpy as np
import numpyro.distributions as dist
from scipy.special import gammainc, gammaln

from taskgrove._core import namespace, special_functions
from taskgrove.datasets._families import Family, TargetKind
from taskgrove.datasets._families.binary import Bernoulli
from taskgrove.datasets._families.binomial import Binomial
from taskgrove.datasets._families.links import Log, ProbabilityLink
from taskgrove.datasets._families.ordinal import Ordinal


class ProbitLink(ProbabilityLink):
    unit = "probits"
    latent_variance = 1.0

    def forward(self, mean):
        return special_functions(mean).ndtri(mean)

    def log_chance(self, y, f):
        return special_functions(f).log_ndtr((2 * y - 1) * f)


class Probit(Bernoulli):
    name = "probit"
    link = ProbitLink()


class CloglogLink(ProbabilityLink):
    """F(f) = 1 − exp(−exp(f)), which is not symmetric."""

    unit = "log hazard"
    ratio_name = "hazard ratio"
    latent_variance = np.pi**2 / 6

    def forward(self, mean):
        xp = namespace(mean)
        return xp.log(-xp.log1p(-mean))

    def log_chance(self, y, f):
        xp = namespace(f)
        hazard = xp.exp(xp.clip(f, -30, 60))
        log_cdf = xp.where(f < -30, f, xp.log(-xp.expm1(-hazard)))
        return xp.where(y == 1, log_cdf, -hazard)


class Cloglog(Bernoulli):
    name = "cloglog"
    link = CloglogLink()


class CloglogBinomial(Binomial):
    name = "cloglog-binomial"
    one_trial = Cloglog()
    link = one_trial.link


class CloglogOrdinal(Ordinal):
    name = "cloglog-ordinal"
    link = Cloglog.link


class Gamma(Family):
    """y has the mean exp(f), and the variance exp(2 f) / shape. This gives only what it must."""

    name = "gamma"
    link = Log()
    target_kind = TargetKind("positive", excludes=lambda y: y <= 0, rule="Amounts are positive")
    field = "shape"
    prior = "LogNormal", 1.0, 1.5
    parameter_title = "Shape"

    def _rate(self, f):
        return self.parameter * self.mean(-f)

    def distribution(self, f):
        return dist.Gamma(self.parameter, self._rate(f))

    def log_density(self, y, f):
        scaled = y * self._rate(f)
        return self.parameter * np.log(scaled) - scaled - np.log(y) - gammaln(self.parameter)

    def cdf(self, y, f):
        return gammainc(self.parameter, y * self._rate(f))

    def sample(self, f, rng):
        return rng.gamma(self.parameter, 1 / self._rate(f))


NEW = Probit(), Cloglog(), CloglogBinomial(), CloglogOrdinal(), Gamma()
