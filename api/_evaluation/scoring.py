"""Losses on held-out rows, and how far a difference between two of them can be trusted."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from taskgrove._core.errors import InputError, suggestion
from taskgrove._fit.result import Fit
from taskgrove.datasets import Tasks
from taskgrove.datasets._encoding.labels import positions
from taskgrove.inference._predict import predictive as _predictive

LOSSES = ("squared", "log")
_LEVEL = 0.975  # of a two-sided test at 5%
# Shares of a loss. Another seed can move it this much, and so evenly that a t-test would notice.
SLIGHT, SLIGHT_IN_A_TASK = 0.005, 0.02


def loss_for(data: Tasks, loss: str | None) -> str:
    if loss is None:
        return "log" if data.likelihood == "logistic" else "squared"
    if loss not in LOSSES:
        raise InputError(f"There is no loss {loss!r}. {suggestion(str(loss), LOSSES)}")
    return loss


def loss_title(loss: str, likelihood: str) -> str:
    if likelihood == "logistic":
        return "log loss" if loss == "log" else "Brier score"
    return "negative log density" if loss == "log" else "squared error over the target's variance"


class Scores(NamedTuple):
    """One value a row."""

    prediction: np.ndarray
    loss: np.ndarray
    quantile: np.ndarray  # of a continuous y, in its predictive distribution


def score_fold(fit: Fit, data: Tasks, rows: np.ndarray, loss: str) -> Scores:
    """`fit` was trained on another `part` of `data`."""
    task = positions(data.tasks, fit._schema.tasks)[data._task[rows]]
    X, unit = fit._scaling.design(data._X[rows]), float(np.nanstd(data.y))
    return _score(fit, X, task, data.y[rows], loss, unit)


def score_table(fit: Fit, data: Tasks, loss: str, unit: float) -> Scores:
    """Of the labelled rows. A continuous target's losses are in this unit."""
    if data._schema.target.classes != (known := fit._schema.target).classes:
        raise InputError(f"The fit has {known}, but these rows have {data._schema.target}.")
    X, task, y = (part[data._labelled] for part in (*fit._read(data, None), data.y))
    return _score(fit, X, task, y, loss, unit)


def _score(
    fit: Fit, X: np.ndarray, task: np.ndarray, y: np.ndarray, loss: str, unit: float
) -> Scores:
    scaling, posterior = fit._scaling, fit._posterior
    mean = fit._in_target_units(_predictive.mean(posterior, X, task, fit.likelihood))
    if fit.likelihood == "logistic":
        losses = -np.log(np.where(y, mean, 1 - mean)) if loss == "log" else (y - mean) ** 2
        return Scores(mean, losses, np.full(len(y), np.nan))
    standard = (y - scaling.target_centre) / scaling.target_unit
    quantile = _predictive.cdf(posterior, X, task, standard)
    if loss == "log":
        log_density = _predictive.log_density(posterior, X, task, standard)
        return Scores(mean, np.log(scaling.target_unit / unit) - log_density, quantile)
    return Scores(mean, ((y - mean) / unit) ** 2, quantile)


class Paired(NamedTuple):
    """A mean difference between two losses on the same rows."""

    mean: float
    se: float
    units: int  # how many independent ones

    @property
    def margin(self) -> float:
        """Half the width of its 95% interval."""
        return float(stdtrit(self.units - 1, _LEVEL) * self.se)

    def sign(self, least: float) -> int:
        """0 where the difference is within chance, or is less than `least`."""
        clear = abs(self.mean) > self.margin and abs(self.mean) > least
        return int(np.sign(self.mean)) if clear else 0


def paired(differences: np.ndarray, clusters: np.ndarray | None = None) -> Paired:
    """Rows are the independent units, unless each row's cluster is given."""
    mean = float(differences.mean())
    sums = differences - mean
    if clusters is not None:
        sums = np.bincount(np.unique(clusters, return_inverse=True)[1], sums)
    count = len(sums)
    variance = sums @ sums * count / (count - 1) if count > 1 else np.nan
    return Paired(mean, float(np.sqrt(variance)) / len(differences), count)
