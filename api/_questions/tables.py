"""Marginal means, their differences and their slopes, as labelled frames."""

import math
from collections.abc import Callable
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove._estimates import checked_probability, shown_freedom
from taskgrove._questions.averages import Averager
from taskgrove._questions.cells import (
    Cells,
    cells_of,
    check_lines,
    columns_in,
    settings_of,
    typical_rows,
)
from taskgrove._questions.inputs import predictor_steps
from taskgrove._questions.inquiry import Inquiry, WeightedRows
from taskgrove._questions.of_parts import averager_for
from taskgrove._questions.scales import Scale, scale_named
from taskgrove._questions.tukey import adjusted_p, critical_t
from taskgrove.datasets._columns import label
from taskgrove.inference._base import Estimate

OVER = ("rows", "grid")
MOST_AVERAGED = 50_000  # rows, in an answer that nobody asked for
MOST_LEVELS = 30  # of one column in such an answer, which are its commonest
_UNBOUNDED = (-np.inf, np.inf)


class Question(NamedTuple):
    """The options that means, differences and slopes share, as a user gave them.

    The package itself may also give some `WeightedRows` to average over, and a `Scale`.
    """

    by: Any = None
    at: Any = None
    over: Any = "rows"
    scale: Any = "response"
    prob: Any = 0.9


class Answer(NamedTuple):
    """A table, with what a picture of it needs."""

    table: pd.DataFrame
    scale: Scale
    prob: float


