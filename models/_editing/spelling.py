"""Priors and models as the Python that makes them, and in a reader's words."""

from typing import Any

from taskgrove._core import is_distribution
from taskgrove.models._priors import (
    FORMS,
    LKJ,
    Barnard,
    InUnits,
    InverseWishart,
    MatrixPrior,
    TextPrior,
    closed_form_of,
    specs_of,
)
from taskgrove.models._trees import Tree
from taskgrove.models._zoo import Model, changed

MATRIX_PRIORS = {cls.__name__: cls for cls in (LKJ, Barnard, InverseWishart)}
_GAP = "..."  # for a prior that has no known spelling


def in_words(model: Model, field: str) -> str:
    """Name a field for a reader, with its key in brackets: "the residual sd (noise)"."""
    spec = specs_of(model).get(field)
    return field if spec is None else f"{spec.meaning} ({field})"


def parts_of(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return a prior's family and its arguments by name, or None if it has no known spelling."""
    form = closed_form_of(value)
    if form is not None:
        return form.family, dict(zip(FORMS[form.family].arguments, form.arguments, strict=True))
    return (type(value).__name__, dict(vars(value))) if isinstance(value, MatrixPrior) else None


def described(value: Any) -> str:
    """Describe any distribution for a reader."""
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
    """Write out a field's value. As `code`, it is exact, and names its module."""
    if value is None or isinstance(value, str | int):
        return repr(value)
    if isinstance(value, InUnits):
        return f"{'tg.' * code}in_units({spelled(value.prior, code=code)})"
    if isinstance(value, Tree):
        return repr(value.to_newick()) if code else "a known tree"
    parts = parts_of(value)
    if parts is None and (isinstance(value, TextPrior) or is_distribution(value)):
        return _GAP if code else described(value)
    if parts is None:
        return repr(float(value)) if code else _rounded(float(value))
    family, arguments = parts
    values = [] if value == LKJ() else arguments.values()
    module = "tg.models." if family in MATRIX_PRIORS else "dist."
    return f"{module if code else ''}{family}({', '.join(spelled(x, code=code) for x in values)})"


def changed_fields(model: Model) -> dict[str, Any]:
    """Return the fields that do not hold their defaults."""
    names = sorted(changed(model, *vars(model)), key=[*specs_of(model), *vars(model)].index)
    return {name: vars(model)[name] for name in names}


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
