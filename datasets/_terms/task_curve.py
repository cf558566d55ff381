"""s(x, task, bs = "fs"): each task's own bend in a feature, about the curve that all share."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, quoted
from taskgrove.datasets._bases import Waves
from taskgrove.datasets._terms.block import Shape
from taskgrove.datasets._terms.curve import LEAST_VALUES
from taskgrove.datasets._terms.term import Places, Smooth, Training

COSINES = 7  # of which its columns are mixtures
_MOST_COLUMNS = 5
_USUAL_DECAY = 1.5


def bends(
    moments: Float[np.ndarray, "W W"], decay: float = _USUAL_DECAY
) -> Float[np.ndarray, "W Q"]:
    """Given some waves' second moments, return the loadings of their few chief bends, whose mean
    squares add up to 1.

    Cosine j has the prior sd j^−decay. The line is taken out, and the first cosine, which is nearly
    that line, counts as the third.
    """
    orders = np.arange(1.0, len(moments))
    sds = np.where(orders > 1, orders, 3) ** -decay
    loadings = np.vstack([-moments[0, 1:] / moments[0, 0], np.eye(len(orders))]) * sds
    sizes, axes = np.linalg.eigh(loadings.T @ moments @ loadings)
    kept = np.flatnonzero(sizes > 1e-9 * sizes[-1])[::-1][:_MOST_COLUMNS]
    return loadings @ axes[:, kept] / np.sqrt(sizes[kept].sum())


@dataclass(frozen=True)
class TaskCurve(Smooth):
    """Each task has its own coefficient for each column, and all have one sd.

    So it is held as a grouping whose levels are the tasks. Its line is the task's own slope.
    """

    along: str = ""  # the feature
    waves: Waves | None = field(default=None, compare=False)  # None until it is learned
    loadings: Float[np.ndarray, "W Q"] = field(
        default_factory=lambda: np.zeros((0, 0)), compare=False
    )

    kind = "task curve"
    function = ""  # a formula asks for it by s(x, task, bs = "fs")
    noun = "curve for each task"
    option = "smooth="
    has_lines = True
    is_by_task = True

    @classmethod
    def of(cls, along: str, task_column: str, **learned: Any) -> Self:
        return cls(f"{along} | {task_column}", along, **learned)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.along,)

    def check(self, labelled: pd.DataFrame) -> None:
        values = labelled[self.along]
        if isinstance(values.dtype, pd.CategoricalDtype) or values.nunique() < LEAST_VALUES:
            raise InputError(
                f"A curve for each task needs {LEAST_VALUES} different numbers or more, and "
                f"{quoted(self.along)} is not such a feature."
            )

    def trained(self, training: Training) -> Self:
        """Give the usual basis to one that a formula asks for. One that was found has its own."""
        if self.waves:
            return self
        x = training.numbers[self.along]
        weights = np.ones(len(x)) if training.weights is None else training.weights
        if len(np.unique(x)) < LEAST_VALUES:  # as in a part of a table
            return replace(
                self, waves=Waves.of(np.arange(2.0), np.ones(2), 0), loadings=np.zeros((1, 1))
            )
        waves = Waves.of(x, weights, COSINES)
        columns = waves.at(x)
        moments = columns.T * (weights / weights.sum()) @ columns
        return replace(self, waves=waves, loadings=bends(moments))

    @property
    def width(self) -> int:
        """The number of each task's coefficients, or the most before they are learned."""
        return _MOST_COLUMNS if self.waves is None else self.loadings.shape[1]

    def columns(self, *variables: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N Q"]:
        assert self.waves is not None
        return self.waves.at(variables[0]) @ self.loadings

    def shape(self, places: Places) -> Shape:
        """Describe it for one task. `Layout.for_tasks` gives it more."""
        bars = (1,) * self.width
        return Shape(
            self.part, self.width, bars=bars, has_intercept=False, is_nested=True, is_by_task=True
        )

    def to_json(self) -> dict[str, Any]:
        assert self.waves is not None
        learned = {"waves": self.waves.to_json(), "loadings": self.loadings.tolist()}
        return super().to_json() | {"along": self.along} | learned

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        waves = Waves.from_json(stored["waves"])
        return cls(stored["name"], stored["along"], waves, np.array(stored["loadings"]))
