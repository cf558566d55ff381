"""The paper's measures, and log loss."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score


def by_task(task: Any, y: Any, probability: Any) -> pd.DataFrame:
    """Each task's accuracy, AUC and log loss. With one class, its AUC is NaN, which means skip."""
    task, y, p = np.asarray(task), np.asarray(y), np.asarray(probability)
    found = {}
    for name in np.unique(task):
        truth, guess = y[task == name] == 1, p[task == name]
        found[str(name)] = {
            "accuracy": np.mean((guess > 0.5) == truth),
            "auc": roc_auc_score(truth, guess) if 0 < truth.mean() < 1 else np.nan,
            "loss": -np.log(np.where(truth, guess, 1 - guess)).mean(),
        }
    return pd.DataFrame(found).T


def mean_and_se(values: pd.Series, digits: int, sign: str = "") -> str:
    """Over splits. They share rows, so the se covers the choice of split, and not new data."""
    mean = f"{values.mean():{sign}z.{digits}f}".replace("-", "−")
    return f"{mean} ± {values.sem():.{digits}f}" if len(values) > 1 else mean
