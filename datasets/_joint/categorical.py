"""P(y = c) = softmax(f)_c, for unordered classes.

Every class has a predictor, the first too, so that no prior depends on which class comes first.
Only their differences reach the rows, and effects are shown against the first.
"""

from collections.abc import Iterator
from functools import cache, reduce
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import log_softmax, ndtri, softmax

from taskgrove._core import Array, Distribution, EitherArray, Float, dist
from taskgrove.datasets._glm import LOGIT, TargetKind
from taskgrove.datasets._joint.expansions import JointExpansion, JointForecast, outer, times
from taskgrove.datasets._joint.joint import JointFamily

CLASSES = TargetKind("unordered classes")
MOST_CLASSES = 50
_NARROW, _WIDE = 0.02, 0.5  # variances of a difference of two predictors
# Gauss-Hermite nodes on each axis, by the number of axes: for a variance up to `_WIDE`, and past.
_PER_AXIS = {2: (5, 12), 3: (4, 7)}
_SCATTERED = (128, 256)  # nodes in more dimensions, likewise
_STEEP = (3.0, 6.0)  # those variances, between which moments take over from derivatives
_LEAST_LEFT = 0.1  # of a wide cavity's variance, that one row leaves
_FOR_QUANTILES = 2000
_MOST_VALUES = 400_000  # rows times nodes times classes, at one time


