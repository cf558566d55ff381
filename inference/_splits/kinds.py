"""Whether some estimates fall into separate heaps, and which task is in which."""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.inference._splits.estimates import OwnEstimates
from taskgrove.inference._splits.mixtures import NormalMixture, fitted, of_labels, starts

_MOST_KINDS = 5
_FEWEST = 2  # tasks of a kind
_LEAST_SHARE = 0.1  # of the tasks, in a kind
_MARGIN = 3.0  # of log likelihood
# Four tasks often fall into two close pairs by chance. Five or six show little evidence at best.
_MARGINS_OF_FEW = {4: 4.0, 5: 2.0, 6: 2.5}
_APART = 4.0  # sds between neighbouring centres
_HOPEFUL = 3.2  # likewise, in a start
_DIP = 0.5  # the tasks midway between two centres, over those about the emptier one
_SURE = 0.8  # the probability with which a task is placed
_MOST_FITTED = 2000  # tasks


class Kinds(NamedTuple):
    groups: list[np.ndarray]  # each kind's tasks, from the lowest. An unclear task is in none
    evidence: float  # the log likelihood over a single normal's, less the penalty


def _some(own: OwnEstimates, tasks: np.ndarray) -> OwnEstimates:
    return OwnEstimates(own.values[tasks], own.variances[tasks])


def _penalty(kinds: int, tasks: int, terms: int) -> float:
    """Return BIC's penalty and a margin for each further kind, and Bonferroni's for the terms."""
    margin = _MARGINS_OF_FEW.get(tasks, _MARGIN)
    return float((kinds - 1) * (np.log(tasks) + margin) + np.log(terms))


def _labels(mixture: NormalMixture, own: OwnEstimates) -> Int[np.ndarray, " K"]:
    """Place the tasks that are probably of one kind, and not merely because it is the commonest."""
    memberships, _ = mixture.memberships(own)
    can_tell = 2 * np.sqrt(own.variances) < np.diff(mixture.centres).min()
    return np.where(can_tell & (memberships.max(0) >= _SURE), memberships.argmax(0), -1)


def _has_dips(centres: Float[np.ndarray, " C"], own: OwnEstimates) -> bool:
    """Say whether few tasks lie between each two centres. A long tail has no such dip."""
    gaps = np.diff(centres)
    values = own.values[_APART * np.sqrt(own.variances) < gaps.max()]
    places = np.array([centres[:-1], centres[:-1] + gaps / 2, centres[1:]])
    low, middle, high = (np.abs(values[:, None, None] - places) < gaps / 6).sum(0)
    return bool((middle < _DIP * np.minimum(low, high)).all())


def _are_apart(mixture: NormalMixture, own: OwnEstimates, labels: np.ndarray) -> bool:
    """Say whether neighbouring kinds are far apart, counting their typical sampling error."""
    sampling = np.array([np.median(own.variances[labels == c]) for c in range(labels.max() + 1)])
    sds = np.sqrt(mixture.variance + (sampling[:-1] + sampling[1:]) / 2)
    return bool((np.diff(mixture.centres) >= _APART * sds).all())


def _at_the_ends(is_small: np.ndarray) -> np.ndarray:
    """List the small kinds that lie beyond all others. To drop one between would make a gap."""
    lowest = np.logical_and.accumulate(is_small)
    highest = np.logical_and.accumulate(is_small[::-1])[::-1]
    return np.flatnonzero(lowest | highest)


def _hopeful_starts(own: OwnEstimates) -> list[NormalMixture]:
    """List the starts that are worth a climb. Hard labels already flatter a mixture's gaps."""
    most = min(_MOST_KINDS, len(own.values) // _FEWEST)
    least_variance = own.variances.min()
    return [
        each
        for each in (of_labels(own, labels) for labels in starts(own, most))
        if np.diff(each.centres).min() > _HOPEFUL * np.sqrt(each.variance + least_variance)
    ]


def _clearest(
    own: OwnEstimates, terms: int, may_drop: bool = True
) -> tuple[NormalMixture, float] | None:
    """Return the best mixture that shows separate kinds among sorted estimates, with its evidence.

    A few far tasks are no kind, and would hide the others'. So where the best of all mixtures
    sets some apart, the rest are tried once more.
    """
    count = len(own.values)
    if count < 2 * _FEWEST:
        return None
    hopeful = _hopeful_starts(own)
    if not hopeful:
        return None
    _, of_one = fitted(own, of_labels(own, np.zeros(count, int)))
    least = max(_FEWEST, _LEAST_SHARE * count)
    found = None
    best, strays = 0.0, np.zeros(count, bool)
    for start in hopeful:
        kinds = len(start.centres)
        bar = of_one + _penalty(kinds, count, terms)
        mixture, log_likelihood = fitted(own, start, bar)
        evidence = log_likelihood - bar
        if evidence <= (found[1] if found else 0):
            continue
        labels = _labels(mixture, own)
        is_small = np.bincount(labels[labels >= 0], minlength=kinds) < least
        if is_small.any():
            if evidence > best:
                best, strays = evidence, np.isin(labels, _at_the_ends(is_small))
        elif _are_apart(mixture, own, labels) and _has_dips(mixture.centres, own):
            found = mixture, evidence
    if may_drop and best > (found[1] if found else 0) and 0 < strays.sum() < least:
        return _clearest(_some(own, ~strays), terms, may_drop=False) or found
    return found


def kinds_among(own: OwnEstimates, terms: int) -> Kinds | None:
    """Find the kinds of task on one of so many terms, or return None if they are of one kind.

    Among very many tasks the mixture is fitted to some, evenly by rank, and then places them all.
    """
    telling = np.flatnonzero(np.isfinite(own.variances))
    in_order = telling[np.argsort(own.values[telling])]
    stride = 1 + (len(telling) - 1) // _MOST_FITTED if len(telling) else 1
    found = _clearest(_some(own, in_order[stride // 2 :: stride]), terms)
    if found is None:
        return None
    mixture, evidence = found
    own = _some(own, telling)
    labels = _labels(mixture, own)
    # A task as far from its kind as the kinds are from each other is of none.
    reach = np.diff(mixture.centres).max()
    labels[np.abs(own.values - mixture.centres[labels]) >= reach] = -1
    return Kinds([telling[labels == kind] for kind in range(len(mixture.centres))], evidence)
