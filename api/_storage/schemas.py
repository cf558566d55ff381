"""A table's schema as JSON. Each key is spelled out, so that renaming a field changes no file."""

from typing import Any

from taskgrove.datasets._encoding import Column, Schema, Target, check_likelihood


def schema_to_json(schema: Schema) -> dict[str, Any]:
    target = schema.target
    return {
        "target": {"name": target.name, "likelihood": target.likelihood, "classes": target.classes},
        "task_column": schema.task_column,
        "tasks": schema.tasks,
        "columns": [
            {"name": each.name, "levels": each.levels, "shares": each.shares}
            for each in schema.columns
        ],
        "named": schema.named,
    }


def schema_from_json(stored: dict[str, Any]) -> Schema:
    return Schema(
        target=_target(stored["target"]),
        task_column=stored["task_column"],
        tasks=tuple(stored["tasks"]),
        columns=tuple(map(_column, stored["columns"])),
        named=stored["named"],
    )


def _target(stored: dict[str, Any]) -> Target:
    check_likelihood(stored["likelihood"])
    classes = stored["classes"] and tuple(stored["classes"])
    return Target(name=stored["name"], likelihood=stored["likelihood"], classes=classes)


def _column(stored: dict[str, Any]) -> Column:
    levels = stored["levels"] and tuple(stored["levels"])
    return Column(name=stored["name"], levels=levels, shares=tuple(stored["shares"]))
