"""The mean of y where a row has several predictors, with its gradient for the delta method."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from taskgrove._core import Bool, Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.datasets._joint import JointFamily, JointForecast, is_joint
from taskgrove.inference._base import Posterior
from taskgrove.inference._predict.doubt import Doubt
from taskgrove.inference._predict.population import Population, dense_columns
from taskgrove.inference._predict.predictive import each_row
from taskgrove.inference._stacked import JointPredictor

MeanSlopes = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
_NUDGE = 1e-4


def _in_parameter(
    family: JointFamily, f: np.ndarray, variances: np.ndarray, value: Float[np.ndarray, "N O"]
) -> Float[np.ndarray, "N O 1"]:
    """Return the mean's slope in the log of the family's parameter, which a hurdle's mean reads."""
    if not family.sways_weights or family.has_identity_link:
        return np.zeros((*value.shape, 1))
    nudged = family.given(parameter=family.parameter * np.exp(_NUDGE))
    moved = nudged.outcome_means(JointForecast.of_independent(f, variances))
    return (moved[:, None] - value)[..., None] / _NUDGE


def mean_jets(
    family: JointFamily,
    mean_slopes: MeanSlopes,
    f: Float[np.ndarray, "N R"],
    spreads: Float[np.ndarray, "N R 1+G"],
) -> tuple[Float[np.ndarray, "N O"], Float[np.ndarray, "N O R"], Float[np.ndarray, "N O V"]]:
    """Return each outcome's mean over the variances `spreads`, and its slopes: in the predictors,
    and in the `others` of a `Doubt`."""
    variances = spreads.sum(2)
    value, in_means, in_variances = mean_slopes(f, variances)
    of_noise = np.zeros((*value.shape, 1))
    others = [in_variances @ spreads, of_noise, _in_parameter(family, f, variances, value)]
    return value, in_means, np.concatenate(others, 2)


def joint_mean_interval(
    population: Population,
    posterior: Posterior,
    design: Design,
    is_absent: Bool[np.ndarray, " 1+G"],
    prob: float,
) -> Float[np.ndarray, "N *C 2"]:
    """Return the interval of each row's mean, averaged over its absent parts. It is symmetric on
    the scale of the link."""
    stack = design.layout.stack
    assert stack is not None
    owners = list(stack.of_weights + stack.of_basis)
    doubt = Doubt.of(population, posterior, design)

    def at(family: Family, rows: Design) -> np.ndarray:
        assert is_joint(family)
        f, covariance = JointPredictor(posterior, rows).forecast
        spreads = population.spreads(rows) * is_absent
        value, slopes, others = mean_jets(family, family.mean_slopes, f, spreads)
        covariance = covariance - spreads.sum(2)[..., None] * np.eye(stack.count)
        variance = (slopes @ covariance * slopes).sum(2)
        on_coefficients = slopes[..., owners] * dense_columns(rows)[:, None]
        flat = (each.reshape(value.size, -1) for each in (on_coefficients, others))
        variance += doubt.added(*flat).reshape(value.shape)

        trials = 1 if rows.trials is None else np.maximum(rows.trials, 1)[:, None]
        low, high = family.link.bounds
        centre = np.asarray(
            family.link.forward(np.clip(value / trials, low + 1e-300, high - 1e-15))
        )
        rate = (family.link.inverse(centre + _NUDGE) - family.link.inverse(centre)) / _NUDGE
        half = (
            ndtri((1 + prob) / 2)
            * np.sqrt(np.maximum(variance, 0))
            / np.maximum(rate * trials, 1e-300)
        )
        ends = [trials * family.link.inverse(centre + side * half) for side in (-1, 1)]
        return np.stack(ends, 2).reshape(len(rows), *rows.outcome_shape, 2)

    return each_row(posterior, design, at, *design.outcome_shape, 2)
