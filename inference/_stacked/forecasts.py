"""The joint posterior of some stacked rows' predictors, with each row or without it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taskgrove._core import Float, for_kernels
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._joint import JointFamily, JointForecast, outer, times
from taskgrove.datasets._stacks import by_predictor
from taskgrove.inference._base import Posterior, Predictor, variances
from taskgrove.inference._gaussian import Site
from taskgrove.inference._stacked.rows import Columns, add_covariances
from taskgrove.inference._stacked.sites import towards
from taskgrove.inference._stacked.updates import cavity_of, expanded, sites_for

_MOST_STEPS, _UNDAMPED_STEPS = 12, 2
_SETTLED = 0.01  # a step's move of the cavity, in its sds
_NUDGE = 1e-4
_MOST_LEVERAGE = 1 - 1e-4


@dataclass(frozen=True, eq=False)
class JointPredictor:
    """Each row's R predictors, as an equal mixture of C Gaussians that share a covariance."""

    posterior: Posterior
    design: Design

    @cached_property
    def _each(self) -> Predictor:
        return self.posterior.predictor(by_predictor(self.design))

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(self.design), 1 + len(self.design.parts), *values.shape[1:])

    @cached_property
    def means(self) -> Float[np.ndarray, "N R C"]:
        return self._by_row(self._each.means)

    @cached_property
    def within(self) -> Float[np.ndarray, "N R R"]:
        """The covariance within a component. A level that is new adds its variance component."""
        posterior, design = self.posterior, self.design
        tasks, local = np.unique(design.task, return_inverse=True)
        of_tasks = posterior.weights.covariance[tasks]
        of_tasks[tasks < 0] = posterior.new_task.covariance[0]
        rows = Columns.of(design)._replace(task=local)
        spread = None if posterior.terms is None else posterior.terms.within
        if spread is None:
            rows = rows._replace(values=np.zeros((len(design), 0)))
        cross = np.zeros((*rows.values.shape, design.size))
        of_terms = np.zeros((0, 0))
        if spread is not None:
            of_terms = spread.covariance
            with_varying = spread.with_varying[design.task[:, None], :, rows.places]
            cross[..., design.layout.varying_places(design.size)] = with_varying
            cross[..., design.layout.shared_places()] = spread.with_shared.T[rows.places]
        count = self.means.shape[1]
        total = np.zeros((len(design), count, count))
        parts = of_tasks, cross.reshape(-1, design.size), of_terms
        add_covariances(rows, *map(for_kernels, parts), total)
        z = self._each.loadings.on_terms
        if posterior.terms is not None and z is not None and z.on_new is not None:
            of_new = variances(z.on_new, posterior.terms.level_covariance)
            total += self._by_row(of_new)[..., None] * np.eye(count)
        return total

    @property
    def at_mode(self) -> JointForecast:
        """One Gaussian with the mixture's mean and covariance, at the hyperparameters' mode."""
        mean = self.means.mean(2)
        apart = self.means - mean[..., None]
        return JointForecast(mean, self.within + apart @ apart.mT / apart.shape[2])

    @property
    def forecast(self) -> JointForecast:
        """The same, with the doubt about the variance components."""
        mean, covariance = self.at_mode
        if (response := self._each.response) is not None:
            slopes = response.slopes
            moves = self._by_row(self._each.loadings.changes(slopes.weights, slopes.terms))
            covariance = covariance + moves @ moves.mT
        return JointForecast(mean, covariance)

    def pull(self, family: JointFamily, cavity: JointForecast) -> Float[np.ndarray, " N"]:
        """Return Σ (∂ℓ/∂z)² over the linear response's directions z, for each training row's log
        density ℓ under its cavity N(m, V_c). A mixture's components hold that doubt already.

        With A = V_c V⁻¹, the cavity moves by A (∂mean − ∂V g), and its covariance by A ∂V A'.
        """
        response = self._each.response
        if response is None or self.means.shape[2] > 1:
            return np.zeros(len(self.design))
        slopes = response.slopes
        y = self.design.y
        value, g, curvature = family.joint_tilted(y, cavity)
        ridge = 1e-12 * np.eye(g.shape[1])
        gain = np.linalg.solve(self.within + ridge, cavity.covariance).mT
        passed = times(gain.mT, g)
        in_variance = (
            np.einsum("nri,nrs,nsi->ni", gain, outer(g) - curvature, gain) / 2 - passed * g
        )
        moves = self._by_row(self._each.loadings.changes(slopes.weights, slopes.terms))
        found = np.einsum("nr,nrp->np", passed, moves)
        found += np.einsum(
            "nr,nrp->np", in_variance, self._by_row(self._each.variance_slopes(response).T)
        )
        if slopes.log_parameters.size:
            nudged = family.given(parameter=family.parameter * np.exp(_NUDGE))
            found += (
                np.outer(nudged.joint_tilted(y, cavity).value - value, slopes.log_parameters)
                / _NUDGE
            )
        return np.square(found).sum(1)

    @property
    def draws(self) -> Float[np.ndarray, "C N R"] | None:
        """The predictors in each of MCMC's draws, where those are all the doubt that there is."""
        is_drawn = self.means.shape[2] > 1 and not self.within.any()
        return self.means.transpose(2, 0, 1) if is_drawn else None


def _leverage(sites: Site, posterior: JointForecast) -> Float[np.ndarray, " N"]:
    """Return the largest share of the posterior's precision, in any direction, that is a site's."""
    return np.linalg.eigvals(np.nan_to_num(sites.precision @ posterior.covariance)).real.max(1)


@np.errstate(all="ignore")
def joint_cavity(
    family: JointFamily, rows: Design, posterior: JointForecast, are_repeats: bool
) -> tuple[JointForecast, Float[np.ndarray, " N"]]:
    """Return each training row's forecast from the other rows, and its leverage.

    A fit keeps no row's site. At EP's fixed point it is the one that its own cavity asks for, which
    is found again here. Where the weights `are_repeats`, only one of a row's copies is left out.
    """
    weights = rows.row_weights
    own = np.minimum(weights, 1)

    def bounded(sites: Site, power: np.ndarray) -> Site:
        leverage = np.maximum(_leverage(sites, posterior), 1e-300)
        centred = sites.shift - times(sites.precision, posterior.means)
        precision = np.minimum(power, _MOST_LEVERAGE / leverage)[:, None, None] * sites.precision
        shift = power[:, None] * centred + times(precision, posterior.means)
        return Site(precision, shift)

    sites = Site(np.zeros(posterior.covariance.shape), np.zeros(posterior.means.shape))
    cavity = posterior
    for step in range(_MOST_STEPS):
        _, slope, precision = expanded(family, rows.y, cavity)
        wanted = sites_for(family, slope, precision, cavity, weights)
        sites = towards(sites, wanted, np.full(len(rows), 1.0 if step < _UNDAMPED_STEPS else 0.5))
        before, cavity = cavity, cavity_of(bounded(sites, own), posterior)
        variance = np.maximum(cavity.covariance.diagonal(0, 1, 2), 1e-300)
        if not (np.square(cavity.means - before.means) > _SETTLED**2 * variance).any():
            break
    left_out = bounded(sites, own if are_repeats else weights)
    return cavity_of(left_out, posterior), _leverage(left_out, posterior)
