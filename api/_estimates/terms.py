"""The levels of a fit's groupings, in the user's labels and units."""

import pandas as pd

from taskgrove._core import InputError, quoted, suggestion
from taskgrove._state import Record
from taskgrove.datasets._terms import LEVEL_INTERCEPT, Grouping
from taskgrove.inference._base import Loadings


def _place_of(record: Record, name: str) -> int:
    schema = record.schema
    if name == schema.task_column and schema.has_tasks:
        raise InputError(f"{quoted(name)} is the task column, whose effects are in fit.weights.")
    known = [each.name for each in schema.structure.groupings]
    if name in known:
        return known.index(name)
    hint = (
        suggestion(name, known) if known else f"It has none: make the Tasks with {Grouping.option}."
    )
    raise InputError(f"This fit has no grouping {quoted(name)}. {hint}")


def levels_by_term(record: Record, name: object) -> dict[str, pd.DataFrame]:
    """Tabulate each level's mean and sd, for each term that varies by a grouping."""
    place = _place_of(record, str(name))
    grouping = record.schema.structure.groupings[place]
    places = record.layout.level_places()[place]
    index = pd.Index(grouping.levels, name=grouping.name)
    loadings = record.scaling.target_unit * record.scaling.level_basis(grouping)
    found = {}
    for term, row in zip(grouping.column_names, loadings, strict=True):
        levels = record.posterior.linear(Loadings.of_levels(record.without_rows(), places, row))
        found[term] = pd.DataFrame({"mean": levels.mean, "sd": levels.sd}, index)
    return found


def level_table(record: Record, name: object) -> pd.DataFrame:
    """Tabulate the same by level, or by (level, term) for a grouping that has slopes."""
    tables = levels_by_term(record, name)
    if list(tables) == [LEVEL_INTERCEPT]:
        return tables[LEVEL_INTERCEPT]
    levels = next(iter(tables.values())).index
    order = pd.MultiIndex.from_product([levels, tables], names=[levels.name, "term"])
    return pd.concat(tables).swaplevel().reindex(order)
