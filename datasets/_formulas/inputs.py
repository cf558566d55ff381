"""The columns of a user's table that a formula reads, and the rows that it can use."""

from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted, suggestion
from taskgrove.datasets._columns import Codes, places_of_usable, respell, select, usable_rows
from taskgrove.datasets._encoding import Extras
from taskgrove.datasets._formulas.algebra import is_as_levels, names_in
from taskgrove.datasets._formulas.syntax import Node, fault
from taskgrove.datasets._formulas.terms import ParsedFormula


def _factors(terms: ParsedFormula) -> list[Node]:
    labels = [node for each in terms.random for node in each.labels.values()]
    curved = [node for nodes in terms.smooths.values() for node in nodes]
    return [*terms.factors.values(), *labels, *curved]


def _names(terms: ParsedFormula) -> list[Node]:
    nodes = terms.response, *_factors(terms), *terms.extras
    return [name for node in nodes for name in names_in(node)]


def columns_read(terms: ParsedFormula, options: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Those that are labels, however they look, with the task first; and then the others."""
    labels = [name for each in terms.random for name in each.labels]
    labels += [node.parts[0].value for node in _factors(terms) if is_as_levels(node)]
    every = [name.value for name in _names(terms)]
    every += Extras.named_in(options).columns.values()
    return list(dict.fromkeys(labels)), list(dict.fromkeys(x for x in every if x not in labels))


def usable_inputs(
    terms: ParsedFormula, frame: pd.DataFrame, options: dict[str, Any]
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, Codes]:
    """The usable rows of the columns that it reads; which are labelled; their places; and the
    codes for missing, which are looked for before any transform can hide them."""
    codes = Codes.of(options.get("na")).with_bare_na(frame)
    labels, others = columns_read(terms, options)
    target = next(names_in(terms.response)).value
    frame = respell(frame, [*labels, *others])
    for node in _names(terms):
        if node.value not in frame.columns:
            cause = f"The table has no column {quoted(node.value)}."
            raise fault(terms.text, node.place, f"{cause} {suggestion(node.value, frame.columns)}")
    if any(x.value == target for y in _factors(terms) for x in names_in(y)):
        raise InputError(f"The target {quoted(target)} stands on both sides of the formula's ~.")
    frame = select(frame, list(dict.fromkeys([*labels[:1], target, *labels, *others])))
    if not len(frame):
        raise InputError("The table has no rows.")
    codes.check_columns(frame.columns)
    codes = codes.searched(frame, labels)
    frame = codes.masked(frame)
    usable, labelled = usable_rows(frame, options["missing"], codes.explanation)
    return usable, labelled, places_of_usable(frame, usable), codes
