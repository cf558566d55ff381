"""Standardised units, in which the default priors mean the same for any table."""

from typing import NamedTuple

import numpy as np

from taskgrove._core.errors import InputError
from taskgrove.datasets._tasks.tasks import Tasks


class Scaling(NamedTuple):
    """x = centre + unit · standardised x, and likewise for a continuous target."""

    centre: np.ndarray
    unit: np.ndarray
    target_centre: float
    target_unit: float

    def design(self, X: np.ndarray) -> np.ndarray:
        """Standardised rows, with a first column of ones for the intercept."""
        return np.column_stack([np.ones(len(X)), (X - self.centre) / self.unit])

    def _loadings(self) -> tuple[np.ndarray, np.ndarray]:
        """The intercept at x = 0 in terms of the standardised weights, and each weight's unit."""
        return np.append(1, -self.centre / self.unit), self.target_unit / np.append(1, self.unit)

    def user_weights(self, weights: np.ndarray) -> np.ndarray:
        """Weights of shape (..., D), in the user's units."""
        origin, units = self._loadings()
        result = weights * units
        result[..., 0] = self.target_centre + self.target_unit * (weights @ origin)
        return result

    def user_sds(self, covariance: np.ndarray) -> np.ndarray:
        """The sds of `user_weights`, from covariances of shape (..., D, D)."""
        origin, units = self._loadings()
        variance = np.diagonal(covariance, axis1=-2, axis2=-1).copy()
        variance[..., 0] = origin @ covariance @ origin
        return np.sqrt(np.maximum(variance, 0)) * units


def _centre_and_unit(values: np.ndarray) -> tuple[float, float]:
    values = np.ascontiguousarray(values)  # a column is read several times
    low, high = values.min(), values.max()
    size = max(abs(low), abs(high)) or 1.0
    if high - low <= 4 * np.spacing(size):
        return low, size
    shrunk = values / size  # so that no square overflows
    # A rare level has a tiny sd, which would license a huge effect. Half the range is the sd of
    # an even split.
    two_values = ((values == low) | (values == high)).all()
    return size * shrunk.mean(), (high - low) / 2 if two_values else size * shrunk.std()


def _labelled_rows(data: Tasks, values: np.ndarray) -> np.ndarray:
    return values if data._labelled.all() else values[data._labelled]


def scaling_of(data: Tasks) -> Scaling:
    X, y = _labelled_rows(data, data._X), _labelled_rows(data, data.y)
    centre, unit = np.reshape([_centre_and_unit(column) for column in X.T], (-1, 2)).T
    target = _centre_and_unit(y) if data.likelihood == "gaussian" else (0.0, 1.0)
    return Scaling(centre, unit, float(target[0]), float(target[1]))


class Problem(NamedTuple):
    """A model's arguments, in standardised units."""

    X: np.ndarray
    task: np.ndarray
    y: np.ndarray
    num_tasks: int
    likelihood: str


def require_tasks(data: object) -> None:
    if not isinstance(data, Tasks):
        raise InputError(
            f"Expected Tasks, not {type(data).__name__}. Make them with "
            "Tasks.from_frame(frame, target=..., task=...) or Tasks.from_arrays(X, y, task)."
        )


def standardise(data: Tasks) -> tuple[Problem, Scaling]:
    """The labelled rows. A task that has none keeps its place."""
    require_tasks(data)
    scaling = scaling_of(data)
    X, task, y = (_labelled_rows(data, part) for part in (data._X, data._task, data.y))
    y = (y - scaling.target_centre) / scaling.target_unit
    return Problem(scaling.design(X), task.copy(), y, len(data.tasks), data.likelihood), scaling
