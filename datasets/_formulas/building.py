"""From a formula's terms and a frame to a checked table, with the recipes of its columns."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing, quoted, suggestion, warn
from taskgrove.datasets._columns import (
    MOST_WEIGHTS,
    NO_CODES,
    Codes,
    Column,
    as_levels,
    check_missing,
    check_size,
    describe,
    factorise,
    places_of_usable,
    respell,
    select,
    usable_rows,
)
from taskgrove.datasets._encoding import Extras, Formula, Roles, Step, polynomials
from taskgrove.datasets._formulas.syntax import Node, fault
from taskgrove.datasets._formulas.terms import (
    AS_LEVELS,
    ParsedFormula,
    Product,
    name_of_term,
    names_in,
)
from taskgrove.datasets._tables import LocalTable, Origin, checked_table

_FEW_LEVELS = 12  # up to which text that is mostly numbers, as with "3+", is taken for levels
Recipes = dict[str, Step]


def _factors(terms: ParsedFormula) -> list[Node]:
    factors = [node for term in (*terms.fixed, *terms.groupings) for node in term.values()]
    return factors + [node for nodes in terms.smooths.values() for node in nodes]


def _names(terms: ParsedFormula) -> list[Node]:
    nodes = terms.response, *_factors(terms), *terms.extras
    return [name for node in nodes for name in names_in(node)]


def _is_as_levels(node: Node) -> bool:
    return node.kind == "call" and node.value in AS_LEVELS


def columns_read(terms: ParsedFormula, options: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Those that are labels, however they look, with the task first; and then the others."""
    labels = [terms.task, *(name for term in terms.groupings for name in term)]
    labels += [node.parts[0].value for node in _factors(terms) if _is_as_levels(node)]
    every = [name.value for name in _names(terms)]
    every += Extras.named_in(options).columns.values()
    return list(dict.fromkeys(labels)), list(dict.fromkeys(x for x in every if x not in labels))


def _arithmetic(node: Node, frame: pd.DataFrame) -> Step:
    if node.kind == "name":
        return Step.column(node.value)
    if node.kind == "number":
        return Step.number(node.value)
    parts = [_arithmetic(part, frame) for part in node.parts]
    if node.kind in ("neg", "minus"):
        return Step("-", (Step.number(0), *parts))
    if node.kind == "()" or node.value == "I":
        return parts[0] if parts[0].kind != "column" else Step("+", (*parts, Step.number(0)))
    if node.value == "scale":
        return _scaled(parts[0], str(node), frame)
    return _balanced(node.kind, parts) if node.kind != "call" else Step(node.value, tuple(parts))


def _balanced(operator: str, parts: list[Step]) -> Step:
    """So that a long sum is not a deep tree."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return Step(operator, (_balanced(operator, parts[:half]), _balanced(operator, parts[half:])))


def _amounts(step: Step, name: str, frame: pd.DataFrame) -> np.ndarray:
    return Step("+", (step, Step.number(0))).values(frame, name).to_numpy()


def _scaled(step: Step, name: str, frame: pd.DataFrame) -> Step:
    x = _amounts(step, name, frame)
    if not np.ptp(x):
        raise InputError(f"{quoted(name)} cannot be made, since what it scales never varies.")
    return Step("/", (Step("-", (step, Step.number(x.mean()))), Step.number(x.std(ddof=1))))


def _polynomials(node: Node, frame: pd.DataFrame) -> Recipes:
    """As R's: orthogonal over these rows, and each with a sum of squares of 1."""
    step = _arithmetic(node.parts[0], frame)
    degree = int(node.parts[1].value)
    x = _amounts(step, str(node), frame)
    if len(np.unique(x)) <= degree:
        raise InputError(f"{quoted(str(node))} needs more than {degree} different values.")
    recurrence: tuple[float, ...] = ()
    found = {}
    for power in range(1, degree + 1):
        centre = float(np.mean(x * polynomials(x, recurrence)[-1] ** 2))
        unscaled = polynomials(x, (*recurrence, centre, 1.0))[-1]
        recurrence += (centre, float(np.sqrt(np.mean(unscaled**2))))
        polynomial = Step("poly", (step,), recurrence)
        found[f"{node}{power}"] = Step("/", (polynomial, Step.number(np.sqrt(len(x)))))
    return found


