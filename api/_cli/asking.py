"""A fit's means, differences and slopes as CSV: those that `fit` writes, and those asked for."""

from collections.abc import Sequence

import pandas as pd

from taskgrove._cli.csv_text import as_text
from taskgrove._cli.options import names as listed
from taskgrove._core import InputError, collected_warnings, quoted
from taskgrove._questions import Inquiry, heaviest_columns, stacked_means, term_tests

_MOST_COLUMNS = 30  # in means.csv


def indexed_csv(table: pd.DataFrame) -> str:
    """Write a table with each level of its index as a column, in text that no spreadsheet runs."""
    index = table.index.to_frame(index=False).map(lambda x: as_text(x) if isinstance(x, str) else x)
    headings = []
    for name in map(str, index.columns):
        while name in table.columns:
            name += " (column)"
        headings.append(as_text(name))
    joined = pd.concat([index.set_axis(headings, axis=1), table.reset_index(drop=True)], axis=1)
    return joined.to_csv(index=False, lineterminator="\n")


def tests_csv(inquiry: Inquiry) -> str:
    with collected_warnings():  # a term that cannot be tested has empty cells
        return indexed_csv(term_tests(inquiry))


def means_csv(inquiry: Inquiry, prob: float) -> str | None:
    """Write the means by each feature. None if there is none, or if they cannot be had."""
    try:
        with collected_warnings():  # a mean that is not estimable has empty cells
            names = heaviest_columns(inquiry, _MOST_COLUMNS)
            return indexed_csv(stacked_means(inquiry, names, prob)) if names else None
    except InputError:
        return None


def settings(texts: Sequence[str], columns: Sequence[str]) -> dict[str, list[str]]:
    """Read each COL=A,B of --at. The column is the longest of these that it starts with."""
    found: dict[str, list[str]] = {}
    for text in texts:
        known = [name for name in columns if text.startswith(f"{name}=")]
        name = max(known, key=len, default=text.partition("=")[0])
        values = listed(text[len(name) + 1 :] or None)
        if not values:
            raise InputError(f"--at takes COL=VALUE, or COL=A,B for several, not {quoted(text)}.")
        found.setdefault(name.strip(), []).extend(values)
    return found
