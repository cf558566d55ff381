"""A family: p(y | f), for a row's target y and its linear predictor f, in standardised units.

The rest of the package asks a family for facts, and never which one it is. A subclass gives its
link, its kind of target, a log density, a cdf, a sampler and its NumPyro distribution. All else
follows from those by quadrature, if log p(y | f) is concave in f, and closed forms override that.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp, ndtri

from taskgrove._core import Array, Bool, Distribution, EitherArray, Float, is_jax_array
from taskgrove.datasets._families.forecast import Forecast, roots_by_row
from taskgrove.datasets._families.links import Identity, Link, Log
from taskgrove.datasets._families.quadrature import (
    Expansion,
    differentiated,
    expected,
    expected_step,
    step_of,
    tilted_by_quadrature,
)
from taskgrove.datasets._families.targets import TargetKind


class Family(ABC):
    """A subclass sets the facts below, and is added to the table in `names`."""

    name: ClassVar[str]
    link: Link
    target_kind: ClassVar[TargetKind]
    has_noise: ClassVar[bool] = False  # whether it reads the fields `noise` and `noise_spread`
    is_conjugate: ClassVar[bool] = False  # whether a task's rows are exactly a Gaussian site
    is_discrete: ClassVar[bool] = False
    is_bounded: ClassVar[bool] = False  # whether y has a top as well as a bottom
    one_trial: ClassVar["Family | None"] = None  # where y counts successes in trials
    title: ClassVar[str | None] = None  # of such a mixed model, where its name will not do
    one_sided: ClassVar[str] = ""  # what `one_sided_tasks` are called
    # The title of each loss, with the default first.
    losses: ClassVar[dict[str, str]] = {
        "squared": "squared error over the target's variance",
        "log": "negative log density",
    }

    # Any parameter of its own, which is positive.
    field: ClassVar[str | None] = None  # its name, and that of any field by which users set a prior
    prior: ClassVar[tuple[Any, ...]] = ()  # the default: a distribution's name, and its arguments
    meaning: ClassVar[str] = ""  # in a reader's words
    parameter_title: ClassVar[str] = ""
    first_value: ClassVar[float] = 1.0  # from which a fit starts
    sways_weights: ClassVar[bool] = False  # whether doubt about it is doubt about the weights
    differs_by_target: ClassVar[bool] = False  # whether each of several targets has its own

    # What `given` sets. Each broadcasts against f, but for a parameter with several values.
    parameter: Any = None
    noise: Any = 1.0
    se: Any = None
    trials: Any = 1.0

    @abstractmethod
    def distribution(self, f: Array) -> Distribution:
        """Return p(y | f) for a NumPyro model."""

    @abstractmethod
    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """Return log p(y | f), in full."""

    @abstractmethod
    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """Return the probability of y or less, given f. It must fall as f rises."""

    @abstractmethod
    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a y for each f."""

    @property
    def has_identity_link(self) -> bool:
        return isinstance(self.link, Identity)

    @property
    def has_log_link(self) -> bool:
        return isinstance(self.link, Log)

    @property
    def site(self) -> str | None:
        """The name of the model's site that holds the parameter."""
        return self.field

    def given(self, **facts: Any) -> Self:
        """Return the family with its parameter, or what is known of the rows. None is ignored."""
        known = {name: value for name, value in facts.items() if value is not None}
        if not known:
            return self
        result = copy.copy(self)
        vars(result).update(known)
        return result

    def at(self, values: Mapping[str, Any], *, with_noise: bool = False) -> Self:
        """Take its parameter from these values by site name, and the noise too if asked."""
        noise = values.get("task_noise", values.get("noise")) if with_noise else None
        return self.given(parameter=values.get(self.site or ""), noise=noise)

    @property
    def differs_by_task(self) -> bool:
        """Whether it holds a parameter for each task, as it does where those are targets."""
        return self.differs_by_target and np.ndim(self.parameter) == 1

    def of_task(self, task: Any) -> Self:
        """Keep the parameter and the noise of one task, or of each of these."""
        if not self.differs_by_task:
            return self
        noise = self.noise[task] if np.ndim(self.noise) else None
        return self.given(parameter=self.parameter[task], noise=noise)

    def of_rows(self, rows: np.ndarray) -> Self:
        """Keep the trials of some rows."""
        return self.given(trials=self.trials[rows] if np.ndim(self.trials) else None)

    def start(self, rating_shares: Any) -> EitherArray:
        """Guess what is drawn from its `prior`."""
        return np.array(self.first_value)

    def parameter_from(self, drawn: EitherArray, rating_shares: Any) -> EitherArray:
        """Turn what is drawn from its `prior` into the parameter."""
        return drawn

    def parameter_names(self, ratings: tuple[str, ...] | None) -> list[str]:
        return [] if self.site is None else [self.site]

    # For fitting. JAX runs `mean`, `first_guess`, `expansion` and `working` too, to tune NUTS.

    def mean(self, f: EitherArray) -> EitherArray:
        """Return the mean of y, given f."""
        return self.link.inverse(f)

    def variance(self, f: np.ndarray) -> Any:
        """Return the variance of y where its mean settles that, and otherwise 1."""
        return 1.0

    def first_guess(self, y: EitherArray) -> EitherArray:
        """Return an f at which to expand each row, before anything is fitted."""
        return self.link.forward(y)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        """Expand log p(y | f) in f. A term that nothing learned can move may be left out."""
        if is_jax_array(f):
            return differentiated(lambda f: self.distribution(f).log_prob(y), f)
        return differentiated(lambda f: self.log_density(np.asarray(y), f), f)

    def working(self, y: EitherArray, f: EitherArray) -> Expansion:
        """Return the `expansion`, with a curvature that is never negative."""
        return self.expansion(y, f)

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        """Expand log Z = log ∫ p(y | f) N(f; m, v) df in m, for EP.

        The tilted distribution has the mean m + v · slope, and the variance v − v² · curvature.
        """
        return self._integrated(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        """Return `tilted`, with p(y | f) raised to a power of 1 or less."""
        found = np.array(self.tilted(y, mean, variance))
        rows = power < 1
        found[:, rows] = self._integrated(y[rows], mean[rows], variance[rows], power[rows])
        return Expansion(*found)

    def _integrated(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        by_row = {name: x for name in ("noise", "trials") if np.ndim(x := getattr(self, name))}

        def log_likelihood(f: np.ndarray, y: np.ndarray, power: Any, *facts: Any) -> Expansion:
            own = self.given(**dict(zip(by_row, facts, strict=True)))
            return Expansion(*(power * part for part in own.expansion(y, f)))

        facts = y, power, *by_row.values()
        return tilted_by_quadrature(log_likelihood, facts, self.first_guess(y), mean, variance)

    def least_curvature(self, gap: EitherArray, slope: EitherArray) -> EitherArray:
        """Put a floor on `tilted`'s, for a row whose y is this far above its cavity's mean."""
        return 0.0

    # For predicting, in which each answer is averaged over a forecast's f.

    def predictive_mean(self, forecast: Forecast) -> Float[np.ndarray, " N"]:
        if self.has_identity_link:
            return forecast.means.mean(1)
        return expected(self.mean, forecast.means, forecast.variance).mean(1)

    def predictive_log_density(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        means, variance, noise = forecast
        own = self.given(noise=noise)
        if variance.any():
            each = own.tilted(*np.broadcast_arrays(y[:, None], means, variance)).value
        else:
            each = own.log_density(y[:, None], means)
        return logsumexp(each, 1) - np.log(each.shape[1])

    @np.errstate(all="ignore")
    def at_most(self, forecast: Forecast, y: np.ndarray) -> Float[np.ndarray, " N"]:
        """Return the probability of y or less, ∫ cdf(y, f) N(f; m, v) df, on a merged forecast."""
        mean, variance, noise = forecast.merged()
        sd = np.sqrt(np.maximum(variance, 1e-24))
        own = self.given(noise=noise)
        column = y[:, None]
        return expected_step(lambda f: own.cdf(column, f), own.step(column, mean, sd), mean, sd)

    def step(self, y: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> tuple[Any, Any]:
        """Find the f between which `cdf` falls from 1 to 0, as far as they are near this mean."""
        return step_of(lambda f: self.cdf(y, f), mean, sd)

    def predictive_cdf(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        """Return each y's quantile, which is uniform if the forecasts are right, or else NaN."""
        return self.at_most(forecast, y)

    def predictive_interval(self, forecast: Forecast, prob: float) -> Float[np.ndarray, "N 2"]:
        """Return the central interval of a new y."""
        merged = forecast.merged()
        return np.column_stack([self._quantile(merged, (1 + side * prob) / 2) for side in (-1, 1)])

    def _quantile(self, forecast: Forecast, level: float) -> np.ndarray:
        """Solve at_most(g⁻¹(u)) = level, since u on the link's scale has no bounds to cross."""
        from scipy.optimize.elementwise import bracket_root  # slow

        def excess(u: np.ndarray, rows: np.ndarray) -> np.ndarray:
            y = np.asarray(self.link.inverse(u))
            return self.of_rows(rows).at_most(forecast.take(rows), y) - level

        f = forecast.means[:, 0]
        bracket = bracket_root(excess, f - 1, f + 1, args=(np.arange(len(f)),)).bracket
        return np.asarray(self.link.inverse(roots_by_row(excess, *bracket)))

    def probabilities(self, forecast: Forecast) -> Float[np.ndarray, "N L"]:
        """Return the probability of each class or rating, for a target that has those."""
        raise NotImplementedError

    # For checking and describing a fit.

    def residuals(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """Return Pearson's residuals, (y − mean) / √variance."""
        return (y - self.mean(f)) / np.sqrt(np.maximum(self.variance(f), 1e-300))

    def residual_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles of a continuous target's residuals, at a noise of 1."""
        return ndtri(levels)

    def sd_of_unit_noise(self) -> Any:
        """Return the residuals' sd where `noise` is 1."""
        return 1.0

    def latent_variance(self) -> Any:
        """Return what stands for the noise's variance, in f's units, where there is no `noise`.

        By the delta method it is 1 / curvature, here taken where f is 0 and y is at its mean.
        """
        f = np.zeros(np.shape(self.parameter))
        return 1 / self.expansion(self.mean(f), f).curvature

    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        """Write a sentence about held-out rows, from their means and their `predictive_cdf`."""
        inside = np.mean(np.abs(quantile - 0.5) < 0.45)
        slack = max(2 * np.sqrt(0.09 / len(quantile)), 0.03)
        excess = round(inside - 0.9, 9)
        verdict = "too wide" if excess > 0 else "too narrow"
        if abs(excess) <= slack:
            verdict = "about right"
        return (
            f"90% intervals hold {inside:.1%} of the held-out rows, so overall they are {verdict}."
        )

    def loss_unit(self, y: np.ndarray) -> float:
        """Return what errors are divided by, for this target in the user's units."""
        return float(np.nanstd(y)) or 1.0

    def least_error(self, first: np.ndarray, second: np.ndarray, loss: str) -> float:
        """Put a floor on the standard error of the mean difference in two predictions' losses."""
        return 0.0

    def one_sided_tasks(self, rows: np.ndarray, squares: np.ndarray) -> Bool[np.ndarray, " K"]:
        """Mark the tasks whose rows push f without limit, given each one's count and sum of y²."""
        return np.zeros(len(rows), bool)
