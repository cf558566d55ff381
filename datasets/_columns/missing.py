"""What becomes of rows with a missing value."""

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted, warn
from taskgrove.datasets._columns.columns import gaps, rows_named
from taskgrove.datasets._columns.frames import find_gaps


def check_missing(missing: object) -> None:
    if missing not in ("error", "drop", "unlabelled"):
        raise InputError(f"missing must be 'error', 'drop' or 'unlabelled', not {missing!r}.")


def usable_rows(
    frame: pd.DataFrame, missing: object, explanation: str = ""
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows to keep, and which of them have a target. That is the frame's second column.

    `explanation` says which codes have become gaps.
    """
    target = frame.iloc[:, 1]
    others = frame.drop(columns=frame.columns[1])
    incomplete, where = find_gaps(others if missing == "unlabelled" else frame)
    if incomplete.any():
        only_target = missing == "error" and not find_gaps(others)[0].any()
        judge_gaps(missing, int(incomplete.sum()), len(frame), where, only_target, explanation)
    if missing != "unlabelled":
        return frame[~incomplete].copy(), np.ones((~incomplete).sum(), bool)
    check_unlabelled(target)
    unlabelled = gaps(target)
    if unlabelled.all():
        raise no_labels(target.name)
    return frame.copy(), ~unlabelled


def judge_gaps(
    missing: object, incomplete: int, rows: int, where: str, only_target: bool, explanation: str
) -> None:
    """Refuse the incomplete rows, or say that they are dropped."""
    if missing == "unlabelled":
        raise InputError(
            f"{where} An unlabelled row may lack only its target: fill these in, or leave them out."
            + explanation
        )
    if incomplete == rows:
        raise InputError(f"No row is complete. {where}{explanation}")
    if missing == "error":
        advice = "drop those rows with missing='drop' (on the command line, --missing drop)."
        if only_target:
            advice += " To keep rows that lack only a target, use 'unlabelled'."
        raise InputError(f"{where} Fill them in, or {advice}{explanation}")
    warn(f"Dropped {incomplete:,} of {rows:,} rows. {where}{explanation}")


def check_unlabelled(target: pd.Series) -> None:
    infinite = target.isin([np.inf, -np.inf]).to_numpy()
    if infinite.any():
        raise InputError(
            f"The target {quoted(target.name)} is infinite in {rows_named(target, infinite)}. To "
            "mark a row as unlabelled, leave its target empty."
        )


def no_labels(target: object) -> InputError:
    return InputError(f"The target {quoted(target)} is missing in every row: nothing to learn.")


def places_of_usable(frame: pd.DataFrame, usable: pd.DataFrame) -> np.ndarray:
    """Where the rows that `usable_rows` kept stand among all."""
    return (
        np.arange(len(frame)) if len(usable) == len(frame) else np.flatnonzero(~find_gaps(frame)[0])
    )
