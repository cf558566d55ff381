"""A grouping, (1 | g): a random intercept for each level of a column besides the task's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import InputError, Int, listing, quoted, warn
from taskgrove.datasets._columns import factorise, positions
from taskgrove.datasets._terms.block import Shape
from taskgrove.datasets._terms.term import Places, Term


@dataclass(frozen=True)
class Grouping(Term):
    """Its columns are the levels' indicators, and σⱼ² is its variance component."""

    levels: tuple[str, ...] = ()

    kind = "grouping"
    noun = "grouping"
    option = "groupings="
    part = "groupings"

    def with_levels_of(self, frame: pd.DataFrame) -> Self:
        return replace(self, levels=factorise(frame[self.name])[1])

    def encode(self, frame: pd.DataFrame) -> Int[np.ndarray, " N"]:
        """Return each row's place among the levels, or -1 for a new one."""
        codes, labels = factorise(frame[self.name])
        known = positions(labels, self.levels)
        unseen = [text for text, place in zip(labels, known, strict=True) if place < 0]
        if unseen:
            warn(
                f"Levels of {quoted(self.name)} not seen in training: {listing(unseen)}. Their "
                "rows get no effect from it, and a wider interval."
            )
        return known[codes]

    def shape(self, places: Places) -> Shape:
        return Shape(self.part, len(self.levels), has_levels=True)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"levels": self.levels}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["name"], tuple(stored["levels"]))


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
    codes = {task_column: task} | {each.name: levels[:, g] for g, each in enumerate(groupings)}
    for (name, first), (other, second) in combinations(codes.items(), 2):
        count = first.max() + 1
        if second.max() + 1 == count and len(np.unique(first * count + second)) == count:
            kind = "task column" if name == task_column else "grouping"
            raise InputError(
                f"The grouping {quoted(other)} splits the rows just as the {kind} {quoted(name)} "
                "does, so their effects cannot be told apart. Leave it out of groupings."
            )
