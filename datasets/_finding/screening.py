"""Which of many candidates are worth trying, from their scores on a few waves.

The screen takes the waves to be independent, and the rest of the model to be known. So every pair
is judged from two matrix products.
"""

from collections.abc import Sequence

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._finding.candidates import Feature
from taskgrove.datasets._finding.working_model import WorkingModel

_COSINES = 3, 12  # of each side of a pair, and of a curve
_MOST_PRODUCTS = 4e9  # for the screen of pairs


def _surprise(scores: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Return how far each squared z-score is above what chance gives."""
    return np.maximum(scores**2 / np.maximum(information, 1e-300) - 2, 0)


def promise_of_curves(features: Sequence[Feature], model: WorkingModel) -> Float[np.ndarray, " F"]:
    """Rate each feature's curve."""
    found = []
    for feature in features:
        columns = feature.columns(_COSINES[1])[:, 1:]
        each = _surprise(model.scores @ columns, model.precisions @ columns**2)
        found.append(each @ np.arange(1, len(each) + 1) ** -0.5)
    return np.array(found)


def promise_of_pairs(features: Sequence[Feature], model: WorkingModel) -> Float[np.ndarray, "F F"]:
    """Rate each two features' interaction. With very many, only some rows are read."""
    widths = [each.waves.width(_COSINES[0]) for each in features]
    most = max(_MOST_PRODUCTS // sum(widths) ** 2, 2000)
    rows = slice(None, None, max(int(len(model.scores) // most), 1))
    waves = np.hstack([each.columns(_COSINES[0])[rows] for each in features])
    rooted = np.sqrt(model.precisions[rows, None]) * waves**2
    each = _surprise(waves.T * model.scores[rows] @ waves, rooted.T @ rooted)
    starts = np.cumsum([0, *widths[:-1]])
    totals = np.add.reduceat(np.add.reduceat(each, starts, 0), starts, 1)
    return totals / np.outer(widths, widths) ** 0.25


def promise_of_task_curve(feature: Feature, model: WorkingModel) -> float:
    """Rate the tasks' own curves in a feature, by their scores on its chief bend."""
    bend = feature.columns(2)[:, -1]
    scores, information = (
        model.totals(x) for x in (model.scores * bend, model.precisions * bend**2)
    )
    return float(scores @ scores / information.sum())
