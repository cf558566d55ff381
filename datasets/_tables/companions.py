"""How a formula's other columns move with a smooth term's variables, on average over the rows.

A fit keeps those averages, so that its curve is the mean of its own predictions without the rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove.datasets._encoding import Companions, Rows, Scaling, Schema, Step
from taskgrove.datasets._terms import CurveBy, Smooth

_MOST_CELLS = 202_000  # points times rows, where a column is no plain product
_SET = "\0set"  # starts the names of columns that no table has, which hold the points
_TAKE_LABELS = ("level", "score", "among", "same", "relabel", "labels")


def _replaced(step: Step, settings: Mapping[Step, Step]) -> Step:
    """Return the recipe with each set column in place of its step. A column that is taken for
    labels stays as it is, and so does a group's mean."""
    if step in settings:
        return settings[step]
    if step.kind == "ave":
        return step
    takes_labels = step.kind in _TAKE_LABELS
    parts = [
        x if takes_labels and not x.gives_labels else _replaced(x, settings) for x in step.parts
    ]
    return step._replace(parts=tuple(parts))


def _source(feature: Step, grid: np.ndarray, inputs: pd.DataFrame) -> tuple[Step, np.ndarray]:
    """Return what to set, and to which values, so that the feature runs along its grid.

    That is the column behind it where it can be undone, as log(x) can, and else the feature itself.
    """
    names = set(feature.columns())
    reads_labels = any(step.kind in _TAKE_LABELS for step in feature.walk())
    if feature.kind == "column" or len(names) > 1 or reads_labels:
        return feature, grid
    source = Step.column(*names)
    distinct = np.unique(source.amounts(inputs))
    places = np.linspace(0, len(distinct) - 1, 20_001)
    raw = np.interp(places, np.arange(len(distinct)), distinct)
    made = feature.amounts(pd.DataFrame(dict.fromkeys(names, raw)))
    sign = np.sign(made[-1] - made[0])
    if not (sign * np.diff(made) > 0).all():
        return feature, grid
    return source, np.interp(sign * grid, sign * made, raw)


