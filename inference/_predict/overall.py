"""Joint draws of a posterior, and what it says of the tasks' mean weights."""

import numpy as np
from jaxtyping import Float

from taskgrove.inference._base import Chains, GivenAssignments, OnTrees, Posterior, WithBlock, flat

_FEW = 3  # components, whose covariances stand for those of all
_DRAWS = (200, 2000)  # the least and the most
_DRAWN_VALUES = 1e7


def joint_sites(posterior: Posterior, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """All of MCMC's draws, or as many of `weights` and any `terms` as are cheap to hold."""
    joint = posterior.joint
    if isinstance(joint, Chains):
        return {name: flat(draws) for name, draws in joint.values.items()}
    count = int(np.clip(_DRAWN_VALUES / posterior.weights.means[0].size, *_DRAWS))
    if isinstance(joint, WithBlock):
        return joint.draw_sites(count, rng)
    return {"weights": joint.draw(count, rng)}


def _spread(values: Float[np.ndarray, "S D"]) -> Float[np.ndarray, "D D"]:
    apart = values - values.mean(0)
    return apart.T @ apart / len(values)


def covariance_of_mean(posterior: Posterior, rng: np.random.Generator) -> Float[np.ndarray, "D D"]:
    """The posterior covariance of the weights, averaged over the tasks."""
    joint = posterior.joint
    means, covariance = posterior.weights
    if isinstance(joint, GivenAssignments):
        return _spread(joint_sites(posterior, rng)["weights"].mean(1))
    between = _spread(means.mean(1))
    if not isinstance(joint, OnTrees | WithBlock):  # given a component, the tasks are independent
        return between + covariance.mean(0) / len(covariance)
    chosen = np.unique(np.linspace(0, joint.components - 1, _FEW).astype(int))
    return between + np.mean([joint.covariance_of_mean(number) for number in chosen], 0)
