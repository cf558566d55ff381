"""Linear functions of the average task's weights and of the terms, with all the doubt about them.

The tasks are a sample, so the average task of their population is less sure than their mean: its
covariance has B / K more, where B is the covariance among the K tasks.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taskgrove.datasets._encoding import Layout
from taskgrove.inference._base import Posterior, degrees_of_freedom, half_width


class Estimate(NamedTuple):
    """Each of some quantities, as Student's t with this centre, scale and degrees of freedom."""

    mean: Float[np.ndarray, " M"]
    sd: Float[np.ndarray, " M"]
    df: Float[np.ndarray, " M"]

    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        half = half_width(self.sd, self.df, prob)
        return self.mean - half, self.mean + half


def variances(loadings: Float[np.ndarray, "M D"], covariance: np.ndarray) -> np.ndarray:
    """Each row's l·Σ l, for one covariance or for a stack of them."""
    return (loadings @ covariance * loadings).sum(-1)


def covariance_between(
    posterior: Posterior, layout: Layout, mean_covariance: Float[np.ndarray, "D D"]
) -> Float[np.ndarray, "D D"]:
    """B, in posterior expectation."""
    means, covariance = posterior.weights
    count, size = means.shape[1:]
    centred = (means - means.mean(0).mean(0)).reshape(-1, size)
    squares = centred.T @ centred / len(means) + covariance.sum(0) - count * mean_covariance
    # Where tasks do not differ, as when they are pooled, all that is left is rounding.
    rounding = 1e-9 * (covariance.sum(0).diagonal() + count * centred.var(0))
    differs = np.abs(squares.diagonal()) > rounding
    differs[layout.shared_places()] = False
    return squares * np.outer(differs, differs) / max(count - 1, 1)


def _variance_of_terms(
    posterior: Posterior, layout: Layout, on_weights: np.ndarray, on_terms: np.ndarray
) -> np.ndarray:
    """What the terms add to the variance, with their covariance with the tasks' mean weights."""
    terms = posterior.terms
    assert terms is not None
    of_weights = posterior.weights.means.mean(1) @ on_weights.T
    found = (of_weights + terms.means @ on_terms.T).var(0) - of_weights.var(0)
    if terms.spread is None:
        return found
    covariance, with_varying, with_shared = terms.spread
    cross = on_weights[:, layout.varying_places(on_weights.shape[1])] @ with_varying[:-1].mean(0)
    cross += on_weights[:, layout.shared_places()] @ with_shared
    return found + variances(on_terms, covariance) + 2 * (cross * on_terms).sum(1)


def overall_estimate(
    posterior: Posterior,
    layout: Layout,
    mean_covariance: Float[np.ndarray, "D D"],
    between: Float[np.ndarray, "D D"],
    on_weights: Float[np.ndarray, "M D"],
    on_terms: Float[np.ndarray, "M T"] | None,
) -> Estimate:
    by_component = posterior.weights.means.mean(1) @ on_weights.T
    count = posterior.weights.means.shape[1]
    mean = by_component.mean(0)
    doubt = posterior.doubt
    if doubt is None or doubt.mean_covariance is None:
        variance = variances(on_weights, mean_covariance)
    else:
        variance = variances(on_weights, doubt.mean_covariance) + by_component.var(0)
    if on_terms is not None and posterior.terms is not None:
        mean = mean + on_terms @ posterior.terms.means.mean(0)
        variance = variance + _variance_of_terms(posterior, layout, on_weights, on_terms)
    sampling = np.maximum(variances(on_weights, between), 0) / count
    variance = np.maximum(variance, 0) + sampling
    # B has K - 1 degrees of freedom, whatever else is known.
    freedom = degrees_of_freedom(variance, sampling[None] * np.sqrt(2 / max(count - 1, 1)))
    if doubt is None:
        return Estimate(mean, np.sqrt(variance), freedom)

    slopes = doubt.slopes
    drift = slopes.weights.mean(1) @ on_weights.T
    if on_terms is not None:
        drift = drift + slopes.terms @ on_terms.T
    in_variance = variances(on_weights, slopes.mean_covariance)
    if doubt.step_covariance is not None:  # B moves in proportion to Λ
        steps = np.maximum(variances(on_weights, doubt.step_covariance), 1e-300)
        in_variance += sampling * variances(on_weights, slopes.step_covariance) / steps
    freedom = np.minimum(freedom, degrees_of_freedom(variance, in_variance))
    return Estimate(mean, np.sqrt(variance + np.square(drift).sum(0)), freedom)
