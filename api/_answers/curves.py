"""A fit's curves and surfaces, in the user's labels and units."""

import numpy as np
import pandas as pd

from taskgrove._answers.settings import pair_table, task_curve_table
from taskgrove._core import InputError, listing, quoted, suggestion
from taskgrove._state import Record
from taskgrove.datasets._encoding import Search
from taskgrove.datasets._terms import INTERCEPT, CurveBy, Pair, Smooth, TaskCurve

_CLEAR = 3.0  # sds, by which a curve must leave its line at some knot


def _is_drawn(term: Smooth) -> bool:
    return bool(term.points) or isinstance(term, Pair | TaskCurve)


def smooths_named(record: Record, name: object) -> list[Smooth]:
    """Find a curve or a surface, or the curves of all the levels of one s(x, by = factor)."""
    drawn = [term for term in record.scaling.smooths if _is_drawn(term)]
    by_variable: list[Smooth] = [
        x for x in drawn if isinstance(x, CurveBy) and x.along == str(name)
    ]
    for found in (
        [term for term in drawn if term.name == str(name)],
        [term for term in drawn if term.family == str(name)],
        by_variable if len({term.family for term in by_variable}) == 1 else [],
    ):
        if found:
            return found
    names = dict.fromkeys(term.family for term in by_variable or drawn)
    hint = f"Choose from {listing(names, 12)}." if by_variable else suggestion(str(name), names)
    if not drawn:
        hint = "It has none: put s(x) in the formula, or make the Tasks with smooth=."
    raise InputError(f"This fit has no curve in {quoted(name)}. {hint}")


def _is_slope(term: Smooth) -> bool:
    """Say whether a term's curve is that of a number's effect, rather than of the predictor."""
    return isinstance(term, CurveBy) and term.level is None


def _loadings(record: Record, term: Smooth) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean training row with a term's variables set to each of its points, as its
    standardised features and its terms' columns. A slope's is the difference of two such rows."""
    scaling = record.scaling
    spans = scaling.spans(record.schema)
    size = len(record.schema.weight_names)
    rows = np.zeros((len(term.points[0]), size + record.layout.basis_width))
    features, terms = np.split(rows, [size], 1)
    if not _is_slope(term):
        features[:, INTERCEPT] = 1
        for other in scaling.smooths:
            # An interaction of the term's own variable averages 0 at each of its values.
            is_own = isinstance(other, Pair) and term.name in other.sides
            if not (is_own or other.is_by_task):
                terms[:, spans[other]] = other.mean_columns
    if companions := scaling.companions.get(term.name):
        rows[:, companions.places] = companions.values
    for place in record.schema.weight_places(term.variables):
        centre, unit = scaling.scale_at(place)
        features[:, place] = (term.points[0] - centre) / unit
    terms[:, spans[term]] = term.columns(*term.points)
    return features, terms


def _table(record: Record, term: Smooth, prob: float) -> pd.DataFrame:
    scaling = record.scaling
    features, on_terms = _loadings(record, term)
    found = record.population.estimate(scaling.mixed(features), on_terms)
    lower, upper = found.interval(prob)
    origin = 0.0 if _is_slope(term) else scaling.target_centre
    answers = origin + scaling.target_unit * np.array([found.mean, lower, upper])
    points = dict(zip("xz", term.points, strict=False))
    return pd.DataFrame(points | dict(zip(("mean", "lower", "upper"), answers, strict=True)))


def curve_table(record: Record, name: object, prob: float = 0.9) -> pd.DataFrame:
    """Tabulate the average task's predictor along a variable or two, over the training rows' range.

    The curves of a factor's levels stand one under another, with the `level` first.
    """
    terms = smooths_named(record, name)
    if isinstance(terms[0], Pair):
        return pair_table(record, terms[0], prob)
    if isinstance(terms[0], TaskCurve):
        return task_curve_table(record, terms[0], prob)
    if terms[0].name == str(name) or _is_slope(terms[0]):
        return _table(record, terms[0], prob)
    tables = {x.level: _table(record, x, prob) for x in terms if isinstance(x, CurveBy)}
    return pd.concat(tables, names=["level"]).reset_index(0).reset_index(drop=True)


def bend_table(record: Record) -> pd.DataFrame:
    """Tabulate how far each smooth term is from its lines at each of its marks, with the sd."""
    spans = record.scaling.spans(record.schema)
    parts = {}
    for term in record.scaling.smooths:
        if term.marks:
            on_terms = np.zeros((len(term.mark_names), record.layout.basis_width))
            on_terms[:, spans[term]] = term.columns(*term.marks)
            on_weights = np.zeros((len(on_terms), len(record.schema.weight_names)))
            found = record.population.estimate(on_weights, on_terms)
            parts[term.name] = pd.DataFrame({"mean": found.mean, "sd": found.sd}, term.mark_names)
    return record.scaling.target_unit * pd.concat(parts)


def bent_features(record: Record) -> list[str]:
    """Name the curves and surfaces that clearly leave their lines, the clearest first."""
    if not any(term.marks for term in record.scaling.smooths):
        return []
    table = bend_table(record)
    clearness = (table["mean"] / table["sd"]).abs().groupby(level=0).max()
    return list(clearness[clearness > _CLEAR].sort_values(ascending=False).index)


def curve_families(record: Record) -> list[str]:
    """Name what there is to draw, the most clearly bent first. A factor's curves are one."""
    families = {term.name: term.family for term in record.scaling.smooths if _is_drawn(term)}
    return list(dict.fromkeys(families[name] for name in [*bent_features(record), *families]))


def curve_lines(record: Record) -> list[str]:
    """Say which of the curves that were asked for bend, and which surfaces are more than a product
    of their variables."""
    if record.schema.structure.search is Search.DONE:
        return []
    bent = bent_features(record)
    curves = record.schema.structure.smooth
    clear = [name for name in bent if name in curves]
    straight = [name for name in curves if name not in bent]
    lines = [f"These clearly bend: {listing(clear, 8)}."] if clear else []
    lines += [f"The rows show no clear bend in {listing(straight, 8)}."] if straight else []
    for term in record.schema.structure.surfaces:
        pair = " and ".join(map(quoted, term.sides))
        verdict = "clearly" if term.name in bent else "do not clearly"
        lines.append(f"{pair} {verdict} interact in more than their product.")
    return lines