def _described(values: pd.Series) -> Column:
    """As in R, booleans are two levels, so that `flag / x` has a slope for each."""
    if types.infer_dtype(values) == "boolean":
        return describe(values.astype("category"))
    try:
        return describe(values)
    except InputError:
        levels = factorise(values)[1]
        if len(levels) > _FEW_LEVELS or not all(any(map(str.isalnum, x)) for x in levels):
            raise
    warn(
        f"Column {quoted(values.name)} is taken for levels, though it looks partly numeric: "
        f"{listing(levels, _FEW_LEVELS)}. Write C({values.name}) to confirm."
    )
    return describe(values.astype("category"))


class _Builder:
    def __init__(self, terms: ParsedFormula, frame: pd.DataFrame) -> None:
        self._frame = frame
        self._present = [term.keys() for term in terms.fixed]
        factors = {str(node): node for term in terms.fixed for node in term.values()}
        self.levels: dict[str, Column] = {}  # of the factors that have them, under their own names
        for name, node in factors.items():
            if _is_as_levels(node):
                source = node.parts[0].value
                column = describe(as_levels(frame[[source]], [source])[source])
                is_free = source not in (*factors, terms.task, *map(name_of_term, terms.groupings))
                self.levels[name] = column if is_free else replace(column, name=name)
            elif node.kind == "name" and (column := _described(frame[name])).levels is not None:
                self.levels[name] = column

    def _numeric(self, node: Node) -> Recipes:
        if node.kind == "call" and node.value == "poly":
            return _polynomials(node, self._frame)
        return {str(node): _arithmetic(node, self._frame)}

    def _lacks_first(self, name: str, term: Product) -> bool:
        """As in R, the first level is left out if the term without this factor is there too."""
        return term.keys() - {name} in self._present

    def width(self, term: Product) -> int:
        """Count a term's weights, without building anything."""
        count = 1
        for name, node in term.items():
            if name in self.levels:
                count *= self.levels[name].width - self._lacks_first(name, term)
            elif node.kind == "call" and node.value == "poly":
                count *= int(node.parts[1].value)
        return count

    def _indicators(self, name: str, term: Product) -> Recipes:
        column = self.levels[name]
        levels = column.levels or ()
        source = (Step.column(next(names_in(term[name])).value),)
        left_out = column.first if self._lacks_first(name, term) else None
        return {
            f"{column.name}={level}": Step("level", source, column.shares, (*levels, level))
            for place, level in enumerate(levels)
            if place != left_out
        }

    def recipes(self, term: Product) -> Recipes:
        if len(term) == 1 and (name := name_of_term(term)) in self.levels:
            return {self.levels[name].name: Step.column(next(names_in(term[name])).value)}
        parts = [
            self._indicators(name, term) if name in self.levels else self._numeric(node)
            for name, node in term.items()
        ]
        return {
            ":".join(names): _balanced("*", [part[x] for part, x in zip(parts, names, strict=True)])
            for names in product(*parts)
        }


def _check_size(terms: ParsedFormula, builder: _Builder, inputs: pd.DataFrame) -> None:
    """Refuse a formula past the limits, before any of its columns is built."""
    widths = {name_of_term(term): builder.width(term) for term in terms.fixed}
    for term in terms.fixed:
        if len(term) > 1 and builder.width(term) > MOST_WEIGHTS:
            raise InputError(f"{quoted(name_of_term(term))} needs over {MOST_WEIGHTS:,} weights.")
    check_size(len(inputs), len(factorise(inputs[terms.task])[1]), widths, terms.task)


