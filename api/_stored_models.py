"""Models as JSON. Only the classes listed here are ever built from a file."""

from dataclasses import fields
from typing import Any

import numpy as np
import numpyro.distributions as dist

from taskgrove.models import LKJ, Barnard, InverseWishart, Tree
from taskgrove.models._edges import Edges
from taskgrove.models._fields import TextPrior
from taskgrove.models._names import MODELS, Story, TextModel, name_of, zoo_name

# Arguments are named, because the order of a distribution's pytree leaves varies by process.
_PRIORS: dict[type, tuple[str, ...]] = {
    dist.HalfNormal: ("scale",),
    dist.HalfCauchy: ("scale",),
    dist.Exponential: ("rate",),
    dist.Gamma: ("concentration", "rate"),
    dist.InverseGamma: ("concentration", "rate"),
    dist.Chi2: ("df",),
    dist.LogNormal: ("loc", "scale"),
    dist.LogUniform: ("low", "high"),
    dist.Uniform: ("low", "high"),
    dist.Weibull: ("scale", "concentration"),
    dist.Beta: ("concentration1", "concentration0"),
    LKJ: ("eta",),
    Barnard: (),
    InverseWishart: ("df", "scale"),
}
_BY_NAME = {cls.__name__: cls for cls in _PRIORS}


def model_to_json(model: Story) -> dict[str, Any]:
    name = zoo_name(model)
    if name is None:
        return {"text": name_of(model), "tree": _to_json(_known_tree(model))}
    values = {each.name: getattr(model, each.name) for each in fields(MODELS[name])}
    return {"name": name, "fields": {k: _to_json(v) for k, v in values.items()}}


def _known_tree(model: Story) -> Tree | None:
    tree = getattr(model, "tree", None)
    return tree if isinstance(tree, Tree) else None


def model_from_json(stored: dict[str, Any]) -> Story:
    if "text" in stored:
        return TextModel(stored["text"], _from_json(stored["tree"]))
    return MODELS[stored["name"]](**{k: _from_json(v) for k, v in stored["fields"].items()})


def _to_json(value: Any) -> Any:
    if value is None or isinstance(value, float | int | str):
        return value
    if isinstance(value, Tree):
        parents, lengths = (part.tolist() for part in value._edges)
        support = [None if np.isnan(share) else share for share in value._support.tolist()]
        return {"labels": value.labels, "parents": parents, "lengths": lengths, "support": support}
    if type(value) not in _PRIORS:
        return {"text": value.text if isinstance(value, TextPrior) else _describe(value)}
    arguments = {name: getattr(value, name) for name in _PRIORS[type(value)]}
    if not isinstance(value, InverseWishart):
        arguments = {k: None if v is None else float(v) for k, v in arguments.items()}
    return {
        "class": type(value).__name__,
        "arguments": {k: _to_json(v) for k, v in arguments.items()},
    }


def _describe(value: Any) -> str:
    if not isinstance(value, dist.Distribution):
        return str(value)
    names = sorted({*value.arg_constraints, "base_dist"} & vars(value).keys())
    arguments = ", ".join(f"{name}={_describe(getattr(value, name))}" for name in names)
    return f"{type(value).__name__}({arguments})"


def _from_json(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if "text" in stored:
        return TextPrior(stored["text"])
    if "labels" in stored:
        edges = Edges(stored["parents"], stored["lengths"])
        return Tree._of(stored["labels"], edges, np.array(stored["support"], float))
    return _BY_NAME[stored["class"]](**{k: _from_json(v) for k, v in stored["arguments"].items()})
