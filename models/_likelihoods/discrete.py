"""What the likelihoods of whole numbers share: counts, successes and ratings."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from taskgrove.models._likelihoods.base import Forecast, Likelihood, on_coverage


class DiscreteLikelihood(Likelihood):
    is_discrete = True
    losses: ClassVar = {
        "log": "negative log probability",
        "squared": "squared error over the target's variance",
    }

    @abstractmethod
    def at_most(self, forecast: Forecast, y: np.ndarray) -> Float[np.ndarray, " N"]:
        """The predictive probability of y or less."""

    def log_density(self, y: np.ndarray, f: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def predictive_log_density(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        means, variance, _ = forecast
        if variance.any():
            each = self.tilted(*np.broadcast_arrays(y[:, None], means, variance)).value
        else:
            each = self.expansion(y[:, None], means).value
        return logsumexp(each, 1) - np.log(each.shape[1])

    def predictive_cdf(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        """At a random place in y's own step, so that it is uniform if the forecasts are right."""
        below = self.at_most(forecast, y - 1)
        return below + np.random.default_rng(0).random(len(y)) * (self.at_most(forecast, y) - below)

    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        return f"Allowing for their ends being whole numbers, {on_coverage(quantile)}"

    def loss_unit(self, y: np.ndarray) -> float:
        return float(np.nanstd(y)) or 1.0
