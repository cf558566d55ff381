"""Tasks whose slopes have nothing in common with the others'. NumPy only, from the sites alone.

Each task's rows are scored twice. *Related*, its weights are a step away from the other tasks'
root, or from one of those tasks. *Unrelated*, its slopes are drawn around zero, or around the
opposite of that root. The intercept is free in both: a task may have a level of its own.
"""

from typing import Any

import numpy as np
import scipy

from taskgrove._core import Bool, Float
from taskgrove.datasets._terms import INTERCEPT, SLOPES
from taskgrove.inference._gaussian import Diffusion, Gaussian, Site

LEAST_TASKS = 3  # that are related
# A true Bayes factor passes 100 K for any of K tasks at most once in 100. Choosing the suspects
# from the same rows makes it some times as often.
_ODDS = 100
_SUSPECT, _FEW = -2.0, 50  # log odds, and tasks
_EVEN_STEPS = 4.0 ** np.arange(-4, 0)  # multiples of the slopes' mean square
_SIZES = 4.0 ** np.arange(-3, 3)  # likewise
_STEPS_FROM_A_TASK = 4.0 ** np.arange(-2, 0)  # multiples of Λ
_NEAREST = 8
_LEAST_AGREEMENT = 0.5
_HOPELESS = 1000.0  # the log evidence by which the other tasks rule a step out
_FREE = 100.0  # the intercept's variance
_BATCH = 10_000  # numbers


def log_evidence(sites: Site, prior: Gaussian) -> np.ndarray:
    """log ∫ N(w; m, S) site(w) dw = h·m - m·J m/2 + r·(I + S J)⁻¹ S r/2 - log det(I + S J)/2,
    for r = h - J m. Leading axes broadcast."""
    J, h = map(np.asarray, sites)
    m, S = map(np.asarray, prior)
    r = h - (J @ m[..., None])[..., 0]
    M = np.eye(h.shape[-1]) + S @ J
    step = np.linalg.solve(M, S @ r[..., None])[..., 0]
    return ((h + r) * m + r * step).sum(-1) / 2 - np.linalg.slogdet(M)[1] / 2


def _updated(prior: Gaussian, sites: Site) -> Gaussian:
    J, h = map(np.asarray, sites)
    m, S = map(np.asarray, prior)
    inverse = np.linalg.inv(np.eye(h.shape[-1]) + S @ J)
    return Gaussian((inverse @ (m[..., None] + S @ h[..., None]))[..., 0], inverse @ S)


def left_out(
    sites: Site, step: np.ndarray, root: Gaussian, counted: Any = True
) -> tuple[Gaussian, np.ndarray]:
    """Leave each task out of the star, and return the root and the log evidence of the others.

    Only the tasks that are `counted` count among the others. For a stack of steps' covariances, the
    results are stacked too.
    """
    J, h = ((np.asarray(part).T * counted).T for part in sites)
    M = np.eye(h.shape[1]) + J @ step[..., None, :, :]
    inverse = np.linalg.inv(M)
    precision, shift = inverse @ J, (inverse @ h[..., None])[..., 0]
    others = Site(
        precision.sum(-3, keepdims=True) - precision, shift.sum(-2, keepdims=True) - shift
    )
    edges = ((h @ step * shift).sum(-1) - np.linalg.slogdet(M)[1]) / 2
    of_others = edges.sum(-1, keepdims=True) - edges
    return _updated(root, others), of_others + log_evidence(others, root)


