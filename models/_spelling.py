"""Priors and models as the Python that makes them."""

from dataclasses import fields
from typing import Any

import numpyro.distributions as dist

from taskgrove.models._base import Model
from taskgrove.models._fields import TextPrior
from taskgrove.models._matrix_priors import LKJ, Barnard, InverseWishart
from taskgrove.models._tree import Tree

# Arguments are named, because the order of a distribution's pytree leaves varies by process.
ARGUMENTS: dict[type, tuple[str, ...]] = {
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
_GAP = "..."  # for a prior that has no known spelling


def described(value: Any) -> str:
    """Any distribution, for a reader."""
    if isinstance(value, TextPrior):
        return value.text
    if not isinstance(value, dist.Distribution):
        return str(value)
    names = sorted({*value.arg_constraints, "base_dist"} & vars(value).keys())
    arguments = ", ".join(f"{name}={described(getattr(value, name))}" for name in names)
    return f"{type(value).__name__}({arguments})"


def spelled(value: Any, *, code: bool = False) -> str:
    """A field's value. As `code`, it is exact, and names its module: `dist` or `tg.models`."""
    if value is None or isinstance(value, str | int):
        return repr(value)
    if isinstance(value, Tree):
        return repr(value.to_newick()) if code else "a known tree"
    if isinstance(value, TextPrior | dist.Distribution) and type(value) not in ARGUMENTS:
        return _GAP if code else described(value)
    if type(value) not in ARGUMENTS:
        return repr(float(value)) if code else f"{float(value):.3g}"
    parts = [getattr(value, name) for name in ARGUMENTS[type(value)]]
    arguments = ", ".join(spelled(part, code=code) for part in parts if parts != [None])
    module = "dist." if isinstance(value, dist.Distribution) else "tg.models."
    return f"{module * code}{type(value).__name__}({arguments})"


def changed_fields(model: Model) -> dict[str, Any]:
    """Those that do not hold their defaults."""
    return {k: getattr(model, k) for k in model._changed(*(each.name for each in fields(model)))}


def model_code(model: Model) -> str:
    lines = []
    for name, value in changed_fields(model).items():
        text = spelled(value, code=True)
        lacking = _GAP in text and not isinstance(value, Tree)
        lines.append(
            f"    {name}={text}," + "  # put your own prior in place of the dots" * lacking
        )
    opening = f"tg.models.{type(model).__name__}("
    return "\n".join([opening, *lines, ")"]) if lines else f"{opening})"
