"""The basis in which the weights get their priors, so that no prior sees how a model is spelled.

A year and its square are nearly collinear. What tells them apart takes huge, opposite weights,
which a prior on each weight alone would shrink to nothing. So a model sees X·T in place of X:

- The shared columns lose their means and their projection on the varying columns that have a fixed
  effect, and are then made orthonormal. One prior sd for all of them is Zellner's g-prior.
- A varying power or product loses its projection on the varying columns that it is made of, as in
  `poly`. Other varying columns stay as they are, so that each keeps a variance of its own.
- Columns are mixed only within a bar, and centred only in a bar that holds the intercept. So two
  bars are uncorrelated at the columns' own zeros, as in lme4.

Everything here reads the rows through a root R of their second moments: R'R = X'X / n.
"""

from collections.abc import Collection, Iterator

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._encoding.design import Design
from taskgrove.datasets._encoding.recipes import Step
from taskgrove.datasets._encoding.scaling import Scaling
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._terms import INTERCEPT, ROOT_INTERCEPT_SD, TaskBars, as_matrix

Root = Float[np.ndarray, "M D"]

_EXACT = 1e-7  # the sd that is left of a column which the others give exactly, as in R's `lm`
_IN_SPAN = 1e-6  # likewise, with room for the rounding of a root that came from sums
_NEARLY_EXACT = 0.05  # the sd left of one that they nearly give, a variance inflation of 400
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


def _uncentred(scaling: Scaling, places: list[int]) -> Float[np.ndarray, "D C"]:
    """Return the loadings of some columns at their own zeros, over their root mean squares."""
    loadings = np.eye(len(scaling.centre) + 1)[:, places]
    loadings[INTERCEPT] = [np.divide(*scaling.scale_at(place)) for place in places]
    return loadings / np.linalg.norm(loadings, axis=0)


def _steps_in(step: Step) -> int:
    return 1 + sum(map(_steps_in, step.parts))


def _numbers_of_a_bar(
    schema: Schema, features: Collection[str]
) -> Iterator[tuple[int, list[int], list[int]]]:
    """For each of a bar's columns of numbers, from the simplest up: its place, the places of the
    bar's columns that it is made of, and those of all that are simpler."""
    recipes = {} if schema.formula is None else dict(schema.formula.recipes)
    places = schema.column_places()
    steps = {name: recipes.get(name, Step.column(name)) for name in places}
    inputs = {name: set(step.columns()) for name, step in steps.items()}
    varying = [each for each in schema.columns if each.name in features]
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


def _mix_bar(
    basis: np.ndarray, root: Root, schema: Schema, features: Collection[str], rows: int
) -> None:
    """A table may also hold a product that its user made. That shows as near collinearity."""
    if len(features) < 2:
        return
    columns = root @ basis
    sds = np.linalg.norm(columns, axis=0)
    varying = [place for place in schema.weight_places(features) if sds[place] > _EXACT]
    sizes = np.linalg.svdvals(columns[:, varying] / sds[varying])
    has_near = ((sizes > _EXACT) & (sizes < _NEARLY_EXACT)).any()
    has_near &= rows >= _ROWS_FOR_A_WEIGHT * (len(varying) + 1)

    def rest_of(place: int, others: list[int]) -> tuple[np.ndarray, float]:
        """The loadings of what the others leave of a column, and the sd of that."""
        mixed = basis[:, others]
        rest = basis[:, place] - mixed @ _projection(root @ mixed, columns[:, place])
        return rest, float(np.linalg.norm(root @ rest))

    for place, parts, simpler in _numbers_of_a_bar(schema, features):
        if not parts and has_near and rest_of(place, simpler)[1] < _NEARLY_EXACT * sds[place]:
            parts = simpler
        if parts:
            rest, sd = rest_of(place, parts)
            basis[:, place] = rest / sd if sd > _EXACT else basis[:, place]


def _orthonormal(loadings: np.ndarray, root: Root, schema: Schema, places: list[int]) -> np.ndarray:
    """Mix the columns of these places, whose `loadings` are given, into orthonormal ones."""
    padded = np.vstack([root @ loadings, np.zeros((len(places), len(places)))])
    _, sds, axes = np.linalg.svd(padded, full_matrices=False)
    # The symmetric root leaves each new column as near to its old one as can be. A direction in
    # which no row differs keeps its length, and so its prior.
    found = loadings @ (axes.T / np.where(sds > _EXACT, sds, 1)) @ axes
    if schema.target.is_continuous:
        return found
    # Rare levels are often all of one class, and only the prior then bounds their effect.
    own_sds = np.linalg.norm(root[:, places], axis=0)
    return found * np.where(own_sds > _EXACT, np.minimum(own_sds / _RARE, 1), 1)


