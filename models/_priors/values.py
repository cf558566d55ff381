"""What a model's fields may hold, and how they enter compiled code."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from taskgrove._core import Distribution, InputError, is_distribution, jax

PositivePrior: TypeAlias = Distribution | float


@dataclass(frozen=True)
class TextPrior:
    """A prior that a saved fit could only describe."""

    text: str


@dataclass(frozen=True)
class InUnits:
    """A prior in the table's own units, as `in_units` makes it."""

    prior: Any


def in_units(prior: PositivePrior) -> Any:
    """Mark a prior, or a fixed value, as being in the target's own units.

    Priors are otherwise in standardised ones. This serves `noise`, and the scales of the weights,
    the groupings and the curves. A weight's is for one sd of its feature.

    Args:
        prior: A NumPyro distribution on the positive numbers, or a number.

    Returns:
        A value for a model's field.

    Examples:
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
        >>> fit = tg.fit(data, tg.models.LinearMultitask(noise=tg.in_units(0.4)))
        >>> round(float(fit.noise.iloc[0]), 6)
        0.4
    """
    return InUnits(checked_prior("in_units", prior))


def text_priors(model: Any) -> dict[str, str]:
    """By field, the priors that can no longer be run."""
    return {
        name: leaf.text
        for name, value in vars(model).items()
        for leaf in (value, getattr(value, "scale", None), getattr(value, "prior", None))
        if isinstance(leaf, TextPrior)
    }


def is_zero(value: Any) -> bool:
    """Whether a field holds a plain 0 or nothing, rather than a distribution or a traced value."""
    return value is None or (isinstance(value, float) and value == 0)


def register_fields(cls: type, traced: Callable[[Any], tuple[str, ...]]) -> None:
    """Make a frozen dataclass a pytree, so that new values in some fields compile nothing.

    `traced` names those of an instance. Its other fields are static.
    """

    def flatten(instance: Any) -> tuple[list, tuple]:
        values = vars(instance)
        present = tuple(name for name in traced(instance) if name in values)
        static = tuple(item for item in values.items() if item[0] not in present)
        return [values[name] for name in present], (present, static)

    def rebuild(layout: tuple, values: Any) -> Any:
        # Leaves may be tracers here, so the constructor and its checks are passed over.
        present, static = layout
        instance: Any = object.__new__(cls)
        vars(instance).update([*static, *zip(present, values, strict=True)])
        return instance

    jax.tree_util.register_pytree_node(cls, flatten, rebuild)


def checked_number(name: str, value: Any, *, zero: bool = False) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not number or value < 0 or (value == 0 and not zero):
        raise InputError(f"{name} must be a number {'from' if zero else 'above'} 0, not {value!r}.")
    return float(value)


def checked_prior(name: str, prior: Any, *, zero: bool = False) -> PositivePrior:
    if isinstance(prior, TextPrior):
        return prior
    if not is_distribution(prior):
        if np.ndim(prior) or not hasattr(prior, "__float__"):
            raise InputError(
                f"{name} takes a NumPyro distribution, such as dist.HalfNormal(1.0), or a number "
                f"that fixes it, not {prior!r}."
            )
        return checked_number(name, prior, zero=zero)
    support = prior.support
    if prior.shape() or support.is_discrete or not getattr(support, "lower_bound", -1) >= 0:
        raise InputError(
            f"{name} needs a distribution of one positive, continuous number, but this "
            f"{type(prior).__name__} has support {support} and shape {prior.shape()}."
        )
    return prior


def same_prior(first: Any, second: Any) -> bool:
    """Equality by value, which NumPyro's distributions lack."""
    if type(first) is not type(second):
        return False
    if isinstance(first, InUnits):
        return same_prior(first.prior, second.prior)
    return np.array_equal(jax.tree.leaves(first), jax.tree.leaves(second))
