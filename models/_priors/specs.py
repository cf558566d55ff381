"""What is known of a model's field, and the fields that several models have.

The checks, the compiled code, the report, the explore page and the check of the priors all read
a field's `Spec`, and know no field by name.
"""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache
from typing import Any

from taskgrove.models._priors.kinds import (
    CORRELATION_PRIOR,
    COUNT,
    COVARIANCE_PRIOR,
    FIXED_SPREAD,
    KNOWN_TREE,
    OPTIONAL_SPREAD,
    POSITIVE,
    POSITIVE_OR_USUAL,
    USE_OF_INPUTS,
    Kind,
)
from taskgrove.models._priors.prior import Prior, closed_form
from taskgrove.models._priors.values import PositivePrior, is_zero

_KEY = "taskgrove"  # in a dataclass field's metadata
DEFAULT_SPREAD = 0.7
HALF_NORMAL = closed_form("HalfNormal", 1)


@dataclass(frozen=True)
class Spec:
    kind: Kind
    meaning: str  # in a reader's words
    needs_noise: bool = False  # whether it is idle under a likelihood that has none
    replaced_by: str | None = None  # a field that takes its place when that is given
    strays_by: str | None = None  # the spread that lets each weight's own value stray from it
    offsets: str | None = None  # of a spread, the site that is in its units
    units: str | None = None  # where it is in the target's, any words that follow that
    part: str | None = None  # of the shared block or the likelihood, without which it is idle
    usual: PositivePrior | None = None  # what None stands for

    def field(self, default: Any) -> Any:
        """Declare a dataclass's field with this spec."""
        if isinstance(default, Prior):  # which users should not find as an attribute of the class
            return field(default_factory=lambda: default, metadata={_KEY: self})
        return field(default=default, metadata={_KEY: self})


def specs_of(model: Any) -> dict[str, Spec]:
    """Return the specs by field. A subclass that gives a field another default keeps its spec."""
    return _specs_of_class(model.__class__)


@cache
def _specs_of_class(cls: type) -> dict[str, Spec]:
    found = {
        each.name: each.metadata[_KEY]
        for owner in reversed(cls.__mro__)
        if is_dataclass(owner)
        for each in fields(owner)
        if _KEY in each.metadata
    }
    return dict(sorted(found.items(), key=lambda item: _rank(item[1])))


def _rank(spec: Spec) -> tuple[bool, ...]:
    """Put the weights' scales first, then the noise, and last what only some tables use."""
    return spec.part is not None, spec.units is None and not spec.needs_noise, spec.needs_noise


def field_of(model: Any, name: str) -> Any:
    """Return what a field holds, or None if the model has no such field.

    The package reads fields by this, since an attribute would import NumPyro to show a `Prior`.
    """
    return vars(model).get(name) if name in specs_of(model) else None


def prior_of(model: Any, name: str) -> Any:
    """Return what a field holds, with its usual prior in place of None."""
    value = field_of(model, name)
    return specs_of(model)[name].usual if value is None else value


def fields_with_leaf(model: object, *leaves: str) -> list[str]:
    """List the model's fields whose kind has one of these leaves, and that are not off."""
    return [
        name
        for name, spec in specs_of(model).items()
        if spec.kind.leaf in leaves
        if not (spec.kind.off_at_zero and is_zero(field_of(model, name)))
    ]


OF_A_WEIGHT = ", for one sd of a feature"
SCALE = Spec(
    POSITIVE,
    "how far tasks differ",
    replaced_by="covariance",
    strays_by="spread",
    units=OF_A_WEIGHT,
)
ROOT_SCALE = Spec(POSITIVE, "the size of what tasks share", units=OF_A_WEIGHT)
# Its floor keeps it from shrinking any ordinary effect, and its tail reaches a skewed feature's.
WIDE = closed_form("Pareto", 2.5, 1)
WIDE_ROOT_SCALE = replace(ROOT_SCALE, kind=POSITIVE_OR_USUAL, usual=WIDE)
NOISE = Spec(POSITIVE, "the residual sd", needs_noise=True, units="")
NOISE_SPREAD = Spec(
    OPTIONAL_SPREAD, "how far each task's noise strays", needs_noise=True, offsets="noise_offsets"
)
SPREAD = Spec(
    FIXED_SPREAD,
    "how far each weight's scale strays",
    replaced_by="covariance",
    offsets="scale_offsets",
)
CORRELATION = Spec(CORRELATION_PRIOR, "how the weights vary together", replaced_by="covariance")
COVARIANCE = Spec(COVARIANCE_PRIOR, "the whole prior on how tasks differ")
TREE = Spec(KNOWN_TREE, "the tree of tasks")
INPUTS = Spec(USE_OF_INPUTS, "whether the features guide the tree", replaced_by="tree")
CONCENTRATION = Spec(POSITIVE, "how readily tasks form new clusters")
COMPONENTS = Spec(COUNT, "the most clusters")
