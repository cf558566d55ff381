"""A family of one predictor, with more for its zeros and for its dispersion.

    p(y | f) = π [y = 0] + (1 − π) q(y | f₁, exp(f_d)),    π = sigmoid(f_z).

Under `zero`, q is the family itself. Under `hurdle` it is the family given that y is not zero.
Its integrals take f_z by the sigmoid's closed form, f_d by Gauss-Hermite nodes, and f₁ as q does.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, logsumexp

from taskgrove._core import Array, Distribution, EitherArray, Float, namespace
from taskgrove.datasets._glm import LOGIT, Family, Forecast
from taskgrove.datasets._joint.counting import Truncated, least_count
from taskgrove.datasets._joint.dispersion_nodes import Peak, nodes, peak_of
from taskgrove.datasets._joint.expansions import JointExpansion, JointForecast, summed
from taskgrove.datasets._joint.joint import JointFamily, is_joint, slopes_by_differences
from taskgrove.datasets._joint.parts import DISPERSION, HURDLE, ZERO

_FACTS = (
    "name", "link", "target_kind", "is_discrete", "is_bounded", "one_sided",
    "losses", "prior", "meaning", "parameter_title", "first_value",
)  # fmt: skip
_LEAST_SD = 0.02  # of that predictor, whose slopes are differences between its nodes
_LARGEST_LOG = 16.0  # of a dispersion over its usual size, either way


class WithParts(JointFamily):
    """The predictors are the mean's, then any for the zeros, and then any for the dispersion."""

    def __init__(self, base: Family, parts: tuple[str, ...]) -> None:
        self.base = base
        self.parts = parts
        self.has_zeros = ZERO in parts or HURDLE in parts
        self.is_inflated = ZERO in parts and base.is_discrete  # so that q has zeros too
        self.unbounded_place = len(parts) if DISPERSION in parts else None
        self._rest = Truncated(base) if HURDLE in parts and base.is_discrete else base
        field = None if DISPERSION in parts and not base.has_noise else base.field
        # Extra zeros and a low dispersion explain much the same rows.
        sways = field is not None and (base.sways_weights or self.has_zeros)
        is_concave = base.is_log_concave and not self.is_inflated and DISPERSION not in parts
        vars(self).update({name: getattr(base, name) for name in _FACTS})
        vars(self).update(field=field, sways_weights=sways, is_log_concave=is_concave)

    def at(self, values: Mapping[str, Any], *, with_noise: bool = False) -> Self:
        """Take the parameter and the noise. Where a part sets one, that is only a typical row's."""
        return self.given(parameter=values.get(self.base.site or ""), noise=values.get("noise"))

    @property
    def spelling(self) -> str:
        return self.base.spelling

    @property
    def title(self) -> str:
        if not self.has_zeros:
            return self.base.title
        return f"{'Zero-inflated' if self.is_inflated else 'Hurdle'} {self.base.title.lower()}"

    def rough_parameter(self, y: np.ndarray) -> float | None:
        others = y[y != 0] if self.has_zeros else y
        return self.base.rough_parameter(others) if len(others) > 1 else None

    @property
    def usual_dispersion(self) -> float:
        """The noise's sd, or the family's parameter, where the dispersion's predictor is 0."""
        return 1.0 if self.base.has_noise else self.base.first_value

    def dispersion(self, f: EitherArray) -> EitherArray:
        """Return the noise's sd, or the family's parameter, from its own predictor."""
        xp = namespace(f)
        return self.usual_dispersion * xp.exp(xp.clip(f, -_LARGEST_LOG, _LARGEST_LOG))

    def _rest_at(self, f: EitherArray | None, shape: Any = None) -> Family:
        """Return q, at any dispersion's predictor. `shape` is for what has a value for each row."""
        facts = {"parameter": self.parameter, "trials": self.trials}
        if f is not None:
            facts["noise" if self.base.has_noise else "parameter"] = self.dispersion(f)
        if shape is not None:
            facts = {k: np.reshape(x, shape) if np.ndim(x) else x for k, x in facts.items()}
        return self._rest.given(**facts)

    def _rest_given(self, f: EitherArray) -> Family:
        return self._rest_at(f[..., -1] if DISPERSION in self.parts else None)

    @property
    def _stand_in(self) -> float | None:
        """A y that q can take, in place of a zero that it cannot."""
        if self.is_inflated or not self.has_zeros:
            return None
        return 1.0 if self.is_discrete else 0.5

    def _in_support(self, y: np.ndarray) -> np.ndarray:
        return y if self._stand_in is None else np.where(y == 0, self._stand_in, y)

    def _with_zeros(self, y: np.ndarray, of_zero: np.ndarray, of_rest: np.ndarray) -> np.ndarray:
        """Add up the logs of the two ways in which y can come about."""
        return np.where(
            y == 0, np.logaddexp(of_zero, of_rest) if self.is_inflated else of_zero, of_rest
        )

    def distribution(self, f: Array) -> Distribution:
        from taskgrove.datasets._joint.densities import WithZeros  # which imports JAX

        rest = self._rest_given(f).distribution(f[..., 0])
        return WithZeros(rest, f[..., 1], self._stand_in) if self.has_zeros else rest

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        of_rest = self._rest_given(f).log_density(self._in_support(y), f[..., 0])
        if not self.has_zeros:
            return of_rest
        of_zero, of_other = (LOGIT.log_chance(side, f[..., 1]) for side in (1, 0))
        return self._with_zeros(y, of_zero, of_other + of_rest)

    def _share_of_rest(self, f: np.ndarray) -> Any:
        return expit(-f[..., 1]) if self.has_zeros else 1.0

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        below = self._rest_given(f).cdf(self._in_support(y), f[..., 0])
        return 1 - self._share_of_rest(f) * (1 - below * (self._in_support(y) == y))

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = self._rest_given(f).sample(f[..., 0], rng)
        return np.where(rng.random(drawn.shape) < self._share_of_rest(f), drawn, 0)

    def mean(self, f: EitherArray) -> EitherArray:
        return self._share_of_rest(np.asarray(f)) * self._rest_given(f).mean(f[..., 0])

    def first_guess(self, y: EitherArray) -> EitherArray:
        return self._rest.first_guess(self._in_support(np.asarray(y)))

    def first_expansion(
        self, y: np.ndarray, weights: np.ndarray, count: int
    ) -> tuple[np.ndarray, JointExpansion]:
        f, slope = np.zeros((2, len(y), count))
        curvature = np.ones((len(y), count))
        if DISPERSION in self.parts and (rough := self.rough_parameter(y)) is not None:
            f[:, -1] = np.log(rough / self.usual_dispersion)
        rest = self._rest_at(f[:, -1] if DISPERSION in self.parts else None, -1)
        f[:, 0] = rest.first_guess(self._in_support(y))
        of_rest = np.array(rest.working(self._in_support(y), f[:, 0])[1:])
        slope[:, 0], curvature[:, 0] = of_rest * (y != 0) if self.has_zeros else of_rest
        if self.has_zeros:
            share = np.clip(
                np.average(y == 0, weights=weights) / (1 + self.is_inflated), 0.02, 0.98
            )
            f[:, 1], curvature[:, 1] = logit(share), share * (1 - share)
        return f, JointExpansion(np.zeros(len(y)), slope, curvature[..., None] * np.eye(count))

    def _widened(self, forecast: JointForecast) -> JointForecast:
        if DISPERSION not in self.parts:
            return forecast
        covariance = forecast.covariance.copy()
        covariance[:, -1, -1] = np.maximum(covariance[:, -1, -1], _LEAST_SD**2)
        return JointForecast(forecast.means, covariance)

    def _zero_part(self, forecast: JointForecast, side: int) -> JointExpansion:
        """Expand the log of π if the `side` is 1, and of 1 − π if it is 0."""
        flat = JointExpansion.flat(forecast)
        return flat.times(forecast, 1, partial(LOGIT.tilted, side)) if self.has_zeros else flat

    def _branches(
        self, forecast: JointForecast, y: np.ndarray | None = None
    ) -> Iterator[tuple[JointExpansion, Any]]:
        """Yield 1 − π times each node of any dispersion's predictor, with its value there."""
        found = self._zero_part(forecast, 0)
        place = self.unbounded_place
        if place is None:
            yield found, None
            return
        mean, variance = found.moments(forecast, place)
        peak = Peak()
        if y is not None:
            rest_at = partial(self._rest_at, shape=-1)
            peak = peak_of(rest_at, y, found.moments(forecast, 0), (mean, variance))
        for distance, factor in nodes(variance, peak):
            yield found.with_factor(forecast, place, factor), mean + distance

    def _of_rest(self, y: np.ndarray, forecast: JointForecast) -> list[JointExpansion]:
        return [
            found.times(forecast, 0, partial(self._rest_at(f, -1).tilted, y))
            for found, f in self._branches(forecast, y)
        ]

    def of_any_zero(self, forecast: JointForecast) -> JointExpansion | None:
        return self._of_a_zero(self._widened(forecast)) if self.is_inflated else None

    def _of_a_zero(self, forecast: JointForecast) -> JointExpansion:
        of_rest = self._of_rest(np.zeros(len(forecast.means)), forecast) if self.is_inflated else []
        return summed([self._zero_part(forecast, 1), *of_rest])

    def joint_tilted(self, y: np.ndarray, forecast: JointForecast) -> JointExpansion:
        forecast = self._widened(forecast)
        if not self.has_zeros:
            return summed(self._of_rest(y, forecast))
        found = JointExpansion.flat(forecast)
        zeros, others = np.flatnonzero(y == 0), np.flatnonzero(y != 0)
        if len(zeros):
            own = self.of_rows(zeros)._of_a_zero(forecast.take(zeros))  # noqa: SLF001
            found.value[zeros], found.slope[zeros], found.curvature[zeros] = own
        if len(others):
            own = summed(self.of_rows(others)._of_rest(y[others], forecast.take(others)))  # noqa: SLF001
            found.value[others], found.slope[others], found.curvature[others] = own
        return found

    def _forecasts(
        self, forecast: JointForecast, y: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Family, Forecast]]:
        """Yield each branch's log weight, with q and its own forecast there."""
        forecast = self._widened(forecast)
        for found, f in self._branches(forecast, y):
            rest = self._rest_at(f, (-1, 1))
            mean, variance = (each[:, None] for each in found.moments(forecast, 0))
            noise = np.broadcast_to(rest.noise * self.base.has_noise, mean.shape)
            yield found.value, rest, Forecast(mean, variance, noise)

    def predictive_mean(self, forecast: Any) -> np.ndarray:
        if self.has_identity_link:
            return forecast.means[:, 0]
        each = self._forecasts(forecast)
        return np.sum([np.exp(log) * rest.predictive_mean(own) for log, rest, own in each], 0)

    def predictive_log_density(self, forecast: Any, y: np.ndarray) -> np.ndarray:
        kept = self._in_support(y)
        each = self._forecasts(forecast, kept)
        of_rest = logsumexp([log + q.predictive_log_density(own, kept) for log, q, own in each], 0)
        if not self.has_zeros:
            return of_rest
        return self._with_zeros(y, self._zero_part(forecast, 1).value, of_rest)

    def at_most(self, forecast: Any, y: np.ndarray) -> np.ndarray:
        kept = self._in_support(y)
        above = [
            np.exp(log) * (1 - rest.at_most(own, kept) * (kept == y))
            for log, rest, own in self._forecasts(forecast)
        ]
        return 1 - np.sum(above, 0)

    def has_mass(self, y: np.ndarray) -> np.ndarray:
        return self.is_discrete | (self.has_zeros & (y == 0))

    def quantile_range(self, forecast: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at_most = self.at_most(forecast, y)
        if not (self.is_discrete or self.has_zeros):
            return at_most, at_most
        own = np.where(self.has_mass(y), np.exp(self.predictive_log_density(forecast, y)), 0)
        return np.maximum(at_most - own, 0), at_most

    def predictive_interval(self, forecast: Any, prob: float) -> np.ndarray:
        return np.column_stack([self._end(forecast, (1 + side * prob) / 2) for side in (-1, 1)])

    def _end(self, forecast: Any, level: float) -> np.ndarray:
        def reaches(k: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return self.of_rows(rows).at_most(forecast.take(rows), k) >= level

        found = np.zeros(len(forecast.means))
        if self.is_discrete:
            return least_count(reaches, len(found))
        rows = np.arange(len(found))
        rows = rows[~reaches(found, rows)] if self.has_zeros else rows
        if len(rows):
            found[rows] = self._quantile(forecast.take(rows), level)
        return found

    def mean_slopes(
        self, means: Float[np.ndarray, "N R"], variances: Float[np.ndarray, "N R"]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return slopes_by_differences(self.predictive_mean, means, variances)

    def residual_variance(self, sampling: float) -> Any:
        """Return that of the family without its extra zeros, at a typical row's dispersion."""
        typical = self.base.given(parameter=self.parameter)
        if self.base.has_noise:
            return np.square(self.noise * typical.sd_of_unit_noise())
        return typical.residual_variance(sampling)

    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        return self.base.on_calibration(y, prediction, quantile)

    def one_sided_tasks(self, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return self.base.one_sided_tasks(rows, squares)


def with_parts(family: Family, parts: tuple[str, ...]) -> Family:
    """Give a family the further predictors of these kinds, unless it has them by its nature."""
    return WithParts(family, parts) if parts and not is_joint(family) else family
