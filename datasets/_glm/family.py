"""A family: p(y | f), for a row's target y and its linear predictor f, in standardised units.

The rest of the package asks a family for facts, and never which one it is. A subclass gives its
link, its kind of target, a log density, a cdf, a sampler and its NumPyro distribution. All else
follows from those by quadrature, and closed forms override that.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, ndtri

from taskgrove._core import Array, Bool, Distribution, EitherArray, Float, is_jax_array, namespace
from taskgrove.datasets._glm.forecast import Forecast, roots_by_row
from taskgrove.datasets._glm.links import Identity, Link, Log
from taskgrove.datasets._glm.quadrature import (
    Expansion,
    differentiated,
    expected,
    expected_if_gradual,
    expected_step,
    step_of,
)
from taskgrove.datasets._glm.targets import TargetKind
from taskgrove.datasets._glm.tilting import tilted_by_quadrature

CENSORED = "censored "  # how the spelling of a family with censored rows begins
_FURTHEST = 8.0  # in f, from its cavity's mean, that a site's peak may lie
_MARGIN = 1e-3
_BY_ROW = "noise", "trials", "censored"  # the facts that may differ from row to row


class Further(NamedTuple):
    """A family's second parameter: one number, which it holds under the name of its field."""

    field: str
    prior: tuple[Any, ...]
    meaning: str
    first_value: float
    bounds: tuple[float, float]


