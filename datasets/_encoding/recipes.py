"""A formula's derived columns, as data: each is a tree of a few allowed operations.

Nothing here runs text as code, whether that was typed or read from a file.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted
from taskgrove.datasets._columns import Column, factorise, rows_named

FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
}
OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": np.power,
}


class Step(NamedTuple):
    """One of `FUNCTIONS` or `OPERATORS` of its parts, or else one of these:

    - "column": the column `words[0]`, as it is.
    - "number": `numbers[0]`.
    - "level": whether its part is the level `words[-1]`. The other words are all the levels, and
      `numbers` their shares.
    - "labels": its parts' labels, joined.
    - "poly": the last of its part's orthogonal polynomials. `numbers` are their recurrence's pairs
      of a centre and a norm.
    """

    kind: str
    parts: tuple["Step", ...] = ()
    numbers: tuple[float, ...] = ()
    words: tuple[str, ...] = ()

    @classmethod
    def column(cls, name: str) -> "Step":
        return cls("column", words=(name,))

    @classmethod
    def number(cls, value: float) -> "Step":
        return cls("number", numbers=(float(value),))

    def columns(self) -> Iterator[str]:
        """Those that it reads."""
        if self.kind == "column":
            yield self.words[0]
        for part in self.parts:
            yield from part.columns()

    def factors(self) -> Iterator["Step"]:
        """The steps that it multiplies, or itself if it is no product."""
        if self.kind == "*":
            for part in self.parts:
                yield from part.factors()
        else:
            yield self

    def values(self, frame: pd.DataFrame, name: str) -> pd.Series:
        """Of rows with no gaps. `name` is for messages."""
        if self.kind == "column":
            return frame[self.words[0]].rename(name)
        if self.kind == "labels":
            return _joined([part.values(frame, name) for part in self.parts]).rename(name)
        with np.errstate(all="ignore"):
            found = pd.Series(self.amounts(frame), frame.index, name=name)
        bad = ~np.isfinite(found.to_numpy())
        if bad.any():
            inputs = list(dict.fromkeys(self.columns()))
            first = " and ".join(f"{quoted(x)} is {frame[x][bad].iloc[0]}" for x in inputs)
            raise InputError(
                f"{quoted(name)} is not a finite number in {rows_named(found, bad)}. In the first, "
                f"{first}. Leave those rows out, or use another transform."
            )
        return found

    def amounts(self, frame: pd.DataFrame) -> np.ndarray:
        if self.kind == "column":
            return Column(self.words[0]).encode(frame[self.words[0]])[:, 0]
        if self.kind == "number":
            return np.full(len(frame), self.numbers[0])
        if self.kind == "level":
            (name,) = self.parts[0].columns()
            *levels, wanted = self.words
            column = Column(name, tuple(levels), self.numbers)
            return column.indicator(frame[name], levels.index(wanted))
        parts = [part.amounts(frame) for part in self.parts]
        if self.kind == "poly":
            return polynomials(parts[0], self.numbers)[-1]
        return (FUNCTIONS | OPERATORS)[self.kind](*parts)


KINDS = frozenset({"column", "number", "level", "labels", "poly", *FUNCTIONS, *OPERATORS})


def polynomials(x: np.ndarray, recurrence: tuple[float, ...]) -> list[np.ndarray]:
    """From degree 0 up, each of a mean square of 1 over the rows that gave the recurrence."""
    found = [np.zeros_like(x), np.ones_like(x)]
    last_norm = 0.0
    for centre, norm in zip(recurrence[::2], recurrence[1::2], strict=True):
        found.append(((x - centre) * found[-1] - last_norm * found[-2]) / norm)
        last_norm = norm
    return found[1:]


def _joined(parts: list[pd.Series]) -> pd.Series:
    """As `a:b`. A label's own colon is escaped, so that two different pairs never meet."""
    texts = []
    for codes, labels in map(factorise, parts):
        escaped = [text.replace("\\", "\\\\").replace(":", "\\:") for text in labels]
        texts.append(np.array(escaped, object)[codes])
    return pd.Series(list(map(":".join, zip(*texts, strict=True))), parts[0].index, object)


@dataclass(frozen=True)
class Formula:
    """What a fit keeps of one. Its text is only ever shown."""

    text: str
    recipes: tuple[tuple[str, Step], ...]  # of each feature and grouping, by its name
    labels: tuple[str, ...]  # the columns that it reads as labels, however they look
    extras: tuple[tuple[str, Step], ...] = ()  # the recipes of its offset and the like, by name

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(name for _, step in self.recipes for name in step.columns()))

    def applied(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {name: step.values(frame, name).array for name, step in self.recipes}, frame.index
        )
