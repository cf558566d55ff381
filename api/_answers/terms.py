"""A fit's groupings, in the user's labels and units."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from taskgrove._answers.curves import bent_features as bent_features
from taskgrove._core import InputError, quoted, suggestion
from taskgrove._state import Record
from taskgrove.datasets._terms import Grouping, Term
from taskgrove.inference._base import Loadings

_Kind = TypeVar("_Kind", bound=Term)


def _named(terms: Sequence[_Kind], name: object, noun: str, option: str) -> _Kind:
    known = {term.name: term for term in terms}
    if str(name) in known:
        return known[str(name)]
    hint = suggestion(str(name), known) if known else f"It has none: make the Tasks with {option}."
    raise InputError(f"This fit has no {noun} {quoted(name)}. {hint}")


def level_table(record: Record, name: object) -> pd.DataFrame:
    if str(name) == record.schema.task_column:
        raise InputError(f"{quoted(name)} is the task column, whose effects are in fit.weights.")
    grouping = _named(record.schema.structure.groupings, name, "grouping", Grouping.option)
    span = record.scaling.spans(record.schema)[grouping]
    places = np.arange(span.start, span.stop).reshape(len(grouping.levels), -1)
    first = record.scaling.level_basis(grouping)[0]
    levels = record.posterior.linear(Loadings.of_levels(record.without_rows(), places, first))
    columns = {"mean": levels.mean, "sd": levels.sd}
    index = pd.Index(grouping.levels, name=grouping.name)
    return record.scaling.target_unit * pd.DataFrame(columns, index)
