"""Ordered ratings, from 0: P(y > j) = F(f − cut point j), where F is the inverse of the link."""

from itertools import pairwise
from typing import Any

import numpy as np

from taskgrove._core import Array, Distribution, EitherArray, dist, jnp, namespace
from taskgrove.datasets._glm import (
    CLOGLOG,
    LOGIT,
    PROBIT,
    RATINGS,
    DiscreteFamily,
    Expansion,
    Forecast,
    Mirrored,
    ProbabilityLink,
    tilted_by_quadrature,
)

_FAR = 1e4  # stands for the cut points beyond the ends
_NARROW = 0.05  # a rating between cut points so near that two tails' difference lacks digits


class Ordinal(DiscreteFamily):
    """The parameter is the cut points, on its last axis. Any axis before that is one of draws."""

    name = "ordinal"
    link: ProbabilityLink = LOGIT
    # R's clmm applies the link to P(y ≤ j) = F(cut point j − f), which gives proportional hazards.
    other_links = PROBIT, Mirrored(CLOGLOG, "minus the log hazard")
    target_kind = RATINGS
    is_bounded = True
    field = "cut_spacing"
    site = "cut_points"
    prior = "Gamma", 1.5, 0.75
    meaning = "how far apart the ratings lie"
    sways_weights = True

    @property
    def title(self) -> str:
        return f"Cumulative {self.link.name}"

    @property
    def parameter_title(self) -> str:  # type: ignore[override]
        if self.link is LOGIT:
            return "Cut points (the log odds of a higher rating are the predictor less each)"
        return f"Cut points (each less the predictor is the {self.link.name} of no higher rating)"

    def start(self, rating_shares: Any) -> EitherArray:
        xp = namespace(rating_shares)
        shares = (rating_shares + 1e-3) / (rating_shares + 1e-3).sum()
        return -xp.diff(self.link.forward(1 - xp.cumsum(shares)[:-1]))

    def parameter_from(self, drawn: EitherArray, rating_shares: Any) -> EitherArray:
        """Place the cut points, given their gaps, at a mean of 0, since there is an intercept.

        The mean is weighted by how well the rows tell each, which keeps the gaps' errors out of the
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

    def distribution(self, f: Array) -> Distribution:
        ends = self._cuts_around(jnp.arange(len(self.parameter) + 1))
        return dist.CategoricalLogits(self.link.between(jnp.asarray(f)[..., None], *ends).value)

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.link.chance(0, f - self._cuts_around(y)[1])

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        latent = f - self.link.forward(1 - rng.random(f.shape))
        return (latent[..., None] > self.parameter[..., None, :]).sum(-1)

    def mean(self, f: EitherArray) -> EitherArray:
        return self.link.inverse(f[..., None] - self.parameter[..., None, :]).sum(-1)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return self.link.between(f, *self._cuts_around(y))

    @np.errstate(all="ignore")
    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        """Take Z = Z₁ − Z₂, for the integrals of two cut points' tails where those are small."""
        low, high = self._cuts_around(y)
        side = 1 * (mean < (low + high) / 2)
        first = self.link.tilted(side, mean - np.where(side, low, high), variance)
        # An end rating has no second tail, and its far cut point would only slow quadrature.
        is_end = high - low > _FAR / 2
        beyond = np.where(is_end, 0, mean - np.where(side, high, low))
        second = self.link.tilted(side, beyond, variance)
        second = second._replace(value=np.where(is_end, -np.inf, second.value))
        ratio = np.exp(second.value - first.value)
        slope = (first.slope - ratio * second.slope) / (1 - ratio)
        spread = ratio * (first.slope - second.slope) ** 2 / (1 - ratio)
        curvature = (first.curvature - ratio * second.curvature + spread) / (1 - ratio)
        found = np.array([first.value + np.log1p(-ratio), slope, curvature])
        rows = high - low < _NARROW
        if rows.any():
            ends = low[rows], high[rows]
            found[:, rows] = tilted_by_quadrature(
                self.link.between, ends, ends[0], mean[rows], variance[rows]
            )
        return Expansion(*found)

    def _above(self, forecast: Forecast) -> np.ndarray:
        """Return the probability of being above each cut point."""
        means, variance, _ = forecast
        each = [self.link.mean_chance(1, means - cut, variance).mean(1) for cut in self.parameter]
        return np.minimum.accumulate(np.column_stack(each), 1)

    def probabilities(self, forecast: Forecast) -> np.ndarray:
        return np.diff(1 - self._above(forecast), prepend=0, append=1)

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        return self._above(forecast).sum(1)

    def at_most(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        shares = self.probabilities(forecast)
        return (shares * (np.arange(shares.shape[1]) <= y[:, None])).sum(1)

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        """Return the central interval of a new rating's rank."""
        below = 1 - self._above(forecast)
        return np.column_stack([(below < (1 + side * prob) / 2).sum(1) for side in (-1, 1)])
