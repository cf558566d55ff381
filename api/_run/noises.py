"""What the noise is taken to be, where the user has not said: one for all, one for each task, or
one beside the rows' known standard errors.

Each choice is made before the fit, and so alike for every model and method, from the residuals of a
pilot: the posterior on the star under priors so wide that it is nearly least squares.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import INTERCEPT, Layout
from taskgrove.inference._base import Loadings, Summary
from taskgrove.inference._gaussian import BlockPosterior, BlockPrior, posterior
from taskgrove.inference._sites import SerialRows, exact_summary
from taskgrove.inference._star import StarPosterior
from taskgrove.models._likelihoods import LEAST_NOISE
from taskgrove.models._trees import star
from taskgrove.models._zoo import Hyperparameters

# Given the tasks' weights and the terms, each task's sums of its residuals' sizes and squares.
ResidualSums = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]

_WIDTH = 1e3  # of the pilot's prior on a weight, over the noise
_TERM_WIDTH = 10.0  # likewise for a term, so that a level of one row is not fitted exactly
_CHANCE = 1e-3
_NOTABLE_SPREAD = 0.15  # of the tasks' residual sds, as a share of their mean
_PRIOR_ROWS = 3.0  # by which a task's residual sd is drawn to that of all
_EXACT = 1e-3  # of the residual sd of all
_MOST_REWEIGHTINGS = 10
_SETTLED = 0.25  # a change in the statistic of that move
_CHANCE_OF_A_MOVE = 0.01
_CHANCE_OF_SCATTER, _NOTABLE_SCATTER = 0.01, 1.2


class _Pilot(NamedTuple):
    weights: Float[np.ndarray, "K D"]
    terms: Float[np.ndarray, " T"]
    shared_covariance: Float[np.ndarray, "S S"]  # at the noise that it was given


def _pilot(summary: Summary, layout: Layout, noise: np.ndarray) -> _Pilot:
    count, size = summary.sites.shift.shape
    shared = len(layout.shared)
    wide = _WIDTH * np.eye(size - shared)
    sds = np.where(np.arange(layout.width) < shared, _WIDTH, _TERM_WIDTH)
    hyper = Hyperparameters(wide, wide, noise, block_sds=sds)
    edges = star(count)
    on_star = None if noise.ndim and layout.has_terms else summary.on_star(layout, edges)
    if on_star is None and not layout:
        means = posterior(summary.diffusion(hyper), edges)[0].mean
        return _Pilot(means, np.zeros(0), np.zeros((0, 0)))
    found: BlockPosterior | StarPosterior
    if on_star is None:
        found = BlockPosterior(summary.with_block(hyper, layout), edges)
    else:
        found = StarPosterior(on_star, noise, wide, wide, BlockPrior(sds))
    return _Pilot(found.mean_weights(), found.mean_terms(), found.shared_covariance())


def pilot_autocorrelation(rows: SerialRows) -> float:
    """Estimate ρ from the pilot's residuals that are about a step apart, as far as ±0.9."""
    pilot = _pilot(rows.summary, rows.design.layout, np.ones(()))
    residuals = rows.residuals(pilot.weights, pilot.terms)
    before, lags = rows.links
    near = np.abs(lags - 1) < 0.5
    first, second = residuals[near], residuals[before[near]]
    rho = 2 * first @ second / max(first @ first + second @ second, 1e-300)
    return float(np.clip(rho, -0.9 if (lags == lags.round()).all() else 0, 0.9))


class UnequalNoise(NamedTuple):
    """The residual sds of tasks that clearly differ in noise."""

    sds: Float[np.ndarray, " K"]  # of each one's residuals, drawn a little towards that of all
    # Whether the quiet tasks would rule a fit with a noise for each. A task whose target never
    # varies would. So would any, if a shared weight moves when they count for more: it is then not
    # the same in all tasks, and the fit would give a confident estimate of the quiet ones'.
    would_sway: bool


def _clearly_differ(rows: np.ndarray, spare: np.ndarray, sums: tuple[np.ndarray, ...]) -> bool:
    """Apply Levene's test: an F test that the tasks' mean absolute residuals are equal.

    A noise for each task is learned poorly from few rows, so those must show more.
    """
    means = sums[0] / np.sqrt(rows * spare)
    within = (sums[1] / spare - means**2).clip(0) @ rows / (rows.sum() - len(rows))
    centre = means @ rows / rows.sum()
    between = rows @ np.square(means - centre) / (len(rows) - 1)
    ratio = between / (within + 1e-300)
    is_notable = between - within > rows.mean() * (_NOTABLE_SPREAD * centre) ** 2
    is_clear = fdtrc(len(rows) - 1, spare.sum() - len(rows), ratio) < _CHANCE
    return bool(is_notable and is_clear and ratio > 3 + 50 / np.median(spare))


