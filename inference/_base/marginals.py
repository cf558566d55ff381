"""The posterior of each task's weights and of the terms, and so of any linear function of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.inference._base.loadings import Loadings, variances
from taskgrove.inference._base.response import LinearResponse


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
        """Add the covariance among the components' means to that within a component."""
        apart = (self.means - self.means.mean(0)).swapaxes(0, 1)
        return self.covariance + apart.mT @ apart / len(self.means)


class TermCovariances(NamedTuple):
    """The covariances that a `Mixture`'s components share, as far as they concern the terms."""

    covariance: Float[np.ndarray, "T T"]
    with_varying: Float[np.ndarray, "K+1 D T"]  # each task's weights, and then the new task's
    with_shared: Float[np.ndarray, "S T"]


class TermMixture(NamedTuple):
    """The coefficients of the curves and the groupings, in the components of the weights."""

    means: Float[np.ndarray, "C T"]
    within: TermCovariances | None  # draws have none
    level_sds: Float[np.ndarray, " G"]  # of a new level of each grouping


@dataclass(frozen=True, eq=False)
class Predictor:
    """The posterior of M linear functions f. Each part is worked out when it is first read.

    Each f is an equal mixture of Gaussians, whose variance is `within` + `response_variance`.
    """

    loadings: Loadings
    weights: Mixture
    new_task: Mixture
    terms: TermMixture | None
    response: LinearResponse | None

    @cached_property
    def means(self) -> Float[np.ndarray, "M C"]:
        """The mean of f in each component."""
        terms = None if self.terms is None else self.terms.means
        return self.loadings.at(self.weights.means, terms, self.new_task.means)

    @cached_property
    def mean(self) -> Float[np.ndarray, " M"]:
        """The mean of f, for which the components can be averaged first."""
        terms = None if self.terms is None else self.terms.means.mean(0)[None]
        weights = self.weights.means.mean(0)[None]
        return self.loadings.at(weights, terms, self.new_task.means.mean(0)[None])[:, 0]

    @cached_property
    def within(self) -> Float[np.ndarray, " M"]:
        """The variance within a component: x·Σ_k x + 2 x·Cov(w_k, γ) z + z·Σ_γ z.

        Each level that is new adds its grouping's variance component.
        """
        loadings = self.loadings
        total = self._of_weights
        z = loadings.on_terms
        if z is None or self.terms is None:
            return total
        if not z.present.all():
            total = total + ~z.present @ self.terms.level_sds**2
        if self.terms.within is None:
            return total
        covariance, with_varying, with_shared = self.terms.within
        x = loadings.on_weights
        places, values = z.entries()
        of_task = with_varying[loadings.task[:, None], :, places]
        varying = x[:, loadings.layout.varying_places(x.shape[1])]
        cross = np.einsum("me,med,md->m", values, of_task, varying)
        cross += np.einsum("ms,ms->m", z.times(with_shared), x[:, loadings.layout.shared_places()])
        return total + 2 * cross + z.variances(covariance)

    @cached_property
    def _of_weights(self) -> Float[np.ndarray, " M"]:
        return self.loadings.variances(self.weights.covariance, self.new_task.covariance)

    @cached_property
    def response_variance(self) -> Float[np.ndarray, " M"]:
        """What the doubt about the variance components adds to the variance: Σ_p (∂m/∂z_p)²."""
        if self.response is None:
            return np.zeros(len(self.loadings.task))
        slopes = self.response.slopes
        return np.square(self.loadings.changes(slopes.weights, slopes.terms)).sum(1)

    @property
    def variance_at_mode(self) -> Float[np.ndarray, " M"]:
        """The variance V of f, within and among the components, at the hyperparameters' mode."""
        return np.maximum(self.within + self.means.var(1), 0)

    @property
    def sd(self) -> Float[np.ndarray, " M"]:
        """The sd of f, with all the doubt about it."""
        return np.sqrt(self.variance_at_mode + self.response_variance)

    def variance_slopes(self, response: LinearResponse) -> Float[np.ndarray, "P M"]:
        """Approximate ∂V/∂z_p, from the variance components of the tasks and of any new levels.

        A task's rows leave a share of a new task's variance, and that share's square of its slope.
        """
        slopes = response.slopes
        x = self.loadings.on_weights
        of_new = variances(x, self.new_task.covariance[0])
        share = np.minimum(self._of_weights / np.maximum(of_new, 1e-300), 1)
        found = share**2 * variances(x, slopes.step_covariance + slopes.mean_covariance)
        z = self.loadings.on_terms
        if z is not None and not z.present.all():
            found += slopes.level_variances @ ~z.present.T
        return found
