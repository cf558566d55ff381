"""A user's own structure as a batch, with its answers checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from taskgrove._core import InputError, whole_number
from taskgrove.models.structured._protocol import Rows, Structure


class OwnBatch:
    def __init__(self, structure: Structure, inputs: Sequence, golds: Sequence = ()) -> None:
        self._structure = structure
        self._inputs = inputs
        self._golds = golds
        self.size = whole_number(structure.size, "The structure's size", 1)
        self.lengths = np.array([structure.length(x) for x in inputs], float)
        if not (np.isfinite(self.lengths) & (self.lengths >= 0)).all():
            raise InputError("The structure's length() must give a number of at least 0.")

    def _sparse(self, row: int, h: Any) -> tuple[np.ndarray, np.ndarray]:
        found = self._structure.features(self._inputs[row], h)
        if isinstance(found, Mapping):
            places = np.array(list(found) or np.arange(0))
            values = np.array(list(found.values()))
        else:
            values = np.asarray(found)
            places = np.arange(self.size)
        # The compiled solver checks no bounds.
        if not (
            places.dtype.kind in "iu"
            and values.dtype.kind in "biuf"
            and places.shape == values.shape
            and ((places >= 0) & (places < self.size) & np.isfinite(values)).all()
        ):
            raise InputError(
                f"The structure's features() must give {self.size:,} finite numbers, or a mapping "
                f"to them from whole numbers below {self.size:,}, not {found!r:.200}."
            )
        return places[values != 0], values[values != 0]

    def _rows(self, rows: Sequence[int], structures: Sequence) -> Rows:
        parts = [self._sparse(row, h) for row, h in zip(rows, structures, strict=True)]
        starts = np.cumsum([0, *(len(places) for places, _ in parts)])
        return Rows.of(starts, *(np.concatenate([[], *(p[k] for p in parts)]) for k in (0, 1)))

    def decode(self, weights: np.ndarray) -> tuple[list[Any], np.ndarray]:
        found = [self._structure.best(x, _read_only(weights)) for x in self._inputs]
        rows = [row for row, h in enumerate(found) if h is not None]
        scores = np.full(len(found), -np.inf)
        scores[rows] = self._rows(rows, [found[row] for row in rows]).matrix(self.size) @ weights
        return found, scores

    def search(self, weights: np.ndarray, rows: np.ndarray) -> tuple[Rows, np.ndarray]:
        weights = _read_only(weights)
        found = []
        losses = np.zeros(len(rows))
        for k, row in enumerate(rows):
            x = self._inputs[row]
            if row < len(self._golds):
                h, losses[k] = self._structure.best_with_loss(x, weights, self._golds[row])
            else:
                h = self._structure.best(x, weights)
            found.append(h)
        if not (np.isfinite(losses) & (losses >= 0)).all():
            raise InputError("The structure's best_with_loss() must give a loss of at least 0.")
        return self._rows(rows.tolist(), found), losses

    def gold_features(self) -> Rows:
        return self._rows(range(len(self._golds)), self._golds)


def _read_only(weights: np.ndarray) -> np.ndarray:
    view = weights.view()
    view.flags.writeable = False
    return view
