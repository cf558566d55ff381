"""CSV that a spreadsheet will not run."""

import re

import pandas as pd

_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def as_text(cell: str) -> str:
    """A name that a spreadsheet will not run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def to_csv(table: pd.DataFrame, task_column: str) -> str:
    """A table that is indexed by task."""
    while task_column in table.columns:
        task_column += " (task)"
    safe = table.rename(index=as_text, columns=as_text)
    return safe.to_csv(index_label=as_text(task_column), lineterminator="\n")
