"""Parquet files, whose columns come with their types."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from taskgrove.datasets._errors import InputError
from taskgrove.datasets._headers import spellings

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
        table = parquet.ParquetFile(pa.BufferReader(raw), pre_buffer=False).read(use_threads=False)
    names = spellings([name.strip() for name in table.column_names], wanted)
    rest = rest or not set(wanted) <= set(names)
    kept = [
        series_of(column, name in labels).rename(name)
        for name, column in zip(names, table.columns, strict=True)
        if name in wanted or (rest and not UNNAMED_INDEX.fullmatch(name))
    ]
    return pd.concat(kept, axis=1) if kept else pd.DataFrame()


def series_of(column: Any, is_label: bool) -> pd.Series:
    """A column, such that it is read as it would be from a CSV file."""
    from pyarrow import types

    # A dictionary is only a way to store a column. As a category, it would pass dates for levels.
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
