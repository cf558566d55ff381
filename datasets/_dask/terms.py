"""What the groupings and the curves of a table on Dask learn from its rows."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from taskgrove._core import InputError, Int, quoted
from taskgrove.datasets._columns import MOST_BYTES, PlainFrame, codes_among
from taskgrove.datasets._dask.gathering import gathered, sample_of
from taskgrove.datasets._dask.partitions import Partitions
from taskgrove.datasets._dask.reading import rows_of
from taskgrove.datasets._dask.survey import Request, Survey
from taskgrove.datasets._encoding import Scaling, Schema
from taskgrove.datasets._tables import LocalTable, Origin
from taskgrove.datasets._terms import Grouping

MOST_SAMPLED = 10_000_000  # numbers, in the rows from which bases are learned
_LEAST_SAMPLED = 50_000  # rows


def _covering(codes: pd.DataFrame) -> pd.DataFrame:
    """Keep the first row of each pair of two columns' values."""
    repeats = [codes.duplicated(list(pair)) for pair in combinations(codes.columns, 2)]
    return codes[~np.all(repeats, 0)]


def _ties_in(labels: dict[str, tuple[str, ...]], frame: pd.DataFrame) -> pd.DataFrame:
    codes = [codes_among(frame[name], levels)[0] for name, levels in labels.items()]
    return _covering(pd.DataFrame(np.column_stack(codes)))


def _levels_of(name: str, found: Survey) -> tuple[str, ...]:
    tally = found.columns[name].tally
    if not tally.complete:
        raise InputError(
            f"The grouping {quoted(name)} has over {tally.most:,} levels, which is the limit on "
            "Dask. If it is an ID of rows, leave it out."
        )
    return tally.labels


def with_levels(
    partitions: Partitions, request: Request, schema: Schema, found: Survey
) -> tuple[Schema, Int[np.ndarray, "M 1+G"]]:
    """Give the groupings their levels, and see which are nested in the tasks.

    Also returns the ties: the tasks and levels of enough rows to hold every pair that any row has.
    """
    levels = {each.name: _levels_of(each.name, found) for each in schema.structure.groupings}
    if not levels:
        return schema, np.arange(len(schema.tasks))[:, None]
    choose = partial(_ties_in, {schema.task_column: schema.tasks} | levels)
    ties = gathered(partitions, request, choose, _covering).to_numpy()
    codes = dict(zip(levels, ties.T[1:], strict=True))
    terms = [
        x.with_levels(levels[x.name], codes[x.name], ties[:, 0]) if isinstance(x, Grouping) else x
        for x in schema.structure.terms
    ]
    return replace(schema, structure=replace(schema.structure, terms=tuple(terms))), ties


def sampled_table(
    partitions: Partitions, request: Request, schema: Schema, rows: int
) -> LocalTable:
    """Bring all the rows into memory if they are few, and otherwise a sample of them.

    It has the whole table's tasks and levels, and so its layout.
    """
    width = len(schema.weight_names) + len(request.names)
    share = max(MOST_SAMPLED / width, _LEAST_SAMPLED) / rows
    given = sample_of(partitions, request, share)
    frame, labelled = request.usable(given)
    found = rows_of(frame, labelled, schema)
    return LocalTable(
        schema, PlainFrame.of(frame), found, origin=Origin(given, np.arange(len(given)))
    )


def check_sums_fit(schema: Schema, scaling: Scaling) -> None:
    """Refuse curves whose sums are too many, since on Dask those are kept for each task."""
    width = len(schema.weight_names) + scaling.layout(schema).basis_width
    needed = 48.0 * len(schema.tasks) * width**2
    if scaling.smooths and needed > MOST_BYTES:
        raise InputError(
            f"On Dask, the sums of {width:,} columns of weights and curves in each of "
            f"{len(schema.tasks):,} tasks would need about {needed / 1e9:,.0f} GB, past the limit "
            f"of {MOST_BYTES / 1e9:.0f} GB. Use fewer curves, or ns(x, df = 4) in place of s(x)."
        )
