"""The posterior of each task's weights and of the terms, and so of any linear function of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.inference._base.loadings import Loadings, TermLoadings, variances
from taskgrove.inference._base.response import LinearResponse
from taskgrove.inference._gaussian import NestedFactor

_MOST_LOADINGS = 1_000_000  # on the dense block's levels, that nested ones pass on at once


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
    """The covariances that a `Mixture`'s components share, as far as they concern the terms.

    The arrays are of the dense block. Nested levels follow from that and the weights.
    """

    covariance: Float[np.ndarray, "T T"]
    with_varying: Float[np.ndarray, "K+1 D T"]  # each task's weights, and then the new task's
    with_shared: Float[np.ndarray, "S T"]
    nested: NestedFactor | None = None


class TermMixture(NamedTuple):
    """The coefficients of the curves and the groupings, in the components of the weights."""

    means: Float[np.ndarray, "C T"]
    within: TermCovariances | None  # draws have none
    # Of the coefficients of a new level of each grouping, so it is block diagonal.
    level_covariance: Float[np.ndarray, "Q Q"]


def _added_by_terms(loadings: Loadings, spread: TermCovariances) -> Float[np.ndarray, " M"]:
    """Return 2 x·Cov(w_k, γ) z + z·Σ_γ z, for loadings z on the dense block."""
    x, z, layout = loadings.on_weights, loadings.on_terms, loadings.layout
    assert z is not None
    places, values = z.entries()
    of_task = spread.with_varying[loadings.task[:, None], :, places]
    cross = np.einsum("me,med,md->m", values, of_task, x[:, layout.varying_places(x.shape[1])])
    cross += np.einsum("ms,ms->m", z.times(spread.with_shared), x[:, layout.shared_places()])
    return 2 * cross + z.variances(spread.covariance)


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
        z = self.loadings.on_terms
        if z is None or self.terms is None:
            return self._of_weights
        spread = self.terms.within
        of_new = 0.0 if z.on_new is None else variances(z.on_new, self.terms.level_covariance)
        if spread is None:
            return self._of_weights + of_new
        if spread.nested is None:
            return self._of_weights + _added_by_terms(self.loadings, spread) + of_new
        ties = spread.nested.most_levels(self.loadings.on_weights.shape[1], z.dense.shape[1])
        count = 1 + z.places.size * ties // _MOST_LOADINGS
        chunks = map(self.loadings.take, np.array_split(np.arange(len(z.places)), count))
        return np.concatenate([self._with_nested(each, spread) for each in chunks]) + of_new

    def _with_nested(self, loadings: Loadings, spread: TermCovariances) -> Float[np.ndarray, " M"]:
        """Pass the loadings on nested levels on to their task's weights and the dense block.

        A level that is asked about in another task than its own is taken to be independent of
        that one's weights.
        """
        z, nested = loadings.on_terms, spread.nested
        assert z is not None
        assert nested is not None
        first = len(spread.covariance)
        places = np.maximum(z.places - first, 0)
        values = z.values * (z.places >= first)
        owners = np.where(values != 0, nested.pattern.owners[places], -1)
        is_foreign = (owners >= 0) & (owners != loadings.task[:, None])

        x = np.array(loadings.on_weights, float, order="C")
        basis = np.zeros((len(x), loadings.layout.basis_width))
        basis[:, : z.dense.shape[1]] = z.dense
        total = np.zeros(len(x))
        dense = z.before(first)._replace(dense=basis)
        if (values * ~is_foreign).any():
            *more, total = nested.passed_on((places, values * ~is_foreign), x, basis)
            dense = TermLoadings(basis, *map(np.hstack, zip(dense[1:3], more, strict=True)))
        passed = replace(loadings, on_weights=x, on_terms=dense)
        total += passed.variances(self.weights.covariance, self.new_task.covariance)
        total += _added_by_terms(passed, spread)

        rows = np.flatnonzero(is_foreign.any(1))
        if len(rows):
            alone = TermLoadings(0 * basis[rows], z.places[rows], (values * is_foreign)[rows])
            task = (owners * is_foreign)[rows].max(1)
            total[rows] += self._with_nested(
                Loadings(loadings.layout, task, 0 * x[rows], alone), spread
            )
        return total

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
        if z is not None and z.on_new is not None:
            found += variances(z.on_new, slopes.level_covariance)
        return found
