"""The kinds of value that a model's field may take: how each is checked, compiled and loosened."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

from taskgrove._core import InputError, is_distribution, whole_number
from taskgrove.models._priors.matrices import LKJ, Barnard, CorrelationPrior, InverseWishart, sized
from taskgrove.models._priors.prior import Prior, stretched
from taskgrove.models._priors.values import (
    InUnits,
    PositivePrior,
    TextPrior,
    checked_number,
    checked_prior,
    is_zero,
)
from taskgrove.models._trees import Tree


class Kind(NamedTuple):
    check: Callable[[str, Any], Any]  # of the field's name and a user's value
    control: str | None  # the explore page's, if it has one
    # "scalar" is a prior on one positive number, or that number, and has a site of the field's
    # name. That, "matrix", "number", "share" and "block" are leaves in compiled code. None is
    # static there.
    leaf: str | None = None
    # The value that allows `by` times as much, for `size` weights, or None if it has no strength.
    loosen: Callable[[Any, float, int], Any] = lambda value, by, size: None
    off_at_zero: bool = False  # whether 0 takes its sites out of the model
    bounds: tuple[float, float] = (0.0, math.inf)  # of a "bounded" control


def _checked_correlation(name: str, value: Any) -> CorrelationPrior:
    if not isinstance(value, LKJ | Barnard | None):
        raise InputError(
            f"{name} takes taskgrove.models.LKJ(eta) or Barnard(), or None for none, not {value!r}."
        )
    return value


def _checked_covariance(name: str, value: Any) -> InverseWishart | None:
    if not isinstance(value, InverseWishart | None):
        raise InputError(f"{name} takes taskgrove.models.InverseWishart(), not {value!r}.")
    return value


def _checked_count(name: str, value: Any) -> int | None:
    return None if value is None else whole_number(value, name, 2)


def _checked_tree(name: str, value: Any) -> Tree | None:
    return value if isinstance(value, Tree | None) else Tree.from_newick(value)


def _checked_inputs(name: str, value: Any) -> str | None:
    if not isinstance(value, str | None) or value not in (None, "joint", "tree"):
        raise InputError(f"{name} takes 'joint', 'tree' or None, not {value!r}.")
    return value


def _checked_share(name: str, value: Any) -> PositivePrior | None:
    if value is None or isinstance(value, TextPrior | Prior):
        return value
    if is_distribution(value):
        support = value.support
        ends = getattr(support, "lower_bound", -1), getattr(support, "upper_bound", 2)
        if value.shape() or support.is_discrete or not 0 <= ends[0] < ends[1] <= 1:
            raise InputError(
                f"{name} needs a distribution of one number between 0 and 1, such as "
                f"dist.Beta(1, 1), but this {type(value).__name__} has support {support} and "
                f"shape {value.shape()}."
            )
        return value
    with suppress(InputError):
        share = checked_number(name, value, zero=True)
        if share <= 1:
            return share
    raise InputError(
        f"{name} must be a number from 0 to 1, or a distribution such as dist.Beta(1, 1), not "
        f"{value!r}. At 0 the tree is not used, and at 1 it carries all of how tasks differ."
    )


def _checked_between(
    low: float, high: float, others: str, name: str, value: Any
) -> PositivePrior | None:
    if value is None or isinstance(value, TextPrior | Prior):
        return value
    if is_distribution(value):
        support = value.support
        ends = getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)
        if not (value.shape() or support.is_discrete) and low <= ends[0] < ends[1] <= high:
            return value
    elif isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    raise InputError(
        f"{name} must be a number between {low:g} and {high:g}, or a distribution of one, such as "
        f"dist.Uniform({low:g}, {high:g}){others}, not {value!r}."
    )


def between(low: float, high: float) -> Kind:
    """Return the kind of a number that lies between these bounds."""
    check = partial(_checked_between, low, high, "")
    return Kind(check, "bounded", "block", bounds=(low, high))


def _checked_or_none(name: str, value: Any, zero: bool = False) -> PositivePrior | None:
    return None if value is None else checked_prior(name, value, zero=zero)


def _looser_scale(prior: PositivePrior | InUnits, by: float, size: int) -> Any:
    if isinstance(prior, InUnits):
        return InUnits(stretched(prior.prior, by))
    return stretched(prior, by)


def _looser_spread(prior: PositivePrior, by: float, size: int) -> PositivePrior | None:
    # A spread is an sd in logs already.
    return None if is_zero(prior) else stretched(prior, math.sqrt(by))


def _looser_correlation(prior: CorrelationPrior, by: float, size: int) -> LKJ | None:
    if not isinstance(prior, LKJ):
        return None
    eta = sized(prior, size).eta or 1.0
    return LKJ(max(eta / by, min(eta, 1.0)))  # below 1, it would favour strong correlations


def _looser_covariance(prior: InverseWishart | None, by: float, size: int) -> Any:
    return prior and replace(prior, scale=stretched(prior.scale, by))


POSITIVE = Kind(checked_prior, "positive", "scalar", _looser_scale)
POSITIVE_OR_USUAL = POSITIVE._replace(check=_checked_or_none)
FIXED_SPREAD = Kind(partial(checked_number, zero=True), "fixed spread", "number", _looser_spread)
OPTIONAL_SPREAD = Kind(
    partial(_checked_or_none, zero=True),
    "optional spread",
    "scalar",
    _looser_spread,
    off_at_zero=True,
)
CORRELATION_PRIOR = Kind(_checked_correlation, "correlation", "matrix", _looser_correlation)
COVARIANCE_PRIOR = Kind(_checked_covariance, "covariance", "matrix", _looser_covariance)
BLOCK_SCALE = Kind(_checked_or_none, "positive", "block", _looser_scale)
SHARE = Kind(_checked_share, "share", "share")
AUTOCORRELATION = Kind(
    partial(_checked_between, -1, 1, " or dist.Beta(2, 2)"), "autocorrelation", "block"
)
COUNT = Kind(_checked_count, "count")
KNOWN_TREE = Kind(_checked_tree, None)
USE_OF_INPUTS = Kind(_checked_inputs, "inputs")