class _Setting(NamedTuple):
    """The training rows, with some steps set to each of some points in turn."""

    inputs: pd.DataFrame
    weights: np.ndarray
    points: pd.DataFrame  # a column for each step that is set
    steps: dict[Step, Step]  # each of those, and its column
    fixed: frozenset[str] = frozenset()  # the inputs that have been made the same in every row

    def moved(self, step: Step) -> Step | None:
        """Return a recipe as it reads the points, or None if nothing that is set changes it."""
        step = _replaced(step, self.steps)
        return None if self.fixed.union(self.points.columns).isdisjoint(step.columns()) else step

    def mean(self, step: Step) -> np.ndarray:
        """Average a recipe at each point. That of f(points) · g(rows) is exact for any table."""
        along = np.ones(len(self.points))
        across = np.ones(len(self.inputs))
        for factor in step.factors():
            are_set = [name in self.points for name in factor.columns()]
            if not any(are_set):
                across = across * factor.amounts(self.inputs)
            elif all(are_set):
                along = along * factor.amounts(self.points)
            else:
                return self.mean_of(np.column_stack, [step])[:, 0]
        return along * np.average(across, weights=self.weights)

    def mean_of(
        self, columns: Callable[[list[np.ndarray]], np.ndarray], steps: Sequence[Step]
    ) -> np.ndarray:
        """Average some columns that are made from recipes, over a sample of the distinct rows."""
        names = list({name for step in steps for name in step.columns()} - set(self.points))
        kinds = np.zeros(len(self.inputs), int)
        for name in sorted(names):
            kinds = pd.factorize(kinds * len(kinds) + pd.factorize(self.inputs[name])[0])[0]
        firsts = np.unique(kinds, return_index=True)[1]
        count = len(self.points)
        chosen = np.random.default_rng(0).permutation(len(firsts))[: _MOST_CELLS // count]
        shares = np.bincount(kinds, self.weights)[chosen]
        rows = self.inputs[names].iloc[np.tile(firsts[chosen], count)].reset_index(drop=True)
        rows = rows.assign(
            **{x: self.points[x].to_numpy().repeat(len(chosen)) for x in self.points}
        )
        made = columns([step.amounts(rows) for step in steps])
        return shares / shares.sum() @ made.reshape(count, len(chosen), -1)


def _setting(
    values: Mapping[Step, np.ndarray], inputs: pd.DataFrame, weights: np.ndarray
) -> _Setting:
    steps = {step: Step.column(f"{_SET}{place}") for place, step in enumerate(values)}
    points = pd.DataFrame({steps[step].words[0]: each for step, each in values.items()})
    return _Setting(inputs, weights, points, steps)


def _feature_steps(schema: Schema, recipes: Mapping[str, Step]) -> Iterator[tuple[int, Step]]:
    """Yield the place of each weight, and the recipe of its column."""
    for column, places in zip(schema.columns, schema.column_places().values(), strict=True):
        step, levels = recipes[column.name], column.levels
        if levels is None:
            yield places[0], step
        for place, level in zip(places, levels or (), strict=False):
            yield place, Step("level", (step,), column.shares, (*(levels or ()), level))


def _averages(setting: _Setting, scaling: Scaling, schema: Schema) -> dict[int, np.ndarray]:
    """Average each standardised column that moves, by its place among the weights and then γ."""
    assert schema.formula is not None
    recipes = dict(schema.formula.recipes)
    found = {}
    for place, step in _feature_steps(schema, recipes):
        if (moved := setting.moved(step)) is not None:
            centre, unit = scaling.scale_at(place)
            found[place] = (setting.mean(moved) - centre) / unit
    for term, span in scaling.spans(schema).items():
        if not isinstance(term, Smooth) or term.is_by_task:
            continue
        steps = [recipes[name] for name in term.variables]
        if any(map(setting.moved, steps)):
            steps = [setting.moved(step) or step for step in steps]
            means = setting.mean_of(lambda amounts, term=term: term.columns(*amounts), steps)  # type: ignore[misc]
            found |= enumerate(means.T, len(schema.weight_names) + span.start)
    return found


def _along(
    term: Smooth, scaling: Scaling, schema: Schema, inputs: pd.DataFrame, weights: np.ndarray
) -> dict[int, np.ndarray]:
    """Average the columns at a term's points.

    A level's curve has that level in every row. Where `by` is a number, the columns are those at
    one more than its mean, less those at its mean.
    """
    assert schema.formula is not None
    steps = [dict(schema.formula.recipes)[name] for name in term.variables]
    values = dict(_source(step, at, inputs) for step, at in zip(steps, term.points, strict=False))
    if not isinstance(term, CurveBy):
        return _averages(_setting(values, inputs, weights), scaling, schema)
    by = steps[1].amounts(inputs)
    if term.level is not None:
        names = list(dict.fromkeys(steps[1].columns()))
        typical = inputs[names].iloc[np.full(len(inputs), by.argmax())]
        rows = inputs.assign(**{name: typical[name].array for name in names})
        setting = _setting(values, rows, weights)._replace(fixed=frozenset(names))
        return _averages(setting, scaling, schema)
    usual = np.full(len(term.grid), np.average(by, weights=weights))
    low, high = (
        _averages(_setting(values | {steps[1]: usual + more}, inputs, weights), scaling, schema)
        for more in (0, 1)
    )
    return {place: high[place] - low[place] for place in high}


def with_companions(
    scaling: Scaling, schema: Schema, rows: Rows, inputs: Callable[[], pd.DataFrame]
) -> Scaling:
    """Add the columns that move with each smooth term's variables.

    `inputs` gives the columns that the formula read for these rows, if they turn out to be needed.
    """
    if schema.formula is None:
        return scaling
    reads = {name: set(step.columns()) for name, step in schema.formula.recipes}
    weights = rows.labelled * (1.0 if rows.multiplicity is None else rows.multiplicity)
    counts = weights > 0
    companions = {}
    for term in scaling.smooths:
        own = term.variables[0]
        if term.points and any(reads[own] & each for name, each in reads.items() if name != own):
            with np.errstate(all="ignore"):
                found = _along(term, scaling, schema, inputs()[counts], weights[counts])
            # A point at which a column has no value, as 1 / x at 0, leaves that column at its mean.
            table = np.nan_to_num(np.column_stack([*found.values()]), posinf=0, neginf=0)
            companions[term.name] = Companions(np.array([*found]), table)
    return scaling._replace(companions=companions)
