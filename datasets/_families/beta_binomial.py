"""Successes in trials whose chance is drawn, in each row, from a beta of mean μ = sigmoid(f).

Their variance is the binomial's, times 1 + (trials − 1) / (1 + precision).
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import betainc, betaln, expit

from taskgrove._core import Array, Distribution, EitherArray, dist, jnp, special_functions
from taskgrove.datasets._families.beta import Beta, beta_shapes
from taskgrove.datasets._families.binomial import Binomial
from taskgrove.datasets._glm import (
    Expansion,
    Family,
    log_rising,
    of_beta_shapes,
    range_of_log_ratio,
)

_MOST_TERMS = 100  # that the cdf adds up one by one
_NODES = 40  # of its integral otherwise


def _summed(y: np.ndarray, failures: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Add up the probabilities of 0 to y successes, each of which follows from the last."""
    trials = y + failures
    log_term = betaln(a, b + trials) - betaln(a, b)
    total = np.exp(log_term)
    for k in range(int(y.max(initial=0))):
        left = np.maximum(trials - k, 1)
        log_term += np.log(left * (k + a) / ((k + 1) * (left - 1 + b)))
        total += np.where(k < y, np.exp(log_term), 0)
    return total


def _beta_below(lower: tuple[Any, Any], upper: tuple[Any, Any]) -> np.ndarray:
    """Return P(L < U) for beta variables of these shapes, by the trapezoid rule over logit U."""
    a, b = upper
    log_odds = np.linspace(*range_of_log_ratio(np.log(a / b), a, b), _NODES)
    log_weights = -a * np.logaddexp(0, -log_odds) - b * np.logaddexp(0, log_odds)
    weights = np.exp(log_weights - log_weights.max(0))
    return (weights * betainc(*lower, expit(log_odds))).sum(0) / weights.sum(0)


class BetaBinomial(Binomial):
    name = "beta-binomial"
    other_links = ()
    one_trial = None  # since a row's trials are not independent
    is_log_concave = False
    field = Beta.field
    prior = Beta.prior
    meaning = Beta.meaning
    parameter_title = "Precision (φ, where two trials of a row are correlated by 1 / (1 + φ))"
    first_value = Beta.first_value
    sways_weights = True
    differs_by_target = True
    step = Family.step

    def distribution(self, f: Array) -> Distribution:
        trials = jnp.asarray(self.trials).astype(int)
        return dist.BetaBinomial(*beta_shapes(f, self.parameter), trials)

    def rough_parameter(self, y: np.ndarray) -> float:
        """Keep the beta's smaller shape above 1. Far below that, the rows tell only that shape."""
        share = (y.sum() + 0.5) / (np.sum(self.trials + 0 * y) + 1)
        return float(self.first_value / (4 * share * (1 - share)))

    def _facts(self, y: EitherArray) -> tuple:
        return y, self.trials - y, self.parameter

    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion:
        *counts, precision = facts
        return of_beta_shapes(f, precision, *(partial(log_rising, count=x) for x in counts))

    def _constant(self, y: EitherArray) -> EitherArray:
        gammaln = special_functions(y).gammaln
        rising = gammaln(self.parameter + self.trials) - gammaln(self.parameter)
        return super()._constant(y) - rising

    @np.errstate(all="ignore")
    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """There are y successes or fewer just if the chance is below a Beta(y + 1, failures). The
        integral is over whichever of those two variables is the narrower."""
        y, failures, a, b = np.broadcast_arrays(y, self.trials - y, *beta_shapes(f, self.parameter))
        found = np.ones(y.shape)
        are_few = (failures > 0) & (y < _MOST_TERMS)
        found[are_few] = _summed(y[are_few], failures[are_few], a[are_few], b[are_few])
        is_wider = 1 / a + 1 / b > 1 / (y + 1) + 1 / failures
        rows = (failures > 0) & ~are_few & is_wider
        found[rows] = _beta_below((a[rows], b[rows]), (y[rows] + 1, failures[rows]))
        rows = (failures > 0) & ~are_few & ~is_wider
        found[rows] = 1 - _beta_below((y[rows] + 1, failures[rows]), (a[rows], b[rows]))
        return np.minimum(found, 1)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chance = rng.beta(*beta_shapes(f, self.parameter))
        return rng.binomial(np.asarray(self.trials).astype(int), chance)

    def variance(self, f: np.ndarray) -> np.ndarray:
        return super().variance(f) * (self.parameter + self.trials) / (self.parameter + 1)

    def latent_variance(self) -> Any:
        return self.link.latent_variance + Beta().given(parameter=self.parameter).latent_variance()