class Family(ABC):
    """A subclass sets the facts below, and is added to the table in `names`."""

    name: ClassVar[str]
    link: Link
    other_links: ClassVar[tuple[Link, ...]] = ()  # that link= may choose
    target_kind: ClassVar[TargetKind]
    has_noise: ClassVar[bool] = False  # whether it reads the fields `noise` and `noise_spread`
    is_conjugate: ClassVar[bool] = False  # whether a task's rows are exactly a Gaussian site
    is_log_concave: ClassVar[bool] = True  # in f
    is_discrete: ClassVar[bool] = False
    has_mean_shift: ClassVar[bool] = False
    is_censored: ClassVar[bool] = False
    is_bounded: ClassVar[bool] = False  # whether y has a top as well as a bottom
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
    parameter_title = ""
    first_value: ClassVar[float] = 1.0  # from which a fit starts
    sways_weights: ClassVar[bool] = False  # whether doubt about it is doubt about the weights
    differs_by_target: ClassVar[bool] = False  # whether each of several targets has its own
    further: ClassVar[tuple[Further, ...]] = ()

    # What `given` sets. Each broadcasts against f, but for a parameter with several values.
    parameter: Any = None
    noise: Any = 1.0
    se: Any = None
    trials: Any = 1.0
    censored: Any = None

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
    def spelling(self) -> str:
        """What `family_named` takes for it: its name, with any other link than its usual one."""
        return self.name if self.link is type(self).link else f"{self.name}({self.link.name})"

    @property
    def title(self) -> str:
        """What such a mixed model is called."""
        return self.spelling.replace("-", " ").replace("(", " (").capitalize()

    @property
    def one_trial(self) -> "Family | None":
        """The family of each trial, where y counts the successes of independent ones."""
        return None

    def has_mass(self, y: np.ndarray) -> Bool[np.ndarray, " N"]:
        """Mark the rows whose likelihood is a probability, and so has no unit, as a density has."""
        return np.zeros(len(y), bool)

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

    @property
    def fields(self) -> list[str]:
        """The names of all its own parameters."""
        return [] if self.field is None else [self.field, *(each.field for each in self.further)]

    @property
    def in_doubt(self) -> list[str]:
        """Name what is learned beside the sites and moves with the weights, if that sways them."""
        return [*self.fields, "noise"] if self.has_noise else self.fields

    def bounded(self, name: str, values: np.ndarray) -> np.ndarray:
        """Keep draws of a parameter just inside any bounds that it has."""
        for each in self.further:
            if each.field == name:
                return np.clip(values, each.bounds[0] + _MARGIN, each.bounds[1] - _MARGIN)
        return values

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
        further = {each.field: values.get(each.field) for each in self.further}
        return self.given(parameter=values.get(self.site or ""), noise=noise, **further)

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
        """Keep what is known of some rows."""
        return self.given(**{name: values[rows] for name, values in self.by_row().items()})

    def by_row(self) -> dict[str, np.ndarray]:
        """Return those of its facts that are arrays, with a value for each row."""
        names = (*_BY_ROW, "parameter") if self.differs_by_target else _BY_ROW
        return {name: values for name in names if np.ndim(values := getattr(self, name))}

    def start(self, rating_shares: Any) -> EitherArray:
        """Guess what is drawn from its `prior`."""
        return np.array(self.first_value)

    def rough_parameter(self, y: np.ndarray) -> float | None:
        """Estimate the parameter as if all rows had one f, where no `first_value` suits all tables.

        That overstates the scatter, which is the side from which EM's steps are long.
        """
        return None

    def start_for(self, y: np.ndarray, rating_shares: Any) -> np.ndarray:
        """Return the `rough_parameter` of these rows, or else the `start`."""
        rough = self.rough_parameter(y)
        return np.asarray(self.start(rating_shares) if rough is None else rough)

    def parameter_from(self, drawn: EitherArray, rating_shares: Any) -> EitherArray:
        """Turn what is drawn from its `prior` into the parameter."""
        return drawn

    def parameter_names(self, ratings: tuple[str, ...] | None) -> list[str]:
        return self.fields

    def parameter_values(self) -> list[float]:
        """List what it has learned, in the order of `parameter_names`."""
        own = [] if self.field is None else np.ravel(self.parameter).tolist()
        return own + [float(getattr(self, each.field)) for each in self.further]

    # For fitting. JAX runs `mean`, `first_guess`, `expansion` and `working` too, to tune NUTS.

    def mean(self, f: EitherArray) -> EitherArray:
        """Return the mean of y, given f."""
        return self.link.inverse(f + self.mean_shift if self.has_mean_shift else f)

    @property
    def mean_shift(self) -> Any:
        """What the link of y's mean exceeds f by, where f is that of a median or a scale."""
        return 0.0

    def variance(self, f: np.ndarray) -> Any:
        """Return the variance of y where its mean settles that, and otherwise 1."""
        return 1.0

    def first_guess(self, y: EitherArray) -> EitherArray:
        """Return an f at which to expand each row, before anything is fitted."""
        return self.link.forward(y)

    def first_site_at(self, y: np.ndarray) -> np.ndarray:
        """Return the f at which EP expands each row into its first site."""
        return self.first_guess(y)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        """Expand log p(y | f) in f. A term that nothing learned can move may be left out."""
        if is_jax_array(f):
            return differentiated(lambda f: self.distribution(f).log_prob(y), f)
        return differentiated(lambda f: self.log_density(np.asarray(y), f), f)

    def working(self, y: EitherArray, f: EitherArray) -> Expansion:
        """Return the `expansion`, with a curvature that is never negative."""
        found = self.expansion(y, f)
        if self.is_log_concave:
            return found
        least = self.least_curvature(y - f, found.slope)
        return found._replace(curvature=namespace(f).maximum(found.curvature, least))

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        """Expand log Z = log ∫ p(y | f) N(f; m, v) df in m, for EP.

        The tilted distribution has the mean m + v · slope, and the variance v − v² · curvature.
        """
        return self.integrated(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        """Return `tilted`, with p(y | f) raised to a power of 1 or less."""
        found = np.array(self.tilted(y, mean, variance))
        rows = power < 1
        if rows.any():
            parts = y[rows], mean[rows], variance[rows], power[rows]
            found[:, rows] = self.of_rows(rows).integrated(*parts)
        return Expansion(*found)

    def integrated(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        """Return `powered` by quadrature, whatever closed form there may be."""
        by_row = self.by_row()

        def log_likelihood(f: np.ndarray, y: np.ndarray, power: Any, *facts: Any) -> Expansion:
            own = self.given(**dict(zip(by_row, facts, strict=True)))
            return Expansion(*(power * part for part in own.expansion(y, f)))

        facts = y, power, *by_row.values()
        guess = self.first_guess(y)
        return tilted_by_quadrature(
            log_likelihood, facts, guess, mean, variance, is_concave=self.is_log_concave
        )

    def least_curvature(self, gap: EitherArray, slope: EitherArray) -> EitherArray:
        """Put a floor on `tilted`'s, for a row whose y is this far above its cavity's mean.

        A site with a slope and no curvature would pull on f without end.
        """
        return 0.0 if self.is_log_concave else abs(slope) / _FURTHEST

    # For predicting, in which each answer is averaged over a forecast's f.

    def predictive_mean(self, forecast: Forecast) -> Float[np.ndarray, " N"]:
        if self.has_identity_link:
            return forecast.means.mean(1)
        if self.has_log_link:  # the mean of y is proportional to exp(f), which is lognormal
            return self.mean(forecast.means + forecast.variance / 2).mean(1)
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
        found = expected_if_gradual(partial(own.cdf, y[:, None]), mean, sd)
        if len(rows := np.flatnonzero(np.isnan(found))):
            own, column, mean, sd = own.of_rows(rows), y[rows, None], mean[rows], sd[rows]
            ends = own.step(column, mean, sd)
            found[rows] = expected_step(partial(own.cdf, column), ends, mean, sd)
        return found

    def step(self, y: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> tuple[Any, Any]:
        """Find the f between which `cdf` falls from 1 to 0, as far as they are near this mean."""
        return step_of(lambda f: self.cdf(y, f), mean, sd)

    def predictive_cdf(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        """Return each y's quantile, which is uniform if the forecasts are right, or else NaN.

        It is a random place in the row's `quantile_range`.
        """
        low, high = self.quantile_range(forecast, y)
        return low + np.random.default_rng(0).random(len(y)) * (high - low)

    def quantile_range(self, forecast: Forecast, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities of less than y, and of y or less."""
        at_most = self.at_most(forecast, y)
        return np.where(self.has_mass(y), 0, at_most), at_most  # a mass is at the least y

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

    def residual_variance(self, sampling: float) -> Any:
        """Add to `latent_variance` what `sampling` a count of the target's mean μ would, which is
        log(1 + 1 / μ). For any other target than counts and `AMOUNTS` that is 0."""
        return self.latent_variance() + sampling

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
