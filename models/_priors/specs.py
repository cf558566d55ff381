"""What is known of a model's field, and the fields that several models have.

The checks, the compiled code, the report, the explore page and the check of the priors all read
a field's `Spec`, and know no field by name.
"""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache, partial
from typing import Any

from taskgrove._core import dist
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
from taskgrove.models._priors.values import is_zero

_KEY = "taskgrove"  # in a dataclass field's metadata
DEFAULT_SPREAD = 0.7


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
    # What None stands for. With a distribution in its place, models of numbers would not be equal.
    usual: partial | None = None

    def field(self, default: Any) -> Any:
        """A dataclass's. A `partial` makes the default late, so importing starts no device."""
        if isinstance(default, partial):
            return field(default_factory=default, metadata={_KEY: self})
        return field(default=default, metadata={_KEY: self})


def half_normal(scale: float = 1.0) -> partial:
    return partial(dist.HalfNormal, scale)


def specs_of(model: Any) -> dict[str, Spec]:
    """By field, in order. A subclass that gives a field another default keeps its spec."""
    return _specs_of_class(model.__class__)


@cache
def _specs_of_class(cls: type) -> dict[str, Spec]:
    return {
        each.name: each.metadata[_KEY]
        for owner in reversed(cls.__mro__)
        if is_dataclass(owner)
        for each in fields(owner)
        if _KEY in each.metadata
    }


def prior_of(model: Any, name: str) -> Any:
    """A field's value, with its usual one in place of None."""
    value = getattr(model, name)
    usual = specs_of(model)[name].usual
    return usual() if value is None and usual is not None else value


def fields_with_leaf(model: object, *leaves: str) -> list[str]:
    """Those of the model's fields whose kind has one of these leaves, and that are not off."""
    return [
        name
        for name, spec in specs_of(model).items()
        if spec.kind.leaf in leaves
        if not (spec.kind.off_at_zero and is_zero(getattr(model, name)))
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
WIDE = partial(dist.Pareto, 2.5, 1.0)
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
