"""From what a user hands over, which is a frame, a file or a folder, to a checked table."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from taskgrove._core import InputError, user_path
from taskgrove.datasets._columns import (
    Codes,
    as_levels,
    as_pandas,
    names_of,
    places_of_names,
    select,
)
from taskgrove.datasets._dask import DaskTable, Request, check_served_on_dask, is_dask
from taskgrove.datasets._encoding import Roles, part_formulas
from taskgrove.datasets._readers import FileOptions, read_table
from taskgrove.datasets._tables import LocalTable, Table, checked_table


def local_frame(frame: Any) -> pd.DataFrame:
    if is_dask(frame):
        raise InputError("This is a Dask frame. Use Tasks.from_dask, or compute it first.")
    frame = as_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
    return frame


def table_in(frame: pd.DataFrame, roles: Roles, *, named: bool = True) -> Table:
    """Read a frame as these roles say, with any formulas for its zeros or its dispersion."""
    read = partial(checked_table, roles=roles, named=named)
    if not roles.part_formulas:
        return read(frame)
    from taskgrove.datasets._tasks.parts import with_other_predictors  # slow

    return with_other_predictors(read, frame, roles.part_formulas, None, roles.missing, roles.na)


def _columns_of_parts(formulas: dict[str, str], whole: str | None) -> tuple[list[str], list[str]]:
    if not formulas:
        return [], []
    from taskgrove.datasets._tasks.parts import columns_of_parts  # slow

    return columns_of_parts(formulas, whole)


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
    more_labels, more = _columns_of_parts(roles.part_formulas, None)
    labels += [name for name in more_labels if name not in others and not rest]
    others += [*more_labels, *more]
    frame = read_table(path, labels, [*others, *also], options, rest=rest, na=roles.na)
    return table_in(as_levels(frame, places_of_names(names_of(frame), codes)), roles)


def table_by_formula(
    text: str, data: Any, reading: FileOptions, options: dict[str, Any], also: Sequence[str] = ()
) -> Table:
    """`options` are those of the target, and `task`. `also` are more columns for its `origin`."""
    from taskgrove.datasets._formulas import columns_read, formula_table, with_enough_rows  # slow
    from taskgrove.datasets._grammar import WORDS, parsed

    if isinstance(text, pd.DataFrame):
        raise InputError("The formula comes first: Tasks.from_formula(formula, frame).")
    options = dict(options)
    terms = parsed(text, options.pop("task", None))
    formulas = part_formulas(options)
    is_path = isinstance(data, str | os.PathLike)
    if is_path and user_path(data).is_dir():
        from taskgrove.datasets._dask import formula_on_dask, refuse_file_options  # slow

        refuse_file_options(user_path(data), reading)
        return formula_on_dask(terms, user_path(data), options)
    if is_path:
        labels, others = columns_read(terms, options)
        more_labels, more = _columns_of_parts(formulas, text)
        others = list(dict.fromkeys([*others, *more]))
        labels = [x for x in dict.fromkeys([*labels, *more_labels]) if x not in others]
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

    def read(rows: pd.DataFrame) -> LocalTable:
        return with_enough_rows(formula_table(terms, rows, **options), terms)

    if not formulas:
        return read(frame)
    from taskgrove.datasets._tasks.parts import with_other_predictors

    codes = Codes.of(options.get("na"))
    return with_other_predictors(read, frame, formulas, text, options["missing"], codes)
