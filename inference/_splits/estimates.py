"""What each task's own rows say of a term θ = a·w, before any prior on that term shrinks it."""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.inference._base import variances
from taskgrove.inference._gaussian import Site

_ROUNDING = 1e-12  # of a variance or a precision, beside the greatest
_VAGUE = 1e4  # a sampling variance, in variances among the tasks, past which rows say nothing


class OwnEstimates(NamedTuple):
    """Each task's estimate of one term, less the tasks' mean, in sds among the tasks."""

    values: Float[np.ndarray, " K"]
    variances: Float[np.ndarray, " K"]  # of sampling; infinite where the rows say nothing

    @classmethod
    def of_information(cls, precision: np.ndarray, shift: np.ndarray) -> "OwnEstimates":
        """Read the likelihoods exp(shift θ - precision θ² / 2)."""
        tells = precision > 1 / _VAGUE
        precision = np.where(tells, precision, 1)
        variance = np.maximum(1 / precision, _ROUNDING)
        return cls(np.where(tells, shift / precision, 0), np.where(tells, variance, np.inf))


def from_sites(
    sites: Site,
    mean: Float[np.ndarray, " D"],
    between: Float[np.ndarray, "D D"],
    terms: Float[np.ndarray, "T D"],
) -> list[OwnEstimates]:
    """Integrate all but each term out of the sites, where the tasks' weights are N(mean, B).

    Write w = mean + d θ + r, with a·r = 0. The direction d ∝ (Σ_k J_k)⁻¹ a is the one that the
    rows tell apart from every r, so it does not depend on how the other columns are spelled. The
    rest r keeps its covariance among the tasks, but not its correlation with θ, through which one
    term's split would show in another. So a balanced table gives each task's least squares, and a
    task with fewer rows than weights still has an estimate.

    With a of unit variance, Cov(r) = B + U W U', for U = [d, B a] and W = [[1, -1], [-1, 0]]. One
    solve under B thus serves every term, by Woodbury's identity.
    """
    precision = np.asarray(sites.precision)
    shift = np.asarray(sites.shift) - precision @ mean
    both = np.concatenate([precision, shift[..., None]], -1)
    marginal = np.linalg.solve(np.eye(len(mean)) + precision @ between, both)
    pooled = np.linalg.pinv(precision.sum(0), _ROUNDING, hermitian=True)

    found = []
    for term in terms / np.sqrt(variances(terms, between))[:, None]:
        direction = pooled @ term / max(term @ pooled @ term, 1e-300)
        frame = np.column_stack([direction, between @ term])
        along_d, along_b = np.moveaxis(frame.T @ marginal, 1, 0)
        (dd, db), bb = (along_d[:, :-1] @ frame).T, along_b[:, :-1] @ frame[:, 1]
        # The first row of (I + U'G U W)⁻¹ U'[G d, g], where [G, g] is `marginal`.
        determinant = np.maximum((1 - db) ** 2 + dd * (1 - bb), _ROUNDING)
        own_shift = (1 - db) * along_d[:, -1] + dd * along_b[:, -1]
        found.append(OwnEstimates.of_information(dd / determinant, own_shift / determinant))
    return found


def from_draws(draws: Float[np.ndarray, "S K"]) -> OwnEstimates:
    """Divide a normal population out of MCMC's draws of a term, which come with no sites.

    A posterior N(m, v), under the prior N(0, 1), has the precision 1 / v - 1 and the shift m / v.
    Each draw is centred first, since doubt that all the tasks share does not blur their gaps.
    """
    centred = draws - draws.mean(1, keepdims=True)
    centred /= np.sqrt(np.square(centred).mean())
    variance = np.maximum(centred.var(0), _ROUNDING)
    return OwnEstimates.of_information(1 / variance - 1, centred.mean(0) / variance)