def _inputs(
    terms: ParsedFormula, frame: pd.DataFrame, options: dict[str, Any]
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, Codes]:
    """The usable rows of the columns that it reads; which are labelled; their places; and the
    codes for missing, which are looked for before any transform can hide them."""
    codes = Codes.of(options.get("na")).with_bare_na(frame)
    labels, others = columns_read(terms, options)
    target = next(names_in(terms.response)).value
    frame = respell(frame, [*labels, *others])
    for node in _names(terms):
        if node.value not in frame.columns:
            cause = f"The table has no column {quoted(node.value)}."
            raise fault(terms.text, node.place, f"{cause} {suggestion(node.value, frame.columns)}")
    if target == terms.task or any(x.value == target for y in _factors(terms) for x in names_in(y)):
        raise InputError(f"The target {quoted(target)} stands on both sides of the formula's ~.")
    frame = select(frame, list(dict.fromkeys([terms.task, target, *labels, *others])))
    if not len(frame):
        raise InputError("The table has no rows.")
    codes.check_columns(frame.columns)
    codes = codes.searched(frame, labels)
    frame = codes.masked(frame)
    usable, labelled = usable_rows(frame, options["missing"], codes.explanation)
    return usable, labelled, places_of_usable(frame, usable), codes


def _extras(
    terms: ParsedFormula, frame: pd.DataFrame, options: dict[str, Any], taken: set[str]
) -> dict[str, tuple[str, Step]]:
    """By role, a name that is not `taken`, and a recipe."""
    named = Extras.named_in(options).columns
    nodes = {role: Node("name", value=name) for role, name in named.items()}
    if terms.trials is not None and nodes.setdefault("trials", terms.trials) is not terms.trials:
        raise InputError("cbind() gives the trials, so leave trials= out.")
    offsets = (*terms.offsets, *([nodes["offset"]] if "offset" in nodes else []))
    if offsets:
        nodes["offset"] = offsets[0] if len(offsets) == 1 else Node("+", offsets)
    found = {}
    for role, node in nodes.items():
        name = f"{role}({node})" if str(node) in taken else str(node)
        taken.add(name)
        found[role] = name, _arithmetic(node, frame)
    return found


def formula_table(terms: ParsedFormula, frame: pd.DataFrame, **options: Any) -> LocalTable:
    """`options` are those of `Roles` that concern the target and the gaps."""
    check_missing(options["missing"])
    inputs, labelled, places, codes = _inputs(terms, frame, options)
    builder = _Builder(terms, inputs)
    _check_size(terms, builder, inputs)
    by_term = {frozenset(term): builder.recipes(term) for term in terms.fixed}
    features = [pair for recipes in by_term.values() for pair in recipes.items()]
    groupings = [
        (name_of_term(term), Step("labels", steps) if len(steps) > 1 else steps[0])
        for term in terms.groupings
        for steps in [tuple(map(Step.column, term))]
    ]
    covariates = [
        (name, _arithmetic(node, inputs))
        for term, nodes in terms.smooths.items()
        for name, node in zip(term.covariates, nodes, strict=False)
    ]
    recipes = (*features, *groupings, *covariates)
    taken = {str(terms.response), terms.task, *dict(recipes)}
    extras = _extras(terms, inputs, options, taken)
    roles = Roles.of(
        str(terms.response),
        terms.task,
        [name for name, _ in features],
        varying=[name for term in terms.varying for name in by_term[frozenset(term)]],
        groupings=[name for name, _ in groupings],
        smooths=tuple(terms.smooths),
        **options | {role: name for role, (name, _) in extras.items()} | {"na": NO_CODES},
    )
    roles.among(dict.fromkeys(roles.names))  # refuses a name that is used twice
    labels = tuple(columns_read(terms, options)[0])
    formula = Formula(terms.text, recipes, labels, tuple(extras.values()))

    derived = as_levels(formula.applied(inputs), [each.name for each in builder.levels.values()])
    derived[terms.task] = inputs[terms.task].array
    derived[roles.target] = _response(terms.response, inputs, labelled)
    for name, step in formula.extras:
        derived[name] = step.values(inputs, name).array
    table = checked_table(derived, roles)
    target = table.schema.target.choosing(*codes.notes)
    schema = replace(table.schema, target=target, formula=formula, codes=replace(codes, notes=()))
    return replace(table, schema=schema, origin=Origin(respell(frame, inputs.columns), places))


def _response(node: Node, inputs: pd.DataFrame, labelled: np.ndarray) -> Any:
    if node.kind == "name":
        return inputs[node.value].array
    values = np.full(len(inputs), np.nan)
    values[labelled] = _amounts(_arithmetic(node, inputs[labelled]), str(node), inputs[labelled])
    return values
