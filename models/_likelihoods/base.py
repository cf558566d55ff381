"""What the rest of the package may ask of a likelihood. Nothing there asks which one it is.

Throughout, f is a row's linear predictor, and everything is in standardised units.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import ndtr, ndtri

from taskgrove._core import Array, Distribution, EitherArray, namespace
from taskgrove.models._likelihoods.quadrature import Expansion, tilted_by_quadrature


class Forecast(NamedTuple):
    """Each row's f under a posterior, as an equal mixture of C Gaussians of one variance."""

    means: Float[np.ndarray, "N C"]
    variance: Float[np.ndarray, "N 1"]
    noise: Float[np.ndarray, "N C_or_1"]  # the residual sd, or 0 under a likelihood that has none

    def sds(self) -> Float[np.ndarray, "N C_or_1"]:
        """Of f plus the noise."""
        return np.sqrt(np.maximum(self.variance + self.noise**2, 1e-24))

    def merged(self) -> "Forecast":
        """As one Gaussian, of the same mean and variance."""
        variance = self.variance + self.means.var(1, keepdims=True)
        noise = np.sqrt(np.square(self.noise).mean(1, keepdims=True))
        return Forecast(self.means.mean(1, keepdims=True), variance, noise)

    def central_interval(self, prob: float) -> Float[np.ndarray, "N 2"]:
        """Of f plus the noise."""
        tail = (1 - prob) / 2
        if not (self.variance.any() or self.noise.any()):
            return np.quantile(self.means, [tail, 1 - tail], axis=1).T
        sds = self.sds()
        return np.column_stack(
            [_quantile(self.means, sds, tail), -_quantile(-self.means, sds, tail)]
        )


