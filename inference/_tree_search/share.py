"""Metropolis moves on the tree's share λ, and on one multiplier m of Λ.

An edge's variance is m λ times its length, and each leaf has m (1 - λ) on top. The rows pin these
two nearly apart, so the moves change one or the other, in logs.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from taskgrove._core import Float, bare_kernel, inlined
from taskgrove.inference._tree_search.tree_state import TreeState, send_all, take_all_back
from taskgrove.models._priors import PositivePrior, as_prior, is_learned

SHARE_UNIFORMS = 4  # for one move
_LONGEST_STEP = 4.0
_REACH = 12.0  # of logit λ and of log m
_GRID = np.linspace(-_REACH, _REACH, 2401)


class SharePrior(NamedTuple):
    """Log densities on a grid of logit λ, and of log m. One that is fixed has none."""

    share: Float[np.ndarray, " G"]
    multiplier: Float[np.ndarray, " G"]
    first_share: float

    def first_variances(self) -> Float[np.ndarray, " 2"]:
        return np.array([self.first_share, 1 - self.first_share])


@np.errstate(all="ignore")
def _tabulated(field: PositivePrior, values: np.ndarray) -> np.ndarray:
    """Return the log density at these values, with a finite floor that can be interpolated."""
    prior = as_prior(field)
    low, high = prior.support
    found = np.where((low <= values) & (values <= high), prior.log_density(values), -np.inf)
    return np.maximum(np.nan_to_num(found, nan=-np.inf), -1e12)


def share_prior(share: PositivePrior, scale: PositivePrior, scale_at_mode: float) -> SharePrior:
    """Tabulate the model's own priors. √m multiplies `scale`, so a fixed scale has no m."""
    multiplier = np.zeros(0)
    if is_learned(scale):
        multiplier = _tabulated(scale, scale_at_mode * np.exp(_GRID / 2)) + _GRID / 2
    if not is_learned(share):
        return SharePrior(np.zeros(0), multiplier, float(share))
    logits = _tabulated(share, expit(_GRID)) + log_expit(_GRID) + log_expit(-_GRID)
    mass = np.cumsum(np.exp(logits - logits.max()))
    median = _GRID[np.searchsorted(mass, mass[-1] / 2)]
    return SharePrior(logits, multiplier, float(expit(median)))


@inlined
def _interpolated(table: np.ndarray, x: float) -> float:
    if len(table) == 0:
        return 0.0
    if not abs(x) < _REACH:
        return -np.inf
    place = (x + _REACH) / (2 * _REACH) * (len(table) - 1)
    below = np.int64(place)
    return table[below] + (place - below) * (table[below + 1] - table[below])


@inlined
def _log_prior(prior: SharePrior, on_tree: float, own: float) -> float:
    of_share = _interpolated(prior.share, np.log(on_tree / own))
    return of_share + _interpolated(prior.multiplier, np.log(on_tree + own))


@bare_kernel
def propose_variances(
    prior: SharePrior, on_tree: float, own: float, weights: int, uniforms: np.ndarray
) -> tuple[float, float, float]:
    """Return two new variances, and the log of the prior's ratio.

    The move is symmetric in logit λ and log m. Its sizes range from the prior's reach to the least
    that so many weights could pin a variance to, so none needs tuning.
    """
    before = _log_prior(prior, on_tree, own)
    ratio = np.exp((2 * uniforms[0] - 1) * _LONGEST_STEP * weights ** (-uniforms[1] / 2))
    moves_one = len(prior.share) > 0 and len(prior.multiplier) > 0 and uniforms[2] < 0.7
    if moves_one and uniforms[2] < 0.35:
        own *= ratio
    elif moves_one:
        on_tree *= ratio
    elif len(prior.share):
        back = (on_tree + own) / (ratio * on_tree + own)
        on_tree, own = back * ratio * on_tree, back * own
    elif len(prior.multiplier):
        on_tree, own = ratio * on_tree, ratio * own
    return on_tree, own, _log_prior(prior, on_tree, own) - before


@inlined
def move_share(tree: TreeState, prior: SharePrior, uniforms: Float[np.ndarray, "moves 4"]) -> None:
    """Make one move for each row of uniforms."""
    variances = tree.variances
    weights = len(tree.ranked) * tree.sds.shape[1]
    for move in range(len(uniforms)):
        on_tree, own = variances[0], variances[1]
        variances[0], variances[1], log_ratio = propose_variances(
            prior, on_tree, own, weights, uniforms[move]
        )
        if not np.log(1 - uniforms[move, 3]) < log_ratio + send_all(tree):
            take_all_back(tree)
            variances[0], variances[1] = on_tree, own
