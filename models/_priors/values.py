"""What a model's fields may hold."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from taskgrove._core import Distribution, InputError, is_distribution, jax
from taskgrove.models._priors.prior import Prior, closed_form_of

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
    """Return, by field, the priors that were saved as text and so can no longer be run."""
    return {
        name: leaf.text
        for name, value in vars(model).items()
        for leaf in (value, getattr(value, "scale", None), getattr(value, "prior", None))
        if isinstance(leaf, TextPrior)
    }


def is_zero(value: Any) -> bool:
    """Say whether a field holds a plain 0 or nothing, and not a distribution or a tracer."""
    return value is None or (isinstance(value, float) and value == 0)


def checked_number(name: str, value: Any, *, zero: bool = False) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not number or value < 0 or (value == 0 and not zero):
        raise InputError(f"{name} must be a number {'from' if zero else 'above'} 0, not {value!r}.")
    return float(value)


def checked_prior(name: str, prior: Any, *, zero: bool = False) -> PositivePrior:
    if isinstance(prior, TextPrior | Prior):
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
    """Compare two fields by value, which NumPyro's distributions do not."""
    first, second = (closed_form_of(each) or each for each in (first, second))
    if type(first) is not type(second):
        return False
    if isinstance(first, InUnits):
        return same_prior(first.prior, second.prior)
    if is_distribution(first):
        return np.array_equal(jax.tree.leaves(first), jax.tree.leaves(second))
    return bool(first == second)
