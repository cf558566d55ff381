"""The basis in which the weights get their priors, so that no prior sees how a model is spelled.

A year and its square are nearly collinear. What tells them apart takes huge, opposite weights,
which a prior on each weight alone would shrink to nothing. So a model sees X·T in place of X:

- The shared columns lose their means and their projection on the varying columns, and are then
  made orthonormal. One prior sd for all of them is Zellner's g-prior.
- A varying power or product loses its projection on the varying columns that it is made of, as in
  `poly`. Other varying columns stay as they are, so that each keeps a variance of its own.

Everything here reads the rows through a root R of their second moments: R'R = X'X / n.
"""

from collections.abc import Iterator

import numpy as np

from taskgrove._core import Bool, Float
from taskgrove.datasets._encoding.design import Design
from taskgrove.datasets._encoding.recipes import Step
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._terms import INTERCEPT, SLOPES

Root = Float[np.ndarray, "M D"]

_EXACT = 1e-7  # the sd that is left of a column which the others give exactly, as in R's `lm`
_NEARLY_EXACT = 0.05  # likewise, which is a variance inflation of 400
_ROWS_FOR_A_WEIGHT = 5  # with fewer, columns are nearly collinear by chance
_RARE = 2 / 3  # the sd of a standardised indicator that holds in one row of eight
_CHUNK = 8192  # rows


def root_of_moments(moments: Float[np.ndarray, "D D"]) -> Root:
    """From X'X, which holds half as many digits as the rows do."""
    sizes, axes = np.linalg.eigh(moments / moments[INTERCEPT, INTERCEPT])
    return np.sqrt(np.maximum(sizes, 0))[:, None] * axes.T


def root_of_rows(design: Design) -> Root:
    """From X'X where that has digits enough, and otherwise by QR."""
    weights = design.multiplicity
    X = design.X if weights is None else np.sqrt(weights)[:, None] * design.X
    moments = X.T @ X
    if np.linalg.eigvalsh(moments)[0] > 1e-9 * moments[INTERCEPT, INTERCEPT]:
        return root_of_moments(moments)
    root = X[:0]
    for first in range(0, len(X), _CHUNK):
        root = np.linalg.qr(np.vstack([root, X[first : first + _CHUNK]]), "r")
    return root / np.sqrt(moments[INTERCEPT, INTERCEPT])


def _projection(columns: Root, targets: Root) -> np.ndarray:
    """The least-squares coefficients of the targets, or the least of them if there is a choice."""
    return np.linalg.lstsq(columns, targets, rcond=_EXACT)[0]


def _steps_in(step: Step) -> int:
    return 1 + sum(map(_steps_in, step.parts))


def _varying_numbers(schema: Schema) -> Iterator[tuple[int, list[int], list[int]]]:
    """For each varying column of numbers, from the simplest up: its place, the places of the
    varying columns that it is made of, and those of all that are simpler."""
    recipes = {} if schema.formula is None else dict(schema.formula.recipes)
    places = schema.column_places()
    steps = {name: recipes.get(name, Step.column(name)) for name in places}
    inputs = {name: set(step.columns()) for name, step in steps.items()}
    varying = [each for each in schema.columns if each.name not in schema.structure.shared]
    varying.sort(key=lambda x: (x.levels is None, len(inputs[x.name]), _steps_in(steps[x.name])))
    for number, column in enumerate(varying):
        if column.levels is None:
            simpler = [each.name for each in varying[:number]]
            parts = [name for name in simpler if inputs[name] <= inputs[column.name]]
            yield (
                places[column.name][0],
                [place for name in parts for place in places[name]],
                [place for name in simpler for place in places[name]],
            )


def _mix_varying(basis: np.ndarray, root: Root, schema: Schema, rows: int) -> None:
    """A table may also hold a product that its user made. That shows as near collinearity."""
    sds = np.linalg.norm(root, axis=0)
    varying = np.delete(np.arange(len(sds)), schema.weight_places(schema.structure.shared))
    varying = varying[sds[varying] > _EXACT]
    sizes = np.linalg.svdvals(root[:, varying] / sds[varying])
    has_near = ((sizes > _EXACT) & (sizes < _NEARLY_EXACT)).any()
    has_near &= rows >= _ROWS_FOR_A_WEIGHT * len(varying)

    def rest_of(place: int, others: list[int]) -> tuple[np.ndarray, float]:
        """The loadings of what the others leave of a column, and the sd of that."""
        mixed = basis[:, others]
        rest = basis[:, place] - mixed @ _projection(root @ mixed, root[:, place])
        return rest, float(np.linalg.norm(root @ rest))

    for place, parts, simpler in _varying_numbers(schema):
        if not parts and has_near and rest_of(place, simpler)[1] < _NEARLY_EXACT * sds[place]:
            parts = simpler
        if parts:
            rest, sd = rest_of(place, parts)
            basis[:, place] = rest / sd if sd > _EXACT else basis[:, place]


def _mix_shared(basis: np.ndarray, root: Root, schema: Schema) -> None:
    shared = schema.weight_places(schema.structure.shared)
    varying = np.delete(basis, shared, 1)
    rests = basis[:, shared] - varying @ _projection(root @ varying, root[:, shared])
    padded = np.vstack([root @ rests, np.zeros((len(shared), len(shared)))])
    _, sds, axes = np.linalg.svd(padded, full_matrices=False)
    # The symmetric root leaves each new column as near to its old one as can be. A direction in
    # which no row differs keeps its length, and so its prior.
    basis[:, shared] = rests @ (axes.T / np.where(sds > _EXACT, sds, 1)) @ axes
    if not schema.target.is_continuous:
        # Rare levels are often all of one class, and only the prior then bounds their effect.
        own_sds = np.linalg.norm(root[:, shared], axis=0)
        basis[:, shared] *= np.where(own_sds > _EXACT, np.minimum(own_sds / _RARE, 1), 1)


def basis_for(root: Root, schema: Schema, rows: int) -> Float[np.ndarray, "D D"] | None:
    """T, or None where no column needs mixing. A shared weight stays shared under it."""
    basis = np.eye(root.shape[1])
    _mix_varying(basis, root, schema, rows)
    if schema.structure.shared:
        _mix_shared(basis, root, schema)
    return None if np.array_equal(basis, np.eye(len(basis))) else basis


def collinear_features(root: Root, schema: Schema) -> list[str]:
    """Those among which one follows exactly from the others."""
    sds = np.linalg.norm(root, axis=0)
    # A text column's levels always add up to 1, so its first is left out.
    places: Bool[np.ndarray, " D"] = (schema.contrasts()[1][SLOPES] > 0).any(0) & (sds > _EXACT)
    count = int(places.sum())
    padded = np.vstack([root[:, places] / sds[places], np.zeros((count, count))])
    _, sizes, axes = np.linalg.svd(padded, full_matrices=False)
    involved = np.zeros(len(sds), bool)
    involved[places] = np.square(axes[sizes <= _EXACT]).sum(0) > 1e-4
    return [name for name, span in schema.column_places().items() if involved[span].any()]
