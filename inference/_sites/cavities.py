"""Each row's site, found again from the posterior of its f, so that a fit need not keep them.

At EP's fixed point, a row's site is the one that its cavity asks for, and its cavity is the
posterior without that site. With the posterior held still, that is a small problem for each row.
"""

from dataclasses import replace

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.inference._sites.ep import floored
from taskgrove.inference._sites.observations import in_single_trials

Factor = tuple[Float[np.ndarray, " N"], Float[np.ndarray, " N"]]  # a precision, and a shift

LEAST_REMAINDER = 1e-6  # of a posterior's precision, once a row's site is taken out
_MOST_STEPS, _UNDAMPED_STEPS = 40, 3
_SETTLED = 0.01  # a step's move of the cavity, in its sds


def _settled(
    family: Family, y: np.ndarray, weights: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> Factor:
    """Return each row's site on f − mean, for one of its copies, as `ep` defines those."""
    power = np.where(weights > 0, np.minimum(weights, 1), 1)
    _, slope, curvature = family.working(y, mean)
    precision = np.minimum(power * curvature, 0.999 / np.maximum(variance, 1e-300))
    shift = power * slope
    rows = np.arange(len(y))
    for step in range(_MOST_STEPS):
        v = variance[rows] / np.maximum(1 - precision[rows] * variance[rows], LEAST_REMAINDER)
        m = -v * shift[rows]
        own = y[rows], mean[rows] + m, v
        is_powered = power[rows].min() < 1
        of_rows = family.of_rows(rows)
        found = of_rows.powered(*own, power[rows]) if is_powered else of_rows.tilted(*own)
        curvature = floored(of_rows, own[0] - own[1], v, found.slope, found.curvature)
        remainder = np.maximum(1 - v * curvature, 1e-12)
        wanted = curvature / remainder, (found.slope + m * curvature) / remainder
        steps = np.nan_to_num([wanted[0] - precision[rows], wanted[1] - shift[rows]])
        # No step may take more than half of what the cavity has left.
        damping = np.minimum(
            1.0 if step < _UNDAMPED_STEPS else 0.5, 0.5 / np.maximum(steps[0] * v, 1e-300)
        )
        precision[rows] += damping * steps[0]
        shift[rows] += damping * steps[1]
        rows = rows[np.maximum(np.abs(steps[0]) * v, np.abs(steps[1]) * np.sqrt(v)) > _SETTLED]
        if not len(rows):
            break
    return precision, shift


@np.errstate(all="ignore")
def row_sites(
    design: Design, family: Family, mean: Float[np.ndarray, " N"], variance: np.ndarray
) -> Factor:
    """Return each row's whole site on f − mean, given the posterior mean and variance of its f.

    It holds all the row's trials, and all the copies that its weight stands for. The `family` has
    its parameter and any noise, which are the same in all these rows.
    """
    # In place of their tasks, the parts that a row is split into carry its number.
    parts = in_single_trials(replace(design, task=np.arange(len(design))))
    family = family.one_trial or family.given(**design.facts())
    rows, weights = parts.task, parts.row_weights
    found = _settled(family, parts.y, weights, mean[rows], variance[rows])
    copies = np.where(weights > 0, np.maximum(weights, 1), 0)
    precision, shift = (np.bincount(rows, copies * part, len(design)) for part in found)
    return precision, shift
