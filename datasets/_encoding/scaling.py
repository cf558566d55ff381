"""Standardised units, in which the default priors mean the same for any table."""

from typing import NamedTuple

import numpy as np

from taskgrove.datasets._encoding.block import Layout
from taskgrove.datasets._encoding.design import Design, Rows
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.splines import Spline, spline_for


class Scaling(NamedTuple):
    """x = centre + unit · standardised x, and likewise for a continuous target."""

    centre: np.ndarray
    unit: np.ndarray
    target_centre: float
    target_unit: float
    splines: tuple[Spline, ...] = ()  # of the schema's smooth features

    def layout(self, schema: Schema) -> Layout:
        structure = schema.structure
        return Layout(
            tuple(schema.weight_places(structure.shared)),
            tuple(spline.width for spline in self.splines),
            tuple(len(each.levels) for each in structure.groupings),
        )

    def standardise(self, rows: Rows, schema: Schema) -> Design:
        X = np.column_stack([np.ones(len(rows)), (rows.X - self.centre) / self.unit])
        y = (rows.y - self.target_centre) / self.target_unit
        curved = zip(self.splines, schema.weight_places(schema.structure.smooth), strict=True)
        bases = [spline.basis(X[:, place]) for spline, place in curved]
        return Design(
            X,
            rows.task.copy(),
            y,
            len(schema.tasks),
            schema.target.likelihood,
            self.layout(schema),
            levels=rows.levels,
            basis=np.hstack(bases) if bases else None,
        )

    def user_targets(self, values: np.ndarray) -> np.ndarray:
        """Standardised values of the target, in the user's units."""
        return self.target_centre + self.target_unit * values

    def _loadings(self) -> tuple[np.ndarray, np.ndarray]:
        """The intercept at x = 0 in terms of the standardised weights, and each weight's unit."""
        return np.append(1, -self.centre / self.unit), self.target_unit / np.append(1, self.unit)

    def user_loadings(self) -> np.ndarray:
        """Of `user_weights` on the standardised ones. The intercept also has `target_centre`."""
        origin, units = self._loadings()
        loadings = np.diag(units)
        loadings[0] = self.target_unit * origin
        return loadings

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
    low = values.min()
    high = values.max()
    size = max(abs(low), abs(high)) or 1.0
    if high - low <= 4 * np.spacing(size):
        return low, size
    shrunk = values / size  # so that no square overflows
    # A rare level has a tiny sd, which would license a huge effect. Half the range is the sd of
    # an even split.
    two_values = ((values == low) | (values == high)).all()
    return size * shrunk.mean(), (high - low) / 2 if two_values else size * shrunk.std()


def scaling_of(labelled: Rows, schema: Schema) -> Scaling:
    centre, unit = np.reshape([_centre_and_unit(column) for column in labelled.X.T], (-1, 2)).T
    is_binary = schema.target.is_binary
    target_centre, target_unit = (0.0, 1.0) if is_binary else _centre_and_unit(labelled.y)
    curved = [place - 1 for place in schema.weight_places(schema.structure.smooth)]
    splines = tuple(spline_for((labelled.X[:, j] - centre[j]) / unit[j]) for j in curved)
    return Scaling(centre, unit, float(target_centre), float(target_unit), splines)
