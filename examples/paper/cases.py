"""From the raw files to each case's training rows and test rows."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import taskgrove as tg
from paper.domains import eight_domains
from paper.plan import FLIPPED, TARGETS, Case, Plan

EXTRA = "extra"
_TEST_SHARES = {"sentiment": 0.2, "landmine": 0.2, "newsgroups": 0.4}  # as in the paper's Table 1


@cache
def corpus(data: str, data_dir: Path | None, most_tasks: int | None) -> pd.DataFrame:
    """The columns are "task", "y", and the features or "text"."""
    frame = (
        eight_domains(data_dir) if data == "sentiment" else tg.datasets.load_frame(data, data_dir)
    )
    frame = frame.set_axis(["task", "y", *frame.columns[2:]], axis=1)
    tasks = list(dict.fromkeys([*TARGETS[data], *frame["task"]]))
    return frame[frame["task"].isin(tasks[:most_tasks])]


def rows_of(case: Case, plan: Plan, data_dir: Path | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A split has the same test rows at every size, and its training sets are nested."""
    frame = corpus(case.data, data_dir, plan.most_tasks).sample(frac=1, random_state=case.split)
    frame = frame.groupby("task").head(plan.most_rows or len(frame))
    aimed_at = frame["task"] == case.target
    if case.withheld == "rows":
        return frame[~aimed_at], frame[aimed_at]
    if case.withheld == "labels":
        return frame.assign(y=frame["y"].mask(aimed_at)), frame[aimed_at]

    tasks = frame.groupby("task")
    rank, count = tasks.cumcount(), tasks["y"].transform("size")
    testing = rank >= (count * (1 - _TEST_SHARES[case.data])).round()
    training = ~testing & (rank < (case.rows or len(frame)))
    if case.target is not None:
        training |= ~testing & ~aimed_at
    if "text" in frame:
        features = tg.datasets.TextFeatures(frame["text"][training], plan.dimensions)
        frame = frame[["task", "y"]].join(features(frame["text"]))
    if case.extra is None:
        return frame[training], frame[testing]

    # Rows that nothing else uses, from a domain that changes with the split.
    domains = sorted(set(frame["task"]))
    spare = frame[~training & ~testing & (frame["task"] == domains[case.split % len(domains)])]
    extra = _spoilt(spare.head(case.rows), case.extra, np.random.default_rng(case.split))
    return pd.concat([frame[training], extra]), frame[testing]


def _spoilt(rows: pd.DataFrame, how: str, rng: np.random.Generator) -> pd.DataFrame:
    if how == FLIPPED:
        return rows.assign(task=EXTRA, y=1 - rows["y"])
    columns = rng.permutation(rows.columns[2:])
    moved = columns[: round(int(how) / 100 * len(columns))]
    return rows.rename(columns=dict(zip(moved, np.roll(moved, 1), strict=True))).assign(task=EXTRA)
