"""From what a user hands over, which is a frame, a file or a folder, to a checked table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from taskgrove._core import InputError, user_path
from taskgrove.datasets._columns import Codes, as_levels, as_pandas, select
from taskgrove.datasets._dask import DaskTable, Request, check_served_on_dask, is_dask
from taskgrove.datasets._encoding import Roles
from taskgrove.datasets._readers import FileOptions, read_table
from taskgrove.datasets._tables import Table, checked_table


def local_frame(frame: Any) -> pd.DataFrame:
    if is_dask(frame):
        raise InputError("This is a Dask frame. Use Tasks.from_dask, or compute it first.")
    frame = as_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
    return frame


def table_at(
    path: Path, roles: Roles, codes: list[str], options: FileOptions, also: Sequence[str] = ()
) -> Table:
    """A file's, or a folder's. `codes` are the features to take for levels, and `also` are further
    columns for its `origin`."""
    labels = [*([] if roles.outcomes else [roles.task]), *roles.groupings, *codes]
    targets = roles.outcomes or [roles.target]
    others = [*targets, *(roles.features or ()), *roles.extras.columns.values()]
    rest = roles.features is None
    if path.is_dir():
        check_served_on_dask(roles)
        from taskgrove.datasets._dask import folder_partitions, refuse_file_options  # slow

        refuse_file_options(path, options)
        partitions, columns = folder_partitions(path, labels, others, rest=rest, categories=codes)
        select(pd.DataFrame(columns=columns), codes)
        return DaskTable(partitions, Request(roles.among(columns), every_column=False))
    frame = read_table(path, labels, [*others, *also], options, rest=rest, na=roles.na)
    return checked_table(as_levels(frame, select(frame, codes).columns), roles)


def table_by_formula(
    text: str, data: Any, reading: FileOptions, options: dict[str, Any], also: Sequence[str] = ()
) -> Table:
    """`options` are those of the target, and `task`. `also` are more columns for its `origin`."""
    from taskgrove.datasets._formulas import columns_read, formula_table  # slow
    from taskgrove.datasets._grammar import WORDS, parsed

    if isinstance(text, pd.DataFrame):
        raise InputError("The formula comes first: Tasks.from_formula(formula, frame).")
    options = dict(options)
    terms = parsed(text, options.pop("task", None))
    is_path = isinstance(data, str | os.PathLike)
    if is_path and user_path(data).is_dir():
        from taskgrove.datasets._dask import formula_on_dask, refuse_file_options  # slow

        refuse_file_options(user_path(data), reading)
        return formula_on_dask(terms, user_path(data), options)
    if is_path:
        labels, others = columns_read(terms, options)
        mentioned = [name.value for name in terms.tree.names]
        frame = read_table(
            user_path(data),
            labels,
            [*others, *also],
            reading,
            rest=terms.tree.has_dot,
            optional=[name for name in mentioned if name not in (*WORDS, *labels, *others)],
            exact=WORDS.intersection(mentioned),
            na=Codes.of(options.get("na")),
        )
    elif reading != FileOptions():
        raise InputError("sheet, separator, decimal and encoding go with a file, not a frame.")
    elif is_dask(data):
        from taskgrove.datasets._dask import formula_on_dask  # slow

        return formula_on_dask(terms, data, options)
    else:
        frame = local_frame(data)
    return formula_table(terms, frame, **options)
