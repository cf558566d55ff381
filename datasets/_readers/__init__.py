"""Tables in files: delimited text, workbooks and Parquet."""

from taskgrove.datasets._readers.parquet import (
    UNNAMED_INDEX,
    declared_categories,
    in_declared_order,
    parquet_errors,
    series_of,
)
from taskgrove.datasets._readers.tables import FileOptions, read_table

__all__ = [
    "UNNAMED_INDEX",
    "FileOptions",
    "declared_categories",
    "in_declared_order",
    "parquet_errors",
    "read_table",
    "series_of",
]
