"""The formulas of a table's further predictors: zero_formula, hurdle_formula, dispersion_formula.

Each is read as a table of its own, on the same rows and with a stand-in for its target. Its bar for
the table's task joins the tree, and its other bars are groupings.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing
from taskgrove.datasets._columns import NO_CODES, Codes
from taskgrove.datasets._encoding import Target, check_shared_size
from taskgrove.datasets._formulas import columns_read, formula_table, usable_inputs, with_columns
from taskgrove.datasets._grammar import WORDS, ParsedFormula, parsed, pointing_at
from taskgrove.datasets._joint import DISPERSION, OPTIONS, name_of_part
from taskgrove.datasets._tables import LocalTable


def _terms(kind: str, text: str, whole: str | None, columns: Any = ()) -> ParsedFormula:
    """Parse a part's formula, after a target that no column is called. `whole` is the table's own
    formula, whose right side `~ .` stands for, as in glmmTMB."""
    option = OPTIONS[kind]
    right = text.strip().removeprefix("~")
    if right.strip() == "." and whole is not None:
        right = whole.partition("~")[2]
    name = name_of_part(kind)
    while name in columns or name in right:
        name += "_"
    terms = parsed(f"{name} ~{right}")
    lacks = {
        "a dot among its terms": terms.tree.has_dot,
        "offset()": terms.offsets,
        "ar()": terms.autoregression is not None,
    }
    for words in (words for words, is_there in lacks.items() if is_there):
        raise InputError(f"{option} does not take {words}. Write out its terms and its bars.")
    return terms


def columns_of_parts(formulas: Mapping[str, str], whole: str | None) -> tuple[list[str], list[str]]:
    """List the columns that the parts read as labels, and then their others."""
    labels, others = [], []
    for kind, text in formulas.items():
        terms = _terms(kind, text, whole)
        own = columns_read(terms, {})
        labels += own[0]
        others += [name for name in own[1] if name not in (str(terms.response), *WORDS)]
    return labels, others


def _with_stand_in(terms: ParsedFormula, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{str(terms.response): np.arange(len(frame)) % 2})


def _options(terms: ParsedFormula, missing: str, codes: Codes) -> dict[str, Any]:
    """Keep the codes for missing of the columns that this part reads."""
    names = {name.value for name in terms.tree.names}
    codes = replace(codes, by_column={k: v for k, v in codes.by_column.items() if k in names})
    return {
        "missing": "drop" if missing == "drop" else "error",
        "na": codes,
        "likelihood": "logistic",
    }


def _usable(terms: ParsedFormula, frame: pd.DataFrame, options: dict[str, Any]) -> np.ndarray:
    with pointing_at(terms.text):
        return usable_inputs(
            *with_columns(terms, _with_stand_in(terms, frame), options), options
        ).places


def _target(kind: str, whole: Target) -> Target:
    """Describe what a part's predictor is of, so that its effects are named and scaled rightly."""
    if kind != DISPERSION:
        return Target(name_of_part(kind), "logistic", ("other", "zero"))
    base = replace(whole, others=()).family
    return Target("sd" if base.has_noise else str(base.field), "poisson", is_dispersion=True)


def _part(
    kind: str, terms: ParsedFormula, table: LocalTable, options: dict[str, Any]
) -> LocalTable:
    schema = table.schema
    assert table.origin is not None
    own = {name.value for name in terms.tree.names}
    response = None if schema.formula is None else schema.formula.response
    of_target = {schema.target.name} if response is None else set(response.columns())
    if not own.isdisjoint(of_target - set(schema.input_names)):
        raise InputError(f"{OPTIONS[kind]} reads the target {listing(own & of_target)}.")
    has_task = schema.task_column in (each.name for each in terms.random)
    terms = parsed(terms.text, schema.task_column) if has_task else terms
    frame = _with_stand_in(terms, table.origin.frame.iloc[table.origin.places])
    found = formula_table(terms, frame, has_task=has_task, **options)
    if not found.schema.coding.fixed.has_constant:
        raise InputError(f"{OPTIONS[kind]} needs an intercept, or a factor in its place.")
    assert found.schema.formula is not None
    described = replace(
        found.schema,
        target=_target(kind, schema.target),
        structure=found.schema.structure.without_nesting(),
        formula=replace(found.schema.formula, text=f"~{terms.text.partition('~')[2]}"),
    )
    return replace(found, schema=described)


def with_other_predictors(
    read: Callable[[pd.DataFrame], LocalTable],
    frame: pd.DataFrame,
    formulas: Mapping[str, str],
    whole: str | None,
    missing: str,
    codes: Codes = NO_CODES,
) -> LocalTable:
    """Read a table, and then its parts' `formulas`, by kind, on the rows that all can use."""
    terms = {kind: _terms(kind, text, whole, frame.columns) for kind, text in formulas.items()}
    options = {kind: _options(each, missing, codes) for kind, each in terms.items()}

    def complete(rows: pd.DataFrame, kind: str) -> pd.DataFrame:
        return rows.iloc[_usable(terms[kind], rows, options[kind])]

    table = read(reduce(complete, terms, frame))
    parts = [_part(kind, terms[kind], table, options[kind]) for kind in terms]
    schema = replace(table.schema, others=tuple(part.schema for part in parts))
    groupings = [x for each in schema.predictors for x in each.structure.groupings]
    check_shared_size(
        sum(each.layout.width for each in schema.predictors), groupings, schema.task_column
    )
    rows = replace(table.rows, others=tuple(part.rows for part in parts))
    doubts = dict.fromkeys(text for each in (table, *parts) for text in each.doubts)
    return replace(table, schema=schema, rows=rows, doubts=tuple(doubts))
