"""A fit's training rows, which a saved fit lacks and may be given again."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from taskgrove._core import InputError
from taskgrove._state.record import Record
from taskgrove.datasets._columns import positions
from taskgrove.datasets._encoding import Design, Scaling, Search, Structure
from taskgrove.datasets._stacks import stacked
from taskgrove.datasets._tables import LocalTable, Table
from taskgrove.models._zoo import given_tree

_TableKind = TypeVar("_TableKind", bound=Table)


def needs_rows(purpose: str) -> InputError:
    return InputError(
        f"{purpose} needs the training rows, and a saved fit has only sums. Pass them as data=."
    )


def training_design(record: Record, table: LocalTable) -> Design:
    """The rows as the fit saw them."""
    places = training_places(record, table)
    design = record.scaling.standardise(table.rows.only_labelled(), as_fitted(record, table).schema)
    design = design.renumbered(places, len(record.schema.tasks))
    return stacked(replace(design, layout=record.scaling.layout(record.schema)))


def as_fitted(record: Record, table: _TableKind) -> _TableKind:
    """The table, with the terms that the fit found, and no more left to be found or shared."""
    structure = record.schema.structure
    if structure.settled and not table.schema.structure.settled:
        table = table.with_structure(shared=structure.shared, settled=True)
    own = table.schema.structure.search
    lacks_terms = own is not Search.DONE and structure.search is Search.DONE
    wants_more = own is Search.WANTED and structure.search is Search.OFF
    if isinstance(table, LocalTable) and (lacks_terms or wants_more):
        return table.with_found(structure.found)
    return table


def training_places(record: Record, table: Table) -> np.ndarray:
    """Of the table's tasks among the fit's. Other rows are refused: every figure would be wrong."""
    schema = record.schema
    given = table.schema
    places = positions(given.tasks, schema.tasks)
    counts = np.bincount(np.maximum(places, 0), table.row_counts, len(schema.tasks))
    # Only a known tree has tasks that the table lacks. Any other would be one with no labels.
    lacks_a_task = len(places) < len(schema.tasks) and not given_tree(record.model)
    if (given.target, given.weight_names) != (schema.target, schema.weight_names):
        difference = "its target or its features differ"
    elif not _same_structure(given.structure, schema.structure):
        difference = "its varying=, groupings=, smooth= or ar() differ"
    elif [x.formula for x in given.others] != [x.formula for x in schema.others]:
        difference = "the formula of its zeros or of its dispersion differs, or those columns do"
    elif (places < 0).any() or tuple(counts) != record.row_counts or lacks_a_task:
        difference = "its tasks or their numbers of rows differ"
    elif not _same_scaling(table.scaling, record.scaling):
        difference = "its values differ"
    else:
        return places
    raise InputError(f"data= must be the table that this fit was trained on, but {difference}.")


def _same_structure(found: Structure, known: Structure) -> bool:
    found, known = found.as_asked(), known.as_asked()
    same_terms = (found.smooths, found.groupings) == (known.smooths, known.groupings)
    same_terms = same_terms and found.autoregression == known.autoregression
    same_terms &= found.coding == known.coding
    return same_terms and (found.shared == known.shared or not found.settled)


def _same_scaling(found: Scaling, known: Scaling) -> bool:
    if not all(map(_same_scaling, found.others, known.others)):
        return False
    units = np.hstack([known.unit, known.unit, known.target_unit, known.target_unit])
    first = np.hstack(found[:4])
    second = np.hstack(known[:4])
    own, others = (np.array([*each.by_outcome.values()]) for each in (found, known))
    if not np.allclose(own, others, rtol=1e-7, atol=0):
        return False
    return bool(np.all(np.abs(first - second) <= 1e-7 * units + 1e-12 * np.abs(second)))