def unequal_noise(
    summary: Summary, layout: Layout, residual_sums: ResidualSums
) -> UnequalNoise | None:
    """Return None unless the tasks clearly differ in noise, and have rows enough to learn it."""
    rows = np.asarray(summary.rows)
    own = summary.sites.shift.shape[1] - len(layout.shared)
    large = rows >= 2 * own + 4
    if large.sum() < 2 or rows[large].sum() < rows.sum() / 2:
        return None
    pilot = _pilot(summary, layout, np.ones(()))
    sums = residual_sums(pilot.weights, pilot.terms)
    spare = np.maximum(rows - own, 0)
    pooled = np.sqrt(sums[1].sum() / spare.sum())
    if not pooled > 10 * LEAST_NOISE:
        return None
    if not _clearly_differ(rows[large], spare[large], tuple(each[large] for each in sums)):
        return None

    def relative_sds(squares: np.ndarray) -> np.ndarray:
        """Return the residual sds over the pooled one, or 1 for a task of too few rows."""
        return np.where(large, np.sqrt(squares / np.maximum(spare, 1e-9)) / pooled, 1)

    ratios = relative_sds(sums[1])
    typical = pooled * max(np.median(ratios[large]), 1 / 30)
    drawn = np.sqrt((sums[1] + _PRIOR_ROWS * typical**2) / (spare + _PRIOR_ROWS))
    if ratios.min() < _EXACT:
        return UnequalNoise(drawn, would_sway=True)

    # The quiet tasks' residuals shrink as the weights come their way, which draws those on.
    last = 0.0
    for _ in range(_MOST_REWEIGHTINGS if layout.shared else 0):
        weighted = _pilot(summary, layout, np.maximum(ratios, _EXACT))
        moves = (weighted.weights - pilot.weights)[0, layout.shared_places()] / pooled
        # Hausman's test, m' V⁻¹ m, with a V that is too large and so errs towards no move.
        statistic = moves @ np.linalg.lstsq(pilot.shared_covariance, moves, 1e-14)[0]
        if chdtrc(len(moves), statistic) < _CHANCE_OF_A_MOVE:
            return UnequalNoise(drawn, would_sway=True)
        if abs(statistic - last) < _SETTLED:
            break
        last = statistic
        ratios = relative_sds(residual_sums(weighted.weights, weighted.terms)[1])
    return UnequalNoise(drawn, would_sway=False)


def scatters_beyond_se(design: Design) -> bool:
    """Say whether the rows lie further from their tasks' lines than their standard errors allow."""
    assert design.se is not None
    layout = design.layout
    rows = design.weighted_totals()
    spare = np.maximum(rows - design.varying_size, 0).sum() - layout.width
    if spare < 1:
        return False
    weighted = replace(design, sample_weight=design.row_weights / design.se**2, se=None)
    pilot = _pilot(exact_summary(weighted), layout, np.ones(()))
    residuals = design.y - Loadings.of(design).at_one(pilot.weights, pilot.terms)
    statistic = weighted.weighted_totals(residuals**2).sum()
    return statistic > _NOTABLE_SCATTER * spare and chdtrc(spare, statistic) < _CHANCE_OF_SCATTER


def typical_sampling_variance(design: Design) -> float:
    """Return Higgins and Thompson's typical sampling variance, of which I² is made.

    It is (n - p) / tr(W - W X (X'W X)⁻¹ X'W), for W the rows' precisions, and X the intercept and
    any shared features.
    """
    assert design.se is not None
    copies = design.row_weights
    precisions = design.se**-2.0
    X = design.X[:, [INTERCEPT, *design.layout.shared]]
    information = X.T * (copies * precisions) @ X
    solved, _, rank, _ = np.linalg.lstsq(information, X.T * (copies * precisions**2) @ X, 1e-12)
    if copies.sum() <= rank:
        return float(copies.sum() / (copies @ precisions))
    return float((copies.sum() - rank) / (copies @ precisions - solved.trace()))
