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
    """Learn a `Structure` of your own by J-LIS, from labelled inputs and yes/no examples.

    Args:
        structure: An object with the members of `Structure`.
        c1: The weight of the labelled inputs' loss. The default is 1.
        c2: The weight of the yes/no examples' loss. The default is 1.
        loss: "squared-hinge", "hinge" or "logistic".
        rounds: The most rounds over the positives' structures. The default is 3.
        tolerance: The duality gap at which a convex problem is solved, as a share of its objective.
        joint: If False, the labelled inputs only give the starting weights.
        seed: The same seed gives the same answer.
    """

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
        """Learn from labelled inputs, from yes/no examples, or from both.

        Args:
            inputs: The labelled inputs.
            structures: Each one's true structure.
            positives: Inputs that have a good structure, which is not given.
            negatives: Inputs that have no good structure. None are made by default.
            progress: Whether work that takes more than a few seconds shows progress on stderr.

        Returns:
            This learner, fitted.
        """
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
        """Find the inputs' structures.

        Args:
            inputs: The inputs, in the form that the structure takes.

        Returns:
            Each input's best structure, or None where it has none.
        """
        return [self.structure.best(x, self.weights) for x in as_list(inputs, "inputs", "inputs")]

    def decision_function(self, inputs: Iterable) -> np.ndarray:
        """Score inputs on the yes/no task.

        Args:
            inputs: The inputs, in the form that the structure takes.

        Returns:
            A score for each, where above 0 is yes. An input with no structure gets -inf.
        """
        batch = OwnBatch(self.structure, as_list(inputs, "inputs", "inputs"))
        return self._decisions(batch.decode(self._weights)[1], batch.lengths)
