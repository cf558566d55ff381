"""From a formula's terms and a frame to a checked table, with the recipes of its columns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError
from taskgrove.datasets._columns import NO_CODES, as_levels, check_missing, respell
from taskgrove.datasets._encoding import Extras, Formula, Roles, Step
from taskgrove.datasets._formulas.groupings import other_groupings, slope_recipes
from taskgrove.datasets._formulas.inputs import columns_read, usable_inputs
from taskgrove.datasets._formulas.matrices import ModelColumns, model_columns
from taskgrove.datasets._formulas.syntax import Node
from taskgrove.datasets._formulas.terms import ParsedFormula
from taskgrove.datasets._formulas.transforms import amounts, arithmetic
from taskgrove.datasets._tables import LocalTable, Origin, checked_table


def _task_and_varying(model: ModelColumns) -> tuple[str, list[str]]:
    """Name the task, and the features whose weights vary by it."""
    if not model.has_intercept:
        raise InputError("A formula without an intercept cannot be fitted.")
    if not model.groupings:
        raise InputError("Name the tasks with a term such as (1 | group).")
    task, (labels, (bar, *others)) = next(iter(model.groupings.items()))
    if labels.kind != "column":
        raise InputError("The first term with | names the task, which is one column.")
    if others or not bar.has_intercept:
        raise InputError(f"Put all that varies by {task} in one term, with an intercept.")
    varying = [model.feature_of.get(name, name) for name in bar.columns]
    if bar.columns.keys() != {x for x in model.fixed if model.feature_of[x] in varying}:
        raise InputError(f"Each slope of {bar.text} must also be a fixed effect.")
    return task, list(dict.fromkeys(varying))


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
        found[role] = name, arithmetic(node, frame)
    return found


def formula_table(terms: ParsedFormula, frame: pd.DataFrame, **options: Any) -> LocalTable:
    """`options` are those of `Roles` that concern the target and the gaps."""
    check_missing(options["missing"])
    inputs, labelled, places, codes = usable_inputs(terms, frame, options)
    model = model_columns(terms, inputs)
    task, varying = _task_and_varying(model)
    features = list(model.features.items())
    others = other_groupings(model)
    groupings = [(each.name, model.groupings[each.name].labels) for each in others]
    covariates = [
        (name, arithmetic(node, inputs))
        for term, nodes in terms.smooths.items()
        for name, node in zip(term.covariates, nodes, strict=False)
    ]
    recipes = (*features, *groupings, *covariates, *slope_recipes(model))
    taken = {str(terms.response), task, *dict(recipes)}
    extras = _extras(terms, inputs, options, taken)
    roles = Roles.of(
        str(terms.response),
        task,
        [name for name, _ in features],
        varying=varying,
        groupings=[name for name, _ in groupings],
        smooths=tuple(terms.smooths),
        sloped=tuple(others),
        **options | {role: name for role, (name, _) in extras.items()} | {"na": NO_CODES},
    )
    roles.among(dict.fromkeys(roles.names))  # refuses a name that is used twice
    labels = tuple(columns_read(terms, options)[0])
    formula = Formula(terms.text, recipes, labels, tuple(extras.values()))

    derived = as_levels(formula.applied(inputs), model.factors)
    derived[task] = inputs[task].array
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
    values[labelled] = amounts(arithmetic(node, inputs[labelled]), str(node), inputs[labelled])
    return values
