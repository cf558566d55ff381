"""What becomes of rows with a missing value."""

import numpy as np
import pandas as pd

from taskgrove.datasets._columns import gaps, rows_named
from taskgrove.datasets._errors import InputError, warn
from taskgrove.datasets._frames import find_gaps


def usable_rows(frame: pd.DataFrame, missing: object) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows to keep, and which of them have a target. That is the frame's second column."""
    if missing not in ("error", "drop", "unlabelled"):
        raise InputError(f"missing must be 'error', 'drop' or 'unlabelled', not {missing!r}.")
    if missing == "unlabelled":
        return frame.copy(), _labelled(frame)
    incomplete, where = find_gaps(frame)
    if incomplete.all():
        raise InputError(f"No row is complete. {where}")
    if incomplete.any():
        if missing == "error":
            advice = "drop those rows with missing='drop' (on the command line, --missing drop)."
            if not find_gaps(frame.drop(columns=frame.columns[1]))[0].any():
                advice += " To keep rows that lack only a target, use 'unlabelled'."
            raise InputError(f"{where} Fill them in, or {advice}")
        warn(f"Dropped {incomplete.sum():,} of {len(frame):,} rows. {where}")
    return frame[~incomplete].copy(), np.ones((~incomplete).sum(), bool)


def _labelled(frame: pd.DataFrame) -> np.ndarray:
    target = frame.iloc[:, 1]
    incomplete, where = find_gaps(frame.drop(columns=target.name))
    if incomplete.any():
        raise InputError(
            f"{where} An unlabelled row may lack only its target: fill these in, or leave them out."
        )
    if (infinite := target.isin([np.inf, -np.inf]).to_numpy()).any():
        raise InputError(
            f"The target {target.name!r} is infinite in {rows_named(target, infinite)}. To mark a "
            "row as unlabelled, leave its target empty."
        )
    if (unlabelled := gaps(target)).all():
        raise InputError(f"The target {target.name!r} is missing in every row: nothing to learn.")
    return ~unlabelled
