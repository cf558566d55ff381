"""A formula's derived columns, as data: each is a tree of a few allowed operations.

Nothing here runs text as code, whether that was typed or read from a file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove.datasets._columns import (
    AnyFrame,
    Column,
    PlainFrame,
    PlainSeries,
    factorise,
    in_pandas,
    positions,
    rows_named,
)
from taskgrove.datasets._encoding.operations import OPERATIONS, SUMMARIES, polynomials, spline
from taskgrove.datasets._series import days_of


class Step(NamedTuple):
    """One of `OPERATIONS` of its parts, or else one of the kinds below.

    A "column" is the column `words[0]`, as it is. These give numbers:

    - "number": `numbers[0]`.
    - "days": its part's dates, in days since 1970.
    - "level": whether its part is the level `words[-1]`. The other words are all the levels, and
      `numbers` their shares.
    - "score": the number of its part's level. `words` are the levels, and `numbers` are theirs and
      then that of a new level.
    - "among": whether its part's label is among `words`.
    - "unseen": 0 where its part is `numbers[0]`, the code of an event, and `numbers[1]` where it is
      one less.
    - "same": whether its two parts have the same label.
    - "ave": the summary `words[0]` of its first part, in the group that its second names. The other
      words are the training rows' groups, and `numbers` their summaries.
    - "poly": the last of its part's orthogonal polynomials. `numbers` are their recurrence's pairs
      of a centre and a norm.
    - "bs", "ns": a spline of its part, as `spline` reads `numbers`.

    And these give labels:

    - "label": `words[0]`, in every row.
    - "labels": its parts' labels, joined.
    - "truth": False or True, for its part's 0 or 1.
    - "relabel": the first half of `words` become the second, whose order is that of the levels.
    - "cut": `words[j]` where its part is above `numbers[j]`, and at most `numbers[j + 1]`.
    - "choice": its second part's label where its first is not 0, and otherwise its third's.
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

    @classmethod
    def label(cls, text: str) -> "Step":
        return cls("label", words=(text,))

    def walk(self) -> Iterator["Step"]:
        """Yield this step, and all that it is made of."""
        yield self
        for part in self.parts:
            yield from part.walk()

    def columns(self) -> Iterator[str]:
        """Yield the columns that it reads."""
        return (step.words[0] for step in self.walk() if step.kind == "column")

    def factors(self) -> Iterator["Step"]:
        """The steps that it multiplies, or itself if it is no product."""
        if self.kind == "*":
            for part in self.parts:
                yield from part.factors()
        else:
            yield self

    @property
    def gives_labels(self) -> bool:
        """Whether it does so whatever the columns hold."""
        return self.kind in _LABELS

    def values(self, frame: AnyFrame, name: str) -> pd.Series:
        """Make the column as a series of pandas."""
        return self.made(frame, name).to_pandas()

    def made(self, frame: AnyFrame, name: str) -> PlainSeries:
        """Make the column, for rows with no gaps. `name` is for messages."""
        if self.kind == "column":
            return PlainSeries.of(frame[self.words[0]]).rename(name)
        if not self.gives_labels:
            return PlainSeries(self.finite(frame, name), frame.index, name)
        made = frame.made if isinstance(frame, PlainFrame) else {}
        if self not in made:
            made[self] = PlainSeries(_LABELS[self.kind](self, frame, name), frame.index, name)
        return made[self].rename(name)

    def finite(self, frame: AnyFrame, name: str) -> np.ndarray:
        """Work out its numbers, and refuse any that is not finite."""
        with np.errstate(all="ignore"):
            found = self.amounts(frame)
        advice = "Leave those rows out, or use another transform."
        _refuse_rows(self, frame, ~np.isfinite(found), name, "is not a finite number", advice)
        return found

    def amounts(self, frame: AnyFrame) -> np.ndarray:
        """Work out its numbers, which may be NaN or infinite."""
        if self.kind in _NUMBERS:
            return _NUMBERS[self.kind](self, frame)
        return OPERATIONS[self.kind](*(part.amounts(frame) for part in self.parts))