@cache
def _scattered(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a Latin hypercube and its mirror image, with exactly the identity as covariance."""
    half = count // 2
    strata = np.tile(ndtri(0.5 + (np.arange(half) + 0.5) / count), (size, 1))
    rng = np.random.default_rng(0)
    nodes = (rng.permuted(strata, axis=1) * rng.choice([-1, 1], strata.shape)).T
    sizes, axes = np.linalg.eigh(nodes.T @ nodes / half)
    nodes = nodes @ (axes / np.sqrt(sizes)) @ axes.T
    return np.vstack([nodes, -nodes]), np.full(count, 1 / count)


@cache
def _rule(size: int, tier: int) -> tuple[Float[np.ndarray, "Q A"], Float[np.ndarray, " Q"]]:
    """Return nodes and weights for a standard normal vector. A higher tier has more of them."""
    if tier == 0:
        return np.sqrt(size) * np.vstack([np.eye(size), -np.eye(size)]), np.full(
            2 * size, 0.5 / size
        )
    if size not in _PER_AXIS:
        return _scattered(size, _SCATTERED[tier - 1])
    nodes, weights = hermite_e.hermegauss(_PER_AXIS[size][tier - 1])
    grid = np.stack(np.meshgrid(*[nodes] * size, indexing="ij"), -1).reshape(-1, size)
    weights = reduce(np.multiply.outer, [weights / weights.sum()] * size).ravel()
    is_kept = weights > 1e-7
    return grid[is_kept], weights[is_kept] / weights[is_kept].sum()


def _differences(size: int) -> Float[np.ndarray, "A R"]:
    return np.eye(size)[1:] - np.eye(size)[0]


def _factors(forecast: JointForecast) -> Float[np.ndarray, "N A A"]:
    """Factor the covariance of each predictor less the first."""
    differences = _differences(forecast.means.shape[1])
    ridge = 1e-12 + 1e-10 * forecast.covariance.trace(axis1=1, axis2=2)[:, None, None]
    covariance = differences @ forecast.covariance @ differences.T
    # Rounding can leave a very wide cavity a little short of positive.
    ridge = ridge - 2 * np.minimum(np.linalg.eigvalsh(covariance)[:, :1, None], 0)
    return np.linalg.cholesky(covariance + ridge * np.eye(len(differences)))


def _variances(forecast: JointForecast) -> Float[np.ndarray, "N A"]:
    """Return the variance of each predictor less the first."""
    own = forecast.covariance.diagonal(0, 1, 2)
    return own[:, 1:] + own[:, :1] - 2 * forecast.covariance[:, 0, 1:]


def _at_nodes(
    forecast: JointForecast, rule: tuple[np.ndarray, np.ndarray] | None = None
) -> Iterator[tuple[slice, Float[np.ndarray, "n R Q"], Float[np.ndarray, " Q"]]]:
    """Yield some of the rows, each class's chance at each node, and the nodes' weights."""
    means = forecast.means
    count, size = means.shape
    if rule is None:
        widest = _variances(forecast).mean(0).max() if count else 0.0
        rule = _rule(size - 1, int(np.searchsorted([_NARROW, _WIDE], widest)))
    nodes, weights = rule
    factors = _factors(forecast)
    step = max(_MOST_VALUES // (len(weights) * size), 1)
    for rows in (slice(start, start + step) for start in range(0, count, step)):
        f = np.repeat(means[rows, :, None], len(weights), 2)
        f[:, 1:] += factors[rows] @ nodes.T
        yield rows, softmax(f, 1), weights


def _by_moments(y: np.ndarray, forecast: JointForecast) -> JointExpansion:
    """Expand log Z from the nodes' tilted moments, where p is too steep to be differentiated."""
    found = JointExpansion.flat(forecast)
    differences = _differences(forecast.means.shape[1])
    rule = nodes, _ = _rule(len(differences), 2)
    whitening = np.linalg.inv(_factors(forecast)) @ differences
    for rows, p, weights in _at_nodes(forecast, rule):
        shares = weights * (p[np.arange(len(p)), y[rows].astype(int)] + 1e-300)
        mass = shares.sum(1)
        shares /= mass[:, None]
        mean = shares @ nodes
        sizes, axes = np.linalg.eigh(shares[:, None] * nodes.T @ nodes - outer(mean))
        axes = axes.mT @ whitening[rows]
        found.value[rows] = np.log(mass)
        found.slope[rows] = times(whitening[rows].mT, mean)
        found.curvature[rows] = axes.mT * (1 - sizes.clip(_LEAST_LEFT, 1))[:, None] @ axes
    return found


class Categorical(JointFamily):
    """y is the place of its class, from 0."""

    name = "categorical"
    title = "Multinomial logit"
    link = LOGIT
    target_kind = CLASSES
    is_discrete = True
    is_bounded = True
    losses: ClassVar = {"log": "negative log probability"}

    def distribution(self, f: Array) -> Distribution:
        return dist.CategoricalLogits(f)

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        is_own = np.equal.outer(y, np.arange(f.shape[-1]))
        return (log_softmax(f, -1) * is_own).sum(-1)

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return (self.mean(f) * np.greater_equal.outer(y, np.arange(f.shape[-1]))).sum(-1)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (f + rng.gumbel(size=f.shape)).argmax(-1)

    def mean(self, f: EitherArray) -> EitherArray:
        """Return each class's chance, which is the mean of its indicator."""
        return softmax(f, -1)

    def first_expansion(
        self, y: np.ndarray, weights: np.ndarray, count: int
    ) -> tuple[np.ndarray, JointExpansion]:
        """Expand each row at the shares that the classes have in the whole table."""
        is_own = np.equal.outer(y, np.arange(count))
        f = np.tile(np.log(weights @ is_own + 0.5), (len(y), 1))
        p = softmax(f, 1)
        return f, JointExpansion(
            np.zeros(len(y)), is_own - p, p[..., None] * np.eye(count) - outer(p)
        )

    def joint_tilted(self, y: np.ndarray, forecast: JointForecast) -> JointExpansion:
        """Under the tilted weights, g = e_y − E[p], and C = E[diag(p) − p p'] − Cov(p)."""
        found = JointExpansion.flat(forecast)
        identity = np.eye(forecast.means.shape[1])
        for rows, p, weights in _at_nodes(forecast):
            own = y[rows].astype(int)
            shares = weights * (p[np.arange(len(own)), own] + 1e-300)
            mass = shares.sum(1)
            weighted = p * (shares / mass[:, None])[:, None]
            mean = weighted.sum(2)
            found.value[rows] = np.log(mass)
            found.slope[rows] = identity[own] - mean
            found.curvature[rows] = mean[..., None] * identity + outer(mean) - 2 * weighted @ p.mT
        share = np.interp(_variances(forecast).max(1), _STEEP, (0, 1))
        if len(wide := np.flatnonzero(share)):
            for own, other in zip(found, _by_moments(y[wide], forecast.take(wide)), strict=True):
                own[wide] += ((other - own[wide]).T * share[wide]).T
        return found

    def probabilities(self, forecast: Any) -> np.ndarray:
        found = np.empty(forecast.means.shape)
        for rows, p, weights in _at_nodes(forecast, _rule(found.shape[1] - 1, 2)):
            found[rows] = p @ weights
        return found

    def mean_slopes(
        self, means: Float[np.ndarray, "N R"], variances: Float[np.ndarray, "N R"]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """∂p_c/∂f_r is p_c (δ − p_r), and its own slope in f_r is that times 1 − 2 p_r."""
        identity = np.eye(means.shape[1])
        value = np.empty(means.shape)
        first, second = np.empty((2, *means.shape, len(identity)))
        forecast = JointForecast.of_independent(means, variances)
        for rows, p, weights in _at_nodes(forecast, _rule(len(identity) - 1, 2 * variances.any())):
            bent = p * (1 - 2 * p)
            value[rows] = p @ weights
            first[rows] = value[rows, :, None] * identity - p * weights @ p.mT
            second[rows] = (bent @ weights)[..., None] * identity - p * weights @ bent.mT
        return value, first, second / 2

    def outcome_means(self, forecast: Any) -> np.ndarray:
        return self.probabilities(forecast)

    def predictive_mean(self, forecast: Any) -> np.ndarray:
        """Return the likeliest class, since classes have no mean."""
        return self.probabilities(forecast).argmax(1)

    def predictive_log_density(self, forecast: Any, y: np.ndarray) -> np.ndarray:
        return np.log(self.probabilities(forecast)[np.arange(len(y)), y.astype(int)] + 1e-300)

    def at_most(self, forecast: Any, y: np.ndarray) -> np.ndarray:
        return self.probabilities(forecast).cumsum(1)[np.arange(len(y)), y.astype(int)]

    def has_mass(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y), bool)

    def quantile_range(self, forecast: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find y's own step, with each row's classes from the likeliest down."""
        p = self.probabilities(forecast)
        own = p[np.arange(len(y)), y.astype(int)]
        below = (p * (p > own[:, None])).sum(1)
        return below, below + own

    def predictive_interval(self, forecast: Any, prob: float) -> Float[np.ndarray, "N R 2"]:
        """Return the central interval of each class's probability."""
        found = np.empty((*forecast.means.shape, 2))
        for rows, p, _ in _at_nodes(forecast, _scattered(found.shape[1] - 1, _FOR_QUANTILES)):
            found[rows] = np.moveaxis(np.quantile(p, [(1 - prob) / 2, (1 + prob) / 2], 2), 0, 2)
        return found

    def latent_variance(self) -> Any:
        return self.link.latent_variance

    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        return (
            f"The likeliest class is the right one in {np.mean(y == prediction):.1%} of the "
            "held-out rows. The likeliest classes that add up to a probability of 90% hold "
            f"{np.mean(quantile < 0.9):.1%} of them."
        )

    def loss_unit(self, y: np.ndarray) -> float:
        return 1.0