def _batches(stack: np.ndarray, sites: Site) -> list[np.ndarray]:
    """Cut a stack of covariances into as many at a time as are cheap to pair with these sites."""
    count = max(_BATCH // sites.precision.size, 1)
    return [stack[first : first + count] for first in range(0, len(stack), count)]


def _agreement(own: Site, first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, " K"]:
    """The correlation, over each task's rows, of two weight vectors' predictions."""
    J = np.asarray(own.precision)
    centred = J - J[:, :, :1] * J[:, :1] / J[:, :1, :1]
    both = np.stack([first, second], 1)
    (a, shared), (_, b) = (both @ centred @ both.mT).transpose(1, 2, 0)
    return shared / np.sqrt(np.where(np.minimum(a, b) > 0, a * b, np.inf))


def _nearest(points: Float[np.ndarray, "K D"], chosen: np.ndarray) -> np.ndarray:
    """Return a row of the nearest other points for each chosen one."""
    count = min(_NEAREST + 1, len(points))
    if len(points) <= _FEW:  # which spares a small fit the import of scipy.spatial
        distances = np.square(points[chosen, None] - points).sum(2)
        found = np.argsort(distances, 1, kind="stable")[:, :count]
    else:
        found = scipy.spatial.KDTree(points).query(points[chosen], count)[1]
    order = np.argsort(found == chosen[:, None], axis=1, kind="stable")  # itself goes last
    return np.take_along_axis(found, order, 1)[:, :-1]


def _log_mean(values: Any) -> np.ndarray:
    return np.logaddexp.reduce(values) - np.log(len(values))


def log_odds(diffusion: Diffusion, counted: Any = True) -> Float[np.ndarray, " K"]:
    """Each task's log Bayes factor for unrelated against related. One below 1 is only a bound:
    relatives are sought just for the tasks that the root does not explain."""
    sites = Site(*map(np.asarray, diffusion.sites))
    size = len(diffusion.step_factor)
    step, prior = (np.asarray(f) @ np.asarray(f).T for f in diffusion[1:])
    # A task that cancels the others also shrinks the root's prior, so that is widened.
    root = Gaussian(np.zeros(size), prior + step)
    first = np.eye(size)[INTERCEPT]

    def near(own: Site, centre: Gaussian, spread: np.ndarray) -> np.ndarray:
        covariance = centre.covariance + spread[..., None, :, :] + np.diag(_FREE * first)
        return log_evidence(own, Gaussian(centre.mean, covariance))

    def near_any(own: Site, centre: Gaussian, spreads: np.ndarray) -> np.ndarray:
        return _log_mean(np.vstack([near(own, centre, each) for each in _batches(spreads, own)]))

    roots, as_fitted = left_out(sites, step, root, counted)
    tasks = _updated(Gaussian(roots.mean, roots.covariance + step), sites)
    squares = (tasks.mean**2 + np.diagonal(tasks.covariance, 0, 1, 2))[:, SLOPES].mean()
    slopes = np.diag(squares * (1 - first))
    level = np.diag(step[INTERCEPT, INTERCEPT] * first)

    # An unrelated task stretches Λ towards itself, so the other tasks choose the step anew.
    steps = np.array([step, step / 8, *(level + each * slopes for each in _EVEN_STEPS)])
    same = []
    opposite = []
    chances = []
    for some in _batches(steps, sites):
        (means, covariances), chance = left_out(sites, some, root, counted)
        kept = (len(as_fitted) <= _FEW) | ~(chance < as_fitted - _HOPELESS).all(1)
        centre = Gaussian(means[kept], covariances[kept])
        same.append(near(sites, centre, some[kept]))
        opposite.append(
            near(sites, centre._replace(mean=centre.mean * (2 * first - 1)), some[kept])
        )
        chances.append(chance[kept])
    logs = np.vstack(chances)
    related, flipped = (
        _log_mean(np.vstack(each) + logs) - _log_mean(logs) for each in (same, opposite)
    )
    zero = Gaussian(roots.mean * first, np.zeros((size, size)))
    sizes = _SIZES[:, None, None] * slopes
    unrelated = _log_mean([near_any(sites, zero, sizes), flipped])

    suspects = np.flatnonzero(unrelated > related + 1)
    if not len(suspects):
        return unrelated - related
    own = Site(*(x[suspects] for x in sites))
    centre = Gaussian(*(x[suspects] for x in roots))
    kin = [
        Gaussian(*(x[each] for x in tasks)) for each in _nearest(tasks.mean[:, SLOPES], suspects).T
    ]
    beside = _log_mean(
        [near_any(own, one, _STEPS_FROM_A_TASK[:, None, None] * step) for one in kin]
    )
    far = near_any(own, centre, sizes)
    # A task far out in the others' own direction, as with twice their slopes, is related.
    is_in_line = _agreement(own, tasks.mean[suspects], centre.mean) > _LEAST_AGREEMENT
    is_far = is_in_line & (far > unrelated[suspects])
    related[suspects] = np.where(is_far, far, np.logaddexp(related[suspects], beside))
    return unrelated - related


def _rescaled_to(diffusion: Diffusion, counted: Bool[np.ndarray, " K"]) -> Diffusion:
    """Each weight's scale, multiplied by how far these tasks stray in it, over how far all do."""
    step, prior = (np.asarray(f) @ np.asarray(f).T for f in diffusion[1:])
    roots, _ = left_out(diffusion.sites, step, Gaussian(np.zeros(len(step)), prior + step), counted)
    tasks = _updated(Gaussian(roots.mean, roots.covariance + step), diffusion.sites)
    squares = np.square(tasks.mean - roots.mean) + np.diagonal(tasks.covariance, 0, 1, 2)
    return diffusion.stretched(np.sqrt(squares[counted].mean(0) / squares.mean(0)))


def unrelated(diffusion: Diffusion) -> Bool[np.ndarray, " K"] | None:
    """Flag the unrelated tasks. Returns None with no slopes, or too few tasks to set a rule."""
    precision = np.asarray(diffusion.sites.precision)
    asked = np.flatnonzero(precision[:, INTERCEPT, INTERCEPT] > 0)
    found = np.zeros(len(precision), bool)
    if precision.shape[1] < 2 or len(asked) <= LEAST_TASKS:
        return None
    diffusion = diffusion.of_tasks(asked)
    most = min(len(asked) - LEAST_TASKS, len(asked) // 3)
    odds = log_odds(diffusion)
    if len(asked) <= _FEW:
        # Among few tasks, a suspect shapes the Λ that judges it, and two may hide each other.
        chief, *next_in_line = np.argsort(-odds)[: min(most, 2)]
        suspects = [chief, *(task for task in next_in_line if odds[task] > _SUSPECT)]
        counted = ~np.isin(range(len(asked)), suspects)
        odds[suspects] = log_odds(_rescaled_to(diffusion, counted), counted)[suspects]
    clearest = np.argsort(-odds)[:most]
    found[asked[clearest]] = odds[clearest] > np.log(_ODDS * len(asked))
    return found
