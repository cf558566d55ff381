"""Ordered ratings, from 0: P(y > j) = sigmoid(f - cut point j)."""

from itertools import pairwise
from typing import Any

import numpy as np

from taskgrove._core import (
    Array,
    Distribution,
    EitherArray,
    dist,
    jnp,
    namespace,
    special_functions,
)
from taskgrove.datasets._encoding import RATINGS
from taskgrove.models._likelihoods.base import Forecast
from taskgrove.models._likelihoods.discrete import DiscreteLikelihood
from taskgrove.models._likelihoods.logistic import Logistic
from taskgrove.models._likelihoods.quadrature import Expansion, tilted_by_quadrature
from taskgrove.models._likelihoods.sigmoid import tilted_sigmoid

_FAR = 1e4  # stands for the cut points beyond the ends
_NARROW = 0.05  # a rating between cut points so near that two sigmoids' difference lacks digits
_ONE_CUT = Logistic()


def _between(f: EitherArray, low: EitherArray, high: EitherArray) -> Expansion:
    """Of the log of sigmoid(f - low) - sigmoid(f - high)."""
    xp = namespace(f)
    above = _ONE_CUT.expansion(1.0, f - low)
    below = _ONE_CUT.expansion(0.0, f - high)
    value = above.value + below.value + xp.log(-xp.expm1(low - high))
    return Expansion(value, above.slope + below.slope, above.curvature + below.curvature)


class Ordinal(DiscreteLikelihood):
    """The parameter is the cut points, on its last axis. Any axis before that is one of draws."""

    name = "ordinal"
    title = "Cumulative logit"
    target_kind = RATINGS
    predictor_unit = Logistic.predictor_unit
    ratio_name = Logistic.ratio_name
    latent_noise = Logistic.latent_noise
    is_bounded = True
    sways_weights = True
    field = "cut_spacing"
    site = "cut_points"
    parameter_title = "Cut points (the log odds of a higher rating are the predictor less each)"

    def start(self, rating_shares: Any) -> EitherArray:
        xp = namespace(rating_shares)
        shares = (rating_shares + 1e-3) / (rating_shares + 1e-3).sum()
        return xp.diff(special_functions(shares).logit(xp.cumsum(shares)[:-1]))

    def parameter_from(self, drawn: EitherArray, rating_shares: Any) -> EitherArray:
        """From the gaps between them. The intercept says where they all lie, so their mean is 0.

        It is weighted by how well the rows tell each, which keeps the gaps' errors out of the
        intercept.
        """
        xp = namespace(drawn)
        cuts = xp.concatenate([xp.zeros(1), xp.cumsum(drawn)])
        below = xp.cumsum(rating_shares)[:-1]
        told = below * (1 - below) * (rating_shares[:-1] + rating_shares[1:]) + 1e-12
        return cuts - told @ cuts / told.sum()

    def parameter_names(self, ratings: tuple[str, ...] | None) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(ratings or ())]

    def _cuts_around(self, y: EitherArray) -> tuple[Any, Any]:
        xp = namespace(y)
        far = xp.full((*self.parameter.shape[:-1], 1), _FAR)
        cuts = xp.concatenate([-far, self.parameter, far], -1)
        place = xp.asarray(y).astype(int)
        return cuts[..., place], cuts[..., place + 1]

    def distribution(self, f: Array, noise: Array) -> Distribution:
        ends = self._cuts_around(jnp.arange(len(self.parameter) + 1))
        return dist.CategoricalLogits(_between(jnp.asarray(f)[..., None], *ends).value)

    def mean(self, f: EitherArray) -> EitherArray:
        return special_functions(f).expit(f[..., None] - self.parameter[..., None, :]).sum(-1)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return _between(f, *self._cuts_around(y))

    @np.errstate(all="ignore")
    def tilted(self, y: EitherArray, mean: EitherArray, variance: EitherArray) -> Expansion:
        """As a difference of two sigmoids' integrals, taken on the side where they are small."""
        low, high = self._cuts_around(y)
        sign = np.where(mean < (low + high) / 2, 1, -1)
        near = np.where(sign > 0, mean - low, high - mean)
        first = tilted_sigmoid(near, variance)
        second = tilted_sigmoid(near - (high - low), variance)
        ratio = np.exp(second.value - first.value)
        slope = (first.slope - ratio * second.slope) / (1 - ratio)
        spread = ratio * (first.slope - second.slope) ** 2 / (1 - ratio)
        curvature = (first.curvature - ratio * second.curvature + spread) / (1 - ratio)
        found = np.array([first.value + np.log1p(-ratio), sign * slope, curvature])
        rows = high - low < _NARROW
        if rows.any():
            ends = low[rows], high[rows]
            found[:, rows] = tilted_by_quadrature(
                _between, ends, ends[0], mean[rows], variance[rows]
            )
        return Expansion(*found)

    def sample(self, f: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.logistic(f)[..., None] > self.parameter[..., None, :]).sum(-1)

    def _above(self, forecast: Forecast) -> np.ndarray:
        """The probability of being above each cut point."""
        each = [_ONE_CUT.chance(forecast.means - cut, forecast.variance) for cut in self.parameter]
        return np.minimum.accumulate(np.column_stack(each), 1)

    def probabilities(self, forecast: Forecast) -> np.ndarray:
        return np.diff(1 - self._above(forecast), prepend=0, append=1)

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        return self._above(forecast).sum(1)

    def at_most(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        shares = self.probabilities(forecast)
        return (shares * (np.arange(shares.shape[1]) <= y[:, None])).sum(1)

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        """For a new rating's rank."""
        below = 1 - self._above(forecast)
        return np.column_stack([(below < (1 + side * prob) / 2).sum(1) for side in (-1, 1)])
