"""The columns of a user's table that a formula reads, and the rows that it can use."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted, suggestion
from taskgrove.datasets._columns import (
    Codes,
    PlainFrame,
    PlainSeries,
    gaps,
    names_of,
    places_of_names,
    respell,
    usable_rows,
)
from taskgrove.datasets._encoding import Extras
from taskgrove.datasets._formulas.factors import FACTORS
from taskgrove.datasets._grammar import WORDS, Arguments, Node, ParsedFormula, fault, function_of


def _groupings(terms: ParsedFormula) -> list[Node]:
    """List what names the levels of each grouping, with the task's first."""
    products = [each.labels for each in terms.random]
    if terms.autoregression is not None:
        products.append(terms.autoregression.group or {})
    return [node for product in products for node in product.values()]


def _predictors(terms: ParsedFormula) -> list[Node]:
    curved = [node for nodes in terms.smooths.values() for node in nodes]
    times = [] if terms.autoregression is None else [terms.autoregression.time]
    return [*_groupings(terms), *terms.factors.values(), *curved, *times]


def _taken_for_labels(node: Node) -> Iterator[Node]:
    """Yield those of a node's own parts that it takes for labels, however they look."""
    function = function_of(node)
    if function == "ave":
        yield from Arguments(node).rest
    elif function in (*FACTORS, "B", "dummy") and function != "cut":
        yield from (Arguments(node)["x"], *Arguments(node).rest)
    elif node.kind in ("==", "!=", "%in%", "index"):
        has_text = any(each.kind == "text" for each in node.walk())
        yield from node.parts if has_text else ()


def columns_read(terms: ParsedFormula, options: dict[str, Any]) -> tuple[list[str], list[str]]:
    """List the columns that are only ever labels, with the task's first; and then the others.

    A word such as pi is left out until it is known to be a column, unless it names labels.
    """
    nodes = [*_predictors(terms), terms.response, *terms.extras]
    below = [each for node in nodes for each in node.walk()]
    parts = [x for each in below if each.parts for x in _taken_for_labels(each)]
    as_labels = {*_groupings(terms), *parts}
    names = [each for each in below if each.kind == "name"]
    others = [name.value for name in names if name not in as_labels]
    others = [name for name in others if terms.has_columns or name not in WORDS]
    others += Extras.named_in(options).columns.values()
    labels = [name.value for name in names if name in as_labels and name.value not in others]
    return list(dict.fromkeys(labels)), list(dict.fromkeys(others))


def with_columns(
    terms: ParsedFormula, frame: pd.DataFrame, options: dict[str, Any]
) -> tuple[ParsedFormula, pd.DataFrame]:
    """Read the formula beside the table's columns, which get the formula's spellings."""
    named = Extras.named_in(options).columns.values()
    wanted = {*named, *(name.value for name in terms.tree.names)}
    if not wanted.issubset(names_of(frame)):
        labels, others = columns_read(terms, options)
        wanted = {*labels, *others, *(wanted - WORDS)}
    frame = respell(frame, wanted)
    present = names_of(frame)
    terms = terms.beside(present, named)
    for node in terms.tree.names:
        if node.value not in present:
            cause = f"The table has no column {quoted(node.value)}."
            raise fault(terms.text, node.place, f"{cause} {suggestion(node.value, present)}")
    return terms, frame


def target_inputs(terms: ParsedFormula) -> list[str]:
    """List the target's own columns. It may read others too, as in I(after - before) ~ before."""
    names = list(dict.fromkeys(name.value for name in terms.response.names))
    predictors = {name.value for node in _predictors(terms) for name in node.names}
    own = [name for name in names if name not in predictors]
    if not own:
        raise InputError(f"The target {listing(names)} stands on both sides of the formula's ~.")
    return own


class Inputs(NamedTuple):
    """The usable rows of the columns that a formula reads."""

    frame: PlainFrame
    labelled: np.ndarray  # whether each has a target
    places: np.ndarray  # where each stands among all the rows
    codes: Codes  # for missing, which are looked for before any transform can hide them


def usable_inputs(terms: ParsedFormula, frame: pd.DataFrame, options: dict[str, Any]) -> Inputs:
    """Select the columns, and refuse or drop the rows with a gap, as `missing` says."""
    codes = Codes.of(options.get("na")).with_bare_na(frame)
    labels, others = columns_read(terms, options)
    target, *more = target_inputs(terms)
    names = dict.fromkeys([target, *labels, *others])
    read = PlainFrame.at(frame, places_of_names(names_of(frame), names))
    if not len(read):
        raise InputError("The table has no rows.")
    codes.check_columns(names)
    codes = codes.searched(read, labels)
    read = codes.masked(read)
    if options["missing"] != "unlabelled" or not more:
        return Inputs(*usable_rows(read, target, options["missing"], codes.explanation), codes)
    # A gap in any of the target's columns leaves a row unlabelled.
    has_gap = np.any([gaps(read[name]) for name in more], axis=0)
    masked = PlainSeries.of(read[target].to_pandas().mask(has_gap))
    checked = read.without(*more).with_columns([masked])
    _, labelled, places = usable_rows(checked, target, "unlabelled", codes.explanation)
    return Inputs(read, labelled, places, codes)
