"""The population of which the tasks are a sample: its average task, and the spread about that.

The average task is less sure than the mean of the K tasks in hand. Its covariance has B / K more,
where B is the covariance among the tasks.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._stacks import by_predictor
from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import (
    Estimate,
    LinearResponse,
    Loadings,
    Mixture,
    OnTrees,
    Posterior,
    TermLoadings,
    WithBlock,
    degrees_of_freedom,
    variances,
)
from taskgrove.inference._predict.unfixed import Averaging

_NO_VARIANCE = 1e-12  # of a direction, beside the greatest


def covariance_factor(covariance: Float[np.ndarray, "D D"]) -> Float[np.ndarray, "D R"]:
    """Return F, with F F' the covariance and no more columns than its rank."""
    sizes, axes = np.linalg.eigh(covariance)
    is_kept = sizes > _NO_VARIANCE * max(sizes[-1], 0)
    return axes[:, is_kept] * np.sqrt(sizes[is_kept])


def dense_columns(design: Design) -> Float[np.ndarray, "N P"]:
    """Return the columns that multiply a population's `coefficients`."""
    return design.X if design.basis is None else np.hstack([design.X, design.basis])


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


def _covariance_of_mean(
    posterior: Posterior, layout: Layout, rng: np.random.Generator
) -> np.ndarray:
    """Return the covariance of the tasks' mean weights w̄ within a component."""
    joint, response = posterior.joint, posterior.response
    is_at_mode = not posterior.learned and posterior.tree_shares is None
    if is_at_mode and response is not None and response.mean_covariance is not None:
        return response.mean_covariance
    if layout.task_bars is not None and isinstance(joint, OnTrees | WithBlock):
        # Where the root is held at zero, w̄ is far less sure on some trees than on others.
        return joint.covariance_of_mean_in_all()
    return joint.covariance_of_mean(posterior.weights, rng)


