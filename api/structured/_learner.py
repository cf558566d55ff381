"""J-LIS on a structure of the user's own."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from taskgrove._core import InputError, listing, progress_display
from taskgrove.models.structured import OwnBatch, Structure
from taskgrove.structured._checks import as_list, same_number
from taskgrove.structured._estimator import Estimator, Fitted, has_both_kinds, posed, set_fields

_MEMBERS = ("size", "length", "features", "best", "best_with_loss")


@dataclass(frozen=True, eq=False)
class Learner(Estimator):
    """Learn any `Structure`. `c1` and `c2` default to 1; the other settings are as for `Tagger`."""

    structure: Structure

    def __post_init__(self) -> None:
        super().__post_init__()
        absent = [name for name in _MEMBERS if not hasattr(self.structure, name)]
        if absent:
            raise InputError(f"{self.structure!r} is not a structure: it lacks {listing(absent)}.")
        if isinstance(self.structure, type):
            raise InputError(f"Pass an instance of {self.structure.__name__}, not the class.")

    def fit(
        self,
        inputs: Iterable = (),
        structures: Iterable = (),
        *,
        positives: Iterable | None = None,
        negatives: Iterable | None = None,
        progress: bool = True,
    ) -> Self:
        """Learn from labelled inputs, from yes/no examples, or from both."""
        labelled = as_list(inputs, "inputs", "inputs")
        golds = as_list(structures, "structures", "structures")
        same_number(labelled, golds, ("inputs", "structures"))
        yes = as_list(() if positives is None else positives, "positives", "inputs")
        no = as_list(() if negatives is None else negatives, "negatives", "inputs")
        problem = posed(OwnBatch(self.structure, labelled + yes + no, golds), len(golds), len(yes))
        companion = has_both_kinds(problem)
        with progress_display(progress) as report:
            set_fields(
                self, _state=Fitted(self.structure, self._jlis(problem, 1.0, report), companion)
            )
        return self

    @property
    def weights(self) -> np.ndarray:
        """The weights of the structure's features."""
        return self._weights.copy()

    def predict(self, inputs: Iterable) -> list[Any]:
        """Each input's best structure, or None where it has none."""
        return [self.structure.best(x, self.weights) for x in as_list(inputs, "inputs", "inputs")]

    def decision_function(self, inputs: Iterable) -> np.ndarray:
        """The companion task: above 0 is yes, and an input with no structure gets -inf."""
        batch = OwnBatch(self.structure, as_list(inputs, "inputs", "inputs"))
        return self._decisions(batch.decode(self._weights)[1], batch.lengths)
