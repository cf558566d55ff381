"""Size limits, checked before anything large is allocated."""

from collections.abc import Mapping

from taskgrove._core import InputError, quoted

MOST_WEIGHTS = 1000
MOST_BYTES = 8e9


def estimated_bytes(rows: int, tasks: int, weights: int, trees: int = 0) -> float:
    """A fit's working memory: copies of the rows, matrices for each node and each block of rows,
    and each tree's means. With no trees it is the least that any model needs."""
    matrices = (24 if trees else 12) * tasks + rows / 32
    return 8.0 * weights * (7 * rows + matrices * weights + 3 * trees * tasks)


def too_wide(widths: Mapping[str, int], weights: int) -> str | None:
    """A sentence on the column to blame for the number of weights, if there is one."""
    name, width = max(widths.items(), key=lambda pair: pair[1], default=("", 1))
    return too_many_levels(name, f"{width:,}") if width > weights / 4 > 1 else None


def too_many_levels(name: str, count: str) -> str:
    return (
        f"Column {quoted(name)} has {count} levels, and each needs a weight. If it is an ID, leave "
        "it out of the features; otherwise merge its rare levels."
    )


def check_size(rows: int, tasks: int, widths: Mapping[str, int], task_column: str) -> None:
    """Refuse a table past the limits. `widths` are the weights that each column or term needs."""
    weights = 1 + sum(widths.values())
    needed = estimated_bytes(rows, tasks, weights)
    if weights <= MOST_WEIGHTS and needed <= MOST_BYTES:
        return

    widest = too_wide(widths, weights)
    if widest:
        cause = widest
    elif tasks > rows / 2:
        cause = f"The task column {quoted(task_column)} has {tasks:,} values. Is it an ID of rows?"
    else:
        cause = "Use fewer features (principal components, say), tasks or rows."
    raise InputError(
        f"This table is too large: {rows:,} rows in {tasks:,} tasks of {weights:,} weights need "
        f"about {needed / 1e9:,.1f} GB, and the limits are {MOST_BYTES / 1e9:.0f} GB and "
        f"{MOST_WEIGHTS:,} weights. {cause}"
    )
