"""The rows of any likelihood as the working model reads them: a score and a precision for each."""

import numpy as np
import scipy

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import COUNTS, HEAVY_TAILED, SUCCESSES, Family

_WILD = 3.5, 2.0  # sds beyond which a residual counts for no more, and the same for heavy tails
_PRIOR_ROWS = 20.0  # by which a task's noise is drawn to that of all
_FIRST_NOISE, _LEAST_NOISE = 0.7, 1e-4
_REACH = 6.0  # of the log of a likelihood's parameter, from its first guess
_LEARNINGS = (1, 3, 6)  # the steps at which that parameter is learned
_LOWEST = 12.0  # in log odds, that a first guess is believed
_MOST_SCATTER = 1e3  # the variance of a row's own effect on f


class RowScores:
    """It also learns the noise, and any parameter of the likelihood."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._weights = design.row_weights
        self._are_repeats = design.has_whole_weights
        self._offset = 0.0 if design.offset is None else design.offset
        self._first = design.family.given(se=design.se, **design.facts())
        is_heavy = self._first.target_kind == HEAVY_TAILED
        is_exact = design.se is None and not self._first.is_censored
        self._is_plain = (self._first.is_conjugate or is_heavy) and is_exact
        # Where a beta's or a count's mean is small, the rows tell only its product with the
        # parameter, and the two would crawl along that ridge. So the first step is least squares on
        # the first guess, and the parameter is learned beside a shift and a stretch of f.
        self._has_ridge = not (self._first.is_log_concave or is_heavy)
        self._wild = _WILD[is_heavy]
        self._start = self._first.start_for(design.y, design.rating_shares)
        count = np.size(self._start) if self._first.field else 0
        self._logs = np.zeros(count + self._first.has_noise)  # over their first guesses
        self._family = self._with(self._logs)
        self._noises = np.full(len(design), _FIRST_NOISE)
        self._steps = 0
        # Counts often scatter more than a likelihood with no parameter allows, and terms would take
        # that up. So each row gets a Gaussian effect of its own, whose variance is learned.
        self._may_scatter = self._first.target_kind in (COUNTS, SUCCESSES) and not count
        self._scatter = 0.0

    @property
    def count(self) -> float:
        """The number of observations."""
        return float(self._weights.sum())

    def _with(self, logs: np.ndarray, stretch: float = 1.0) -> Family:
        family, shares = self._first, self._design.rating_shares
        if family.field:
            start = self._start
            drawn = start * np.exp(logs[: np.size(start)]).reshape(np.shape(start))
            family = family.given(parameter=family.parameter_from(drawn, shares))
        return (
            family.given(noise=_FIRST_NOISE * stretch * np.exp(logs[-1]))
            if family.has_noise
            else family
        )

    def first_guess(self) -> Float[np.ndarray, " N"]:
        """Return each row's f, less its offset, before anything is fitted."""
        family = self._first if self._has_ridge else self._family
        guess = np.asarray(family.first_guess(self._design.y), float)
        return (np.maximum(guess, -_LOWEST) if self._has_ridge else guess) - self._offset

    def _working(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the likelihood's own score and precision, for one observation of each row."""
        _, scores, precisions = self._family.working(self._design.y, f + self._offset)
        return scores, np.maximum(precisions, 1e-12)

    def at(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's score and precision at this f.

        A wild residual loses weight, by Huber's rule, so that it cannot earn a term of its own.
        """
        if self._is_plain:
            residuals = self._design.net - f
            shares = self._wild / np.maximum(np.abs(residuals) / self._noises, self._wild)
            precisions = self._weights * shares / self._noises**2
            return precisions * residuals, precisions
        if self._has_ridge and not self._steps:
            return np.zeros(len(f)), self._weights * _FIRST_NOISE**-2
        scores, precisions = self._working(f)
        weights = self._weights / (1 + self._scatter * precisions)
        return weights * scores, weights * precisions

    def squares(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's sum of squared scores, over the observations that it stands for.

        A weight that is no count of repeats leaves the row one observation.
        """
        return scores**2 / (self._weights if self._are_repeats else 1)

    def learn(self, f: np.ndarray, leverage: float) -> None:
        """Fit the noise and any parameter to rows whose own y has this much say in their f."""
        self._steps += 1
        if self._is_plain:
            self._noises = self._noises_by_task(f, leverage)
        elif self._may_scatter:
            self._scatter = self._scatter_at(f, leverage)
        elif len(self._logs) and (self._steps in _LEARNINGS or self._steps % _LEARNINGS[-1] == 0):
            count = len(self._logs)

            def loss(x: np.ndarray) -> float:
                moved = f + x[-2] + x[-1] * (f - f.mean()) if self._has_ridge else f
                densities = self._with(x[:count]).log_density(self._design.y, moved + self._offset)
                return -float(self._weights @ np.maximum(densities, -1e6)) / self.count

            start = np.append(self._logs, np.zeros(2 * self._has_ridge))
            bounds = [(-_REACH, _REACH)] * len(start)
            options = {"maxiter": 8 * len(start) // count, "ftol": 1e-5}
            found = scipy.optimize.minimize(loss, start, bounds=bounds, options=options)
            self._logs = found.x[:count]
            self._family = self._with(self._logs, (1 - leverage) ** -0.5)

    def _scatter_at(self, f: np.ndarray, leverage: float) -> float:
        """Return the variance of the rows' own effects at which Pearson's χ² is as expected."""
        scores, precisions = self._working(f)
        squares = self._weights * scores**2 / precisions

        def excess(scatter: float) -> float:
            return float(squares @ (1 / (1 + scatter * precisions))) - self.count * (1 - leverage)

        if not excess(0.0) > 0:
            return 0.0
        if excess(_MOST_SCATTER) > 0:
            return _MOST_SCATTER
        return float(scipy.optimize.brentq(excess, 0.0, _MOST_SCATTER, rtol=1e-3))

    def _noises_by_task(self, f: np.ndarray, leverage: float) -> Float[np.ndarray, " N"]:
        design = self._design
        squares = np.minimum(np.square(design.net - f), np.square(self._wild * self._noises))
        totals = design.weighted_totals(squares)
        spare = design.weighted_totals() * (1 - leverage)
        pooled = totals.sum() / spare.sum()
        variances = (totals + _PRIOR_ROWS * pooled) / (spare + _PRIOR_ROWS)
        return np.maximum(np.sqrt(variances), _LEAST_NOISE)[design.task]
