"""Terms whose variances the rows cannot tell apart, from each other or from the noise's."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag, orth

from taskgrove._core import InputError, Int, quoted, segment_sum, warn
from taskgrove.datasets._columns import PlainFrame, factorise
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._formulas.values import Recipes
from taskgrove.datasets._formulas.variables import feature_of
from taskgrove.datasets._grammar import ParsedFormula
from taskgrove.datasets._tables import LocalTable
from taskgrove.datasets._terms import with_intercept

_FIRST_ROWS = 2000  # in which nearly every slope varies
_ROUNDING = 1e-9  # of a column's size
_MOST_COLUMNS = 30  # of a grouping, for which its variances are set against the noise's


def _is_constant(steps: list[Step], frame: PlainFrame, level: Int[np.ndarray, " N"]) -> bool:
    """Say whether all these columns are constant within every level."""
    one_row = np.zeros(level.max() + 1, int)
    one_row[level] = np.arange(len(level))
    for step in steps:
        values = step.amounts(frame)
        if np.abs(values - values[one_row[level]]).max() > _ROUNDING * np.abs(values).max():
            return False
    return True


def check_slopes_vary(
    name: str, labels: Step, bars: list[tuple[str, Recipes]], of: Transforms
) -> None:
    """Refuse a slope that is constant within every level of its grouping.

    Each of the `bars` is its text and its columns.
    """
    slopes: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for text, columns in bars:
        for column, step in columns.items():
            slopes[text, feature_of(column, step)].append(step)
    if not slopes:
        return
    frame = PlainFrame.of(of.within_levels(labels, [step for x in slopes.values() for step in x]))
    level = factorise(labels.made(frame, name))[0]
    parts = [(frame, level)]
    if len(frame) > _FIRST_ROWS:
        parts.insert(0, (frame.take(slice(_FIRST_ROWS)), level[:_FIRST_ROWS]))
    for (text, slope), steps in slopes.items():
        if all(_is_constant(steps, *part) for part in parts):
            raise InputError(
                f"The term {text} cannot be fitted: {quoted(slope)} is constant within every level "
                f"of {quoted(name)}, so no level shows a slope of its own. Take it out of that "
                "term. It can still be a fixed effect."
            )


def _can_pass_for_noise(bars: list[np.ndarray], level: Int[np.ndarray, " N"]) -> bool:
    """Say whether some block diagonal Σ gives Z_k Σ Z_k' = I in every level k.

    With G_k = Z_k'Z_k, the normal equations for that are Σ_k G_k Σ G_k = Σ_k G_k, within each bar.
    """
    Z = np.hstack(bars)
    size = Z.shape[1]
    count = level.max() + 1
    grams = np.hstack([segment_sum(Z * column[:, None], level, count) for column in Z.T])
    products = (grams.T @ grams).reshape((size,) * 4).swapaxes(1, 2).reshape(size**2, size**2)
    free = block_diag(*(np.ones((bar.shape[1],) * 2) for bar in bars)).ravel() > 0
    target = grams.sum(0)[free]
    explained = target @ np.linalg.lstsq(products[np.ix_(free, free)], target)[0]
    return bool(explained > (1 - 1e-7) * len(Z))


def _passes_for_noise(
    level: Int[np.ndarray, " N"], sizes: list[int], columns: Callable[[], np.ndarray]
) -> bool:
    """Say the same of bars of these sizes, whose columns are made only if the rows are so few."""
    if not 1 < sum(sizes) <= _MOST_COLUMNS or np.bincount(level).max() > sum(sizes):
        return False
    # Orthonormal columns leave the covariances that a bar can give the rows as they are.
    bars = np.split(columns(), np.cumsum(sizes)[:-1], 1)
    scaled = (bar / np.maximum(np.abs(bar).max(0), 1e-300) for bar in bars)
    return _can_pass_for_noise([orth(bar, _ROUNDING) for bar in scaled], level)


def _too_few_rows(terms: ParsedFormula, name: str, effects: int, rows: int) -> str:
    written = [str(bar.node) for each in terms.random if each.name == name for bar in each.bars]
    return (
        f"{' + '.join(dict.fromkeys(written))} gives {quoted(name)} {effects:,} random effects for "
        f"{rows:,} rows, so their variances cannot be told from the noise's. Write (1 | {name}) in "
        "its place, or get more rows for each level."
    )


def with_enough_rows(table: LocalTable, terms: ParsedFormula) -> LocalTable:
    """Refuse a grouping whose effects can pass for a continuous target's noise.

    That takes a random effect for every row, and much the same design in each level. Two rows a
    level at varied times do tell an intercept and a slope from the noise. The task's usual bar is
    the model of a table with no formula too, so it gets only a warning.
    """
    schema = table.schema
    extras, structure = schema.target.extras, schema.structure
    is_told_apart = extras.se or extras.sample_weight or structure.autoregression
    if is_told_apart or not schema.target.is_continuous:
        return table
    rows = table.rows.only_labelled()
    for place, grouping in enumerate(structure.groupings):
        assert rows.levels is not None
        sizes = list(map(len, grouping.bars))
        columns = partial(grouping.columns, schema.numbers(rows), len(rows))
        if _passes_for_noise(rows.levels[:, place], sizes, columns):
            effects = sum(sizes) * len(grouping.levels)
            raise InputError(_too_few_rows(terms, grouping.name, effects, len(rows)))

    bars = [schema.term_places(bar) for bar in schema.coding.bars]
    places = [place for bar in bars for place in bar]
    if not _passes_for_noise(
        rows.task, [*map(len, bars)], lambda: with_intercept(rows.X)[:, places]
    ):
        return table
    message = _too_few_rows(terms, schema.task_column, len(places) * len(schema.tasks), len(rows))
    if not schema.coding.is_usual:
        raise InputError(message)
    warn(message)
    return replace(table, doubts=(*table.doubts, message))
