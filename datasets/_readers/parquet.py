"""Parquet files, whose columns come with their types."""

import base64
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from taskgrove._core import InputError
from taskgrove.datasets._columns import as_levels, is_date, spellings

UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@contextmanager
def parquet_errors(path: Path, advice: str = "") -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(filter(str.isprintable, str(error).split())).rstrip(".")
        raise InputError(f"Cannot read {path} as Parquet: {cause}.{advice}") from None


def parquet_frame(
    path: Path, raw: bytes, labels: Collection[str], wanted: Collection[str], rest: bool
) -> pd.DataFrame:
    """The table, in which a named pandas index is a column like any other."""
    import pyarrow as pa
    from pyarrow import parquet

    with parquet_errors(path):
        # Each thread reserves address space, which is scarce under a memory cap.
        file = parquet.ParquetFile(pa.BufferReader(raw), pre_buffer=False)
        table = file.read(use_threads=False)
        categories = declared_categories(file)
    names = spellings([name.strip() for name in table.column_names], wanted)
    rest = rest or not set(wanted) <= set(names)
    coded = [name for name, own in zip(names, table.column_names, strict=True) if own in categories]
    kept = [
        in_declared_order(series_of(column, True), column, file).rename(name)
        if name in coded
        else series_of(column, name in labels).rename(name)
        for name, column in zip(names, table.columns, strict=True)
        if name in wanted or (rest and not UNNAMED_INDEX.fullmatch(name))
    ]
    return as_levels(pd.concat(kept, axis=1), coded) if kept else pd.DataFrame()


def declared_categories(file: Any) -> set[str]:
    """The columns that their writer held as categories or factors.

    Parquet has no such type, and pyarrow gives back one of numbers as plain numbers. The writer's
    own schema, which is kept in the footer, still says which they are.
    """
    import pyarrow as pa

    stored = (file.metadata.metadata or {}).get(b"ARROW:schema")
    schema = file.schema_arrow
    if stored is not None:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
    described = (schema.pandas_metadata or {}).get("columns", ())
    of_pandas = {each["field_name"] for each in described if each["pandas_type"] == "categorical"}
    dictionaries = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    # A dictionary may be only a way to store a column, so it does not pass dates for levels.
    return of_pandas | {name for name in dictionaries - of_pandas if not _holds_dates(file, name)}


def in_declared_order(values: pd.Series, column: Any, file: Any) -> pd.Series:
    """The values of a column of words, as a category in the order that its writer gave it.

    pandas and R write through Arrow, which keeps that order. Other writers' dictionaries are in
    the order of the rows, unless they are marked as ordered.
    """
    from pyarrow import types

    if not (types.is_dictionary(column.type) and pd.api.types.is_string_dtype(values.dtype)):
        return values
    if not (column.type.ordered or str(file.metadata.created_by).startswith("parquet-cpp")):
        return values
    words = dict.fromkeys(word for chunk in column.chunks for word in chunk.dictionary.to_pylist())
    if not all(isinstance(word, str) for word in words):
        return values
    return values.astype(pd.CategoricalDtype(list(words), column.type.ordered))


def _holds_dates(file: Any, name: str) -> bool:
    first = next(file.iter_batches(100, columns=[name], use_threads=False), None)
    values = [] if first is None else first.column(0).drop_null().to_pylist()
    return sum(map(is_date, values)) > len(values) / 2


def series_of(column: Any, is_label: bool) -> pd.Series:
    """A column, such that it is read as it would be from a CSV file."""
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    values = column.to_pandas(integer_object_nulls=is_label, use_threads=False)
    if types.is_boolean(column.type):
        return values.map({True: "True", False: "False"})
    if types.is_decimal(column.type) and not is_label:
        return values.astype(float)
    if types.is_timestamp(column.type) and values.equals(values.dt.normalize()):
        return values.dt.date
    return values
