"""A checked table, as the rest of the package sees it, and its folds."""

from taskgrove.datasets._tables.checking import check_terms, checked_table
from taskgrove.datasets._tables.folds import (
    folds_of_rows,
    folds_of_tasks,
    folds_of_time,
    held_out_rows,
    random_ranks,
    split_within_tasks,
)
from taskgrove.datasets._tables.nesting import on_nesting
from taskgrove.datasets._tables.table import LocalTable, Origin, Table, encoded
