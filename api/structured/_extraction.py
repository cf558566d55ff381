"""Fields in raw text, their calibrated confidence, and scores against labelled fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy.special import expit

from taskgrove._core import InputError
from taskgrove.models.structured import ChainBatch, Scheme, field_log_odds, token_scores

_TEMPERATURES = (0.25, 0.5, 0.85, 1.4)  # in units of the spread of a token's scores


@dataclass(frozen=True)
class Field:
    """One field of a text, as `Tagger.extract` returns it.

    Args:
        name: Its tag, without any prefix such as "B-".
        text: Its text, as it was written.
        span: Where it starts and stops, so that `text` is `whole[start:stop]`.
        confidence: The probability that its name and both of its ends are right. It is NaN if the
            tagger is not calibrated.
    """

    name: str
    text: str
    span: tuple[int, int]
    confidence: float


class Calibration(NamedTuple):
    """The map confidence = sigmoid(intercept + slope · a field's log odds at the temperature)."""

    temperature: float
    slope: float
    intercept: float

    def confidences(self, batch: ChainBatch, weights: np.ndarray, paths: Sequence) -> np.ndarray:
        """Return the confidence of each field of these paths, in their order."""
        log_odds = field_log_odds(batch, weights, paths, self.temperature)
        return expit(self.intercept + self.slope * log_odds)


class Trial(NamedTuple):
    """Predictions for labelled sentences that the weights were not learned from."""

    batch: ChainBatch
    weights: np.ndarray
    paths: list
    right: list[bool]  # for each predicted field


def trial(batch: ChainBatch, weights: np.ndarray, golds: list[list[str]]) -> Trial:
    """Predict a batch's fields, and mark each against the gold tags."""
    names = batch.chain.tags
    scheme = Scheme(names)
    paths = batch.decode(weights)[0]
    right = []
    for path, gold in zip(paths, golds, strict=True):
        true = set(scheme.fields(gold))
        right += [field in true for field in scheme.fields([names[k] for k in path or ()])]
    return Trial(batch, weights, paths, right)


def calibration_from(trials: list[Trial]) -> Calibration | None:
    """Fit Platt's scaling at each of a few temperatures, and keep the one of the least log loss."""
    right = np.array([hit for each in trials for hit in each.right], bool)
    if not len(right):
        return None
    # Platt's targets keep a few fields that are all right from promising certainty.
    hits = right.sum()
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))
    spreads = [token_scores(each.batch, each.weights).std(1) for each in trials]
    unit = float(np.concatenate(spreads).mean()) or 1.0
    fits = []
    for temperature in unit * np.array(_TEMPERATURES):
        log_odds = np.concatenate([field_log_odds(*each[:3], temperature) for each in trials])
        loss, slope, intercept = _platt(log_odds, targets)
        fits.append((loss, Calibration(float(temperature), slope, intercept)))
    return min(fits)[1]


def _platt(log_odds: np.ndarray, targets: np.ndarray) -> tuple[float, float, float]:
    """Return the least log loss, and its slope and intercept, under N(1, 1) and N(0, 3²) priors."""
    design = np.column_stack([log_odds, np.ones(len(log_odds))])
    centre = np.array([1.0, 0.0])
    precision = np.array([1.0, 1 / 9])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ point
        pull = precision * (point - centre)
        value = np.sum(np.logaddexp(0, logits) - targets * logits) + pull @ (point - centre) / 2
        return value, (expit(logits) - targets) @ design + pull

    found = scipy.optimize.minimize(loss, centre, jac=True, bounds=[(0, None), (None, None)])
    return float(found.fun), float(found.x[0]), float(found.x[1])


def token_spans(text: str, tokens: list[str]) -> list[tuple[int, int]]:
    """Find where each of a text's tokens starts and stops."""
    spans = []
    stop = 0
    for token in tokens:
        start = text.index(token, stop)
        stop = start + len(token)
        spans.append((start, stop))
    return spans


def scores(scheme: Scheme, found: list[list[str]], golds: list[list[str]]) -> pd.Series:
    """Compare predicted tags with gold ones, by token, by field and by whole example."""
    pairs = [(tags, gold) for tags, gold in zip(found, golds, strict=True) if gold]
    if not pairs:
        raise InputError("There are no tokens to score.")
    hits = [a == b for pair in pairs for a, b in zip(*pair, strict=True)]
    given, true = (
        {(n, field) for n, tags in enumerate(side) for field in scheme.fields(tags)}
        for side in (found, golds)
    )
    shared = len(given & true)
    ratios = {
        "token_accuracy": (sum(hits), len(hits)),
        "field_precision": (shared, len(given)),
        "field_recall": (shared, len(true)),
        "field_f1": (2 * shared, len(given) + len(true)),
        "whole_examples": (sum(tags == gold for tags, gold in pairs), len(pairs)),
    }
    shares = {name: part / whole if whole else np.nan for name, (part, whole) in ratios.items()}
    return pd.Series(shares, name="score")