def _as_one_task(posterior: Posterior, mean: Mixture, tasks: slice = slice(None)) -> Posterior:
    """Return a posterior whose only task has the `mean` weights of these tasks."""
    terms = posterior.terms
    if terms is not None and terms.within is not None:
        with_mean = terms.within.with_varying[:-1][tasks].mean(0, keepdims=True)
        terms = terms._replace(within=terms.within._replace(with_varying=with_mean))
    response = posterior.response
    if response is not None:
        of_mean = response.slopes.weights[:, tasks].mean(1, keepdims=True)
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
    residual_freedom: float = np.inf  # of the noise, which no estimate's can pass
    # M, where the average task's weights are M w̄. `of_mean` then holds those.
    averaging: Float[np.ndarray, "D D"] | None = None

    @classmethod
    def of(cls, posterior: Posterior, layout: Layout, rng: np.random.Generator) -> "Population":
        weights = posterior.weights
        within = _covariance_of_mean(posterior, layout, rng)
        mean = Mixture(weights.means.mean(1, keepdims=True), within[None])
        between = _covariance_between(weights, mean.total_covariance()[0], layout)
        features = posterior.task_features
        if features is not None:
            # EM's covariance is the star's, which allows for the tasks being a sample.
            more = 0.0 if posterior.chains is None else features.sampling(between, layout)
            means = mean.means + features.taken_back(weights.means, between, layout)
            mean = Mixture(means, mean.covariance + more)
        of_mean = _as_one_task(posterior, mean)
        tasks = len(weights.covariance)
        if layout.task_bars is None:
            return cls(of_mean, between, tasks, layout)
        averaging = Averaging(posterior, layout, layout.task_bars)
        between = averaging.between(between, mean, tasks)
        return cls(averaging.applied(of_mean), between, tasks, layout, averaging=averaging.matrix)

    def averaged(self, weights: Float[np.ndarray, "... D"]) -> Float[np.ndarray, "... D"]:
        """Take out of some weights, along the last axis, all that has no fixed effect."""
        return weights if self.averaging is None else weights @ self.averaging.T

    @property
    def sampling(self) -> Float[np.ndarray, "D D"]:
        """What the average task's covariance has more than that of the tasks in hand: B / K."""
        return self.averaged(self.averaged(self.between).T) / self.tasks

    def of_task(self, posterior: Posterior, task: int) -> "Population":
        """Return a population of that task alone, as one of several targets is."""
        response = posterior.response
        if response is not None:  # whose covariances are those of all the tasks
            still = response.slopes._replace(mean_covariance=0 * response.slopes.mean_covariance)
            posterior = posterior._replace(response=LinearResponse(still, None, None))
        own = slice(task, task + 1)
        weights = Mixture(posterior.weights.means[:, own], posterior.weights.covariance[own])
        return self._replace(
            of_mean=_as_one_task(posterior, weights, own), between=0 * self.between
        )

    @property
    def coefficients(self) -> Float[np.ndarray, " P"]:
        """The average task's mean weights, followed by the curves' mean coefficients."""
        return self._by_component().mean(0)

    def _by_component(self) -> Float[np.ndarray, "C P"]:
        weights, terms = self.of_mean.weights.means[:, 0], self.of_mean.terms
        width = self.layout.basis_width
        return weights if terms is None else np.hstack([weights, terms.means[:, :width]])

    def covariance(
        self, loadings: Float[np.ndarray, "M P"], *, at_mode: bool = False
    ) -> Float[np.ndarray, "M M"]:
        """Return the covariance of linear functions of the `coefficients`, as `estimate` has it.

        `at_mode` leaves the linear response out.
        """
        x, z = np.split(loadings, [len(self.between)], 1)
        width = z.shape[1]
        apart = (self._by_component() - self.coefficients) @ loadings.T
        found = apart.T @ apart / len(apart)
        found += x @ (self.of_mean.weights.covariance[0] + self.sampling) @ x.T
        terms = self.of_mean.terms
        if terms is not None and terms.within is not None:
            within = terms.within
            cross = x[:, self.layout.varying_places(x.shape[1])] @ within.with_varying[0, :, :width]
            cross += x[:, self.layout.shared_places()] @ within.with_shared[:, :width]
            found += cross @ z.T + z @ cross.T + z @ within.covariance[:width, :width] @ z.T
        if self.of_mean.response is not None and not at_mode:
            slopes = self.of_mean.response.slopes
            moves = slopes.weights[:, 0] @ x.T + slopes.terms[:, :width] @ z.T
            found += moves.T @ moves
        return found

    def spreads(self, design: Design) -> Float[np.ndarray, "N *R 1+G"]:
        """Return the variance of each row's f over the tasks, and over each grouping's levels."""
        if (stack := design.layout.stack) is not None:
            found = self.spreads(by_predictor(design))
            return found.reshape(len(design), stack.count, found.shape[1])
        each_part = [np.maximum(variances(design.X, self.between), 0)]
        if self.layout.groupings:
            assert self.of_mean.terms is not None
            z = design.block.level_columns
            each = z @ self.of_mean.terms.level_covariance * z
            each_part += [
                x.sum(1) for x in np.split(each, np.cumsum(self.layout.level_sizes)[:-1], 1)
            ]
        return np.column_stack(each_part)

    def draw_average(
        self, weights: Float[np.ndarray, "S K D"], rng: np.random.Generator
    ) -> Float[np.ndarray, "S D"]:
        """Draw the average task's weights, given draws of the tasks'.

        Their distance from the mean of the tasks in hand is Student's t, on K − 1 degrees.
        """
        freedom = max(self.tasks - 1, 1)
        factor = covariance_factor(self.sampling)
        steps = rng.standard_normal((len(weights), factor.shape[1])) @ factor.T
        widening = np.sqrt(freedom / rng.chisquare(freedom, (len(weights), 1)))
        return (
            self.averaged((weights + self.draw_taken_back(weights, rng)).mean(1)) + widening * steps
        )

    def draw_taken_back(
        self, weights: Float[np.ndarray, "... K D"], rng: np.random.Generator
    ) -> Float[np.ndarray, "... 1 D"]:
        """Draw what any features of the task take back from a tree, given the tasks' weights."""
        features = self.of_mean.task_features
        if features is None:
            return np.zeros((1, weights.shape[-1]))
        found = features.taken_back(weights, self.between, self.layout)
        factor = covariance_factor(features.sampling(self.between, self.layout))
        return found + rng.standard_normal((*found.shape[:-1], factor.shape[1])) @ factor.T

    def with_its_new_task(self, posterior: Posterior) -> Posterior:
        """Return the posterior, with a new task that is the average one plus a step N(0, B)."""
        means, covariance = self.of_mean.weights
        terms, of_mean = posterior.terms, self.of_mean.terms
        if terms is not None and terms.within is not None:
            assert of_mean is not None
            assert of_mean.within is not None
            with_varying = np.vstack([terms.within.with_varying[:-1], of_mean.within.with_varying])
            terms = terms._replace(within=terms.within._replace(with_varying=with_varying))
        new_task = Mixture(means, covariance + self.sampling + self.between)
        return posterior._replace(new_task=new_task, terms=terms)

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
        sampling = np.maximum(variances(on_weights, self.sampling), 0)
        variance = found.variance_at_mode + sampling
        # B has K - 1 degrees of freedom, whatever else is known.
        freedom = degrees_of_freedom(variance, sampling[None] * np.sqrt(2 / max(self.tasks - 1, 1)))
        response = found.response
        if response is not None:
            slopes = variances(on_weights, response.slopes.mean_covariance)
            if response.step_covariance is not None:  # B moves in proportion to Λ
                rounding = 1e-9 * np.square(on_weights) @ response.step_covariance.diagonal()
                steps = np.maximum(
                    variances(on_weights, response.step_covariance), rounding + 1e-300
                )
                slopes += sampling * variances(on_weights, response.slopes.step_covariance) / steps
            freedom = np.minimum(freedom, degrees_of_freedom(variance, slopes))
        freedom = np.minimum(freedom, self.residual_freedom)
        return Estimate(found.mean, np.sqrt(variance + found.response_variance), freedom)
