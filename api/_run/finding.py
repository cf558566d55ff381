"""Which of the terms that a table's rows call for a fit gets."""

from dataclasses import replace

from taskgrove._core import quoted
from taskgrove._state import Record
from taskgrove.datasets._encoding import Search
from taskgrove.datasets._tables import LocalTable, Table
from taskgrove.inference._base import Method, method_name, takes_block
from taskgrove.inference._runtime import numerics
from taskgrove.models._zoo import AnyModel, is_built_in, name_of, traits_of


def with_found_terms(table: Table, model: AnyModel, method: Method) -> Table:
    """Return the table with those that this model and method can take, if any are wanted."""
    structure = table.schema.structure
    if (
        structure.search is Search.OFF
        or table.schema.target.parts
        or not isinstance(table, LocalTable)
    ):
        return table
    if not (takes_block(model, method) and is_built_in(model)):
        if structure.search is Search.WANTED:
            return table
        return replace(table, schema=replace(table.schema, structure=structure.as_asked()))
    if structure.search is Search.WANTED:
        with numerics():  # so that the terms do not depend on the number of threads
            table = table.searched
    found = table.schema.structure.found
    if traits_of(model).is_pooled and any(term.is_by_task for term in found):
        return table.with_found(term for term in found if not term.is_by_task)
    return table


def on_lines_only(record: Record) -> list[str]:
    """Say so if curves and interactions were wanted, and could not be looked for."""
    if record.schema.structure.search is not Search.WANTED or not record.schema.columns:
        return []
    model = record.model
    cause = "A fit on Dask"
    if record.schema.target.parts:
        cause = "A fit with several predictors a row"
    elif not (traits_of(model).takes_block and is_built_in(model)):
        cause = f"The model {quoted(name_of(model))}"
    elif not takes_block(model, record.method):
        cause = f"The method {method_name(record.method)!r}"
    return [f"{cause} finds no curves or interactions, so this fit has lines only."]
