"""Priors and models as the Python that makes them, and in a reader's words."""

from dataclasses import fields
from typing import Any

from taskgrove._core import dist, is_distribution
from taskgrove.models._priors import LKJ, Barnard, InUnits, InverseWishart, TextPrior, specs_of
from taskgrove.models._trees import Tree
from taskgrove.models._zoo import Model, changed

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
    dist.Pareto: ("scale", "alpha"),
    dist.Uniform: ("low", "high"),
    dist.Weibull: ("scale", "concentration"),
    dist.Beta: ("concentration1", "concentration0"),
    LKJ: ("eta",),
    Barnard: (),
    InverseWishart: ("df", "scale"),
}
_GAP = "..."  # for a prior that has no known spelling


def in_words(model: Model, field: str) -> str:
    """A field for a reader, with its name in brackets: "how far tasks differ (scale)"."""
    spec = specs_of(model).get(field)
    return field if spec is None else f"{spec.meaning} ({field})"


def described(value: Any) -> str:
    """Any distribution, for a reader."""
    if isinstance(value, TextPrior):
        return value.text
    if not is_distribution(value):
        return str(value)
    names = sorted({*value.arg_constraints, "base_dist"} & vars(value).keys())
    arguments = ", ".join(f"{name}={described(getattr(value, name))}" for name in names)
    return f"{type(value).__name__}({arguments})"


def _rounded(number: float) -> str:
    return f"{number:.0f}" if 100 <= abs(number) < 1e9 else f"{number:.3g}"


def spelled(value: Any, *, code: bool = False) -> str:
    """A field's value. As `code`, it is exact, and names its module: `dist` or `tg.models`."""
    if value is None or isinstance(value, str | int):
        return repr(value)
    if isinstance(value, InUnits):
        return f"{'tg.' * code}in_units({spelled(value.prior, code=code)})"
    if isinstance(value, Tree):
        return repr(value.to_newick()) if code else "a known tree"
    if isinstance(value, TextPrior | dist.Distribution) and type(value) not in ARGUMENTS:
        return _GAP if code else described(value)
    if type(value) not in ARGUMENTS:
        return repr(float(value)) if code else _rounded(float(value))
    parts = [getattr(value, name) for name in ARGUMENTS[type(value)]]
    arguments = ", ".join(spelled(part, code=code) for part in parts if parts != [None])
    module = "dist." if is_distribution(value) else "tg.models."
    return f"{module if code else ''}{type(value).__name__}({arguments})"


def changed_fields(model: Model) -> dict[str, Any]:
    """Those that do not hold their defaults."""
    return {k: getattr(model, k) for k in changed(model, *(each.name for each in fields(model)))}


def model_code(model: Model) -> str:
    lines = []
    for name, value in changed_fields(model).items():
        text = spelled(value, code=True)
        line = f"    {name}={text},"
        if _GAP in text and not isinstance(value, Tree):
            line += "  # put your own prior in place of the dots"
        lines.append(line)
    opening = f"tg.models.{type(model).__name__}("
    return "\n".join([opening, *lines, ")"]) if lines else f"{opening})"
