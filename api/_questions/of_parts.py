"""Means on the target's scale where a row has several predictors, all of which they read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from taskgrove._core import Float
from taskgrove._questions.averages import Averager
from taskgrove._questions.inquiry import Inquiry
from taskgrove._questions.scales import Scale
from taskgrove._state import Record
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._joint import is_joint
from taskgrove.datasets._stacks import stacked
from taskgrove.inference._predict import dense_columns, mean_jets


@dataclass(frozen=True, eq=False)
class _PartsAverager(Averager):
    """Its jets are in the coefficients of all the predictors, side by side."""

    @property
    def _record(self) -> Record:
        return self.inquiry.record.whole

    @property
    def _unseen(self) -> Float[np.ndarray, "D U"]:
        record = self.inquiry.record
        others = [Inquiry(part, None).unseen for part in record.by_part.values()]
        is_of_classes = record.schema.target.categories is not None
        return block_diag(self.inquiry.unseen, *(others if is_of_classes else others[1:]))

    def _design(self, frame: pd.DataFrame) -> Design:
        return stacked(self.inquiry.design(frame))

    def of_design(self, design: Design, weights: Float[np.ndarray, "M N"]) -> np.ndarray:
        """Return the jets (cells, outcomes, entries), by the chain rule through each predictor."""
        stack, family, scale = design.layout.stack, self._record.likelihood, self.scale
        assert stack is not None
        assert is_joint(family)
        assert scale.mean_slopes is not None
        owners = stack.of_weights + stack.of_basis
        columns = dense_columns(design)
        f = (columns * self.population.coefficients) @ stack.members(owners)
        f[:, 0] += 0 if design.offset is None else design.offset
        value, slopes, others = mean_jets(
            family, scale.mean_slopes, f, self.population.spreads(design)
        )

        def by_cell(values: np.ndarray) -> np.ndarray:
            return values.reshape(*weights.shape, *values.shape[1:])

        weighted = weights[..., None, None] * by_cell(slopes)
        gradient = np.empty((len(weights), value.shape[1], len(owners)))
        for place in range(stack.count):
            own = np.equal(owners, place)
            gradient[..., own] = weighted[..., place].mT @ by_cell(columns[:, own])
        value, others = (
            np.einsum("mn,mno...->mo...", weights, by_cell(x)) for x in (value, others)
        )
        return scale.sums @ np.concatenate([value[..., None], gradient, others], 2)


def averager_for(inquiry: Inquiry, scale: Scale, target: int | None = None) -> Averager:
    """Return what works out jets on this scale."""
    return (Averager if scale.mean_slopes is None else _PartsAverager)(inquiry, scale, target)
