"""What EM's posterior lacks by holding the hyperparameters θ at their mode.

Laplace's approximation is θ = mode + Σ_p z_p d_p, for standard normal z and some directions d whose
outer products add up to the inverse Hessian. To first order, a linear function of the weights with
mean m(θ) and variance V(θ) then has

    the variance V + Σ_p (∂m/∂z_p)², and Satterthwaite's 2 V² / Σ_p (∂V/∂z_p)² degrees of freedom.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

_MOST_FREEDOM = 1e10


class Moments(NamedTuple):
    """What intervals read of the fit at one θ. As slopes, each has a first axis of directions."""

    weights: Float[np.ndarray, "*P K D"]  # their means
    terms: Float[np.ndarray, "*P T"]  # likewise
    log_parameters: Float[np.ndarray, "*P Q"]  # of what the likelihood's field is the prior on
    mean_covariance: Float[np.ndarray, "*P D D"]  # of the tasks' mean weights
    step_covariance: Float[np.ndarray, "*P D D"]  # of a task's weights about the root's
    level_variances: Float[np.ndarray, "*P G"]  # of each grouping
    noise_variance: Float[np.ndarray, "*P"]


class Doubt(NamedTuple):
    slopes: Moments  # in each z
    # These two are at the mode, on the tree that θ was fitted on. An older file lacks them.
    mean_covariance: Float[np.ndarray, "D D"] | None
    step_covariance: Float[np.ndarray, "D D"] | None

    @property
    def directions(self) -> int:
        return len(self.slopes.weights)


def degrees_of_freedom(variance: np.ndarray, slopes: Float[np.ndarray, "P ..."]) -> np.ndarray:
    """Satterthwaite's, from a variance's slope in each direction of doubt."""
    with np.errstate(all="ignore"):
        return np.maximum(np.fmin(2 / np.square(slopes / variance).sum(0), _MOST_FREEDOM), 1)


def half_width(sd: np.ndarray, freedom: np.ndarray, prob: float) -> np.ndarray:
    """Of Student's central interval."""
    return stdtrit(freedom, (1 + prob) / 2) * sd
