"""A grouping, (x | g): a random intercept, and any slopes, for each level of a column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from taskgrove._core import Float, InputError, Int, listing, quoted, warn
from taskgrove.datasets._bases import bar_basis
from taskgrove.datasets._columns import codes_among, factorise
from taskgrove.datasets._terms.block import Shape
from taskgrove.datasets._terms.term import Numbers, Places, Term

LEVEL_INTERCEPT = "intercept"  # among the names of a grouping's columns


@dataclass(frozen=True)
class Grouping(Term):
    """Each level has a coefficient for each column of the grouping's bars.

    The coefficients of one bar have a covariance, and those of two bars are independent.
    """

    levels: tuple[str, ...] = ()
    bars: tuple[tuple[str, ...], ...] = ((LEVEL_INTERCEPT,),)  # the names of each one's columns
    is_nested: bool = field(default=False, compare=False)  # whether each level is of one task

    kind = "grouping"
    noun = "grouping"
    option = "groupings="
    part = "groupings"

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names of a level's coefficients."""
        return tuple(name for bar in self.bars for name in bar)

    def covariate(self, column: str) -> str:
        """Name the table's column that holds a slope's values. A feature may hold them too."""
        return f"{column} | {self.name}"

    def term_title(self, column: str) -> str:
        """Name what a column's coefficients are: the levels' own effects, or else their slopes."""
        return self.name if column == LEVEL_INTERCEPT else self.covariate(column)

    @property
    def covariates(self) -> tuple[str, ...]:
        """The table's columns that its slopes read."""
        return tuple(self.covariate(x) for x in self.column_names if x != LEVEL_INTERCEPT)

    @property
    def parts(self) -> tuple[str, ...]:
        is_correlated = any(len(bar) > 1 for bar in self.bars)
        return (self.part, "level_correlations") if is_correlated else (self.part,)

    def with_levels_of(self, frame: pd.DataFrame, task: Int[np.ndarray, " N"]) -> Self:
        """Give it the levels that these rows have, and see whether they are nested in the tasks."""
        codes, levels = factorise(frame[self.name])
        return self.with_levels(levels, codes, task)

    def with_levels(
        self, levels: tuple[str, ...], codes: Int[np.ndarray, " N"], task: Int[np.ndarray, " N"]
    ) -> Self:
        """Give it these levels, which rows of these tasks have at these places."""
        owners = np.empty(len(levels), int)
        owners[codes] = task
        return replace(self, levels=levels, is_nested=bool((owners[codes] == task).all()))

    def encode(self, frame: pd.DataFrame) -> Int[np.ndarray, " N"]:
        """Return each row's place among the levels, or -1 for a new one."""
        codes, unseen = codes_among(frame[self.name], self.levels)
        if unseen:
            warn(
                f"Levels of {quoted(self.name)} not seen in training: {listing(unseen)}. Their "
                "rows get no effect from it, and a wider interval."
            )
        return codes

    def columns(self, numbers: Numbers, rows: int) -> Float[np.ndarray, "N Q"]:
        """Return the columns of its bars, in the user's units."""
        ones = np.ones(rows)
        names = self.column_names
        return np.column_stack(
            [ones if x == LEVEL_INTERCEPT else numbers[self.covariate(x)] for x in names]
        )

    def basis_for(
        self, numbers: Numbers, weights: Float[np.ndarray, " N"]
    ) -> Float[np.ndarray, "Q Q"]:
        """Return T, for the model to see its columns as Z·T. No two bars are mixed."""
        ends = np.cumsum([len(bar) for bar in self.bars])[:-1]
        by_bar = np.split(self.columns(numbers, len(weights)), ends, 1)
        return block_diag(*(bar_basis(columns, weights) for columns in by_bar))

    def shape(self, places: Places) -> Shape:
        width = len(self.levels) * len(self.column_names)
        return Shape(
            self.part,
            width,
            bars=tuple(map(len, self.bars)),
            has_intercept=LEVEL_INTERCEPT in self.bars[0],
            is_nested=self.is_nested,
        )

    def to_json(self) -> dict[str, Any]:
        own = {"levels": self.levels, "bars": self.bars, "is_nested": self.is_nested}
        return super().to_json() | own

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        bars = tuple(map(tuple, stored["bars"]))
        return cls(stored["name"], tuple(stored["levels"]), bars, stored["is_nested"])


def check_groupings(
    task_column: str, task: np.ndarray, groupings: Sequence[Grouping], levels: np.ndarray
) -> None:
    """Refuse a grouping whose effects cannot be told from others. `task` and `levels` are codes."""
    for each in groupings:
        if len(each.levels) == 1:
            raise InputError(
                f"The grouping {quoted(each.name)} is {quoted(each.levels[0])} in every row, so it "
                "groups nothing. Leave it out of groupings."
            )
    codes = {task_column: task} | {
        each.name: levels[:, g]
        for g, each in enumerate(groupings)
        if LEVEL_INTERCEPT in each.column_names
    }
    for (name, first), (other, second) in combinations(codes.items(), 2):
        count = first.max() + 1
        if second.max() + 1 == count and len(np.unique(first * count + second)) == count:
            kind = "task column" if name == task_column else "grouping"
            raise InputError(
                f"The grouping {quoted(other)} splits the rows just as the {kind} {quoted(name)} "
                "does, so their effects cannot be told apart. Leave it out of groupings."
            )
