"""The population's mean weights, where some weights that vary by task have no fixed effect.

The tasks' mean w̄ then strays from zero in directions where the population's cannot. Taking that
out, and what it says of the other directions, gives the population's mean as M w̄.
"""

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._terms import Layout, TaskBars
from taskgrove.inference._base import LinearResponse, Mixture, Posterior, TermMixture, flat


def _step_covariances(posterior: Posterior, size: int) -> Float[np.ndarray, "S V V"]:
    """Return Λ in each of MCMC's draws, or at EM's mode. Its common scale does not matter here."""
    if posterior.chains is None:
        values = {name: value[None] for name, value in posterior.hyperparameters.items()}
    else:
        values = {name: flat(draws) for name, draws in posterior.chains.values.items()}
    scales = values.get("scales", np.ones((1, size)))
    return scales[:, :, None] * values.get("correlation", np.eye(size)) * scales[:, None]


def _on_all_weights(on_varying: np.ndarray, layout: Layout) -> Float[np.ndarray, "... D D"]:
    """Complete a map of the varying weights with the identity on the shared ones."""
    size = on_varying.shape[-2]
    found = np.tile(np.eye(size), (*on_varying.shape[:-2], 1, 1))
    found[..., layout.varying_places(size)] = on_varying
    return found


def _terms_under(
    matrix: np.ndarray, terms: TermMixture | None, layout: Layout
) -> TermMixture | None:
    if terms is None or terms.within is None:
        return terms
    shared, varying = layout.shared_places(), layout.varying_places(len(matrix))
    within = terms.within
    moved = matrix[:, varying] @ within.with_varying[0] + matrix[:, shared] @ within.with_shared
    within = within._replace(with_varying=moved[varying][None], with_shared=moved[shared])
    return terms._replace(within=within)


class Averaging:
    """The map M from the tasks' mean weights to the population's."""

    def __init__(self, posterior: Posterior, layout: Layout, bars: TaskBars) -> None:
        self._layout = layout
        self._bars = bars
        self._covariances = _step_covariances(posterior, len(bars.owners))
        projections = bars.projection(self._covariances)
        self._projection = projections.mean(0)
        self._each = _on_all_weights(np.array(bars.as_fixed) @ projections, layout)
        self.matrix: Float[np.ndarray, "D D"] = self._each.mean(0)
        self._varying = layout.varying_places(len(self.matrix))

    def between(self, about_mean: np.ndarray, mean: Mixture, tasks: int) -> np.ndarray:
        """Return the tasks' covariance about the population's mean, from B, that about their own.

        It is EM's update ((K - 1) B + P B P') / K + E[d d'], for d = (I - P) w̄, within each bar.
        """
        varying = np.ix_(self._varying, self._varying)
        centre = mean.means.mean(0)[0]
        squares = (mean.total_covariance()[0] + np.outer(centre, centre))[varying]
        kept, removed = self._projection, np.eye(len(squares)) - self._projection
        own = about_mean[varying]
        total = ((tasks - 1) * own + kept @ own @ kept.T) / tasks + removed @ squares @ removed.T
        found = np.zeros_like(about_mean)
        found[varying] = total * self._bars.together * own.any()
        return found

    def applied(self, of_mean: Posterior) -> Posterior:
        """Turn a posterior of w̄, as its only task, into one of M w̄."""
        matrix = self.matrix
        means, covariance = of_mean.weights
        response = of_mean.response
        return of_mean._replace(
            weights=Mixture(means @ self._each.mT, matrix @ covariance @ matrix.T),
            terms=_terms_under(matrix, of_mean.terms, self._layout),
            response=response and self._response(response, means.mean(0)[0]),
        )

    def _response(self, response: LinearResponse, mean: np.ndarray) -> LinearResponse:
        """M moves with Λ too, since dP = -P dΛ N' (N Λ N')⁻¹ N."""
        matrix, varying = self.matrix, self._varying
        slopes = response.slopes
        pull = np.zeros(len(matrix))
        pull[varying] = self._bars.unfixed_precision(self._covariances[0]) @ mean[varying]
        weights = slopes.weights - (slopes.step_covariance @ pull)[:, None]

        def moved(covariance: np.ndarray | None) -> np.ndarray:
            assert covariance is not None  # only a file from before there were bars lacks one
            return matrix @ covariance @ matrix.T

        slopes = slopes._replace(
            weights=weights @ matrix.T,
            mean_covariance=moved(slopes.mean_covariance),
            step_covariance=moved(slopes.step_covariance),
        )
        return LinearResponse(
            slopes, moved(response.mean_covariance), moved(response.step_covariance)
        )
