"""The mean of y over the population of some parts, and an interval for it, in standardised units.

The *parts* of a row's random effect are its task's, and then each grouping's.
"""

import numpy as np

from taskgrove._core import Bool, Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import RATINGS, Family
from taskgrove.datasets._joint import is_joint
from taskgrove.inference._base import Estimate, Posterior, degrees_of_freedom
from taskgrove.inference._predict.doubt import Doubt
from taskgrove.inference._predict.joint_means import joint_mean_interval
from taskgrove.inference._predict.neighbours import given_neighbours, has_neighbours
from taskgrove.inference._predict.population import Population, dense_columns

_MOST_VALUES = 500_000  # rows times components, in one chunk
_MOST_FREEDOM = 1e10


def averaged_mean(family: Family, f: np.ndarray, variance: np.ndarray | None) -> np.ndarray:
    """Return E[mean(f + √variance z)], for f of shape (draws, rows)."""
    if variance is None or family.has_identity_link:
        return np.asarray(family.mean(f))
    if is_joint(family):
        return family.averaged_mean(f, variance)
    f, variance = np.broadcast_arrays(f, variance)
    if family.target_kind != RATINGS:
        return family.trials * family.link.averaged(f + family.mean_shift, variance).value
    cuts = np.atleast_2d(family.parameter).T[..., None]
    return np.sum([family.link.averaged(f - cut, variance).value for cut in cuts], 0)


def _freedom(
    rows: Design,
    variance: np.ndarray,
    parts: Float[np.ndarray, "N 1+G"],
    is_absent: np.ndarray,
    doubt: Doubt,
) -> Float[np.ndarray, " N"]:
    """Approximate Satterthwaite's degrees of freedom for rows whose tasks are given.

    A new level brings its grouping's variance, and an absent one that over the number of levels.
    A new task brings the tasks' variance B. Of the rest V, a known one owes B V² / (B + V)² to
    that, as it would if V were its rows' own. What is left follows the noise.
    """
    of_levels = parts[:, 1:] / np.where(is_absent[1:], rows.layout.groupings, 1)
    if rows.levels is not None:
        of_levels = of_levels * (rows.levels < 0)
    rest = np.maximum(variance - of_levels.sum(1), 0)
    between = parts[:, 0]
    of_known = between * (rest / np.maximum(rest + between, 1e-300)) ** 2
    of_task = np.where(rows.task < 0, np.minimum(rest, between), of_known)
    by_source = np.column_stack([of_task, of_levels, rest - of_task])
    return degrees_of_freedom(variance, doubt.others[:, : by_source.shape[1]] @ by_source.T)


def _estimate(
    population: Population, posterior: Posterior, rows: Design, is_absent: np.ndarray, doubt: Doubt
) -> tuple[Estimate, np.ndarray]:
    """Estimate each row's f without its absent parts, and return their variance too.

    Under a link that bends, a change in that variance is as good as one in f, by the ratio of the
    mean's slopes in the two. So the doubt about it is added to f's.
    """
    family = rows.family
    is_led = has_neighbours(posterior, rows)
    f = given_neighbours(posterior, rows).f if is_led else posterior.predictor(rows)
    every_part = population.spreads(rows)
    parts = every_part * is_absent
    spread = parts.sum(1)
    variance = np.maximum(f.sd**2 - spread, 0)
    df = np.full(len(rows), min(population.residual_freedom, _MOST_FREEDOM))
    if is_absent[0]:
        df = population.estimate(rows.X, rows.basis).df
    elif posterior.response is not None:  # MCMC's own variance has that doubt in it
        df = np.minimum(df, _freedom(rows, variance, every_part, is_absent, doubt))
    if family.has_mean_shift:  # under a log link, so that the ratio is a half
        on_others = np.column_stack([parts / 2, np.zeros(len(rows)), np.ones(len(rows))])
        variance += doubt.added(dense_columns(rows), on_others)
    elif spread.any() and not (family.has_identity_link or family.target_kind == RATINGS):
        _, slope, curvature = family.link.averaged(f.mean, spread)
        ratio = -curvature / np.maximum(2 * slope, 1e-300)
        variance += doubt.added(dense_columns(rows), ratio[:, None] * parts)
    return Estimate(f.mean, np.sqrt(np.maximum(variance, 0)), df), spread


def mean_interval(
    population: Population,
    posterior: Posterior,
    design: Design,
    is_absent: Bool[np.ndarray, " 1+G"],
    prob: float,
) -> Float[np.ndarray, "N 2"]:
    """Return the central interval of each row's mean, which is averaged over its absent parts."""
    if design.parts:
        return joint_mean_interval(population, posterior, design, is_absent, prob)
    family = design.family.at(posterior.hyperparameters)
    doubt = Doubt.of(population, posterior, design)
    widths = len(posterior.weights.means), design.size + design.layout.basis_width
    step = max(_MOST_VALUES // max(widths), 1)
    found = np.empty((len(design), 2))
    for start in range(0, len(design), step):
        chosen = np.arange(start, min(start + step, len(design)))
        rows = design.take(chosen)
        f, spread = _estimate(population, posterior, rows, is_absent, doubt)
        ends = np.array(f.interval(prob))
        found[chosen] = averaged_mean(
            family.of_task(rows.task).given(trials=rows.trials), ends, spread
        ).T
    return found
