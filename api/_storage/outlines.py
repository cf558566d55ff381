"""A fit's outline as JSON. Each key is spelled out, so that renaming a field changes no file."""

from typing import Any

from taskgrove._state import Input, Outline


def outline_to_json(outline: Outline) -> dict[str, Any]:
    inputs = [
        {
            "name": each.name,
            "values": each.values,
            "shares": each.shares,
            "is_levels": each.is_levels,
            "mean": each.mean,
            "sd": each.sd,
        }
        for each in outline.inputs
    ]
    return {"inputs": inputs, "explained": outline.explained}


def outline_from_json(stored: dict[str, Any]) -> Outline:
    inputs = tuple(
        Input(x["name"], tuple(x["values"]), tuple(x["shares"]), x["is_levels"], x["mean"], x["sd"])
        for x in stored["inputs"]
    )
    return Outline(inputs, stored["explained"] and tuple(stored["explained"]))
