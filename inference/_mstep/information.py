"""A guess at the objective's curvature, which costs no evaluation of the evidence.

If the tasks' weights and the block were seen, each variance component would have a known Fisher
information: 2 n in the log sd of n values. The rows tell only part of that, and half is assumed.
From this guess the search takes a third of the evaluations that it takes from a measured diagonal.
"""

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._terms import Layout
from taskgrove.inference._gaussian import unwhitened_slope
from taskgrove.inference._mstep.hyperprior import Hyperprior
from taskgrove.models._zoo import Hyperparameters

_NUDGE = 1e-5
_SEEN = 0.5  # the share of the information
_LEAST_OF_A_PRIOR = 0.5
_LEAST_SPARE = 0.2  # of the rows, which tell of the noise once the tasks' weights have had theirs


def _of_a_factor(factor: np.ndarray, slopes: np.ndarray, count: float) -> Float[np.ndarray, "n _"]:
    """Return the root of what so many draws of N(0, L L') tell, given L's slope in each entry of x.

    With E = L⁻¹ dL, one draw tells Σ_i 2 E_ii² + Σ_{i>j} E_ij².
    """
    identity = np.eye(len(factor))
    whitened = unwhitened_slope(identity, factor).T @ slopes
    return (whitened * np.sqrt(count * _SEEN * (1 + identity))).reshape(len(slopes), -1)


def _in_logs(sds: np.ndarray | float, slopes: np.ndarray, counts: np.ndarray | float) -> np.ndarray:
    """Do likewise for sds, of which each has so many draws."""
    return (slopes * (np.sqrt(2 * counts) / sds)).reshape(len(slopes), -1)


@np.errstate(all="ignore")
def guessed_information(
    prior: Hyperprior, x: np.ndarray, layout: Layout, rows: Float[np.ndarray, " K"]
) -> Float[np.ndarray, "n n"]:
    """Return the guess at x, for tasks that have so many Gaussian `rows`."""
    here = prior.at(x)
    nudged, _ = prior.at_each(x + _NUDGE * np.eye(len(x)))
    count = len(Hyperparameters._fields)
    hyper = Hyperparameters._make(here.results[:count])
    slopes = Hyperparameters._make(
        None if at is None else (each - at) / _NUDGE
        for each, at in zip(nudged, hyper, strict=False)
    )

    size = len(hyper.step_factor)
    spare = np.maximum(rows - _SEEN * size, _LEAST_SPARE * rows)
    root_size = np.sqrt(np.vdot(hyper.root_factor, hyper.root_factor) / size) or 1.0
    parts = [
        _of_a_factor(hyper.step_factor, slopes.step_factor, len(rows)),
        _in_logs(root_size, slopes.root_factor, _SEEN),
        _in_logs(hyper.noise, slopes.noise, spare if hyper.noise.ndim else spare.sum()),
    ]
    if layout:
        parts.append(_in_logs(hyper.block_sds, slopes.block_sds, _SEEN))
    start = 0
    for levels, width in (bar.shape for bar in layout.correlated_bars):
        own = slice(start, start := start + width**2)
        factor = hyper.level_factors[own].reshape(width, width)
        parts.append(
            _of_a_factor(factor, slopes.level_factors[:, own].reshape(-1, *factor.shape), levels)
        )
    if hyper.autocorrelation is not None:  # in which a pair of rows tells 1 / (1 - ρ²)
        parts.append(
            slopes.autocorrelation[:, None] * np.sqrt(spare.sum() / (1 - hyper.autocorrelation**2))
        )

    root = np.concatenate(parts, 1)
    of_prior = (here.gradient() - prior.at(x + _NUDGE).gradient()) / _NUDGE
    return root @ root.T + np.diag(np.fmax(of_prior, _LEAST_OF_A_PRIOR))
