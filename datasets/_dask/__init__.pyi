from .formulas import formula_on_dask
from .parquet_folders import folder_partitions, refuse_file_options
from .partitions import (
    Partitions,
    Sealed,
    dask_module,
    is_dask,
    merged,
    named_in_errors,
    shared,
    with_only,
)
from .reading import Part, Reader, table_changed
from .survey import Request
from .table import (
    DaskTable,
    check_served_on_dask,
    frame_table,
    needs_memory,
)
from .terms import sampled_table

__all__ = [
    "DaskTable",
    "Part",
    "Partitions",
    "Reader",
    "Request",
    "Sealed",
    "check_served_on_dask",
    "dask_module",
    "folder_partitions",
    "formula_on_dask",
    "frame_table",
    "is_dask",
    "merged",
    "named_in_errors",
    "needs_memory",
    "refuse_file_options",
    "sampled_table",
    "shared",
    "table_changed",
    "with_only",
]
