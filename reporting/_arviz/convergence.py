"""ArviZ's checks of MCMC, reduced to their worst cases."""

import contextlib
import warnings
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from taskgrove.reporting._arviz.naming import Variables


class Worst(NamedTuple):
    value: float
    where: str


def _worst(found: Variables, scores: dict[str, np.ndarray], sign: int) -> Worst:
    """A score that cannot be computed belongs to a stuck chain, and is the worst."""
    signed = {
        name: np.nan_to_num(sign * s, nan=np.inf, posinf=np.inf) for name, s in scores.items()
    }
    name = max(signed, key=lambda each: signed[each].max())
    place = np.unravel_index(signed[name].argmax(), signed[name].shape)
    labels = [
        found.coords[dim][i] if dim in found.coords else str(i)
        for dim, i in zip(found.dims[name], place, strict=True)
    ]
    where = f"{name}[{', '.join(labels)}]" if labels else name
    return Worst(float(sign * signed[name].max()), where)


def worst_mixing(found: Variables) -> tuple[Worst, Worst]:
    """The largest rank-normalised R-hat, and the smallest bulk ESS."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    r_hats = {}
    sizes = {}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for name, draws in found.values.items():
            if len(draws) == 1:  # its halves must stand in for two chains
                half = draws.shape[1] // 2
                draws = draws[0, : 2 * half].reshape(2, half, *draws.shape[2:])
            sizes[name] = np.asarray(array_stats.ess(draws.astype(float), **axes))
            r_hats[name] = np.asarray(array_stats.rhat(draws.astype(float), **axes))
            if len(np.unique(draws)) < 0.05 * draws[0].size:  # a count, whose folded ranks may tie
                r_hats[name] = np.asarray(
                    array_stats.rhat(draws.astype(float), method="split", **axes)
                )
            # A model may pin some weights. If none moves, the chain is stuck.
            moves = np.ptp(draws.astype(float), axis=(0, 1)) > 0
            if moves.any():
                sizes[name] = np.where(moves, sizes[name], np.inf)
                r_hats[name] = np.where(moves, r_hats[name], 0)
    return _worst(found, r_hats, 1), _worst(found, sizes, -1)


def left_out(log_likelihood: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """Return each row's Pareto k in leave-one-out importance sampling, and then its log density.

    `log_likelihood` is of (draws, rows), and the posterior holds each row's to its power.
    """
    ks = np.zeros(log_likelihood.shape[1])
    seen = powers * log_likelihood
    log_weights = -seen
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        # A row that every draw predicts alike has no tail to fit, and no influence.
        for row in np.flatnonzero(np.ptp(seen, axis=0) > 1e-6):
            with contextlib.suppress(ValueError):  # too few draws, or all in the tail are equal
                log_weights[:, row], ks[row] = array_stats.psislw(seen[:, row])
    densities = logsumexp(log_weights + log_likelihood, 0) - logsumexp(log_weights, 0)
    return np.stack([np.nan_to_num(ks, nan=0.0, posinf=np.inf), densities])