def _refuse_rows(
    step: Step, frame: AnyFrame, bad: np.ndarray, name: str, fault: str, advice: str
) -> None:
    if not bad.any():
        return
    inputs = list(dict.fromkeys(step.columns()))
    if not inputs:
        raise InputError(f"{quoted(name)} {fault}.")
    first = " and ".join(f"{quoted(x)} is {in_pandas(frame[x])[bad].iloc[0]}" for x in inputs)
    rows = rows_named(frame[inputs[0]], bad)
    raise InputError(f"{quoted(name)} {fault} in {rows}. In the first, {first}. {advice}")


def _labels_of(step: Step, frame: AnyFrame) -> PlainSeries:
    """Make a part's labels, under the names of the columns that it reads."""
    return step.made(frame, ":".join(dict.fromkeys(step.columns())))


def _texts(values: PlainSeries) -> np.ndarray:
    codes, labels = factorise(values)
    return np.array(labels, object)[codes]


def _level(step: Step, frame: AnyFrame) -> np.ndarray:
    values = _labels_of(step.parts[0], frame)
    *levels, wanted = step.words
    column = Column(str(values.name), tuple(levels), step.numbers)
    return column.indicator(values, levels.index(wanted))


def _score(step: Step, frame: AnyFrame) -> np.ndarray:
    values = _labels_of(step.parts[0], frame)
    return np.array(step.numbers)[Column(str(values.name), step.words).places(values)]


def _among(step: Step, frame: AnyFrame) -> np.ndarray:
    codes, labels = factorise(_labels_of(step.parts[0], frame))
    return (positions(labels, step.words) >= 0)[codes].astype(float)


def _unseen(step: Step, frame: AnyFrame) -> np.ndarray:
    event, side = step.numbers
    lack = event - step.parts[0].amounts(frame)
    advice = "For one of several outcomes, write its code, as in Surv(time, status == 2)."
    fault = "needs an event of 0 or 1, FALSE or TRUE, or 1 or 2, but has another"
    _refuse_rows(step, frame, (lack != 0) & (lack != 1), "Surv()", fault, advice)
    return side * lack + 0.0


def _same(step: Step, frame: AnyFrame) -> np.ndarray:
    first, second = (_texts(_labels_of(part, frame)) for part in step.parts)
    return (first == second).astype(float)


def summaries(x: np.ndarray, codes: np.ndarray, summary: str) -> np.ndarray:
    """Sum up each group's numbers. A group with a NaN gets NaN."""
    found = pd.Series(x).groupby(codes).agg(SUMMARIES[summary]).to_numpy(float)
    return np.where(np.bincount(codes, np.isnan(x)) > 0, np.nan, found)


def _ave(step: Step, frame: AnyFrame) -> np.ndarray:
    """A known group keeps its training rows' summary, so that a row's prediction does not depend on
    which other rows come with it. A new group has only its rows here."""
    summary, *known = step.words
    groups = _labels_of(step.parts[1], frame)
    codes, labels = factorise(groups)
    places = positions(labels, known)
    found = np.array(step.numbers)[places]
    is_new = places < 0
    if is_new.any():
        warn(
            f"In ave(), levels of {quoted(groups.name)} were not seen in training: "
            f"{listing(np.array(labels, object)[is_new])}. Each gets the {summary} of its own rows "
            "among these."
        )
        found[is_new] = summaries(step.parts[0].amounts(frame), codes, summary)[is_new]
    return found[codes]


def _joined(step: Step, frame: AnyFrame, name: str) -> np.ndarray:
    """As `a:b`. A label's own colon is escaped, so that two different pairs never meet."""
    texts: list[str] = []
    cells = np.zeros(0, int)  # each row's place among the texts
    for number, part in enumerate(step.parts):
        codes, labels = factorise(part.made(frame, name))
        own = [text.replace("\\", "\\\\").replace(":", "\\:") for text in labels]
        if number:
            cells, pairs = pd.factorize(cells * len(own) + codes % len(own))
            texts = [f"{texts[pair // len(own)]}:{own[pair % len(own)]}" for pair in pairs.tolist()]
        else:
            cells, texts = codes, own
    return np.array(texts, object)[cells]


