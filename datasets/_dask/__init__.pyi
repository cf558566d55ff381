from .parquet_folders import folder_partitions, refuse_file_options
from .partitions import Sealed, dask_module, is_dask, merged, named_in_errors, shared, with_only
from .survey import Request
from .table import (
    DaskTable,
    Part,
    Reader,
    check_served_on_dask,
    frame_table,
    needs_memory,
    table_changed,
)

__all__ = [
    "DaskTable",
    "Part",
    "Reader",
    "Request",
    "Sealed",
    "check_served_on_dask",
    "dask_module",
    "folder_partitions",
    "frame_table",
    "is_dask",
    "merged",
    "named_in_errors",
    "needs_memory",
    "refuse_file_options",
    "shared",
    "table_changed",
    "with_only",
]
