"""What a part of a formula comes to on a table: numbers, truths or labels, with their recipe."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove.datasets._columns import (
    AnyFrame,
    PlainSeries,
    describe,
    factorise,
    label,
    level_order,
)
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._grammar import TRUTHS, Arguments, Node, Refusal

_FEW_LEVELS = 12  # up to which text that is mostly numbers, as with "3+", is taken for levels
_ONE_ROW = pd.DataFrame(index=[0])
Recipes = dict[str, Step]
NUMBERS, TRUTH, LABELS = "numbers", "truth", "labels"
COLUMN = "column"  # which is one of those three, and is looked into only where that matters


class Value(NamedTuple):
    """A recipe, and what it gives. A truth's recipe gives 1 or 0."""

    step: Step
    kind: str = NUMBERS
    coding: str = "treatment"  # of labels: or "poly", "sum" or "helmert", as R's contrasts

    @property
    def is_constant(self) -> bool:
        return not any(self.step.columns())


def balanced(operator: str, parts: list[Step]) -> Step:
    """Join steps by an operator, so that a long sum is not a deep tree."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return Step(operator, (balanced(operator, parts[:half]), balanced(operator, parts[half:])))


def _kind_of_column(values: PlainSeries) -> str:
    """As in R, booleans are two levels, so that `flag / x` has a slope for each."""
    if types.infer_dtype(values.array) == "boolean":
        return TRUTH
    try:
        levels = describe(values).levels
    except InputError:
        levels = factorise(values)[1]
        if len(levels) > _FEW_LEVELS or not all(any(map(str.isalnum, x)) for x in levels):
            raise
        warn(
            f"Column {quoted(values.name)} is taken for levels, though it looks partly numeric: "
            f"{listing(levels, _FEW_LEVELS)}. Write C({values.name}) to confirm."
        )
    if levels is None:
        return NUMBERS
    return TRUTH if {level.casefold() for level in levels} <= {"true", "false"} else LABELS


class Evaluator(ABC):
    """Makes recipes from a formula's trees, with the constants of a table's rows.

    Where the rows stay on Dask, `frame` holds only some. Whatever depends on all of them is
    therefore asked of a method, which that subclass overrides.
    """

    def __init__(self, frame: AnyFrame) -> None:
        self.frame = frame
        self.kinds: dict[str, str] = {}  # of the columns that have been looked into

    @abstractmethod
    def value(self, node: Node) -> Value:
        """Make the recipe of anything that gives one value a row."""

    @abstractmethod
    def constants(self, node: Node) -> list[float | str]:
        """Work out an option that may hold several values, such as c(1, 2)."""

    def kind(self, value: Value) -> str:
        """Say whether it gives numbers, truths or labels."""
        if value.kind != COLUMN:
            return value.kind
        (name,) = value.step.words
        if name not in self.kinds:
            self.kinds[name] = _kind_of_column(PlainSeries.of(self.frame[name]))
        return self.kinds[name]

    def numbers(self, node: Node) -> Step:
        """Make the recipe of what must be numbers. A truth counts as 1 or 0."""
        value = self.value(node)
        if value.kind == LABELS:
            raise Refusal(node, "It gives labels, where numbers are needed. See as.numeric().")
        return value.step

    def labels(self, node: Node) -> Value:
        """Make the recipe of what is taken for labels, whatever it holds."""
        value = self.value(node)
        step = Step("truth", (value.step,)) if value.kind == TRUTH else value.step
        return Value(step, LABELS, value.coding)

    def amounts(self, step: Step, node: Node) -> np.ndarray:
        """Work out a recipe's numbers on the rows."""
        return step.finite(self.every_row(node, step), str(node))

    def moments(self, step: Step, node: Node) -> tuple[float, float, float]:
        """Return the count, the mean and the sd over n of those, which is 0 if they never vary."""
        x = self.amounts(step, node)
        return len(x), float(x.mean()), float(x.std()) if np.ptp(x) else 0.0

    def every_row(self, node: Node, *steps: Step) -> AnyFrame:
        """Return all the rows, with at least the columns that these recipes read."""
        return self.frame

    def within_levels(self, labels: Step, steps: Sequence[Step]) -> AnyFrame:
        """Return enough of the rows to show which recipes vary within the levels of a grouping."""
        return self.frame

    def counts(self, step: Step, node: Node) -> np.ndarray | None:
        """Return how many rows each of `categories` stands for, or None for one each."""
        return None

    def categories(self, step: Step, node: Node) -> PlainSeries:
        """Work out a recipe's labels on the rows."""
        return step.made(self.frame, str(node)).as_levels()

    def levels(self, step: Step, node: Node) -> tuple[str, ...]:
        """List the labels that a recipe gives on the rows, from the reference level on."""
        return level_order(self.categories(step, node))

    def constant(self, node: Node) -> float | str:
        """Work out what is the same in every row."""
        value = self.value(node)
        if not value.is_constant:
            raise Refusal(node, "A fixed value is needed here. A level stands in quotes.")
        if value.step.gives_labels:
            return str(value.step.values(_ONE_ROW, str(node)).iloc[0])
        return float(value.step.finite(_ONE_ROW, str(node))[0])

    def constant_numbers(self, node: Node) -> np.ndarray:
        found = self.constants(node)
        if not found or any(isinstance(each, str) for each in found):
            raise Refusal(node, "Numbers are needed here.")
        return np.array(found)

    def constant_labels(self, node: Node) -> list[str]:
        """Work out some levels. TRUE and FALSE are spelled as a column of booleans spells them."""
        if node.kind == "word" and node.value in TRUTHS:
            return [str(TRUTHS[node.value])]
        is_list = node.kind == "list" or (node.kind, node.value) == ("call", "c")
        if is_list and any(part.kind == "word" for part in node.parts):
            return [text for part in node.parts for text in self.constant_labels(part)]
        return list(map(label, self.constants(node)))

    def number(self, node: Node) -> float:
        found = self.constant_numbers(node)
        if len(found) > 1:
            raise Refusal(node, "One number is needed here.")
        return float(found[0])

    def whole(self, arguments: Arguments, name: str, default: int, least: int, most: int) -> int:
        """Read an option that is a whole number."""
        found = self.number(arguments[name]) if name in arguments else default
        if not (least <= found <= most and found == int(found)):
            raise Refusal(arguments.call, f"{name} is a whole number from {least} to {most:,}.")
        return int(found)
