"""Pictures of means, differences and slopes: a user's own, and the report's of each feature."""

from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, collected_warnings, quoted
from taskgrove._questions import (
    Answer,
    Inquiry,
    Question,
    differences,
    means,
    settings_of,
    slopes,
)
from taskgrove._report.features import Features
from taskgrove.reporting import _plots
from taskgrove.reporting._plots import Picture, short

_POINTS = 25  # along a column of numbers
_MOST_ROWS = 60  # of one picture
_MOST_LINES = 4  # in a feature's picture, one for each level of a column that it interacts with


def _along(inquiry: Inquiry, name: str) -> dict[str, np.ndarray]:
    """Spread points between a column's outer quantiles, if it has many different numbers."""
    column = inquiry.inputs[name]
    count = len(column.values)
    if column.shares or count < 2:
        return {}
    return {name: np.interp(np.linspace(0, count - 1, _POINTS), range(count), column.values)}


def _picture(
    answer: Answer,
    along: str | None,
    title: str,
    outcome: str,
    *,
    marks_zero: bool = False,
    names_last: bool = False,
    limits: tuple[float, float] | None = None,
) -> Picture:
    table = answer.table
    if along is not None and _plots.fits_along(table, along):
        is_share = answer.scale.is_probability and not marks_zero
        return _plots.along_a_column(
            table,
            along,
            title,
            outcome,
            answer.prob,
            is_share=is_share,
            marks_zero=marks_zero,
            limits=limits,
            is_small=limits is not None,
        )
    if len(table) > _MOST_ROWS:
        raise InputError(
            f"This picture would have {len(table):,} estimates, and has room for {_MOST_ROWS}, or "
            f"for {_plots.MOST_SERIES} lines along a column of numbers. Choose some with at=."
        )
    return _plots.in_rows(
        table, title, outcome, answer.prob, marks_zero=marks_zero, names_last=names_last
    )


def _axis(title: str) -> str:
    """Make an axis's label of a scale's title, in which a name alone needs no quotes."""
    text = title.removeprefix("the ").removesuffix(",")
    return text[1:-1] if text == quoted(text[1:-1]) else text[0].upper() + text[1:]


def _with_points(inquiry: Inquiry, name: str, question: Question) -> Question:
    return question._replace(at=_along(inquiry, name) | settings_of(inquiry, question.at))


def means_picture(inquiry: Inquiry, column: Any, question: Question) -> Picture:
    name = inquiry.input(column).name
    answer = means(inquiry, name, _with_points(inquiry, name, question))
    outcome = _axis(answer.scale.title)
    return _picture(answer, name, f"Means by {short(name, 1.8)}", outcome)


def differences_picture(inquiry: Inquiry, column: Any, question: Question, adjust: Any) -> Picture:
    """Draw a row for each pair. One pair alone is drawn along any column of numbers in `by`."""
    name = inquiry.input(column).name
    by = _last_of_numbers(inquiry, question)
    if by is not None:
        question = _with_points(inquiry, by, question)
    answer = differences(inquiry, name, question, adjust)
    title = f"Differences by {short(name, 1.5)}"
    return _picture(answer, by, title, f"Difference in {answer.scale.title}", marks_zero=True)


def _last_of_numbers(inquiry: Inquiry, question: Question) -> str | None:
    given = question.by if isinstance(question.by, list | tuple | pd.Index) else [question.by]
    columns = [inquiry.input(name) for name in given if name is not None]
    return next((column.name for column in reversed(columns) if not column.is_levels), None)


def slopes_picture(inquiry: Inquiry, column: Any, question: Question) -> Picture:
    name = inquiry.input(column).name
    by = _last_of_numbers(inquiry, question)
    answer = slopes(inquiry, name, question if by is None else _with_points(inquiry, by, question))
    title = f"Slope of {short(name, 1.8)}"
    return _picture(
        answer,
        by,
        title,
        f"Change in {answer.scale.title}",
        marks_zero=True,
        names_last=question.by is not None,
    )


def _shape(features: Features, name: str, names: list[str]) -> Answer:
    """Return a feature's means: by rating, or by a column of few values that it interacts with."""
    inquiry = features.inquiry
    target = inquiry.record.schema.target
    at = {name: features.values(name)} | _along(inquiry, name)
    question = Question(at=at, over=features.few_rows, prob=features.prob)
    if target.ratings is not None and len(target.ratings) <= _plots.MOST_SERIES:
        return means(inquiry, name, question._replace(scale="probability"), is_pooled=True)
    partners = [b if a == name else a for a, b in features.pairs(names) if name in (a, b)]
    few = [x for x in partners if 0 < len(inquiry.inputs[x].shares) <= _MOST_LINES]
    by = next((x for x in few if not features.is_sloped(x)), None)
    question = question._replace(by=by, scale=features.scale)
    return means(inquiry, name, question, is_pooled=True)


def shape_pictures(features: Features, names: list[str]) -> dict[str, Picture]:
    """Draw each feature's means. All have one upright axis, so that their sizes can be compared."""
    with collected_warnings():  # the sentences say what is not estimable
        answers = {name: _shape(features, name, names) for name in names}
    answers = {name: x for name, x in answers.items() if x.table["mean"].notna().any()}
    if not answers:
        return {}
    tables = pd.concat([x.table.reset_index(drop=True) for x in answers.values()])
    least, most = tables["mean"].min(), tables["mean"].max()
    # One very wide interval would flatten all the rest.
    reach = 2 * (most - least) or np.inf
    low, high = max(tables["lower"].min(), least - reach), min(tables["upper"].max(), most + reach)
    margin = 0.04 * (high - low) or 1.0
    limits = low - margin, high + margin
    found = {}
    for name, answer in answers.items():
        if len(answer.table) > _MOST_ROWS and not _plots.fits_along(answer.table, name):
            question = Question(
                None,
                {name: features.values(name)},
                features.few_rows,
                features.scale,
                features.prob,
            )
            answer = means(features.inquiry, name, question, is_pooled=True)
        outcome = _axis(answer.scale.title)
        found[name] = _picture(answer, name, f"Means by {short(name, 1.8)}", outcome, limits=limits)
    return found
