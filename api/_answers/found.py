"""The terms that were found unasked: a table of them, their spellings, and a sentence for each."""

import re

import numpy as np
import pandas as pd

from taskgrove._answers.curves import curve_table
from taskgrove._answers.settings import effects_across, rounded
from taskgrove._core import printable, quoted, written_out
from taskgrove._state import Record
from taskgrove.datasets._encoding import Schema
from taskgrove.datasets._terms import Pair, Smooth, TaskCurve

_PLAIN_NAME = re.compile(r"(?:[^\W\d]|\.)[\w.]*")
_MOST_SENTENCES = 8
_NOTABLE = 0.15  # of a curve's range, the least rise or fall that is told
_TRIMMED = 3  # points at each end of a curve, where the rows are few


def in_a_formula(name: str) -> str:
    """Write a column's name as a formula needs it."""
    return name if _PLAIN_NAME.fullmatch(name) else f"`{printable(name)}`"


def _written(feature: str, schema: Schema) -> str:
    """Write a feature as the table's formula does, if it has one."""
    terms = () if schema.formula is None else schema.formula.terms or ()
    return next((name for name, own in terms if own == (feature,)), in_a_formula(feature))


def spelling_of(term: Smooth, schema: Schema) -> str:
    """Write the term that asks a formula for the like of one that was found."""
    x, *others = (_written(name, schema) for name in term.variables)
    if isinstance(term, TaskCurve):
        task = in_a_formula(schema.task_column) if schema.formula is None else schema.task_column
        return f's({x}, {task}, bs = "fs")'
    if not isinstance(term, Pair):
        return f"s({x})"
    first, second = term.waves
    if second.can_bend:
        return f"te({x}, {others[0]})"
    return f"s({x}, by = {others[0]})" if first.can_bend else f"{x}:{others[0]}"


def by_evidence(terms: tuple[Smooth, ...]) -> list[Smooth]:
    """Sort found terms, the surest first."""
    return sorted(terms, key=lambda term: -(term.evidence or 0))


def _size(record: Record, term: Smooth) -> float:
    """Return the root mean square that a term's fitted prior gives it, in the predictor's units."""
    place = record.schema.structure.smooths.index(term)
    return record.scaling.target_unit * float(
        record.posterior.hyperparameters["curve_scale"][place]
    )


def found_table(record: Record) -> pd.DataFrame:
    """Tabulate the terms that a fit found, the surest first."""
    terms = by_evidence(record.schema.structure.found)
    columns = {
        "kind": pd.array([term.noun for term in terms], object),
        "features": pd.Series([term.variables for term in terms], dtype=object).array,
        "evidence": np.array([term.evidence for term in terms], float),
        "size": np.array([_size(record, term) for term in terms]),
        "formula": pd.array([spelling_of(term, record.schema) for term in terms], object),
    }
    index = pd.Index([term.name for term in terms], object, name="term")
    return pd.DataFrame(columns, index)


def claim_of(term: Smooth, schema: Schema) -> str:
    """Say what a term means, without any figure."""
    x, *others = map(quoted, term.variables)
    if isinstance(term, TaskCurve):
        return f"each {quoted(schema.task_column)} has its own curve in {x}"
    return f"the effect of {x} depends on {others[0]}" if others else f"the effect of {x} bends"


def _shape(table: pd.DataFrame) -> str:
    """Describe a curve by its turns, or else by whether it steepens."""
    x, y = table[["x", "mean"]].to_numpy()[_TRIMMED:-_TRIMMED].T
    least = _NOTABLE * np.ptp(y)
    peak, dip = (sign * y for sign in (1, -1))
    # A turn is a point that stands above the lowest on each side of it.
    heights = [
        each - np.maximum(np.minimum.accumulate(each), np.minimum.accumulate(each[::-1])[::-1])
        for each in (peak, dip)
    ]
    has_peak, has_dip = (each.max() > least for each in heights)
    if has_peak and has_dip:
        return f"it goes up and down, and is highest near {rounded(x[y.argmax()], np.ptp(x))}"
    if has_peak or has_dip:
        turn = rounded(x[heights[not has_peak].argmax()], np.ptp(x))
        return f"it {'rises' if has_peak else 'falls'} until about {turn}, and then turns back"
    moves = "rises" if y[-1] > y[0] else "falls"
    third = len(x) // 3
    early, middle, late = (
        (y[start + third - 1] - y[start])
        / (x[start + third - 1] - x[start])
        * np.sign(y[-1] - y[0])
        for start in (0, third, len(x) - third)
    )
    if middle > max(early, late):
        return f"it {moves} most steeply in the middle of its range"
    if middle < min(early, late) / 2:
        return f"it {moves} most steeply at the ends of its range"
    return f"it {moves} ever more steeply" if late > early else f"it {moves}, and levels off"


def _detail(record: Record, term: Smooth) -> str:
    unit = f" in {record.unit}" if record.unit else ""
    if isinstance(term, TaskCurve):
        return (
            f"it strays from the shared shape by about {written_out(_size(record, term), 2)}{unit}"
        )
    table = curve_table(record, term.name)
    if not isinstance(term, Pair):
        return _shape(table)
    effects = effects_across(table)
    first = term.waves[0]
    start, end = (
        quoted(x) if first.has_levels else rounded(x, np.ptp(first.knots)) for x in effects.name
    )
    name = quoted if term.waves[1].has_levels else str
    low, high = (written_out(effects[at], 2) for at in (effects.idxmin(), effects.idxmax()))
    return (
        f"from {start} to {end}, it moves {quoted(record.schema.target.name)} by {low}{unit} where "
        f"{quoted(term.sides[1])} is {name(effects.idxmin())}, and by {high} where that is "
        f"{name(effects.idxmax())}"
    )


def found_lines(record: Record) -> list[str]:
    """Write a sentence for each of the surest terms that a fit found."""
    terms = by_evidence(record.schema.structure.found)
    lines = []
    for term in terms[:_MOST_SENTENCES]:
        claim = claim_of(term, record.schema)
        lines.append(f"{claim[0].upper()}{claim[1:]}: {_detail(record, term)}.")
    if len(terms) > _MOST_SENTENCES:
        lines.append(f"fit.found lists all {len(terms)} terms that were found.")
    return lines
