"""What becomes of rows with a missing value."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted, warn
from taskgrove.datasets._columns.columns import gaps, rows_named
from taskgrove.datasets._columns.frames import find_gaps
from taskgrove.datasets._columns.plain import PlainFrame


def check_missing(missing: object) -> None:
    if missing not in ("error", "drop", "unlabelled"):
        raise InputError(f"missing must be 'error', 'drop' or 'unlabelled', not {missing!r}.")


class Usable(NamedTuple):
    """The rows that are kept."""

    frame: PlainFrame
    labelled: np.ndarray  # whether each has a target
    places: np.ndarray  # where each stands among all the rows


def usable_rows(frame: PlainFrame, target: str, missing: object, explanation: str = "") -> Usable:
    """Refuse or drop the rows with a gap. `explanation` says which codes have become gaps."""
    incomplete, where = find_gaps(frame.without(target) if missing == "unlabelled" else frame)
    places = np.arange(len(frame))
    if where:
        only_target = missing == "error" and not find_gaps(frame.without(target))[0].any()
        judge_gaps(missing, int(incomplete.sum()), len(frame), where, only_target, explanation)
        places = places[~incomplete]
        frame = frame.take(~incomplete)
    if missing != "unlabelled":
        return Usable(frame, np.ones(len(places), bool), places)
    check_unlabelled(frame[target].to_pandas())
    unlabelled = gaps(frame[target])
    if unlabelled.all():
        raise no_labels(target)
    return Usable(frame, ~unlabelled, places)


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
