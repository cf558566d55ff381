"""The population of which the tasks are a sample: its average task, and the spread about that.

The average task is less sure than the mean of the K tasks in hand. Its covariance has B / K more,
where B is the covariance among the tasks.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import (
    Estimate,
    Loadings,
    Mixture,
    Posterior,
    TermLoadings,
    degrees_of_freedom,
    variances,
)


def _covariance_between(weights: Mixture, of_mean: np.ndarray, layout: Layout) -> np.ndarray:
    """Return B = E[Σ_k (w_k - w̄)(w_k - w̄)'] / (K - 1), given the covariance of w̄."""
    means, covariance = weights
    count, size = means.shape[1:]
    centred = (means - means.mean(0).mean(0)).reshape(-1, size)
    squares = centred.T @ centred / len(means) + covariance.sum(0) - count * of_mean
    # Where tasks do not differ, as when they are pooled, all that is left is rounding.
    rounding = 1e-9 * (covariance.sum(0).diagonal() + count * centred.var(0))
    differs = np.abs(squares.diagonal()) > rounding
    differs[layout.shared_places()] = False
    return squares * np.outer(differs, differs) / max(count - 1, 1)


def _as_one_task(posterior: Posterior, mean: Mixture) -> Posterior:
    """Return a posterior whose only task has the tasks' `mean` weights."""
    terms = posterior.terms
    if terms is not None and terms.within is not None:
        with_mean = terms.within.with_varying[:-1].mean(0, keepdims=True)
        terms = terms._replace(within=terms.within._replace(with_varying=with_mean))
    response = posterior.response
    if response is not None:
        of_mean = response.slopes.weights.mean(1, keepdims=True)
        response = response._replace(slopes=response.slopes._replace(weights=of_mean))
        if response.mean_covariance is not None:  # the slopes belong to this one
            mean = mean._replace(covariance=response.mean_covariance[None])
    return posterior._replace(weights=mean, terms=terms, response=response)


class Population(NamedTuple):
    """What a posterior says of all the tasks that there could be."""

    of_mean: Posterior  # with the tasks' mean weights w̄ as its only task
    between: Float[np.ndarray, "D D"]  # B
    tasks: int  # K
    layout: Layout

    @classmethod
    def of(cls, posterior: Posterior, layout: Layout, rng: np.random.Generator) -> "Population":
        weights = posterior.weights
        within = posterior.joint.covariance_of_mean(weights, rng)
        mean = Mixture(weights.means.mean(1, keepdims=True), within[None])
        between = _covariance_between(weights, mean.total_covariance()[0], layout)
        return cls(_as_one_task(posterior, mean), between, len(weights.covariance), layout)

    def estimate(
        self,
        on_weights: Float[np.ndarray, "M D"],
        on_terms: Float[np.ndarray, "M T"] | None = None,
    ) -> Estimate:
        """Estimate x·w + z·γ in the average task, for the rows x and z of these two matrices.

        Its variance is V = Var(x·w̄ + z·γ) + x·B x / K, and then the linear response's.
        """
        z = None if on_terms is None else TermLoadings.of_matrix(on_terms)
        task = np.zeros(len(on_weights), int)
        found = self.of_mean.linear(Loadings(self.layout, task, on_weights, z))
        sampling = np.maximum(variances(on_weights, self.between), 0) / self.tasks
        variance = found.variance_at_mode + sampling
        # B has K - 1 degrees of freedom, whatever else is known.
        freedom = degrees_of_freedom(variance, sampling[None] * np.sqrt(2 / max(self.tasks - 1, 1)))
        response = found.response
        if response is not None:
            slopes = variances(on_weights, response.slopes.mean_covariance)
            if response.step_covariance is not None:  # B moves in proportion to Λ
                steps = np.maximum(variances(on_weights, response.step_covariance), 1e-300)
                slopes += sampling * variances(on_weights, response.slopes.step_covariance) / steps
            freedom = np.minimum(freedom, degrees_of_freedom(variance, slopes))
        return Estimate(found.mean, np.sqrt(variance + found.response_variance), freedom)
