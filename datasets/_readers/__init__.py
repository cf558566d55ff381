"""Tables in files: delimited text, workbooks and Parquet."""

from taskgrove.datasets._readers.parquet import (
    UNNAMED_INDEX,
    declared_categories,
    in_declared_order,
    parquet_errors,
    series_of,
)
from taskgrove.datasets._readers.tables import FileOptions, read_table
