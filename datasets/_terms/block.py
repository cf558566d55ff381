"""The shared block β: the coefficients of every term, which all tasks have in common.

Its prior is block diagonal. A term has one sd, and a grouping a covariance for each of its bars:

    β = (β₁, …, βₜ),    βⱼ ~ Normal(0, σⱼ² I),    or for each level, Normal(0, diag(σ) C diag(σ)).

Inference knows no kind of term, but only the three ways in which columns can be held. In β's
order they are: among the columns of X, as a dense basis, and as each row's level. The coefficients
of the last two are called γ, since they are not among a task's weights. Levels that are nested in
the tasks come last of all, the finest first, which is the order in which EM eliminates them.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.datasets._terms.intercept import INTERCEPT
from taskgrove.datasets._terms.task_bars import TaskBars


class Shape(NamedTuple):
    """All that inference needs of one term. It has no name, so like tables share compiled code."""

    part: str  # of the model, whose field has the prior on the term's sd
    width: int  # its number of coefficients
    places: tuple[int, ...] = ()  # of its columns, if they are among those of X
    beyond: tuple[int, ...] = ()  # its columns that only hold the doubt beyond the training rows
    # If it has levels, how many of a level's coefficients each bar has. Only those are correlated.
    bars: tuple[int, ...] = ()
    has_intercept: bool = True  # whether the first of those is an intercept
    is_nested: bool = False  # whether all the rows of each level are of one task
    is_by_task: bool = False  # whether its levels are the tasks, with one sd for all their columns

    @property
    def size(self) -> int:
        """The number of a level's coefficients."""
        return sum(self.bars)

    @property
    def sds(self) -> int:
        """The number of its sds: one, or one for each coefficient of a level."""
        return 1 if self.is_by_task or not self.bars else self.size


@dataclass(frozen=True)
class Stack:
    """Whose each column is, where several predictors' stand side by side. The mean's is 0."""

    parts: tuple[str, ...]  # the kind of each predictor but the first
    of_weights: tuple[int, ...]  # the predictor of each column of X
    of_basis: tuple[int, ...]  # of each dense column of the terms
    of_levels: tuple[int, ...]  # of each coefficient that a row's levels have
    of_shapes: tuple[int, ...]  # of each term

    @property
    def count(self) -> int:
        """The number R of a row's predictors."""
        return 1 + len(self.parts)

    def members(self, owners: tuple[int, ...]) -> Float[np.ndarray, "C R"]:
        """Return the matrix that adds up some columns by their predictor."""
        return np.eye(self.count)[list(owners)]


