"""What a search would find in a table whose terms were all given, and how to ask for it."""

from taskgrove._answers import by_evidence, claim_of, spelling_of
from taskgrove._core import printable
from taskgrove._state import Record
from taskgrove.datasets._encoding import Search
from taskgrove.datasets._finding import found_terms, is_searchable
from taskgrove.datasets._tables import LocalTable, Table

_MOST_TERMS = 6


def on_what_would_be_found(record: Record, table: Table | None) -> list[str]:
    """Search the fit's rows beside its own terms, and word the result."""
    if record.schema.structure.search is not Search.OFF:
        return []
    if not isinstance(table, LocalTable) or not is_searchable(table.schema):
        return []
    schema = table.schema
    terms = by_evidence(found_terms(table.rows.only_labelled(), schema, table.scaling))[
        :_MOST_TERMS
    ]
    if not terms:
        return ["A search of the rows finds no curve or interaction that this fit lacks."]
    claims = "; ".join(claim_of(term, schema) for term in terms)
    opening = f"A search of the rows finds what this fit lacks: {claims}."
    if schema.formula is None:
        return [opening, "Leave smooth= out, and a fit adds such terms by itself."]
    written = printable(" ".join(schema.formula.text.split()))
    added = " + ".join(spelling_of(term, schema) for term in terms)
    return [opening, f"This formula adds them: {written} + {added}"]