class Likelihood(ABC):
    """p(y | f). A subclass sets the facts below, and is added to the table in `names`."""

    name: ClassVar[str]
    target_kind: ClassVar[str]  # how its target is read
    has_noise: ClassVar[bool] = False  # whether it reads the fields `noise` and `noise_spread`
    is_conjugate: ClassVar[bool] = False  # whether a task's rows are exactly a Gaussian site
    has_identity_link: ClassVar[bool] = False  # whether the mean of y is f
    is_discrete: ClassVar[bool] = False
    is_bounded: ClassVar[bool] = False  # whether y has a top as well as a bottom
    is_traceable: ClassVar[bool] = False  # whether JAX can run `tilted`, as on a GPU
    predictor_unit: ClassVar[str]  # what f is measured in, in words
    ratio_name: ClassVar[str | None] = None  # of exp(effect), where that has one
    latent_noise: ClassVar[float] = 1.0  # without `noise`, the sd that stands for it, in f's units
    losses: ClassVar[dict[str, str]]  # the title of "squared" and of "log", with the default first
    title: ClassVar[str | None] = None  # of such a mixed model, where its name will not do
    one_sided: ClassVar[str] = "Tasks with one class only"  # what `one_sided_tasks` are called
    field: ClassVar[str | None] = None  # the model's, with the prior on a parameter of its own
    site: ClassVar[str | None] = None  # that holds the parameter
    sways_weights: ClassVar[bool] = False  # whether doubt about it is doubt about the weights
    differs_by_target: ClassVar[bool] = False  # whether each of several targets has its own
    parameter_title: ClassVar[str] = ""
    one_trial: ClassVar["Likelihood | None"] = None  # where y counts successes in trials

    # What `given` sets. Each broadcasts against f, but for a parameter with several values.
    parameter: Any = None
    noise: Any = 1.0  # as `expansion` and `tilted` see it
    se: Any = None
    trials: Any = 1.0

    def given(self, **facts: Any) -> Self:
        """With its parameter, or what is known of the rows. A None is passed over."""
        known = {name: value for name, value in facts.items() if value is not None}
        if not known:
            return self
        result = copy.copy(self)
        vars(result).update(known)
        return result

    def at(self, values: Mapping[str, Any], *, with_noise: bool = False) -> Self:
        """With its parameter from these values by site name, and the noise if asked."""
        noise = values.get("task_noise", values.get("noise")) if with_noise else None
        return self.given(parameter=values.get(self.site or ""), noise=noise)

    @property
    def differs_by_task(self) -> bool:
        """Whether it holds a parameter for each task, as it does where those are targets."""
        return self.differs_by_target and np.ndim(self.parameter) == 1

    def of_task(self, task: Any) -> Self:
        """With the parameter and the noise of one task, or of each of these."""
        if not self.differs_by_task:
            return self
        noise = self.noise[task] if np.ndim(self.noise) else None
        return self.given(parameter=self.parameter[task], noise=noise)

    def start(self, rating_shares: Any) -> EitherArray:
        """A first guess at what is drawn from the prior in its `field`."""
        raise NotImplementedError

    def parameter_from(self, drawn: EitherArray, rating_shares: Any) -> EitherArray:
        return drawn

    def parameter_names(self, ratings: tuple[str, ...] | None) -> list[str]:
        """Of each of its values."""
        return [] if self.site is None else [self.site]

    @abstractmethod
    def distribution(self, f: Array, noise: Array) -> Distribution:
        """For a NumPyro model."""

    @abstractmethod
    def mean(self, f: EitherArray) -> EitherArray:
        """Of y, given f."""

    @abstractmethod
    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        """Of log p(y | f), for Laplace's method. A term that nothing learned can move may be left
        out."""

    @abstractmethod
    def tilted(self, y: EitherArray, mean: EitherArray, variance: EitherArray) -> Expansion:
        """Of log ∫ p(y | f) N(f; mean, variance) df, in the mean, for EP. Likewise."""

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        """`tilted`, with p(y | f) raised to a power of 1 or less."""
        found = np.array(self.tilted(y, mean, variance))
        rows = power < 1

        def scaled(f: np.ndarray, y: np.ndarray, power: np.ndarray) -> Expansion:
            return Expansion(*(power * part for part in self.expansion(y, f)))

        found[:, rows] = tilted_by_quadrature(
            scaled, (y[rows], power[rows]), self.first_guess(y[rows]), mean[rows], variance[rows]
        )
        return Expansion(*found)

    def first_guess(self, y: EitherArray) -> EitherArray:
        """An f at which to expand each row, before anything is fitted."""
        return namespace(y).zeros_like(y)

    def working(self, y: EitherArray, f: EitherArray) -> Expansion:
        """`expansion`, with a curvature that is never negative."""
        return self.expansion(y, f)

    def least_curvature(self, gap: EitherArray, slope: EitherArray) -> EitherArray:
        """A floor on `tilted`'s, for a row whose y is this far above its cavity's mean."""
        return 0.0

    def residuals(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """Where the mean of y settles its sd, they are in such sds."""
        return y - self.mean(f)

    def residual_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Of a continuous target's residuals, at a noise of 1."""
        return ndtri(levels)

    def sd_of_unit_noise(self) -> Any:
        """The residuals' sd where `noise` is 1."""
        return 1.0

    def latent_variance(self) -> Any:
        """What stands for the noise's variance, besides that of sampling a count."""
        return self.latent_noise**2

    @abstractmethod
    def log_density(self, y: np.ndarray, f: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """log p(y | f), in full."""

    @abstractmethod
    def sample(self, f: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A y for each f."""

    @abstractmethod
    def predictive_mean(self, forecast: Forecast) -> Float[np.ndarray, " N"]: ...

    @abstractmethod
    def predictive_log_density(self, forecast: Forecast, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def predictive_interval(self, forecast: Forecast, prob: float) -> Float[np.ndarray, "N 2"]: ...

    def probabilities(self, forecast: Forecast) -> Float[np.ndarray, "N L"]:
        """Of each class or rating, for a target that has those."""
        raise NotImplementedError

    def predictive_cdf(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        """NaN where it would say nothing of calibration."""
        return np.full(len(y), np.nan)

    @abstractmethod
    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        """A sentence about held-out rows, from their predictive means and `predictive_cdf`."""

    def loss_unit(self, y: np.ndarray) -> float:
        """What errors are divided by, for this target in the user's units."""
        return 1.0

    def least_error(self, first: np.ndarray, second: np.ndarray, loss: str) -> float:
        """A floor on the standard error of the mean difference in loss between two predictions."""
        return 0.0

    def one_sided_tasks(self, rows: np.ndarray, squares: np.ndarray) -> Bool[np.ndarray, " K"]:
        """Those whose rows push f without limit, given each one's count and its sum of y²."""
        return np.zeros(len(rows), bool)


def on_coverage(quantile: np.ndarray) -> str:
    inside = np.mean(np.abs(quantile - 0.5) < 0.45)
    slack = max(2 * np.sqrt(0.09 / len(quantile)), 0.03)
    excess = round(inside - 0.9, 9)
    judgement = "too wide" if excess > 0 else "too narrow"
    if abs(excess) <= slack:
        judgement = "about right"
    return f"90% intervals hold {inside:.1%} of the held-out rows, so overall they are {judgement}."


def _quantile(means: Float[np.ndarray, "N C"], sds: np.ndarray, level: float) -> np.ndarray:
    """A quantile of each row's equal mixture of Gaussians."""
    # It lies between the least and the greatest of the components' own quantiles.
    each = means + ndtri(level) * sds
    unit = sds.mean(1, keepdims=True)
    least = each.min(1, keepdims=True)
    reach = ((each - least) / unit).max(1)
    if not reach.any():
        return least[:, 0]
    offsets = (means - least) / unit
    widths = sds / unit

    def excess(x: np.ndarray, row: np.ndarray) -> np.ndarray:
        return ndtr((x[:, None] - offsets[row]) / widths[row]).mean(1) - level

    bracket = (np.full(len(means), -0.01), reach + 0.01)
    return least[:, 0] + roots_by_row(excess, *bracket) * unit[:, 0]


def roots_by_row(function: Callable, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Where `function(x, row)` is zero, between each row's bounds."""
    from scipy.optimize.elementwise import find_root  # slow to import, and most fits never need it

    rows = np.arange(len(lower))
    return find_root(function, (lower, upper), args=(rows,), tolerances={"xatol": 1e-9}).x
