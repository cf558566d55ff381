"""From a formula's terms and a frame to a checked table, with the recipes of its columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError
from taskgrove.datasets._columns import NO_CODES, Codes, PlainFrame, check_missing
from taskgrove.datasets._encoding import ONE_TASK, Extras, Formula, Roles, Schema, Step
from taskgrove.datasets._formulas.curves import smooth_terms
from taskgrove.datasets._formulas.groupings import other_groupings, slope_recipes
from taskgrove.datasets._formulas.inputs import columns_read, usable_inputs, with_columns
from taskgrove.datasets._formulas.matrices import GroupingColumns, ModelColumns, model_columns
from taskgrove.datasets._formulas.response import Response, response_of
from taskgrove.datasets._formulas.series import series_of
from taskgrove.datasets._formulas.task_bars import task_features
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._formulas.values import NUMBERS
from taskgrove.datasets._grammar import Node, ParsedFormula, pointing_at
from taskgrove.datasets._tables import LocalTable, Origin, checked_table


def _task(model: ModelColumns, columns: pd.Index) -> tuple[str, Step]:
    """Give the task's name, and the recipe of its labels. With no bar, all rows are of one task."""
    for name, grouping in model.groupings.items():
        return name, grouping.labels
    name = "task"
    while name in columns:
        name += "_"
    return name, ONE_TASK


def _extras(
    terms: ParsedFormula, of: Transforms, options: dict[str, Any], taken: set[str]
) -> dict[str, tuple[str, Step]]:
    """By role, a name that is not `taken`, and a recipe."""
    named = Extras.named_in(options).columns
    nodes = {role: Node("name", value=name) for role, name in named.items()}
    if terms.trials is not None and nodes.setdefault("trials", terms.trials) is not terms.trials:
        raise InputError("The formula gives the trials, so leave trials= out.")
    offsets = (*terms.offsets, *([nodes["offset"]] if "offset" in nodes else []))
    if offsets:
        nodes["offset"] = offsets[0] if len(offsets) == 1 else Node("+", offsets)
    if terms.censoring is not None:
        if "censored" in nodes:
            raise InputError("The formula says which rows are censored, so leave censored= out.")
        nodes["censored"] = terms.censoring.call
    found = {}
    for role, node in nodes.items():
        name = f"{role}({node})" if str(node) in taken else str(node)
        taken.add(name)
        found[role] = name, _sides(terms, node, of) if role == "censored" else of.numbers(node)
    return found


def _sides(terms: ParsedFormula, node: Node, of: Transforms) -> Step:
    """Make the recipe of a censoring column. As in R, an event is a 1, or a 2 among 1s and 2s."""
    _, status, side = terms.censoring or (node, node, None)
    if side is None:
        return of.value(status).step
    event = of.numbers(status)
    seen = set(event.amounts(of.frame).tolist())
    return Step("unseen", (event,), (2.0 if 2 in seen and 0 not in seen else 1.0, float(side)))


def formula_table(terms: ParsedFormula, frame: pd.DataFrame, **options: Any) -> LocalTable:
    """`options` are those of `Roles` that concern the target and the gaps. Under `has_task=False`
    every bar is a grouping's."""
    check_missing(options["missing"])
    with pointing_at(terms.text):
        return _table(*with_columns(terms, frame, options), options)


class Plan(NamedTuple):
    """How a formula's columns are made from a table's own, and what each then does."""

    roles: Roles
    formula: Formula
    factors: tuple[str, ...]  # the features that are labels
    response: Response

    def columns(self, frame: PlainFrame, labelled: np.ndarray) -> PlainFrame:
        """Make the columns, for any of the usable rows."""
        roles, formula = self.roles, self.formula
        made = formula.applied(frame)
        steps = (roles.task, formula.task or Step.column(roles.task)), *formula.extras
        return made.with_columns(
            [
                *(made[name].as_levels() for name in self.factors),
                self.response.values(frame, labelled).rename(roles.target),
                *(step.made(frame, name) for name, step in steps if name not in roles.reused),
            ]
        )

    def derived(self, frame: pd.DataFrame, labelled: np.ndarray) -> pd.DataFrame:
        """Do the same from pandas to pandas."""
        return self.columns(PlainFrame.of(frame), labelled).in_pandas

    def described(self, schema: Schema, codes: Codes) -> Schema:
        """Tell the schema of those columns of the formula, and of its inputs' codes for missing."""
        target = schema.target.choosing(*codes.notes)
        return replace(schema, target=target, formula=self.formula, codes=codes.without_notes())


def _table(terms: ParsedFormula, frame: pd.DataFrame, options: dict[str, Any]) -> LocalTable:
    inputs = usable_inputs(terms, frame, options)
    of = Transforms(inputs.frame)
    plan = planned(
        terms, of, lambda: Transforms(inputs.frame.take(inputs.labelled)), frame.columns, options
    )
    table = checked_table(plan.columns(inputs.frame, inputs.labelled), plan.roles)
    schema = plan.described(table.schema, inputs.codes)
    return replace(table, schema=schema, origin=Origin(frame, inputs.places))


def planned(
    terms: ParsedFormula,
    of: Transforms,
    of_labelled: Callable[[], Transforms],
    columns: pd.Index,
    options: dict[str, Any],
) -> Plan:
    """Make every recipe, with the constants of the rows. `columns` are all that the table has."""
    model = model_columns(terms, of)
    options = dict(options)
    if not options.pop("has_task", True):
        name, _ = _task(model._replace(groupings={}), columns)
        model = model._replace(groupings={name: GroupingColumns(ONE_TASK, ()), **model.groupings})
    response = response_of(terms, of_labelled, options)
    task, task_labels = _task(model, columns)
    own = task_features(model)
    features = list(own.recipes.items())
    others = other_groupings(model)
    groupings = [(each.name, model.groupings[each.name].labels) for each in others]
    smooths = smooth_terms(terms, of)
    covariates = [recipe for recipes in smooths.values() for recipe in recipes]
    recipes = tuple(dict.fromkeys([*features, *groupings, *covariates, *slope_recipes(model)]))
    taken = {str(terms.response), task, *dict(recipes)}
    extras = _extras(terms, of, options, taken)
    autoregression, in_time = series_of(terms, of, task)
    settled = {"na": NO_CODES, "likelihood": response.likelihood}
    roles = Roles.of(
        str(terms.response),
        task,
        [name for name, _ in features],
        varying=own.coding.varying,
        coding=None if own.coding.is_usual else own.coding,
        groupings=[name for name, _ in groupings],
        smooth=(),
        smooths=tuple(smooths),
        sloped=tuple(others),
        autoregression=autoregression,
        are_times=bool(terms.censoring and terms.censoring.side == 1 and response.step is None),
        reused=tuple(name for name, _ in {*features} & {(task, task_labels), *groupings}),
        **options | {role: name for role, (name, _) in extras.items()} | settled,
    )
    roles.among(dict.fromkeys(roles.names))  # refuses a name that is used twice
    labels = columns_read(terms, options)[0]
    labels += [name for name, kind in of.kinds.items() if kind != NUMBERS and name not in labels]
    formula = Formula(
        terms.text,
        recipes,
        tuple(labels),
        (*extras.values(), *in_time),
        task=None if task_labels == Step.column(task) else task_labels,
        response=response.step,
        terms=tuple(model.terms.items()),
    )

    return Plan(roles, formula, own.factors, response)