def _relabelled(step: Step, frame: AnyFrame, name: str) -> pd.Categorical:
    half = len(step.words) // 2
    old, new = step.words[:half], step.words[half:]
    codes, labels = factorise(step.parts[0].made(frame, name))
    texts = []
    for text, place in zip(labels, positions(labels, old), strict=True):
        # A label that is new must not pass for one that another was changed to.
        unseen = f"{text} (new)" if place < 0 and text in new else text
        texts.append(unseen if place < 0 else new[place])
    levels = list(dict.fromkeys([*new, *texts]))
    return pd.Categorical.from_codes(positions(texts, levels)[codes], levels, ordered=True)


def _cut(step: Step, frame: AnyFrame, name: str) -> pd.Categorical:
    bins = np.searchsorted(step.numbers, step.parts[0].finite(frame, name)) - 1
    outside = (bins < 0) | (bins >= len(step.words))
    advice = "Widen the breaks, perhaps to -Inf and Inf, or set include.lowest = TRUE."
    _refuse_rows(step, frame, outside, name, "has no interval for the value", advice)
    levels = list(dict.fromkeys(step.words))
    return pd.Categorical.from_codes(positions(step.words, levels)[bins], levels, ordered=True)


def _choice(step: Step, frame: AnyFrame, name: str) -> np.ndarray:
    test, yes, no = step.parts
    sides = (_texts(side.made(frame, name)) for side in (yes, no))
    return np.where(test.finite(frame, name), *sides)


_NUMBERS: dict[str, Callable[[Step, AnyFrame], np.ndarray]] = {
    "column": lambda step, frame: Column(step.words[0]).encode(frame[step.words[0]])[:, 0],
    "number": lambda step, frame: np.full(len(frame), step.numbers[0]),
    "days": lambda step, frame: days_of(_labels_of(step.parts[0], frame).to_pandas()),
    "level": _level,
    "score": _score,
    "among": _among,
    "same": _same,
    "unseen": _unseen,
    "ave": _ave,
    "poly": lambda step, frame: polynomials(step.parts[0].amounts(frame), step.numbers)[-1],
    "bs": lambda step, frame: spline(step.parts[0].amounts(frame), step.numbers, is_natural=False),
    "ns": lambda step, frame: spline(step.parts[0].amounts(frame), step.numbers, is_natural=True),
}
_LABELS: dict[str, Callable[[Step, AnyFrame, str], Any]] = {
    "label": lambda step, frame, _: np.full(len(frame), step.words[0], object),
    "labels": _joined,
    "truth": lambda step, frame, name: step.parts[0].finite(frame, name) != 0,
    "relabel": _relabelled,
    "cut": _cut,
    "choice": _choice,
}
KINDS = frozenset({*_NUMBERS, *_LABELS, *OPERATIONS})
ONE_TASK = Step.label("all")  # the task's recipe, where a formula has no bar


@dataclass(frozen=True)
class Formula:
    """What a fit keeps of one. Its text is only ever shown."""

    text: str
    recipes: tuple[tuple[str, Step], ...]  # of each feature and grouping, by its name
    labels: tuple[str, ...]  # the columns that it reads as labels, however they look
    extras: tuple[tuple[str, Step], ...] = ()  # the recipes of its offset and the like, by name
    task: Step | None = None  # the recipe of the task's labels, unless they are a column
    response: Step | None = None  # the recipe of the target, unless that is a column
    # Each fixed term's name, and those of its features. None in a fit from before they were kept.
    terms: tuple[tuple[str, tuple[str, ...]], ...] | None = None

    @property
    def inputs(self) -> list[str]:
        """The columns that its features and groupings are made from."""
        return list(dict.fromkeys(name for _, step in self.recipes for name in step.columns()))

    def applied(self, frame: AnyFrame) -> PlainFrame:
        """Make its features and groupings."""
        return PlainFrame(
            {name: step.made(frame, name) for name, step in self.recipes}, frame.index
        )