def _directions_of_root(root: Root, schema: Schema, scaling: Scaling) -> Float[np.ndarray, "D F"]:
    """Return the loadings of the fixed effects whose columns vary, each with a prior of its own."""
    coding = schema.coding
    places = schema.weight_places({*coding.varying} & {*coding.fixed.features})
    if coding.shares_intercept or not coding.fixed.has_constant:
        return _orthonormal(_uncentred(scaling, places), root, schema, places)
    identity = np.eye(root.shape[1])
    slopes = _orthonormal(identity[:, places], root, schema, places)
    return np.column_stack([ROOT_INTERCEPT_SD * identity[:, INTERCEPT], slopes])


def _mix_shared(
    basis: np.ndarray, root: Root, schema: Schema, scaling: Scaling, of_root: np.ndarray
) -> None:
    """Make the shared columns orthonormal, and orthogonal to the root's directions."""
    shared = list(schema.layout.shared)
    if not schema.coding.fixed.has_constant:
        # The intercept is then neither fixed nor varying, so its column is zero.
        basis[:, shared] = 0
        shared = [place for place in shared if place != INTERCEPT]
        basis[:, shared] = _uncentred(scaling, shared)
    rests = basis[:, shared] - of_root @ _projection(root @ of_root, root @ basis[:, shared])
    basis[:, shared] = _orthonormal(rests, root, schema, shared)


def _task_bars(basis: np.ndarray, root: Root, schema: Schema, of_root: np.ndarray) -> TaskBars:
    """Restate the bars and the root's directions by the model's own weights."""
    coding = schema.coding
    size = len(basis)
    varying = schema.layout.varying_places(size)
    owners = np.zeros(size, int)
    for number, places in enumerate(schema.bar_places()):
        owners[places] = number
    has_level = (owners != coding.holder) | (np.arange(size) == INTERCEPT)

    factor = np.linalg.lstsq(basis[:, varying], of_root)[0]
    padded = np.vstack([factor.T, np.zeros((len(varying), len(varying)))])
    identity = np.eye(size)
    fixed = np.hstack([identity[:, varying] @ factor, identity[:, schema.layout.shared_places()]])
    columns = root @ basis
    in_root = identity[:, varying] @ factor @ np.linalg.pinv(factor)
    others = columns @ (identity[:, varying] - in_root)
    as_fixed = in_root + fixed @ _projection(columns @ fixed, others)
    _, sds, axes = np.linalg.svd(columns[:, varying] - columns @ as_fixed, full_matrices=False)
    constant = fixed @ np.linalg.lstsq(basis @ fixed, identity[:, INTERCEPT])[0]
    return TaskBars(
        owners=tuple(owners[varying].tolist()),
        has_level=tuple(has_level[varying].tolist()),
        root=as_matrix(np.transpose(np.linalg.qr(padded, "r"))),
        unfixed=as_matrix(axes[sds > _IN_SPAN]),
        as_fixed=as_matrix(as_fixed),
        constant=tuple((constant * coding.fixed.has_constant).tolist()),
    )


def with_basis_for(root: Root, schema: Schema, scaling: Scaling, rows: int) -> Scaling:
    """Give a scaling its T, unless no column needs mixing. A shared weight stays shared under T."""
    coding = schema.coding
    basis = np.eye(root.shape[1])
    for number, bar in enumerate(coding.bars):
        if number != coding.holder:
            places = schema.weight_places(bar.features)
            basis[:, places] = _uncentred(scaling, places)
        _mix_bar(basis, root, schema, set(bar.features), rows)
    of_root = basis[:, schema.layout.varying_places(len(basis))]
    if not coding.is_one_block:
        of_root = _directions_of_root(root, schema, scaling)
    if schema.layout.shared:
        _mix_shared(basis, root, schema, scaling, of_root)
    return scaling._replace(
        basis=None if np.array_equal(basis, np.eye(len(basis))) else basis,
        task_bars=None if coding.is_one_block else _task_bars(basis, root, schema, of_root),
    )


def collinear_features(root: Root, schema: Schema, scaling: Scaling) -> list[str]:
    """Name the fixed effects among which one follows exactly from the others."""
    fixed = schema.coding.fixed
    # The first of the terms that add up to 1 is left out, since the others are centred.
    ones = schema.weight_places(fixed.cells)[:1] or [INTERCEPT]
    places = [place for place in schema.term_places(fixed) if place not in ones]
    columns = root[:, places] if fixed.has_constant else root @ _uncentred(scaling, places)
    sds = np.linalg.norm(columns, axis=0)
    varies = sds > _EXACT
    count = int(varies.sum())
    padded = np.vstack([columns[:, varies] / sds[varies], np.zeros((count, count))])
    _, sizes, axes = np.linalg.svd(padded, full_matrices=False)
    involved = np.zeros(root.shape[1], bool)
    involved[np.array(places, int)[varies]] = np.square(axes[sizes <= _EXACT]).sum(0) > 1e-4
    return [name for name, span in schema.column_places().items() if involved[span].any()]
