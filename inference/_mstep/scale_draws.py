"""Plausible values of Λ's scales, from Laplace's approximation at the mode of EM's objective."""

from functools import partial

import numpy as np

from taskgrove._core import Float
from taskgrove.inference._forests import DenseBlock, is_small, log_evidences
from taskgrove.inference._mstep.block import BlockEvidence
from taskgrove.inference._mstep.evidence import Evidence, TreeEvidence
from taskgrove.inference._mstep.objective import Objective
from taskgrove.inference._runtime import laplace_draws
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters

_MOST_CELLS = 5000  # numbers in the tasks' sites, past which a call for each draw costs no more


def _as_dense(evidence: Evidence, hyper: Hyperparameters) -> tuple[DenseBlock, Edges] | None:
    """Return the sites and their tree, if they are so few that one call should serve all draws."""
    if isinstance(evidence, TreeEvidence) and evidence.summary.sites.precision.size <= _MOST_CELLS:
        return DenseBlock.none(evidence.summary.diffusion(hyper)), evidence.edges
    if isinstance(evidence, BlockEvidence):
        model, size = evidence.model(hyper), len(hyper.step_factor)
        if is_small(model) and len(evidence.rows) * size * (size + model.width) <= _MOST_CELLS:
            return DenseBlock.of(model), evidence.edges
    return None


def _values(objective: Objective, hyper: Hyperparameters, points: np.ndarray) -> np.ndarray:
    """Return the objective, up to a constant, at points that differ from `hyper` only in Λ."""
    dense = _as_dense(objective.evidence, hyper)
    if dense is None:
        return np.array([objective.value(x) for x in points])
    (step_factors, *_), log_priors = objective.prior.at_each(points)
    block, edges = dense
    trees = Edges(*(np.tile(part, (len(points), 1)) for part in edges))
    return log_priors + log_evidences(block, trees, step_factors)


def _rough_values(objective: Objective, points: np.ndarray) -> np.ndarray:
    """Do likewise on a rough evidence, whose slope at the exact mode, the first point, is error."""
    values, slopes = zip(*map(objective.value_and_gradient, points), strict=True)
    return values - (points - points[0]) @ slopes[0]


def scale_ratios(
    objective: Objective, mode: np.ndarray, count: int, rng: np.random.Generator, is_costly: bool
) -> Float[np.ndarray, "C D"]:
    """Draw each weight's scale, as multiples of its value at the mode.

    Where the evidence `is_costly`, its rough stand-in serves, if it has one.
    """
    places = objective.places
    hyper, values, _ = objective.point(mode)
    at_mode = values["scales"]
    moving = [places[k] for k in ("scale", "scale_offsets", "variances") if k in places]
    if "covariance" in places:
        moving.append(places["covariance"][-len(at_mode) :])  # its factor's diagonal, in logs

    exact = objective.evidence
    rough = exact.rough(hyper) if is_costly and isinstance(exact, BlockEvidence) else None
    objective.use(rough or exact)
    of_points = partial(_rough_values, objective) if rough else partial(_values, objective, hyper)
    draws = laplace_draws(
        objective.value_and_gradient, of_points, mode, np.concatenate(moving), count, rng
    )
    objective.use(exact)
    (step_factors, *_), _ = objective.prior.at_each(draws)
    return np.linalg.norm(step_factors, axis=2) / at_mode
