"""The search: add the terms that have the evidence, a few at a time, and drop those that lose it.

Its work is bounded by counts of rows, candidates and columns, and never by the clock.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from taskgrove.datasets._bases import MOST_FOUND_VALUES
from taskgrove.datasets._encoding import Design, Rows, Scaling, Schema, counted, without_copies
from taskgrove.datasets._finding.candidates import (
    Candidate,
    CurveCandidate,
    Feature,
    PairCandidate,
    TaskCurveCandidate,
    Trial,
)
from taskgrove.datasets._finding.evidence import evidence_of
from taskgrove.datasets._finding.formulas import open_to
from taskgrove.datasets._finding.screening import (
    promise_of_curves,
    promise_of_pairs,
    promise_of_task_curve,
)
from taskgrove.datasets._finding.working_model import WorkingModel
from taskgrove.datasets._terms import INTERCEPT, Smooth

_LEAST_ROWS = 20
_MOST_ROWS = 20_000  # that are searched
_MOST_KEPT = 250_000  # values of the features, whose waves are all kept in memory
_ROWS_A_TASK = 20  # that a sample keeps, before it leaves out whole tasks
_MOST_LEVELS = 12  # of a text feature in a pair
_MOST_SLOPES = 16  # that vary by task in the working model
_SHORTLIST = 8  # of each kind, in a round
_ROUNDS = 5
_MOST_A_ROUND = 4  # of each kind
_MOST_TASK_CURVES = 3
_MOST_COLUMNS = 240  # that found terms add to a row
_LEAST_COLUMNS = 24  # for which there is always room
_FIRST_STEPS = 6
# A term needs a log Bayes factor of the log of its kind's number, and so much more: to be the
# first, and to join others, which have shown that the table is not straight.
_TO_BE_FIRST, _TO_JOIN = 2.0, 0.5
_LEAST_NUMBER = 3  # that a kind counts as


def _sample(rows: Rows) -> Rows:
    """Draw the rows to be searched, one task after another, since their sums are then quicker."""
    rng = np.random.default_rng(0)
    places = np.arange(len(rows))
    if len(rows) > _MOST_ROWS:
        counts = np.bincount(rows.task)
        order = rng.permutation(len(counts))
        before = np.cumsum(np.minimum(counts[order], _ROWS_A_TASK))
        places = np.flatnonzero(np.isin(rows.task, order[before <= _MOST_ROWS]))
    places = rng.permutation(places)[:_MOST_ROWS]
    return rows.take(places[np.argsort(rows.task[places], kind="stable")])


def _working_design(rows: Rows, schema: Schema, scaling: Scaling) -> Design:
    """Standardise the rows, with their own tasks alone.

    Relative weights are cut off at their median, or else a few rows would earn terms of their own.
    """
    if not rows.has_whole_weights:
        cut = np.minimum(rows.row_weights, np.median(rows.row_weights))
        rows = replace(rows, sample_weight=cut / cut.mean())
    design = scaling.standardise(rows, schema)
    present, task = np.unique(design.task, return_inverse=True)
    return replace(design, task=task, num_tasks=len(present))


def _varying_places(design: Design, schema: Schema) -> list[int]:
    """List the weights that vary by task, and whose features vary within one. Of very many, those
    are kept whose products with the target differ most among the tasks."""
    X = design.X
    one_row = np.zeros(design.num_tasks, int)
    one_row[design.task] = np.arange(len(design))
    varies = (X[one_row[design.task]] != X).any(0)
    places = [place for bar in schema.bar_places() for place in bar]
    slopes = np.array([place for place in places if varies[place]], int)
    if len(slopes) > _MOST_SLOPES:
        left = design.y - X @ np.linalg.lstsq(X.T @ X, design.y @ X, 1e-10)[0]
        spreads = [np.square(design.totals(left * X[:, place])).sum() for place in slopes]
        slopes = np.sort(slopes[np.argsort(spreads)[-_MOST_SLOPES:]])
    return [INTERCEPT, *slopes.tolist()]


def _features(rows: Rows, schema: Schema) -> list[Feature]:
    """List the features that vary, with those of the most values first."""
    weights = np.ones(len(rows)) if rows.multiplicity is None else rows.multiplicity
    keeps = rows.X.size <= _MOST_KEPT
    found = []
    for column in schema.columns:
        x = schema.values_of(column.name, rows)
        if column.width <= _MOST_LEVELS and np.ptp(x, axis=0).any():
            found.append(Feature(column.name, np.ascontiguousarray(x), weights, keeps))
    return sorted(found, key=lambda feature: -len(feature.waves.knots))


class _Kind(NamedTuple):
    """The candidates of one kind, and a rating of each that is quicker than its evidence."""

    candidates: Sequence[Candidate]
    promise: Callable[[WorkingModel], np.ndarray]
    most: int

    def shortlist(self, model: WorkingModel, taken: Collection[Candidate]) -> list[Candidate]:
        left = [number for number, each in enumerate(self.candidates) if each not in taken]
        if len(left) > _SHORTLIST:
            left = sorted(left, key=self.promise(model).__getitem__)[-_SHORTLIST:]
        return [self.candidates[number] for number in left]


def _kinds(features: list[Feature], varying: list[int], schema: Schema) -> list[_Kind]:
    numbers = [each for each in features if each.waves.can_bend]
    curved = [each for each in numbers if open_to(schema, [each.name], False)]
    pairs = [
        (i, j)
        for i, j in combinations(range(len(features)), 2)
        if open_to(schema, [features[i].name, features[j].name], False)
    ]
    places = schema.column_places()
    own = [x for x in numbers if places[x.name][0] in varying and open_to(schema, [x.name], True)]
    return [
        _Kind(
            list(map(CurveCandidate, curved)), lambda x: promise_of_curves(curved, x), len(curved)
        ),
        _Kind(
            [PairCandidate(features[i], features[j]) for i, j in pairs],
            lambda model: promise_of_pairs(features, model)[tuple(np.transpose(pairs))],
            len(pairs),
        ),
        _Kind(
            [TaskCurveCandidate(each, schema.task_column) for each in own],
            lambda model: np.array([promise_of_task_curve(each, model) for each in own]),
            _MOST_TASK_CURVES,
        ),
    ]


class _Search:
    def __init__(self, model: WorkingModel, kinds: list[_Kind], room: int) -> None:
        self._model = model
        self._kinds = kinds
        self._room = room  # in columns
        self._counts = {type(x.candidates[0]): len(x.candidates) for x in kinds if x.candidates}
        self.taken: dict[Candidate, Trial] = {}

    def _margin(self, candidate: Candidate, evidence: float) -> float:
        """Return by how much a candidate's evidence passes what it needs."""
        has_company = any(each != candidate for each in self.taken)
        count = max(self._counts[type(candidate)], _LEAST_NUMBER)
        return evidence - np.log(count) - (_TO_JOIN if has_company else _TO_BE_FIRST)

    def _add(self, candidate: Candidate, trial: Trial) -> bool:
        """Add a candidate, if it has the evidence and there is room for it."""
        if self._margin(candidate, trial.evidence) <= 0:
            return False
        trial = candidate.pruned(trial, self._model, max(self._room // 2, 1))
        if candidate.cost(trial.loadings) > self._room:
            return False
        self._room -= candidate.cost(trial.loadings)
        self.taken[candidate] = trial
        columns = candidate.columns() @ trial.loadings
        self._model.add(candidate, columns, trial.variance, by_task=candidate.is_by_task)
        self._model.settle(1)
        return True

    def add_some(self, kind: _Kind) -> int:
        """Add the best few of a kind, each tried again after the last, and return their number."""
        most = min(kind.most - sum(each in self.taken for each in kind.candidates), _MOST_A_ROUND)
        shortlist = kind.shortlist(self._model, self.taken) if most else []
        trials = {each: each.tried(self._model) for each in shortlist}
        added = 0
        for each in sorted(trials, key=lambda each: -trials[each].evidence):
            if added == most or self._margin(each, trials[each].evidence) <= 0:
                break
            added += self._add(each, each.tried(self._model) if added else trials[each])
        return added

    def drop_the_weak(self) -> None:
        """Give each term its evidence beside all the others, and drop those that lack enough."""
        while self.taken:
            for each, trial in self.taken.items():
                evidence = evidence_of(self._model.informations_of(each))
                self.taken[each] = trial._replace(evidence=evidence)
            margins = {x: self._margin(x, trial.evidence) for x, trial in self.taken.items()}
            weakest = min(margins, key=margins.__getitem__)
            if margins[weakest] > 0:
                return
            del self.taken[weakest]
            self._model.drop(weakest)
            self._model.settle(1)

    def run(self) -> None:
        self._model.settle(_FIRST_STEPS)
        idle = 0  # the kinds that have had their turn since a term was added
        for _ in range(_ROUNDS):
            for kind in self._kinds:
                if idle < len(self._kinds):
                    idle = 0 if self.add_some(kind) else idle + 1
            if idle >= len(self._kinds):
                break
            self._model.settle(1)
        self.drop_the_weak()


def is_searchable(schema: Schema) -> bool:
    """Say whether the working model can stand for a table's. It has one predictor, and no
    series in time."""
    is_plain = schema.structure.autoregression is None and not schema.target.parts
    return bool(schema.columns) and is_plain


def found_terms(labelled: Rows, schema: Schema, scaling: Scaling) -> tuple[Smooth, ...]:
    """Return the terms that these rows call for besides the schema's, each with its evidence."""
    every = counted(labelled)
    if len(every) < _LEAST_ROWS or not is_searchable(schema):
        return ()
    rows = without_copies(_sample(every))
    design = _working_design(rows, schema, scaling)
    varying = _varying_places(design, schema)
    kinds = _kinds(_features(rows, schema), varying if design.num_tasks > 2 else [], schema)
    if not any(kind.candidates for kind in kinds):
        return ()
    room = int(min(_MOST_COLUMNS, max(MOST_FOUND_VALUES / len(every), _LEAST_COLUMNS)))
    search = _Search(WorkingModel(design, varying), kinds, room)
    # A target that the terms so far give exactly leaves no digits with which to try more.
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        search.run()
    taken = sorted(search.taken.items(), key=lambda pair: -pair[1].evidence)
    return tuple(replace(x.term(trial.loadings), evidence=trial.evidence) for x, trial in taken)
