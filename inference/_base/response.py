"""The linear response: what EM's posterior lacks by holding the hyperparameters θ at their mode.

Laplace's approximation is θ = mode + Σ_p z_p d_p, for standard normal z and some directions d whose
outer products add up to the inverse Hessian. To first order, a linear function of the weights with
mean m(θ) and variance V(θ) then has

    the variance V + Σ_p (∂m/∂z_p)², and Satterthwaite's 2 V² / Σ_p (∂V/∂z_p)² degrees of freedom.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from taskgrove._core import Float

_MOST_FREEDOM = 1e10


class Moments(NamedTuple):
    """What intervals read of the fit at one θ. As slopes, each has a first axis of directions."""

    weights: Float[np.ndarray, "*P K D"]  # their means
    terms: Float[np.ndarray, "*P T"]  # likewise
    log_parameters: Float[np.ndarray, "*P Q"]  # of what the family has `in_doubt`
    mean_covariance: Float[np.ndarray, "*P D D"]  # of the tasks' mean weights
    step_covariance: Float[np.ndarray, "*P D D"]  # of a task's weights about the root's
    level_covariance: Float[np.ndarray, "*P Q Q"]  # the groupings' variance components
    noise_variance: Float[np.ndarray, "*P"]
    autocorrelation: Float[np.ndarray, "*P R"]  # ρ, if there is an ar()


class LinearResponse(NamedTuple):
    """How the posterior moves with the variance components, in each direction z_p."""

    slopes: Moments
    # These two are at the mode, on the tree that θ was fitted on. An older file lacks them.
    mean_covariance: Float[np.ndarray, "D D"] | None
    step_covariance: Float[np.ndarray, "D D"] | None


class Estimate(NamedTuple):
    """Each of some quantities, as Student's t with this centre, scale and degrees of freedom."""

    mean: Float[np.ndarray, " M"]
    sd: Float[np.ndarray, " M"]
    df: Float[np.ndarray, " M"]

    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the central interval of this probability."""
        half = stdtrit(self.df, (1 + prob) / 2) * self.sd
        return self.mean - half, self.mean + half


@np.errstate(all="ignore")
def degrees_of_freedom(variance: np.ndarray, slopes: Float[np.ndarray, "P ..."]) -> np.ndarray:
    """Return Satterthwaite's 2 V² / Σ_p (∂V/∂z_p)², from a variance V and its slopes."""
    return np.maximum(np.fmin(2 / np.square(slopes / variance).sum(0), _MOST_FREEDOM), 1)
