"""A table's schema as JSON. Each key is spelled out, so that renaming a field changes no file."""

from typing import Any

from taskgrove.datasets._columns import Codes, Column
from taskgrove.datasets._encoding import (
    KINDS,
    Coding,
    Extras,
    Formula,
    Schema,
    Search,
    Step,
    Structure,
    Target,
)
from taskgrove.datasets._families import family_named
from taskgrove.datasets._series import Autoregression
from taskgrove.datasets._terms import term_from_json


def schema_to_json(schema: Schema) -> dict[str, Any]:
    target = schema.target
    optional = {"ar": schema.structure.autoregression, "coding": schema.structure.coding}
    return {
        "target": {
            "name": target.name,
            "likelihood": target.likelihood,
            "classes": target.classes,
            "ratings": target.ratings,
            "extras": target.extras.columns,
            "outcomes": target.outcomes,
            "choices": target.choices,
            "is_share": target.is_share,
            "is_censored": target.is_censored,
            "relative_weights": target.relative_weights,
            "weight_unit": target.weight_unit,
            "categories": target.categories,
            "others": target.others,
            "is_dispersion": target.is_dispersion,
        },
        "task_column": schema.task_column,
        "tasks": schema.tasks,
        "columns": [
            {"name": each.name, "levels": each.levels, "shares": each.shares, "first": each.first}
            for each in schema.columns
        ],
        "named": schema.named,
        "missing": schema.missing,
        "formula": schema.formula and _formula_to_json(schema.formula),
        "codes": {
            "everywhere": schema.codes.everywhere,
            "by_column": schema.codes.by_column,
            "found": schema.codes.found,
            "ranges": schema.codes.ranges,
        },
        "terms": [term.to_json() for term in schema.structure.terms],
        "settled": schema.structure.settled,
        "search": schema.structure.search,
        "others": list(map(schema_to_json, schema.others)),
    } | {key: part.to_json() for key, part in optional.items() if part is not None}


def schema_from_json(stored: dict[str, Any]) -> Schema:
    return Schema(
        target=_target(stored["target"]),
        task_column=stored["task_column"],
        tasks=tuple(stored["tasks"]),
        columns=tuple(map(_column, stored["columns"])),
        named=stored["named"],
        missing=stored.get("missing", Schema.missing),
        structure=Structure(
            tuple(map(term_from_json, stored["terms"])),
            stored["settled"],
            autoregression=Autoregression.from_json(stored["ar"]) if "ar" in stored else None,
            coding=Coding.from_json(stored["coding"]) if "coding" in stored else None,
            search=Search(stored["search"]),
        ),
        formula=stored["formula"] and _formula(stored["formula"]),
        codes=_codes(stored["codes"]),
        others=tuple(map(schema_from_json, stored.get("others", ()))),
    )


def _codes(stored: dict[str, Any]) -> Codes:
    by_column, found, ranges = (
        {name: tuple(values) for name, values in stored[key].items()}
        for key in ("by_column", "found", "ranges")
    )
    everywhere = None if stored["everywhere"] is None else tuple(stored["everywhere"])
    return Codes(everywhere, by_column, found, ranges)


def _formula_to_json(formula: Formula) -> dict[str, Any]:
    recipes, extras = (
        [{"name": name, "step": _step_to_json(step)} for name, step in each]
        for each in (formula.recipes, formula.extras)
    )
    return {
        "text": formula.text,
        "recipes": recipes,
        "labels": formula.labels,
        "extras": extras,
        "task": formula.task and _step_to_json(formula.task),
        "response": formula.response and _step_to_json(formula.response),
        "terms": formula.terms,
    }


def _step_to_json(step: Step) -> dict[str, Any]:
    parts = list(map(_step_to_json, step.parts))
    return {"kind": step.kind, "parts": parts, "numbers": step.numbers, "words": step.words}


def _formula(stored: dict[str, Any]) -> Formula:
    recipes, extras = (
        tuple((each["name"], _step(each["step"])) for each in stored[key])
        for key in ("recipes", "extras")
    )
    task, response = (stored[key] and _step(stored[key]) for key in ("task", "response"))
    terms = stored["terms"]
    return Formula(
        stored["text"],
        recipes,
        tuple(stored["labels"]),
        extras,
        task,
        response,
        None if terms is None else tuple((name, tuple(features)) for name, features in terms),
    )


def _step(stored: dict[str, Any]) -> Step:
    if stored["kind"] not in KINDS:
        raise ValueError(f"the step {stored['kind']!r} in its formula")
    parts = tuple(map(_step, stored["parts"]))
    return Step(stored["kind"], parts, tuple(map(float, stored["numbers"])), tuple(stored["words"]))


def _target(stored: dict[str, Any]) -> Target:
    classes, ratings = (stored[key] and tuple(stored[key]) for key in ("classes", "ratings"))
    return Target(
        name=stored["name"],
        likelihood=family_named(stored["likelihood"]).spelling,
        classes=classes,
        ratings=ratings,
        extras=Extras(**stored["extras"]),
        outcomes=tuple(stored["outcomes"]),
        choices=tuple(stored["choices"]),
        is_share=stored["is_share"],
        is_censored="censored" in stored["extras"] and stored["is_censored"],
        relative_weights=stored["relative_weights"],
        weight_unit=stored["weight_unit"],
        categories=tuple(stored.get("categories") or ()) or None,
        others=tuple(stored.get("others", ())),
        is_dispersion=stored.get("is_dispersion", False),
    )


def _column(stored: dict[str, Any]) -> Column:
    levels = stored["levels"] and tuple(stored["levels"])
    return Column(
        name=stored["name"], levels=levels, shares=tuple(stored["shares"]), first=stored["first"]
    )
