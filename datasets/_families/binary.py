"""Two classes: y ~ Bernoulli(F(f)), where F is the inverse of any link."""

from typing import ClassVar

import numpy as np
from scipy.special import logit

from taskgrove._core import Array, Distribution, EitherArray, dist
from taskgrove.datasets._glm import (
    BINARY,
    CLOGLOG,
    LOGIT,
    PROBIT,
    DiscreteFamily,
    Expansion,
    Forecast,
    ProbabilityLink,
)


class Bernoulli(DiscreteFamily):
    link: ProbabilityLink
    target_kind = BINARY
    is_bounded = True
    one_sided = "Tasks with one class only"
    losses: ClassVar = {"log": "log loss", "squared": "Brier score"}

    def distribution(self, f: Array) -> Distribution:
        return dist.BernoulliLogits(self.link.log_odds(f))

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.link.log_chance(y, f)

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return np.where(y < 1, self.link.chance(0, f), 1)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random(f.shape) < self.mean(f)

    def first_site_at(self, y: np.ndarray) -> np.ndarray:
        """Take a chance of 1/4 or 3/4, as R's `glm` does, which saves a sweep on most tables."""
        return self.link.forward((y + 0.5) / 2)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return self.link.kernel(f, y, 1 - y)

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        return self.link.tilted(y, mean, variance)

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        # Rounding to 0 or 1 would claim certainty, and make a log loss infinite.
        found = self.link.mean_chance(1, forecast.means, forecast.variance).mean(1)
        return np.clip(found, np.finfo(float).tiny, 1 - np.finfo(float).eps)

    def probabilities(self, forecast: Forecast) -> np.ndarray:
        positive = self.predictive_mean(forecast)
        return np.column_stack([1 - positive, positive])

    def predictive_log_density(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        chances = self.link.mean_chance(y[:, None], forecast.means, forecast.variance)
        return np.log(chances.mean(1) + 1e-300)

    def quantile_range(self, forecast: Forecast, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = np.exp(self.predictive_log_density(forecast, y))
        return y * (1 - own), y + (1 - y) * own

    def predictive_cdf(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        return np.full(len(y), np.nan)  # a quantile of one bit says nothing of calibration

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        """Return the central interval of the probability, rather than of a new y."""
        return self.mean(forecast.central_interval(prob))

    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        return (
            f"The mean predicted probability on held-out rows is {prediction.mean():.1%}, "
            f"and {y.mean():.1%} of them are positive."
        )

    def loss_unit(self, y: np.ndarray) -> float:
        return 1.0

    def least_error(self, first: np.ndarray, second: np.ndarray, loss: str) -> float:
        """Allow for a rare or absent class, whose cost the rows' scatter would miss."""
        swings = logit(first) - logit(second) if loss == "log" else 2 * (first - second)
        rate = (first + second) / 2
        return float(np.sqrt((rate * (1 - rate)) @ swings**2) / len(rate))

    def one_sided_tasks(self, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return (rows > 0) & ((squares == 0) | (squares == rows))


class Logistic(Bernoulli):
    name = "logistic"
    link = LOGIT
    other_links = PROBIT, CLOGLOG

    @property
    def title(self) -> str:
        return f"Binary ({self.name if self.link is LOGIT else self.link.name})"
