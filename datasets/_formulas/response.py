"""A formula's target: a column, or numbers, truths or labels that are made from columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove.datasets._columns import PlainFrame, PlainSeries
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._families import RATINGS, family_named
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._formulas.values import LABELS, TRUTH
from taskgrove.datasets._grammar import Node, ParsedFormula, Refusal
from taskgrove.datasets._joint import CLASSES


class Response(NamedTuple):
    """How the target is made."""

    node: Node
    step: Step | None  # None for a column as it is
    likelihood: str | None  # that the user named, or that ordered() asks for
    levels: pd.CategoricalDtype | None = None  # where it is a factor

    def values(self, frame: PlainFrame, labelled: np.ndarray) -> PlainSeries:
        """Make the target of each usable row, with a gap where it is unlabelled."""
        if self.step is None:
            return frame[self.node.value]
        made = self.step.made(frame.take(labelled), str(self.node))
        if self.levels is None and len(made) == len(frame):
            return made
        values = made.to_pandas()
        values = values if self.levels is None else values.astype(object).astype(self.levels)
        values = values.set_axis(np.flatnonzero(labelled)).reindex(pd.RangeIndex(len(frame)))
        return PlainSeries.of(values.set_axis(frame.index))


def _likelihood_of_levels(
    node: Node, count: int, is_ordered: bool, options: dict[str, Any]
) -> str | None:
    """Take more than two levels for ratings or for classes, though they may look like numbers."""
    likelihood = options.get("likelihood")
    if count <= 2 or (likelihood is None and options.get("order") is not None):
        return likelihood
    if likelihood is None:
        return "ordinal" if is_ordered else "categorical"
    if family_named(likelihood).target_kind not in (RATINGS, CLASSES):
        raise Refusal(
            node,
            f"It has {count:,} classes, which the likelihood {likelihood!r} does not take. Name "
            "the likelihood 'categorical', or for ratings 'ordinal'.",
        )
    return likelihood


def response_of(
    terms: ParsedFormula, of_labelled: Callable[[], Transforms], options: dict[str, Any]
) -> Response:
    """Make the target's recipe, whose constants are those of the labelled rows."""
    node = terms.response
    likelihood = options.get("likelihood")
    if node.kind == "name":
        return Response(node, None, likelihood)
    transforms = of_labelled()
    value = transforms.value(node)
    step = value.step
    if value.kind == TRUTH and terms.trials is None:
        step = Step("truth", (step,))
    if value.kind != LABELS:
        return Response(node, step, likelihood)
    values = transforms.categories(step, node).to_pandas()
    likelihood = _likelihood_of_levels(node, values.nunique(), value.coding == "poly", options)
    return Response(node, step, likelihood, values.dtype)
