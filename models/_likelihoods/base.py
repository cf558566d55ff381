"""What the rest of the package may ask of a likelihood. Nothing there asks which one it is.

Throughout, f is a row's linear predictor, and everything is in standardised units.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri

from taskgrove._core import EitherArray


class Expansion(NamedTuple):
    """A function of f at some point: its value, its slope, and minus its second derivative."""

    value: EitherArray
    slope: EitherArray
    curvature: EitherArray


class Forecast(NamedTuple):
    """Each row's f under a posterior, as an equal mixture of C Gaussians of one variance."""

    means: Float[np.ndarray, "N C"]
    variance: Float[np.ndarray, "N 1"]
    noise: Float[np.ndarray, "N C_or_1"]  # the residual sd, or 0 under a likelihood that has none

    def sds(self) -> Float[np.ndarray, "N C_or_1"]:
        """Of f plus the noise."""
        return np.sqrt(np.maximum(self.variance + self.noise**2, 1e-24))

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
    predictor_unit: ClassVar[str]  # what f is measured in, in words
    ratio_name: ClassVar[str | None] = None  # of exp(effect), where that has one
    latent_noise: ClassVar[float] = 1.0  # without `noise`, the sd that stands for it, in f's units
    losses: ClassVar[dict[str, str]]  # the title of "squared" and of "log", with the default first

    @abstractmethod
    def distribution(self, f: Array, noise: Array) -> dist.Distribution:
        """For a NumPyro model."""

    @abstractmethod
    def mean(self, f: EitherArray) -> EitherArray:
        """Of y, given f."""

    @abstractmethod
    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        """Of log p(y | f), for Laplace's method. Any noise is 1, and its normaliser is left out."""

    @abstractmethod
    def tilted(self, y: EitherArray, mean: EitherArray, variance: EitherArray) -> Expansion:
        """Of log ∫ p(y | f) N(f; mean, variance) df, in the mean, for EP. Likewise."""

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
    found = find_root(excess, bracket, args=(np.arange(len(means)),), tolerances={"xatol": 1e-9})
    return least[:, 0] + found.x * unit[:, 0]
