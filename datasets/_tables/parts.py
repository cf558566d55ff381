"""A target whose zeros or dispersion have a formula of their own: its default, and its checks."""

from dataclasses import replace

import numpy as np

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._columns import PlainFrame, PlainSeries, parsed_numbers
from taskgrove.datasets._encoding import FOR_COUNTS, Roles, Target
from taskgrove.datasets._families import FAMILIES, not_counts
from taskgrove.datasets._joint import HURDLE, OPTIONS, ZERO, takes_part

_FOR_AMOUNTS = "gamma"


def default_beside_zeros(values: PlainSeries, roles: Roles) -> str | None:
    """Name the likelihood that a formula for the zeros implies, unless another option names one."""
    is_named = roles.likelihood is not None or roles.extras.trials or roles.order is not None
    if is_named or roles.part_formulas.keys().isdisjoint((ZERO, HURDLE)):
        return None
    y = parsed_numbers(values)
    if not (y >= 0).all():
        return None
    return _FOR_AMOUNTS if not_counts(y).any() and not roles.extras.exposure else FOR_COUNTS


def check_takes_part(target: Target, kind: str) -> None:
    """Refuse a part that means nothing under this target's likelihood."""
    if not takes_part(target.family, kind):
        served = [name for name, family in FAMILIES.items() if takes_part(family, kind)]
        raise InputError(
            f"{OPTIONS[kind]}= does not go with the likelihood {target.family.name!r}, which "
            f"{quoted(target.name)} has. It goes with {listing(served, 12)}."
        )


def _check_zeros(target: Target, y: np.ndarray) -> None:
    """Refuse a hurdle that every row has passed, or beyond which nothing is left to learn."""
    is_hurdle = HURDLE in target.others or (ZERO in target.others and not target.family.is_discrete)
    if not is_hurdle:
        return
    option, name = OPTIONS[target.others[0]], quoted(target.name)
    if y.all():
        raise InputError(
            f"{option}= models which rows are zero, but {name} is never 0: its least is "
            f"{y.min():g}. Leave {option}= out, for the likelihood {target.family.name!r} alone."
        )
    if len(np.unique(y[y != 0])) == 1 and not target.extras.exposure:
        raise InputError(
            f"{name} is only ever 0 or {y.max():g}, so there is nothing to learn beyond a hurdle. "
            f"Leave {option}= out, and use the likelihood 'logistic'."
        )


def with_parts_checked(target: Target, labelled: PlainFrame, roles: Roles) -> Target:
    """Give a target its further predictors, and refuse whatever does not go with several."""
    kinds = tuple(roles.part_formulas)
    if not kinds and target.categories is None:
        return target
    for kind in kinds:
        check_takes_part(target, kind)
    subject = f"{OPTIONS[kinds[0]]}=" if kinds else "The likelihood 'categorical'"
    asked = {
        "A list of targets": roles.outcomes,
        "ar()": roles.autoregression,
        "se=": target.extras.se,
        "Censoring": target.extras.censored,
        "An offset": target.extras.offset and not kinds,
    }
    for words in (words for words, is_asked in asked.items() if is_asked):
        raise InputError(
            f"{words} does not go with {subject[0].lower()}{subject[1:]}. Leave one out."
        )
    target = replace(target, others=kinds)
    _check_zeros(target, target.encode(labelled))
    return target
