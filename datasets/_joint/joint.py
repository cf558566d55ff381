"""A family whose f has a last axis of R predictors, of which the first is the mean's."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn, TypeGuard

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._glm import Family
from taskgrove.datasets._joint.expansions import JointExpansion, JointForecast

_NUDGE = 1e-3


def slopes_by_differences(
    function: Callable[[JointForecast], Float[np.ndarray, " N"]],
    means: np.ndarray,
    variances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `JointFamily.mean_slopes` for one outcome, whose mean is this function of a forecast.

    By Price's theorem, the slope in a variance is half the second derivative in its mean.
    """
    steps = _NUDGE * np.eye(means.shape[1])

    def at(step: Any) -> np.ndarray:
        return function(JointForecast.of_independent(means + step, variances))[:, None]

    value = at(0)
    above, below = (np.hstack([*map(at, side * steps)]) for side in (1, -1))
    in_variances = (above + below - 2 * value) / (2 * _NUDGE**2)
    return value, ((above - below) / (2 * _NUDGE))[:, None], in_variances[:, None]


class JointFamily(Family):
    """Its `log_density`, `cdf`, `sample`, `mean` and `distribution` take such an f, and what it
    predicts is from a `JointForecast`. What has a meaning for one predictor only is refused."""

    # The predictor, if any, in which a row's log likelihood may have no curvature to stop it.
    unbounded_place: int | None = None

    @abstractmethod
    def joint_tilted(self, y: np.ndarray, forecast: JointForecast) -> JointExpansion:
        """Expand log ∫ p(y | f) N(f; m, V) df in m, for EP."""

    @abstractmethod
    def first_expansion(
        self, y: np.ndarray, weights: np.ndarray, count: int
    ) -> tuple[np.ndarray, JointExpansion]:
        """Guess each row's `count` predictors, and roughly expand its log likelihood there."""

    @abstractmethod
    def mean_slopes(
        self, means: Float[np.ndarray, "N R"], variances: Float[np.ndarray, "N R"]
    ) -> tuple[Float[np.ndarray, "N O"], Float[np.ndarray, "N O R"], Float[np.ndarray, "N O R"]]:
        """Return the mean of each of O outcomes over independent Gaussian predictors, and its
        slopes in their means and in their variances."""

    def averaged_mean(self, f: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Return `mean` over independent Gaussian predictors, for draws by rows by predictors."""
        shape = f.shape[:-1]
        facts = {"parameter": self.parameter, "trials": self.trials}
        flat = {k: np.broadcast_to(x, shape).ravel() for k, x in facts.items() if np.ndim(x)}
        means, variances = (x.reshape(-1, f.shape[-1]) for x in np.broadcast_arrays(f, variances))
        found = self.given(**flat).outcome_means(JointForecast.of_independent(means, variances))
        return found.reshape(*shape, *found.shape[1:])

    def outcome_means(self, forecast: Any) -> np.ndarray:
        """Return `mean`, averaged over each row's forecast."""
        return self.predictive_mean(forecast)

    def of_any_zero(self, forecast: JointForecast) -> JointExpansion | None:
        """Expand the log chance of a zero, where two predictors can each explain one."""
        return None

    def _of_one_predictor(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"A row of this {self.name!r} fit has several predictors.")

    expansion = working = tilted = powered = integrated = residuals = _of_one_predictor


def is_joint(family: Family) -> TypeGuard[JointFamily]:
    """Say whether a family's rows have several predictors."""
    return isinstance(family, JointFamily)
