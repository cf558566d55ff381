"""What the likelihoods of a target of two classes share, whatever their link."""

from typing import ClassVar

import numpy as np
from scipy.special import logit

from taskgrove.datasets._encoding import BINARY
from taskgrove.models._likelihoods.base import Forecast, Likelihood


class BinaryLikelihood(Likelihood):
    """y is 1 with probability `mean(f)`, and 0 with probability `mean(-f)`."""

    target_kind = BINARY
    is_discrete = True
    is_bounded = True
    is_traceable = True
    losses: ClassVar = {"log": "log loss", "squared": "Brier score"}

    def log_density(self, y: np.ndarray, f: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def sample(self, f: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random(f.shape) < self.mean(f)

    def chance(self, means: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """That y is 1. It is integrated on the side where it is small, and so precise."""
        if not variance.any():
            return self.mean(means).mean(1)
        smaller = np.exp(self.tilted(1.0, *np.broadcast_arrays(-np.abs(means), variance)).value)
        return np.where(means > 0, 1 - smaller, smaller).mean(1)

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        # Rounding to 0 or 1 would claim certainty, and make a log loss infinite.
        found = self.chance(forecast.means, forecast.variance)
        return np.clip(found, np.finfo(float).tiny, 1 - np.finfo(float).eps)

    def probabilities(self, forecast: Forecast) -> np.ndarray:
        positive = self.predictive_mean(forecast)
        return np.column_stack([1 - positive, positive])

    def predictive_log_density(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        signs = 2 * y[:, None] - 1
        return np.log(self.chance(signs * forecast.means, forecast.variance) + 1e-300)

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        """For the probability."""
        return self.mean(forecast.central_interval(prob))

    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        return (
            f"The mean predicted probability on held-out rows is {prediction.mean():.1%}, "
            f"and {y.mean():.1%} of them are positive."
        )

    def least_error(self, first: np.ndarray, second: np.ndarray, loss: str) -> float:
        """Where a class is rare or absent, the rows' scatter misses what it would have cost."""
        swings = logit(first) - logit(second) if loss == "log" else 2 * (first - second)
        rate = (first + second) / 2
        return float(np.sqrt((rate * (1 - rate)) @ swings**2) / len(rate))

    def one_sided_tasks(self, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return (rows > 0) & ((squares == 0) | (squares == rows))
