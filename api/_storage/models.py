"""Models and methods as JSON, under their public names, which never change.

Only the priors in `FORMS` and `MATRIX_PRIORS` are ever built from a file.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from taskgrove.inference._base import METHODS, Method, method_name
from taskgrove.models._editing import MATRIX_PRIORS, described, parts_of
from taskgrove.models._priors import (
    FORMS,
    InUnits,
    TextPrior,
    closed_form,
    field_of,
    for_numpyro,
)
from taskgrove.models._trees import Dendrogram, Edges, Tree, dendrogram_of, tree_of
from taskgrove.models._zoo import MODELS, AnyModel, TextModel, known_tree, name_of, traits_of


def method_to_json(method: Method) -> dict[str, Any]:
    return {"name": method_name(method), "fields": dict(vars(method))}


def method_from_json(stored: dict[str, Any]) -> Method:
    return METHODS[stored["name"]](**stored["fields"])


def model_to_json(model: AnyModel) -> dict[str, Any]:
    name = traits_of(model).name
    if name is None:
        return {"text": name_of(model), "tree": _to_json(known_tree(model))}
    values = {each.name: field_of(model, each.name) for each in fields(MODELS[name])}
    return {"name": name, "fields": {k: _to_json(v) for k, v in values.items()}}


def model_from_json(stored: dict[str, Any]) -> AnyModel:
    if "text" in stored:
        return TextModel(stored["text"], _from_json(stored["tree"]))
    return MODELS[stored["name"]](**{k: _from_json(v) for k, v in stored["fields"].items()})


def _to_json(value: Any) -> Any:
    if value is None or isinstance(value, float | int | str):
        return value
    if isinstance(value, InUnits):
        return {"in_units": _to_json(value.prior)}
    if isinstance(value, Tree):
        tree = dendrogram_of(value)
        parents, lengths = (part.tolist() for part in tree.edges)
        support = [None if np.isnan(share) else share for share in tree.support.tolist()]
        return {"labels": value.labels, "parents": parents, "lengths": lengths, "support": support}
    parts = parts_of(value)
    if parts is None:
        return {"text": described(value)}
    family, arguments = parts
    return {"class": family, "arguments": {k: _to_json(v) for k, v in arguments.items()}}


def _from_json(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if "text" in stored:
        return TextPrior(stored["text"])
    if "in_units" in stored:
        return InUnits(for_numpyro(_from_json(stored["in_units"])))
    if "labels" in stored:
        edges = Edges(stored["parents"], stored["lengths"])
        return tree_of(Dendrogram.of(stored["labels"], edges, np.array(stored["support"], float)))
    family = stored["class"]
    arguments = {name: for_numpyro(_from_json(each)) for name, each in stored["arguments"].items()}
    if family in MATRIX_PRIORS:
        return MATRIX_PRIORS[family](**arguments)
    return closed_form(family, *(arguments[name] for name in FORMS[family].arguments))
