"""From a formula's terms and a frame to a checked table, with the recipes of its columns."""

from dataclasses import replace
from typing import Any

import pandas as pd

from taskgrove._core import InputError
from taskgrove.datasets._columns import NO_CODES, as_levels, check_missing
from taskgrove.datasets._encoding import ONE_TASK, Extras, Formula, Roles, Step
from taskgrove.datasets._formulas.curves import smooth_terms
from taskgrove.datasets._formulas.groupings import other_groupings, slope_recipes
from taskgrove.datasets._formulas.inputs import columns_read, usable_inputs, with_columns
from taskgrove.datasets._formulas.matrices import ModelColumns, model_columns
from taskgrove.datasets._formulas.response import response_of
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
    found = {}
    for role, node in nodes.items():
        name = f"{role}({node})" if str(node) in taken else str(node)
        taken.add(name)
        found[role] = name, of.numbers(node)
    return found


def formula_table(terms: ParsedFormula, frame: pd.DataFrame, **options: Any) -> LocalTable:
    """`options` are those of `Roles` that concern the target and the gaps."""
    check_missing(options["missing"])
    with pointing_at(terms.text):
        return _table(*with_columns(terms, frame, options), options)


def _table(terms: ParsedFormula, frame: pd.DataFrame, options: dict[str, Any]) -> LocalTable:
    inputs = usable_inputs(terms, frame, options)
    of = Transforms(inputs.frame)
    model = model_columns(terms, of)
    response = response_of(terms, inputs, options)
    task, task_labels = _task(model, frame.columns)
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
        smooths=tuple(smooths),
        sloped=tuple(others),
        autoregression=autoregression,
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

    derived = as_levels(formula.applied(inputs.frame), own.factors)
    derived[roles.target] = response.values
    for name, step in ((task, task_labels), *formula.extras):
        if name not in roles.reused:
            derived[name] = step.values(inputs.frame, name).array
    table = checked_table(derived, roles)
    target = table.schema.target.choosing(*inputs.codes.notes)
    codes = replace(inputs.codes, notes=())
    schema = replace(table.schema, target=target, formula=formula, codes=codes)
    return replace(table, schema=schema, origin=Origin(frame, inputs.places))
