"""How many knots each curve needs, and on which axis, from a quick linear mixed model.

The pilot is z = A β + Z b + noise. A holds the features and the curves' bases, and Z each task's
intercept and slopes. z is the target, on about the scale of its link. It only chooses among bases:
the fit itself learns how far each curve bends.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from taskgrove._core import Float, Int
from taskgrove.datasets._bases.mixed_equations import MixedRows, MixedSolution
from taskgrove.datasets._bases.splines import (
    USUAL_KNOTS,
    Axis,
    Beyond,
    Spline,
    Tally,
    axes_for,
    spline_for,
)

_KNOTS = USUAL_KNOTS * 2 ** np.arange(5)
# A fit's time grows with its columns. So terms that nobody asked for may add so many values to all
# the rows, and such a curve may have so many knots.
MOST_FOUND_VALUES, _MOST_IF_FOUND = 2.5e7, 40
_LEAST_ROWS = 3  # for each knot
_ROUNDS = 4  # of updates to its variances
_WILD = 2.5  # sds, at which its residuals are cut off
_BINS = 512  # in which residuals are summed along a feature
_SUSPECT = 0.01  # the p-value below which a pattern in them is looked into
_CLEAR = 2.0  # the log Bayes factor by which a basis must beat the usual one
_SLIGHT = 1.0  # and by which a larger one must beat a smaller
_DOUBLING = 3.0  # and what each doubling past twenty knots costs, since those can follow noise
_FULL = 0.7  # the share of its coefficients past which a curve is held back by its knots


class Sample(NamedTuple):
    """The rows as the pilot reads them."""

    X: Float[np.ndarray, "N D"]  # standardised
    z: Float[np.ndarray, " N"]
    weights: Float[np.ndarray, " N"]  # which add up to the number of observations
    task: Int[np.ndarray, " N"]
    levels: Int[np.ndarray, "N G"]
    places: Mapping[str, int]  # of the features, in X
    varying: list[int]  # places in X, of which the intercept's is the first
    is_unbounded: bool
    has_wild_rows: bool
    shares: Float[np.ndarray, " N"]  # of the observations, in each row


class _Pilot:
    """The pilot's fit under given bases. Each variance is held as a ridge: the noise's over it."""

    def __init__(self, sample: Sample, bases: Sequence[np.ndarray]) -> None:
        self._sample = sample
        self.shares = sample.shares
        X, z, weights, task = sample[:4]
        widths = [X.shape[1], *(basis.shape[1] for basis in bases)]
        self._owners = np.repeat(np.arange(-1, len(bases)), widths)  # each column's curve
        self._rows = MixedRows(np.hstack([X, *bases]), X[:, sample.varying], task, weights)
        self._rows_left = max(weights.sum() - X.shape[1], 1)

        self._task_ridges = np.ones(len(sample.varying))
        self._ridges = np.full(len(self._owners), 1e-4)
        self._z = np.clip(z, *np.quantile(z, [0.025, 0.975])) if sample.has_wild_rows else z
        self._effects = np.zeros(sample.levels.shape)  # of each row's levels
        for _ in range(_ROUNDS - 1):
            self._solve()
            self._update()
        self._solve()

    def _solve(self) -> None:
        """Find β and b by generalised least squares, and keep the residuals and the noise."""
        shift = self._sample.weights * self._z
        self._solved = MixedSolution(self._rows, shift, self._ridges.copy(), self._task_ridges)
        self._residuals = self._z - self._solved.fitted
        self._noise = max(shift @ self._residuals / self._rows_left, 1e-10)

    def _freedom(self, curve: int) -> float:
        """A curve's effective number of coefficients."""
        return self._solved.freedom()[self._owners == curve].sum()

    def _update(self) -> None:
        """Take MacKay's step: a variance is its coefficients' sum of squares over their effective
        number. The groupings' levels, and any wild residuals, are then taken out of z."""
        sample = self._sample
        weights = sample.weights
        beta, b = self._solved.beta, self._solved.b
        of_tasks = np.maximum(self._solved.own_freedom(), 1e-6)
        used = of_tasks.sum() + self._solved.freedom().sum()
        noise = weights @ self._residuals**2 / max(weights.sum() - used, 1)
        self._task_ridges = np.clip(noise * of_tasks / (np.square(b).sum(0) + 1e-12), 1e-6, 1e6)
        for curve in range(self._owners[-1] + 1):
            own = self._owners == curve
            ridge = noise * self._freedom(curve) / (beta[own] @ beta[own] + 1e-12)
            self._ridges[own] = np.clip(ridge, 1e-6, 1e6)

        fitted = self._z - self._residuals
        left = sample.z - fitted - self._effects.sum(1)
        if sample.is_unbounded:  # a lone wild row must not earn knots of its own
            most = _WILD * (1.5 * np.median(np.abs(left)) if sample.has_wild_rows else left.std())
            left = np.clip(left, -most, most)
        for codes, effects in zip(sample.levels.T, self._effects.T, strict=True):
            left += effects
            effects[:] = (np.bincount(codes, weights * left) / (np.bincount(codes, weights) + 2))[
                codes
            ]
            left -= effects
        self._z = fitted + left

    def pattern(self, curve: int, x: np.ndarray) -> int:
        """Return how many cosines of x's rank show the clearest pattern in the residuals, or 0 if
        none do. Without one, the first m squared scores sum to a χ² of m less the curve's own
        degrees of freedom."""
        from scipy.fft import dct  # slow

        weights, task = self._sample.weights, self._sample.task
        distinct, ranks = np.unique(x, return_inverse=True)
        count = min(len(distinct), _BINS)
        bins = ranks * count // len(distinct)
        # A task's intercept takes up some of each bin that it has rows in, or nearly all of it.
        cells, cell = np.unique(task * count + bins, return_inverse=True)
        in_cells = np.bincount(cell, weights)
        in_tasks = self._rows.own_gram[cells // count, 0, 0] + self._task_ridges[0]
        variances = self._noise * np.bincount(cells % count, in_cells * (1 - in_cells / in_tasks))
        scores = np.bincount(bins, weights * self._residuals) / np.sqrt(variances + 1e-300)
        sizes = np.unique(np.minimum(np.append(15, _KNOTS[1:]), count))
        sums = np.cumsum(dct(scores, norm="ortho") ** 2)[sizes - 1]
        freedom = np.maximum(sizes - 2 - self._freedom(curve), 1)
        if chdtrc(freedom, sums).min() > _SUSPECT:
            return 0
        return int(sizes[np.argmax((sums - freedom) / np.sqrt(freedom))])

    def evidence(self, curve: int, basis: np.ndarray, shapes: Sequence[np.ndarray]) -> np.ndarray:
        """Return the log marginal likelihood with this basis in place of the curve's, for each of
        some multiples of its columns; and beside each, the curve's effective share of them.

        With all else integrated out, let e be the eigenvalues of B' C⁻¹ B, r the scores along
        them, and q = z' C⁻¹ z. It is the most, over the curve's variance v, of
        −Σ log(1 + v e) / 2 − n log(q − Σ v r² / (1 + v e)) / 2.
        """
        gram, cross = self._solved.beside_tasks(np.column_stack([basis, self._z]))
        others = self._owners != curve
        of_others = self._solved.precision[np.ix_(others, others)]
        gram -= cross[others].T @ np.linalg.solve(of_others, cross[others])
        variances = np.logspace(-6, 8, 57)[:, None]
        found = []
        for shape in shapes:
            sizes, directions = np.linalg.eigh(gram[:-1, :-1] * np.outer(shape, shape))
            scores = (shape * gram[:-1, -1]) @ directions
            stretch = 1 + variances * np.maximum(sizes, 0)
            left = gram[-1, -1] - (variances * scores**2 / stretch).sum(1)
            unexplained = self._rows_left * np.log(np.maximum(left, 1e-8 * self._rows_left))
            deviance = np.log(stretch).sum(1) + unexplained
            found.append([-deviance.min() / 2, np.mean(1 - 1 / stretch[deviance.argmin()])])
        return np.array(found)


class _Candidate(NamedTuple):
    spline: Spline
    evidence: float
    used: float  # the effective share of its coefficients


def _judged(pilot: _Pilot, curve: int, x: np.ndarray, spline: Spline) -> _Candidate:
    """Find a spline's evidence, under the prior that suits it best.

    The roughness alone expects slow waves to dwarf quick ones, and so would need a huge scale for a
    curve that only ripples. So with many knots the prior may level off, as a Matérn's does: wave j
    has the variance 1 / (1 / aⱼ + 1 / a_corner), where aⱼ is its own under the roughness.
    """
    basis = spline.basis(x)[:, : spline.loadings.shape[1]]
    if len(spline.knots) <= USUAL_KNOTS:
        return _Candidate(spline, *pilot.evidence(curve, basis, [np.ones(basis.shape[1])])[0])
    sizes, waves = np.linalg.eigh(basis.T * pilot.shares @ basis)
    sizes, waves = np.maximum(sizes[::-1], 1e-14), waves[:, ::-1]
    corners = [corner for corner in (3, 8, 20, 50) if 2 * corner < len(sizes)]
    shapes = [np.ones(len(sizes)), *((1 + sizes / sizes[corner]) ** -0.5 for corner in corners)]
    scales = [(sizes @ shape**2) ** -0.5 for shape in shapes]
    found = pilot.evidence(curve, basis @ waves, list(map(np.multiply, shapes, scales)))
    found[1:, 0] -= _SLIGHT
    found[:, 0] -= _DOUBLING * max(np.log2(len(spline.knots) / _KNOTS[1]), 0)
    best = int(found[:, 0].argmax())
    if not best:
        return _Candidate(spline, *found[0])
    # Beyond the rows, the slope is forgotten within a radian of the corner's wave.
    radian = np.ptp(spline.axis.forward(spline.knots)) / (np.pi * (corners[best - 1] + 1.5))
    assert spline.beyond is not None
    beyond = Beyond(float(radian), float(radian), float(spline.beyond.wander * scales[best]))
    spline = spline._replace(beyond=beyond)
    return _Candidate(spline.mixed(waves * shapes[best] * scales[best]), *found[best])


class _Feature(NamedTuple):
    """A standardised feature that has a curve."""

    tally: Tally  # of all the rows
    axes: list[Axis]
    most_knots: int

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray | None, most: int) -> "_Feature":
        tally = Tally.of(x, weights)
        most = min(len(tally.distinct), len(x) // _LEAST_ROWS, most)
        return cls(tally, axes_for(tally.distinct), most)

    def splines(self, axis: Axis, least: int) -> Iterator[Spline]:
        """Yield those on ever more knots, from `least` on."""
        for count in np.unique(np.minimum(_KNOTS, max(self.most_knots, USUAL_KNOTS))):
            if count >= least:
                yield spline_for(self.tally, count, axis)


def _better(
    pilot: _Pilot, curve: int, x: np.ndarray, feature: _Feature, present: Spline, try_axes: bool
) -> Spline | None:
    """Find a basis that clearly beats the present one. `x` is the feature in the pilot's rows."""
    count = len(present.knots)
    needed = pilot.pattern(curve, x) if count < feature.most_knots else 0
    if not needed and not (try_axes and len(feature.axes) > 1):
        return None
    start = _judged(pilot, curve, x, present)
    best = start
    to_beat = start.evidence + _CLEAR
    for axis in feature.axes:
        last = start if axis == present.axis else None
        if last and not needed:
            continue
        for spline in feature.splines(axis, count + 1 if last else 0):
            this = _judged(pilot, curve, x, spline)
            # A curve that uses nearly all its knots is biased by them, whatever its evidence.
            was_full = last is best and best is not start and best.used > _FULL
            if this.evidence > to_beat or was_full:
                best, to_beat = this, max(to_beat, this.evidence + _SLIGHT)
            is_gaining = last is None or this.evidence > last.evidence + _SLIGHT
            is_full = this is best and this.used > _FULL
            if not needed or not (is_gaining or is_full or len(spline.knots) < needed):
                break
            last = this
    return None if best is start else best.spline


def splines_for(
    columns: Mapping[str, Float[np.ndarray, " N"]],
    weights: Float[np.ndarray, " N"] | None,
    make_sample: Callable[[], Sample],
    are_found: bool = False,
) -> dict[str, Spline]:
    """Give each standardised feature the usual basis, and then a better one wherever the pilot's
    residuals show a pattern, or another axis suits it."""
    most = _KNOTS[-1]
    if are_found:
        afforded = MOST_FOUND_VALUES / max(sum(map(len, columns.values())), 1)
        most = _KNOTS[min(afforded, _MOST_IF_FOUND) >= _KNOTS].max(initial=USUAL_KNOTS)
    features = [_Feature.of(x, weights, most) for x in columns.values()]
    splines = [spline_for(each.tally, axis=each.axes[0]) for each in features]
    if not any(each.most_knots > USUAL_KNOTS or len(each.axes) > 1 for each in features):
        return dict(zip(columns, splines, strict=True))

    sample = make_sample()
    places = [sample.places[name] for name in columns]
    bases = [spline.basis(sample.X[:, j]) for spline, j in zip(splines, places, strict=True)]
    pilot = None
    # One curve's pattern can hide another's, so all are looked at again after any change.
    for is_first in (True, False, False):
        has_changed = False
        for curve, (feature, place) in enumerate(zip(features, places, strict=True)):
            pilot = pilot or _Pilot(sample, bases)
            x = sample.X[:, place]
            if better := _better(pilot, curve, x, feature, splines[curve], is_first):
                splines[curve], bases[curve] = better, better.basis(x)
                pilot, has_changed = None, True
        if not has_changed:
            break
    return dict(zip(columns, splines, strict=True))


def likeliest_shape(
    sample: Sample, beside: Sequence[np.ndarray], basis: np.ndarray, shapes: Sequence[np.ndarray]
) -> int:
    """Choose among some priors for a basis, each of which gives its columns' sds. The first is
    kept unless another clearly beats it. `beside` are the bases of other curves."""
    pilot = _Pilot(sample, [*beside, basis * shapes[0]])
    evidence = pilot.evidence(len(beside), basis, shapes)[:, 0]
    evidence[0] += _SLIGHT
    return int(evidence.argmax())
