"""Censored rows, whose y is only a bound. A tail's probability takes the place of their density."""

from functools import cache
from typing import Any, ClassVar, cast

import numpy as np
from scipy.special import logsumexp

from taskgrove._core import Array, Distribution, EitherArray, namespace
from taskgrove.datasets._glm.continuous import ContinuousFamily, by_functions
from taskgrove.datasets._glm.family import CENSORED, Family
from taskgrove.datasets._glm.forecast import Forecast
from taskgrove.datasets._glm.quadrature import Expansion

_SIDES = {1: True, -1: False}  # by a row's code, whether its true value is above y
_FURTHEST = 8.0  # widths of the tail beyond y's own distance, that a site's peak may lie


class Censored(Family):
    """What `censored` puts in front of a family's own class.

    The fact `censored` is 1 in a row whose true value is above y, -1 where it is below, and 0 where
    it is y. Predictions are of the true value, so they are the family's own.
    """

    plain_class: ClassVar[type[ContinuousFamily]]
    is_censored = True
    is_conjugate = False
    sways_weights = True
    losses: ClassVar = {"log": "negative log likelihood"}  # a bound has no squared error

    @property
    def plain(self) -> ContinuousFamily:
        """The same family, with the same facts, for rows that are not censored."""
        found = self.plain_class()
        vars(found).update(vars(self), censored=None)
        return found

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"Censored {self.plain.title.lower().replace('weibull', 'Weibull')}"

    @property
    def spelling(self) -> str:
        return CENSORED + self.plain.spelling

    def has_mass(self, y: np.ndarray) -> Any:
        return self.plain.has_mass(y) if self.censored is None else np.ravel(self.censored) != 0

    def _log_likelihood(self, y: EitherArray, f: EitherArray, log_density: Any) -> Any:
        for code, above in _SIDES.items() if self.censored is not None else ():
            tail = self.plain.log_tail(y, f, above)
            log_density = namespace(f).where(self.censored == code, tail, log_density)
        return log_density

    def distribution(self, f: Array) -> Distribution:
        plain = self.plain.distribution(f)
        return by_functions(
            lambda y: self._log_likelihood(y, f, plain.log_prob(y)), plain.sample, plain.mean
        )

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self._log_likelihood(y, f, self.plain.log_density(y, f))

    def _with_tails(self, y: EitherArray, f: EitherArray, found: Expansion) -> Expansion:
        where = namespace(f).where
        for code, above in _SIDES.items() if self.censored is not None else ():
            pairs = zip(self.plain.tail(y, f, above), found, strict=True)
            found = Expansion(*(where(self.censored == code, *pair) for pair in pairs))
        return found

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return self._with_tails(y, f, self.plain.expansion(y, f))

    def working(self, y: EitherArray, f: EitherArray) -> Expansion:
        found = self._with_tails(y, f, self.plain.working(y, f))
        least = self._least_of_tails(self.link.forward(y) - f, found.slope)
        return found._replace(curvature=namespace(f).maximum(found.curvature, least))

    def _least_of_tails(self, gap: EitherArray, slope: EitherArray) -> EitherArray:
        if self.is_log_concave or self.censored is None:
            return 0.0
        if self.has_identity_link:
            return (self.censored != 0) * abs(slope) / (_FURTHEST * (abs(gap) + self.noise))
        return self.plain.least_curvature(gap, slope)

    def least_curvature(self, gap: EitherArray, slope: EitherArray) -> EitherArray:
        plain = self.plain.least_curvature(gap, slope)
        if self.censored is None:
            return plain
        return np.where(self.censored == 0, plain, self._least_of_tails(gap, slope))

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        return self.powered(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        codes = 0 if self.censored is None else self.censored
        codes, *parts = np.broadcast_arrays(codes, y, mean, variance, power)
        by_row = {name: np.broadcast_to(x, codes.shape) for name, x in self.plain.by_row().items()}
        found = np.empty((3, *codes.shape))
        for code in np.unique(codes):
            rows = codes == code
            plain = self.plain.given(**by_row).of_rows(rows)
            own = [part[rows] for part in parts]
            if code:
                found[:, rows] = plain.tilted_tail(*own, _SIDES[code])  # type: ignore[call-arg]
            else:
                found[:, rows] = plain.powered(*own)
        return Expansion(*found)

    def at_most(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        return self.plain.at_most(forecast, y)

    def predictive_log_density(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        means, variance, noise = forecast
        own = self.given(noise=noise)
        found = self.plain.predictive_log_density(forecast, y)
        if len(rows := np.flatnonzero(self.has_mass(y))):
            own, known = own.of_rows(rows), (y[rows, None], means[rows])
            each = (
                own.tilted(*known, variance[rows]).value
                if variance.any()
                else own.log_density(*known)
            )
            found[rows] = logsumexp(each, 1) - np.log(each.shape[1])
        return found

    def quantile_range(self, forecast: Forecast, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A censored row's true value may be anywhere in its tail."""
        at_most = self.at_most(forecast, y)
        codes = np.ravel(0 if self.censored is None else self.censored)
        return np.where(codes < 0, 0, at_most), np.where(codes > 0, 1, at_most)


@cache
def _censored_class(plain: type[Family]) -> type[Censored]:
    return type(f"Censored{plain.__name__}", (Censored, plain), {"plain_class": plain})


def censored(family: ContinuousFamily) -> Family:
    """Return the family for a table in which some rows are censored."""
    return cast(Family, _censored_class(type(family))()).given(**vars(family))
