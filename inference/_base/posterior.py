"""What a routine returns. Everything in it is NumPy, in standardised units."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from taskgrove.inference._base.doubt import Doubt
from taskgrove.inference._base.job import Job, require_finite
from taskgrove.inference._base.joints import (
    Approximation,
    Chains,
    GivenAssignments,
    GivenScales,
    OnTrees,
    WithBlock,
)
from taskgrove.inference._gaussian import Site
from taskgrove.models._trees import Edges


class Mixture(NamedTuple):
    """For each task, an equal mixture of Gaussians. Draws are components of no variance.

    The components keep their own means and share their average covariance. That leaves the
    mixture's mean and covariance exact, at a small part of the memory.
    """

    means: Float[np.ndarray, "C K D"]
    covariance: Float[np.ndarray, "K D D"]

    @classmethod
    def of_draws(cls, draws: Float[np.ndarray, "S K D"]) -> "Mixture":
        return cls(draws, np.zeros((*draws.shape[1:], draws.shape[2])))

    @classmethod
    def of_one_task(cls, mean: np.ndarray, covariance: np.ndarray) -> "Mixture":
        return cls(np.array(mean)[None, None], np.array(covariance)[None])

    def total_covariance(self) -> Float[np.ndarray, "K D D"]:
        apart = (self.means - self.means.mean(0)).swapaxes(0, 1)
        return self.covariance + apart.swapaxes(1, 2) @ apart / len(self.means)


class TermSpread(NamedTuple):
    """The covariances that a `Mixture`'s components share, as far as they concern the terms."""

    covariance: Float[np.ndarray, "T T"]
    with_varying: Float[np.ndarray, "K+1 D T"]  # each task's weights, and then the new task's
    with_shared: Float[np.ndarray, "S T"]


class Terms(NamedTuple):
    """The coefficients of the curves and the groupings, in the components of the weights."""

    means: Float[np.ndarray, "C T"]
    spread: TermSpread | None  # draws have none
    level_sds: Float[np.ndarray, " G"]  # of a new level of each grouping

    def sds(self) -> Float[np.ndarray, " T"]:
        within = 0 if self.spread is None else self.spread.covariance.diagonal()
        return np.sqrt(self.means.var(0) + within)


class Posterior(NamedTuple):
    weights: Mixture
    new_task: Mixture  # of one task, which was not seen in training
    noise: Float[np.ndarray, "*C K+1"]  # each task's and then the new one's; 0 where there is none
    joint: Approximation | Chains
    trees: Edges | None  # stacked: those that were learned, or else the one that was known
    assignments: Int[np.ndarray, "C K B"] | None  # of a mixture
    hyperparameters: dict[str, np.ndarray]
    objective: np.ndarray
    converged: bool
    learned: bool = False  # whether `trees` are a sample, whose clades have a support
    tree_shares: Float[np.ndarray, "chains draws"] | None = None  # where the share is learned
    terms: Terms | None = None
    doubt: Doubt | None = None

    @property
    def mean_noise(self) -> Float[np.ndarray, " K+1"]:
        """Over any draws."""
        return np.atleast_2d(self.noise).mean(0)


def mixture_of(joint: OnTrees | GivenScales | GivenAssignments, job: Job) -> Mixture:
    means: list[np.ndarray] = []
    covariance = np.zeros(joint.sites.precision.shape)
    for marginals in joint.marginals():
        job.progress("Averaging the weights", len(means), joint.components)
        require_finite(*marginals)
        means.append(marginals.mean)
        covariance += marginals.covariance
    return Mixture(np.stack(means), covariance / len(means))


def _predictive_noise(values: dict[str, np.ndarray], sites: Site) -> Float[np.ndarray, " K+1"]:
    """Where each task has its own noise, the root mean square of its posterior, whose log is taken
    to be Normal around the mode."""
    shared = float(values.get("noise", 0))
    if "task_noise" not in values:
        return np.full(len(sites.shift) + 1, shared)
    own = values["task_noise"]
    rows = np.append(np.asarray(sites.precision)[:, 0, 0] * own**2, 0)  # the intercept's x is 1
    variance = 1 / (2 * rows + values["noise_spread"] ** -2.0)
    # Past a variance of 1, the mean square comes from a tail that no interval reaches.
    return np.append(own, shared) * np.exp(np.minimum(variance, np.sqrt(variance)))


def _copied(record: Any) -> Any:
    """Copy every array of a nest of named tuples, as NumPy's."""
    return type(record)(*map(_copied, record)) if isinstance(record, tuple) else np.array(record)


def approximate_posterior(
    joint: Approximation,
    new_task: Mixture,
    values: dict[str, np.ndarray],
    outcome: tuple[np.ndarray, bool],
    job: Job,
    weights: Mixture | None = None,
) -> Posterior:
    """The posterior at one setting of the hyperparameters. `outcome` is the search's, and `weights`
    are the joint's, if they are known."""
    if weights is None:
        assert not isinstance(joint, WithBlock)
        weights = mixture_of(joint, job)
    return Posterior(
        weights=weights,
        new_task=new_task,
        noise=_predictive_noise(values, joint.sites),
        joint=_copied(joint),
        trees=None,
        assignments=None,
        hyperparameters={name: np.array(value) for name, value in values.items()},
        objective=outcome[0],
        converged=outcome[1],
    )
