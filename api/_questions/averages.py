"""Each cell's mean over its rows and over the population, with its gradient: the delta method.

A cell's mean is μ = Σ_i a_i E[h(f_i + √v_i z)], where a_i is a row's weight, f_i = x_i·w + z_i·γ
is the predictor in the average task, and v_i its variance over the tasks and the levels. By Price's
theorem, ∂E[h]/∂v is half of ∂²E[h]/∂f². Means, differences and slopes are all sums of such means,
so they are carried as *jets*: a value, followed by its gradient.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, quoted
from taskgrove._questions.cells import Cells
from taskgrove._questions.inquiry import Inquiry, side_by_side
from taskgrove._questions.scales import Scale
from taskgrove._state import Record
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Estimate
from taskgrove.inference._predict import Doubt, Population, dense_columns

_MOST_VALUES = 2_000_000  # rows times columns, in one chunk
_NUDGE = 1e-4  # of a column, in its sds, for a slope
_JUMP = 0.05  # of a standardised feature over such a nudge, which no smooth transform makes
_UNSEEN = 1e-6  # the share of a gradient that may lie where the rows say nothing


@dataclass(frozen=True, eq=False)
class Averager:
    """Works out jets on one scale: for the population, or for one of several targets."""

    inquiry: Inquiry
    scale: Scale
    target: int | None = None

    @property
    def _record(self) -> Record:
        return self.inquiry.record

    @property
    def _unseen(self) -> Float[np.ndarray, "D U"]:
        return self.inquiry.unseen

    @cached_property
    def population(self) -> Population:
        record = self._record
        if self.target is None:
            return record.population
        return record.population.of_task(record.posterior, self.target)

    @cached_property
    def _units(self) -> tuple[float, float]:
        """The origin and the unit that take the predictor to the user's scale."""
        record = self.inquiry.record
        if not record.schema.target.is_continuous:
            return 0.0, 1.0
        if self.target is None:
            return record.scaling.target_centre, record.scaling.target_unit
        origin, unit = record.scaling.target_scale(record.schema, np.array(self.target))
        return float(origin), float(unit)

    @cached_property
    def _doubt(self) -> Doubt:
        record = self._record
        return Doubt.of(self.population, record.posterior, record.without_rows())

    @cached_property
    def _noise_variance(self) -> float:
        record = self.inquiry.record
        noises = record.posterior.mean_noise[:-1]
        return float(np.average(noises**2, weights=record.row_counts)) * self.scale.has_noise

    def of_design(self, design: Design, weights: Float[np.ndarray, "M N"]) -> np.ndarray:
        """Return the jets (cells, outcomes, entries) of rows that come a cell at a time.

        The gradient is in the coefficients. On a scale that bends, it goes on with the log of each
        variance component, and with any cut points or `mean_shift`.
        """
        origin, unit = self._units
        scale = self.scale
        columns = dense_columns(design).reshape(*weights.shape, -1)
        f = columns @ self.population.coefficients
        if design.offset is not None:
            f += design.offset.reshape(weights.shape)
        f = origin + unit * f
        if scale.averaged is None:
            gradient = unit * weights[:, None] @ columns
            return np.concatenate([(weights * f).sum(1)[:, None, None], gradient], 2)

        noise = np.full((len(design), 1), self._noise_variance)
        parts = unit**2 * np.hstack([self.population.spreads(design), noise])
        parts = parts.reshape(*weights.shape, -1)
        cuts = np.zeros(1) if scale.cuts is None else scale.cuts
        family = self.inquiry.record.likelihood.of_task(self.target)
        f = f + family.mean_shift
        found = scale.averaged(
            *np.broadcast_arrays(f[:, None] - cuts[:, None], parts.sum(2)[:, None])
        )
        value, slope, curvature = (weights[:, None] * each for each in found)
        jets = [value.sum(2, keepdims=True), unit * slope @ columns, -curvature @ parts / 2]
        if scale.cuts is not None:
            jets.append(-slope.sum(2, keepdims=True) * np.eye(len(cuts)))
        elif family.has_mean_shift:
            jets.append(slope.sum(2, keepdims=True))
        summed = scale.sums @ np.concatenate(jets, 2)
        summed[..., 0] += weights.sum(1, keepdims=True) * scale.shift
        return summed

    def _chunks(self, cells: Cells) -> Iterator[tuple[slice, pd.DataFrame, np.ndarray]]:
        """Yield some of the cells, with some of the rows in each, and those rows' weights."""
        frame, weights = cells.rows
        parts = self.scale.sums.shape[1]
        most = max(_MOST_VALUES // (len(self.population.coefficients) + 20 * parts), 1)
        together = max(most // len(weights), 1)
        starts = range(0, len(cells.frame), together), range(0, len(weights), most)
        for first_cell, first_row in product(*starts):
            chosen = np.arange(first_cell, min(first_cell + together, len(cells.frame)))
            rows = np.arange(first_row, min(first_row + most, len(weights)))
            pairs = np.tile(rows, len(chosen)), np.repeat(chosen, len(rows))
            joined = side_by_side(frame, pairs[0], cells.frame, pairs[1])
            shares = np.broadcast_to(weights[rows], (len(chosen), len(rows)))
            yield slice(first_cell, first_cell + together), joined, shares

    def _design(self, frame: pd.DataFrame) -> Design:
        return self.inquiry.design(frame, self.target or 0)

    def _slopes(self, frame: pd.DataFrame, weights: np.ndarray, name: str) -> np.ndarray:
        """Take central differences, by steps that never cross zero, where a log would end."""
        x = frame[name].to_numpy(float)
        sd = self.inquiry.inputs[name].sd or 1.0
        step = _NUDGE * np.where(np.abs(x) > _NUDGE**3 * sd, np.minimum(np.abs(x), sd), sd)
        cause = InputError(
            f"The predictor jumps, or is infinitely steep, at some values of {quoted(name)}, so it "
            f"has no average slope. Use differences, with at= for two values of {quoted(name)}."
        )
        try:
            above, below = (self._design(frame.assign(**{name: x + s})) for s in (step, -step))
        except InputError:
            self._design(frame)  # which raises if the values themselves are at fault
            raise cause from None
        if np.abs(above.X - below.X).max(initial=0) > _JUMP:
            raise cause
        shares = weights / ((x + step) - (x - step)).reshape(weights.shape)
        return self.of_design(above, shares) - self.of_design(below, shares)

    def jets(self, cells: Cells, along: str | None = None) -> Float[np.ndarray, "M O E"]:
        """Return each cell's mean, or the slope of that `along` a column."""
        total = None
        for chosen, frame, weights in self._chunks(cells):
            if along is None:
                found = self.of_design(self._design(frame), weights)
            else:
                found = self._slopes(frame, weights, along)
            if total is None:
                total = np.zeros((len(cells.frame), *found.shape[1:]))
            total[chosen] += found
        assert total is not None
        return total

    def estimate(self, jets: Float[np.ndarray, "M E"]) -> Estimate:
        """Turn jets into estimates, which are NaN where the rows do not settle them."""
        size = len(self.population.between)
        count = len(self.population.coefficients)
        value, gradient, on_others = jets[:, 0], jets[:, 1 : 1 + count], jets[:, 1 + count :]
        on_weights = gradient[:, :size]
        found = self.population.estimate(on_weights, gradient[:, size:] if count > size else None)
        variance = found.sd**2
        if on_others.size:
            variance = np.maximum(variance + self._doubt.added(gradient, on_others), 0)
        lengths = np.linalg.norm(gradient, axis=1)
        is_unseen = np.linalg.norm(on_weights @ self._unseen, axis=1) > _UNSEEN * lengths
        return Estimate(*np.where(is_unseen, np.nan, [value, np.sqrt(variance), found.df]))
