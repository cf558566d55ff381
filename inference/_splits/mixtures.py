"""Mixtures of normals with one variance, for estimates that each have a sampling variance.

x_k ~ Σ_c π_c N(μ_c, τ² + v_k)
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.inference._splits.estimates import OwnEstimates

_MOST_CUTS = 40  # of each of two sorts, among which the starts are sought
_MOST_STEPS = 200
_SETTLED = 1e-3  # a step's gain in log likelihood
_HORIZON = 10  # steps, for which a mixture is hoped to go on gaining as it last did


class NormalMixture(NamedTuple):
    shares: Float[np.ndarray, " C"]  # π
    centres: Float[np.ndarray, " C"]  # μ, in rising order
    variance: float  # τ²

    def memberships(self, own: OwnEstimates) -> tuple[Float[np.ndarray, "C K"], float]:
        """Return each task's probability of each component, and the log likelihood."""
        total = self.variance + own.variances
        logs = np.log(self.shares)[:, None] - (own.values - self.centres[:, None]) ** 2 / 2 / total
        top = logs.max(0)
        odds = np.exp(logs - top)
        sums = odds.sum(0)
        return odds / sums, float((top + np.log(sums / np.sqrt(2 * np.pi * total))).sum())


def _updated(own: OwnEstimates, memberships: np.ndarray, variance: float) -> NormalMixture:
    """Take EM's step in π and μ, and Fisher's scoring step in τ², as a meta-analysis does."""
    weights = 1 / (variance + own.variances)
    memberships = memberships + 1e-300
    centres = memberships @ (weights * own.values) / (memberships @ weights)
    squares = (memberships * (own.values - centres[:, None]) ** 2).sum(0)
    variance = max(weights**2 @ (squares - own.variances) / (weights @ weights), 0.0)
    return NormalMixture(memberships.sum(1) / len(weights), centres, variance)


def of_labels(own: OwnEstimates, labels: Int[np.ndarray, " K"]) -> NormalMixture:
    """Return the mixture whose components hold the tasks as these labels say."""
    memberships = 1.0 * (labels == np.arange(labels.max() + 1)[:, None])
    return _updated(own, memberships, _updated(own, memberships, 1.0).variance)


def fitted(
    own: OwnEstimates, mixture: NormalMixture, wanted: float = -np.inf
) -> tuple[NormalMixture, float]:
    """Climb from this mixture, and return the best with its log likelihood.

    The climb stops early once it is too slow to reach the `wanted` log likelihood.
    """
    memberships, before = mixture.memberships(own)
    for _ in range(_MOST_STEPS):
        mixture = _updated(own, memberships, mixture.variance)
        memberships, now = mixture.memberships(own)
        step = abs(now - before)
        if step < _SETTLED or now + _HORIZON * step < wanted:
            break
        before = now
    return mixture, now


def _cuts(values: Float[np.ndarray, " K"]) -> np.ndarray:
    """Choose where sorted values may be cut: evenly by rank, and at their widest gaps."""
    if len(values) <= 2 * _MOST_CUTS:
        return np.arange(len(values) + 1)
    widest = 1 + np.argsort(np.diff(values))[-_MOST_CUTS:]
    return np.union1d(np.linspace(0, len(values), _MOST_CUTS).astype(int), widest)


def starts(own: OwnEstimates, most: int) -> Iterator[Int[np.ndarray, " K"]]:
    """Yield the best k-means labels of sorted estimates, for k from 2 to `most`.

    On a line, a cluster is a run of neighbours, so dynamic programming finds the best exactly.
    """
    weights = 1 / (own.variances + np.median(own.variances))
    cuts = _cuts(own.values)
    mass, total = (np.append(0, x.cumsum())[cuts] for x in (weights, weights * own.values))
    run_mass = mass - mass[:, None]
    # The sum of squares that the mean of the run from cut i to cut j explains.
    explained = (total - total[:, None]) ** 2 / np.where(run_mass > 0, run_mass, 1)
    explained[run_mass <= 0] = -np.inf

    best = explained[0]
    earlier_cuts = []
    for _ in range(most - 1):
        longer = best[:, None] + explained
        earlier_cuts.append(longer.argmax(0))
        best = longer.max(0)
        labels = np.zeros(len(weights), int)
        end = len(cuts) - 1
        for earlier in reversed(earlier_cuts):
            end = earlier[end]
            labels[cuts[end] :] += 1
        yield labels
