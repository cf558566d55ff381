"""Score tests: whether the rows ask for weights that the model would not give them."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from taskgrove._core import Float, listing
from taskgrove._state import Record
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.inference._sites import task_sites
from taskgrove.models._zoo import atom_count, traits_of

# Eigenvalues of the features' correlations. Below the first, columns are exactly collinear, as a
# text column's levels are, and nothing is lost.
_NEARLY_COLLINEAR = (1e-14, 1e-3)
_CHANCE = 1e-3
_LEAST_MISFIT = 1.5  # chi-square over its degrees of freedom


class Score(NamedTuple):
    """Each task's log likelihood at its posterior mean: the gradient, and minus the Hessian."""

    gradient: Float[np.ndarray, "K D"]
    information: Float[np.ndarray, "K D D"]


def _score_of_rows(record: Record, design: Design) -> Score:
    noise = record.posterior.noise.mean(0)[design.task] if record.likelihood.has_noise else None
    likelihood = record.likelihood.of_task(design.task).given(
        noise=noise, se=design.se, **design.facts()
    )
    weights = 1 if design.sample_weight is None else design.sample_weight
    f = record.posterior.predictor(design).mean
    _, slope, curvature = (weights * x for x in likelihood.working(design.y, f))
    information, gradient = task_sites(design, curvature, slope)
    return Score(gradient, information)


def score_of(record: Record, design: Design) -> Score:
    sites = record.posterior.joint.sites
    weights = record.mean_weights
    if sites is None:
        return _score_of_rows(record, design)
    information = np.asarray(sites.precision)
    return Score(sites.shift - np.einsum("kij,kj->ki", information, weights), information)


def collinearity_warnings(record: Record, score: Score) -> list[str]:
    """What tells a year from its square takes huge, opposite weights, which any prior shrinks."""
    if record.layout.task_bars is not None:  # whose columns may be nearly collinear by design
        return []
    total = score.information.sum(0)
    sds = np.sqrt(np.maximum(np.diagonal(total), 1e-12 * total[INTERCEPT, INTERCEPT]))
    sizes, axes = np.linalg.eigh(total / np.outer(sds, sds))
    least, most = _NEARLY_COLLINEAR
    involved = np.zeros(len(sds), bool)
    for axis in axes.T[(least * len(sds) < sizes) & (sizes < most)]:
        if _pulls_along(score, axis / sds):
            involved |= np.abs(axis) > 0.2 * np.abs(axis).max()
    if not involved.any():
        return []
    names = listing(np.array(record.schema.weight_names)[involved].tolist())
    return [
        f"Nearly collinear features: {names}. The target depends on how they differ, and "
        "the fit has shrunk that away. Subtract a typical value from a column before taking its "
        "powers or products, as in (year - 2020)**2, or put their difference in place of one."
    ]


def _pulls_along(score: Score, direction: np.ndarray) -> bool:
    """Test whether the score along a direction is zero, in all tasks together and in each."""
    gradients = score.gradient @ direction
    informations = direction @ score.information @ direction
    if not informations.sum() > 0:
        return False
    together = chdtrc(1, gradients.sum() ** 2 / informations.sum())
    told = informations > 1e-3 * informations.mean()
    apart = chdtrc(told.sum(), np.sum(gradients[told] ** 2 / informations[told]))
    return bool(together < _CHANCE or apart < _CHANCE**2)


def atom_warnings(record: Record, score: Score) -> list[str]:
    """Tasks that are forced to share an atom fit badly, which would pass for noise."""
    model = record.model
    tasks = len(score.gradient)
    if not traits_of(model).has_atoms or (atoms := atom_count(model, tasks)) >= tasks:
        return []
    sizes, axes = np.linalg.eigh(score.information)
    told = sizes > 1e-9 * sizes.max(1, keepdims=True)
    along = np.einsum("ki,kij->kj", score.gradient, axes)
    statistic = np.sum(along[told] ** 2 / sizes[told])
    if statistic < _LEAST_MISFIT * told.sum() or chdtrc(told.sum(), statistic) > _CHANCE**2:
        return []
    return [
        f"The tasks differ in more ways than this mixture's {atoms} clusters can hold, so some "
        "fit badly, and any noise is overstated. Allow more with components= (up to "
        f"{tasks:,}), or use 'weight-diffusion' or 'yu', in which each task has its own weights."
    ]
