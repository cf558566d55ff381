"""The doubt about what a mean over the population reads besides the average task's coefficients.

Under a link that bends, that mean depends on the variance components, and for ratings on the cut
points. Those move with the coefficients, which often cancels much of their effect.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Chains, LinearResponse, Posterior, flat
from taskgrove.inference._predict.population import Population
from taskgrove.models._zoo import level_covariance

_TINY = 1e-300
_NUDGE = 1e-4


def _by_grouping(covariance: Float[np.ndarray, "... Q Q"], design: Design) -> np.ndarray:
    """Add up the variances of each grouping's coefficients."""
    sizes = design.layout.level_sizes
    return np.diagonal(covariance, axis1=-2, axis2=-1) @ np.repeat(np.eye(len(sizes)), sizes, 0)


def _of_response(
    response: LinearResponse, posterior: Posterior, design: Design
) -> list[np.ndarray]:
    slopes = response.slopes
    count = len(slopes.weights)
    of_tasks = np.zeros(count)
    if response.step_covariance is not None:
        at_mode = max(np.trace(response.step_covariance), _TINY)
        of_tasks = np.trace(slopes.step_covariance, axis1=1, axis2=2) / at_mode
    of_levels = np.zeros((count, 0))
    if posterior.terms is not None and design.layout.groupings:
        levels = np.maximum(_by_grouping(posterior.terms.level_covariance, design), _TINY)
        of_levels = _by_grouping(slopes.level_covariance, design) / levels
    of_noise = slopes.noise_variance / max(posterior.mean_noise[-1] ** 2, _TINY)
    found = [of_tasks, of_levels, of_noise]

    family = design.family
    if design.rating_shares is not None and family.field is not None:
        gaps = posterior.hyperparameters[family.field]
        moves = (
            slopes.log_parameters if slopes.log_parameters.size else np.zeros((count, len(gaps)))
        )
        # The cut points are linear in their gaps.
        found.append(
            np.array([family.parameter_from(gaps * x, design.rating_shares) for x in moves])
        )
    elif design.parts:
        found.append(slopes.log_parameters)
    elif family.has_mean_shift and not design.tasks_are_targets and slopes.log_parameters.size:
        moved = posterior.moved_parameters(design, _NUDGE * slopes.log_parameters)
        change = family.at(moved).mean_shift - family.at(posterior.hyperparameters).mean_shift
        found.append(change / _NUDGE)
    return found


def _of_draws(chains: Chains, posterior: Posterior, design: Design) -> list[np.ndarray]:
    def relative(values: np.ndarray) -> np.ndarray:
        return values / np.maximum(values.mean(0), _TINY)

    weights = posterior.weights.means
    of_levels = np.zeros((len(weights), 0))
    if design.layout.groupings:
        values = {name: flat(draws) for name, draws in chains.values.items()}
        of_levels = _by_grouping(level_covariance(values, design.layout), design)
    noise = np.broadcast_to(np.square(posterior.noise).mean(-1), len(weights))
    found = [relative(weights.var(1).sum(1)), relative(of_levels), relative(noise)]
    if design.rating_shares is not None and design.family.site is not None:
        found.append(flat(chains.values[design.family.site]))
    elif design.parts and design.family.site is not None:
        found.append(np.log(flat(chains.values[design.family.site])))
    elif design.family.has_mean_shift and not design.tasks_are_targets:
        found.append(flat(design.family.at(chains.values).mean_shift))
    return found


class Doubt(NamedTuple):
    """Independent standard normal directions, along which the two sets of parameters move."""

    coefficients: Float[np.ndarray, "R P"]
    # The logs of the tasks' variance, of each grouping's and of the noise's; and any cut points,
    # a family's `mean_shift`, or beside several predictors the log of its parameter.
    others: Float[np.ndarray, "R V"]

    @classmethod
    def of(cls, population: Population, posterior: Posterior, design: Design) -> "Doubt":
        """Take the directions from EM's linear response, or from MCMC's draws."""
        width = design.layout.basis_width
        of_mean = population.of_mean
        cuts = 0 if design.rating_shares is None else len(design.rating_shares) - 1
        coefficients = np.zeros((0, len(population.coefficients)))
        others = np.zeros((0, len(design.layout.groupings) + 2 + cuts))
        if posterior.chains is not None:
            terms = [] if of_mean.terms is None else [of_mean.terms.means[:, :width]]
            drawn = np.hstack([of_mean.weights.means[:, 0], *terms])
            coefficients, others = (
                (each - each.mean(0)) / np.sqrt(len(each))
                for each in (drawn, np.column_stack(_of_draws(posterior.chains, posterior, design)))
            )
        elif of_mean.response is not None:
            slopes = of_mean.response.slopes
            coefficients = np.hstack([slopes.weights[:, 0], slopes.terms[:, :width]])
            others = np.column_stack(_of_response(of_mean.response, posterior, design))
        if posterior.chains is None and others[:, 0].any():
            return cls(coefficients, others)
        # Nothing so far knows that the tasks' variance is a sample's, on K − 1 degrees of freedom.
        sampling = np.sqrt(2 / max(population.tasks - 1, 1)) * np.eye(1, others.shape[1])
        return cls(np.pad(coefficients, ((0, 1), (0, 0))), np.vstack([others, sampling]))

    def added(
        self, on_coefficients: Float[np.ndarray, "M P"], on_others: Float[np.ndarray, "M V"]
    ) -> Float[np.ndarray, " M"]:
        """Return what the others add to a variance, Σ_r b_r (2 a_r + b_r), given its gradients.

        Here a and b are the moves that come through the coefficients, and through the others.
        """
        on_others = on_others[:, : self.others.shape[1]]  # any further ones are taken as known
        others = self.others[:, : on_others.shape[1]]
        cross = on_coefficients @ (self.coefficients.T @ others)
        return ((2 * cross + on_others @ (others.T @ others)) * on_others).sum(1)