@np.errstate(all="ignore")
def _interval(found: Estimate, half: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    """Make the interval symmetric in the log or the logit of a bounded mean, to keep it inside."""
    low, high = bounds
    sides = np.array([[-1.0], [1.0]])
    if low == -np.inf:
        return found.mean + sides * half
    above = np.maximum(found.mean - low, 1e-300)
    if high == np.inf:
        return low + above * np.exp(sides * half / above)
    share = np.minimum(above / (high - low), 1 - 1e-16)
    reach = half / (high - low) / (share * (1 - share))
    return low + (high - low) * expit(logit(share) + sides * reach)


def table_of(
    found: Estimate, prob: float, bounds: tuple[float, float] = _UNBOUNDED, count: int = 2
) -> pd.DataFrame:
    """Tabulate estimates. Where they are the pairs among `count` means, adjust for that."""
    lower, upper = _interval(found, critical_t(prob, found.df, count) * found.sd, bounds)
    with np.errstate(all="ignore"):
        p = adjusted_p(found.mean / found.sd, found.df, count)
    columns = {"mean": found.mean, "sd": found.sd, "lower": lower, "upper": upper}
    return pd.DataFrame(columns | {"df": shown_freedom(found.df), "p": p})


def _unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


class _Asked(NamedTuple):
    """A question that has been checked."""

    inquiry: Inquiry
    cells: Cells
    scale: Scale
    prob: float
    targets: tuple[str, ...]  # where there are several, each of which gets its own answer

    @classmethod
    def of(cls, inquiry: Inquiry, own: list[str], question: Question) -> "_Asked":
        prob = checked_probability(question.prob)
        over, scale = question.over, question.scale
        if not (over in OVER if isinstance(over, str) else isinstance(over, WeightedRows)):
            raise InputError(f"over is 'rows' or 'grid', not {brief(over)}.")
        scale = scale if isinstance(scale, Scale) else scale_named(inquiry, scale)
        by = columns_in(inquiry, question.by)
        cells = cells_of(inquiry, by + own, settings_of(inquiry, question.at), question.over)
        for note in inquiry.on_sampling if isinstance(over, str) and over == "rows" else ():
            warn(note)
        return cls(inquiry, cells, scale, prob, inquiry.record.schema.target.outcomes)

    def _index(self, levels: dict[str, list[Any]]) -> pd.Index:
        """Put any several targets outermost, and any ratings innermost."""
        name = self.inquiry.record.schema.target.name
        if self.targets:
            levels = {_unused("target", levels): list(self.targets)} | levels
        if self.scale.ratings is not None:
            levels = levels | {_unused(name, levels): list(self.scale.ratings)}
        if len(levels) > 1:
            # With its levels in their own order, pandas knows it to be sorted.
            codes = np.indices([len(each) for each in levels.values()]).reshape(len(levels), -1)
            return pd.MultiIndex(list(levels.values()), codes, names=list(levels))
        ((name, values),) = levels.items()
        return pd.Index(values, name=name)

    def answer(
        self,
        levels: dict[str, list[Any]],
        jets_of: Callable[[Averager], np.ndarray],
        bounds: tuple[float, float] = _UNBOUNDED,
        count: int = 2,
    ) -> Answer:
        """Tabulate the jets, for the population or else for each of several targets."""
        schema = self.inquiry.record.schema
        parts = []
        places: list[int | None] = [schema.tasks.index(name) for name in self.targets]
        for target in places or [None]:
            averager = averager_for(self.inquiry, self.scale, target)
            jets = jets_of(averager)
            parts.append(averager.estimate(jets.reshape(-1, jets.shape[-1])))
        table = table_of(Estimate(*np.concatenate(parts, 1)), self.prob, bounds, count)
        table.index = self._index(levels)
        if (is_unseen := table["mean"].isna()).any():
            cells = [
                x if np.isscalar(x) else ", ".join(map(str, x)) for x in table.index[is_unseen]
            ]
            warn(
                f"These are not estimable, and so are NaN: {listing(cells)}. Each needs a "
                "combination of the features that no training row has. Choose the levels that go "
                "together with by= or at=, or leave the interaction out."
            )
        return Answer(table, self.scale, self.prob)


def means(inquiry: Inquiry, column: Any, question: Question, *, is_pooled: bool = False) -> Answer:
    """Estimate the mean at each value of a column, or the overall mean if it is None.

    Several targets each get their own, unless they are pooled, in sds of each.
    """
    asked = _Asked.of(inquiry, [] if column is None else [inquiry.input(column).name], question)
    asked = asked._replace(targets=()) if is_pooled else asked
    levels = asked.cells.levels or {"mean": ["overall"]}
    return asked.answer(levels, lambda averager: averager.jets(asked.cells), asked.scale.bounds)


def differences(inquiry: Inquiry, column: Any, question: Question, adjust: Any = True) -> Answer:
    """Estimate the difference of each pair of a column's values, the later less the earlier."""
    name = inquiry.input(column).name
    if not isinstance(adjust, bool | np.bool_):
        raise InputError(f"adjust is True, for Tukey's method, or False, not {adjust!r}.")
    asked = _Asked.of(inquiry, [name], question)
    values = asked.cells.levels[name]
    if len(values) < 2:
        raise InputError(f"A difference needs two values of {quoted(name)}. Give them with at=.")
    check_lines(len(asked.cells.frame) // len(values) * math.comb(len(values), 2))
    earlier, later = np.triu_indices(len(values), 1)

    def jets_of(averager: Averager) -> np.ndarray:
        jets = averager.jets(asked.cells)
        jets = jets.reshape(-1, len(values), *jets.shape[1:])
        return jets[:, later] - jets[:, earlier]

    pairs = [f"{values[j]} - {values[i]}" for i, j in zip(earlier, later, strict=True)]
    if len(set(pairs)) < len(pairs):  # since some level has " - " in it
        pairs = [f"{values[j]!r} - {values[i]!r}" for i, j in zip(earlier, later, strict=True)]
    levels = asked.cells.levels | {name: pairs}
    return asked.answer(levels, jets_of, count=len(values) if adjust else 2)


def has_slope(inquiry: Inquiry, name: str) -> bool:
    """Say whether a column is numbers, none of which a term turns into levels."""
    schema = inquiry.record.schema
    steps = predictor_steps(schema)
    stepped = [steps[column.name] for column in schema.columns if column.levels is not None]
    stepped += [x for step in steps.values() for x in step.factors() if x.kind == "level"]
    return not inquiry.inputs[name].is_levels and not any(name in x.columns() for x in stepped)


def slopes(inquiry: Inquiry, column: Any, question: Question) -> Answer:
    """Estimate the average change in the mean for one more of a column."""
    name = inquiry.input(column).name
    if not has_slope(inquiry, name):
        raise InputError(
            f"The model reads {quoted(name)} as levels, so it has no slope. Use differences."
        )
    asked = _Asked.of(inquiry, [], question)
    levels = asked.cells.levels or {"slope": [name]}
    return asked.answer(levels, lambda averager: averager.jets(asked.cells, name))


def stacked_means(inquiry: Inquiry, names: list[str], prob: float) -> pd.DataFrame:
    """Stack the means by each of these columns, over `typical_rows`, or over a sample of many."""
    question = Question(over=typical_rows(inquiry).thinned(MOST_AVERAGED), prob=prob)
    parts = {}
    for name in names:
        at = {name: inquiry.inputs[name].commonest(MOST_LEVELS)}
        table = means(inquiry, name, question._replace(at=at)).table
        table = table.swaplevel() if inquiry.record.schema.target.categories else table
        parts[name] = table.rename(label, level=-1).rename_axis([*table.index.names[:-1], "level"])
    return pd.concat(parts, names=["column"])
