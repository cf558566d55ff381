"""y ~ Binomial(trials, F(f)). EM fits it as a Bernoulli family, on the trials one by one."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, expit

from taskgrove._core import (
    Array,
    Distribution,
    EitherArray,
    dist,
    jnp,
    namespace,
    special_functions,
)
from taskgrove.datasets._families.binary import Logistic
from taskgrove.datasets._glm import (
    SUCCESSES,
    CountingFamily,
    Expansion,
    Family,
    Forecast,
    Link,
    ProbabilityLink,
    range_of_log_ratio,
)


class Binomial(CountingFamily):
    name = "binomial"
    link: ProbabilityLink = Logistic.link
    other_links: ClassVar[tuple[Link, ...]] = Logistic.other_links
    target_kind = SUCCESSES
    is_bounded = True
    one_sided = "Tasks with no successes"

    @property
    def one_trial(self) -> Family | None:
        return Logistic().given(link=self.link)

    def distribution(self, f: Array) -> Distribution:
        return dist.BinomialLogits(self.link.log_odds(f), jnp.asarray(self.trials).astype(int))

    def _facts(self, y: EitherArray) -> tuple:
        return y, self.trials - y

    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion:
        return self.link.kernel(f, *facts)

    def _constant(self, y: EitherArray) -> EitherArray:
        log_beta = special_functions(y).betaln(y + 1, self.trials - y + 1)
        return -log_beta - namespace(y).log(self.trials + 1)

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        failures = np.maximum(self.trials - y, 1)
        return np.where(y < self.trials, betainc(failures, y + 1, self.link.chance(0, f)), 1)

    def step(self, y: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> tuple[Any, Any]:
        failures = np.maximum(self.trials - y, 1)
        log_odds = range_of_log_ratio(np.log((y + 1) / failures), y + 1, failures)
        low, high = (self.link.forward(expit(end)) for end in log_odds)
        return np.where(y < self.trials, low, np.inf), np.where(y < self.trials, high, np.inf)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(np.asarray(self.trials).astype(int), self.link.inverse(f))

    def mean(self, f: EitherArray) -> EitherArray:
        return self.trials * self.link.inverse(f)

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f) * self.link.chance(0, f)

    def first_guess(self, y: EitherArray) -> EitherArray:
        return self.link.forward((y + 0.5) / (self.trials + 1))

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        return np.ravel(self.trials) * Logistic().given(link=self.link).predictive_mean(forecast)