@dataclass(frozen=True)
class Layout:
    """The terms' shapes, in β's order. It is false where there are none."""

    shapes: tuple[Shape, ...] = ()
    task_bars: TaskBars | None = None  # unless they are one bar that has all its fixed effects
    stack: Stack | None = None  # where the columns are those of several predictors

    def __bool__(self) -> bool:
        return bool(self.shapes)

    @cached_property
    def shared(self) -> tuple[int, ...]:
        """The places among a task's weights of those that are in β."""
        return tuple(place for shape in self.shapes for place in shape.places)

    @cached_property
    def level_shapes(self) -> tuple[Shape, ...]:
        """The shapes of the terms that have levels."""
        return tuple(shape for shape in self.shapes if shape.bars)

    @cached_property
    def groupings(self) -> tuple[int, ...]:
        """The number of levels of each of those."""
        return tuple(shape.width // shape.size for shape in self.level_shapes)

    @cached_property
    def level_sizes(self) -> tuple[int, ...]:
        """The number of coefficients that a level has, in each of those."""
        return tuple(shape.size for shape in self.level_shapes)

    @cached_property
    def nested_count(self) -> int:
        """The number of coefficients that belong to nested levels."""
        return sum(shape.width for shape in self.shapes if shape.is_nested)

    @cached_property
    def width(self) -> int:
        """The length of β."""
        return sum(shape.width for shape in self.shapes)

    @property
    def dense_width(self) -> int:
        """The length of β without the nested levels. That part's precision is dense."""
        return self.width - self.nested_count

    @property
    def term_count(self) -> int:
        """The length of γ."""
        return self.width - len(self.shared)

    @property
    def has_terms(self) -> bool:
        """Whether γ has any entries."""
        return self.term_count > 0

    @property
    def basis_width(self) -> int:
        """The number of dense columns, whose coefficients come first in γ."""
        return self.term_count - sum(shape.width for shape in self.level_shapes)

    @property
    def beyond(self) -> list[int]:
        """The places in γ that only hold the doubt beyond the training rows."""
        placed = zip(self.shapes, self.spans(), strict=True)
        return [span.start + column for shape, span in placed for column in shape.beyond]

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of sds that each part of the model draws."""
        return Counter(shape.part for shape in self.shapes for _ in range(shape.sds))

    def owners(self) -> Int[np.ndarray, " P"]:
        """Return the place of each coefficient's sd, where the sds are listed as in `counts`."""
        found = np.empty(self.width, int)
        first = 0
        for part in self.counts:
            for shape, span in zip(self.shapes, self._spans_in_block, strict=True):
                if shape.part == part:
                    found[span] = first + np.arange(shape.width) % shape.sds
                    first += shape.sds
        return found

    def constant(self, size: int) -> Float[np.ndarray, " D"]:
        """Return the fixed effects that add 1 to every row's predictor, or zeros if none do."""
        bars = self.task_bars
        return np.eye(1, size, INTERCEPT)[0] if bars is None else np.array(bars.constant)

    def for_tasks(self, count: int) -> "Layout":
        """Give the terms whose levels are the tasks so many levels."""
        shapes = [x._replace(width=count * x.size) if x.is_by_task else x for x in self.shapes]
        return replace(self, shapes=tuple(shapes))

    @property
    def task_curves(self) -> int:
        """The number of those terms, which are the last that have levels."""
        return sum(shape.is_by_task for shape in self.shapes)

    def shared_places(self) -> Int[np.ndarray, " S"]:
        return np.array(self.shared, int)

    def varying_places(self, size: int) -> Int[np.ndarray, " D"]:
        """Return the places, among `size` weights, of those that vary by task."""
        shared = set(self.shared)
        return np.array([place for place in range(size) if place not in shared], int)

    @cached_property
    def _spans_in_block(self) -> list[slice]:
        def lateness(number: int) -> tuple[bool, int]:
            shape = self.shapes[number]
            return shape.is_nested, -shape.width // shape.size if shape.is_nested else 0

        spans = {}
        start = 0
        for number in sorted(range(len(self.shapes)), key=lateness):
            spans[number] = slice(start, start := start + self.shapes[number].width)
        return [spans[number] for number in range(len(spans))]

    def spans(self) -> list[slice]:
        """Return each term's part of γ, which is empty for shared weights."""
        shared = len(self.shared)
        return [
            slice(max(x.start - shared, 0), max(x.stop - shared, 0)) for x in self._spans_in_block
        ]

    def grouping_spans(self) -> list[slice]:
        """Return the `spans` of the terms that have levels. Each holds one level after another."""
        placed = zip(self.shapes, self.spans(), strict=True)
        return [span for shape, span in placed if shape.bars]

    def level_places(self) -> list[Int[np.ndarray, "L Q"]]:
        """Return for each grouping the places in γ of its levels' coefficients."""
        sized = zip(self.grouping_spans(), self.level_sizes, strict=True)
        return [np.arange(span.start, span.stop).reshape(-1, size) for span, size in sized]

    @cached_property
    def bars(self) -> list[Int[np.ndarray, "L Q"]]:
        """The places in β of the levels' coefficients, for each bar of each grouping."""
        found = []
        for shape, places in zip(self.level_shapes, self.level_places(), strict=True):
            found += np.split(len(self.shared) + places, np.cumsum(shape.bars)[:-1], 1)
        return found

    @property
    def correlated_bars(self) -> list[Int[np.ndarray, "L Q"]]:
        """Those of the `bars` that give a level several coefficients."""
        return [places for places in self.bars if places.shape[1] > 1]

    @property
    def finest_nested(self) -> Int[np.ndarray, "L Q"]:
        """The places in β of the nested grouping that has the most levels, or else none."""
        in_block = (len(self.shared) + places for places in self.level_places())
        return next((x for x in in_block if x[0, 0] == self.dense_width), np.zeros((0, 1), int))

    def term_places(self, levels: Int[np.ndarray, "N G"]) -> Int[np.ndarray, "N Q"]:
        """Turn rows' levels into the places in γ of their coefficients, or -1 for a new level's."""
        found = [np.zeros((len(levels), 0), int)]
        for codes, span, size in zip(
            levels.T, self.grouping_spans(), self.level_sizes, strict=True
        ):
            places = span.start + size * codes[:, None] + np.arange(size)
            found.append(np.where(codes[:, None] < 0, -1, places))
        return np.hstack(found)


NO_BLOCK = Layout()


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows' columns Z for γ. It is a model's argument `block`."""

    layout: Layout
    basis: Float[np.ndarray, "N W"]
    levels: Int[np.ndarray, "N Q"]  # the places in γ of its levels' coefficients
    level_columns: Float[np.ndarray, "N Q"]  # which multiply those

    def times(self, terms: Float[np.ndarray, " T"]) -> Float[np.ndarray, " N *R"]:
        """Return Z γ, which is what the terms add to each row's predictor, or predictors."""
        of_levels = self.level_columns * terms[self.levels]
        of_basis = terms[: self.basis.shape[1]]
        if (stack := self.layout.stack) is None:
            return self.basis @ of_basis + of_levels.sum(1)
        by_predictor = of_basis[:, None] * stack.members(stack.of_basis)
        return self.basis @ by_predictor + of_levels @ stack.members(stack.of_levels)
