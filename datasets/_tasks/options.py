"""The options that the constructors of `Tasks` share."""

import inspect
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import wraps
from typing import Any, TypedDict, TypeVar, cast, get_args

from taskgrove._core import InputError, suggestion
from taskgrove.datasets._encoding import Roles

_Constructor = TypeVar("_Constructor", bound=Callable[..., Any])
_FOREIGN = {
    "family": "Name the likelihood=, such as 'logistic', 'binomial' or 'poisson'.",
    "weights": "Name the column as sample_weight=, or as trials= for a binomial share.",
    "correlation": "For residuals that are correlated in time, add ar(time, group) to the formula.",
    "REML": "The fixed effects are always integrated out, as under REML.",
    "ziformula": "Give it as zero_formula=, or for a hurdle as hurdle_formula=.",
    "dispformula": "Give it as dispersion_formula=.",
    "dropna": "Use missing='drop'.",
}


class TargetOptions(TypedDict, total=False):
    """How the target and any gaps are read. Every constructor of `Tasks` takes these.

    Attributes:
        likelihood: "gaussian", "student-t", "gamma", "lognormal", "weibull", "tweedie", "beta",
            "logistic", "binomial", "beta-binomial", "ordinal", "poisson", "negative-binomial" or
            "negative-binomial-1"; or R's or bambi's spelling, such as "nbinom2". The default is
            logistic for two values; negative-binomial for counts whose sd is above their mean, or
            that have an exposure or a log offset; and otherwise gaussian.
        link: "logit", "probit" or "cloglog", for two classes, trials or ratings. Each other
            likelihood has one link, which may be named.
        censored: The column that marks rows whose target is only a bound: "right" or 1 where the
            true value is above it, "left" or -1 where it is below, and "none" or 0 elsewhere.
        positive: The class whose probability is predicted. Of a category, the default is the
            second.
        missing: "error"; "drop" to drop rows with a missing or infinite value; or "unlabelled"
            to keep rows that lack only their target, for a model with `inputs`.
        offset: A column that is added to each row's linear predictor, with no weight.
        exposure: For counts, the column of what each is out of, such as days. Its log is an
            offset. The default likelihood is then "negative-binomial".
        trials: The column of how many trials the target's successes are out of. The likelihood
            is then "binomial", or "beta-binomial" if they scatter too much for that. The target may
            also be the share that succeeded.
        sample_weight: A column that multiplies each row's log likelihood.
        se: The column of each row's known sd, as in a meta-analysis. The noise is then 0,
            unless the model is given one.
        order: The ratings of an "ordinal" target, from the lowest. Numbers and ordered
            categories do not need it.
        na: The codes that mean missing, such as `[999, "unknown"]`; `[]` for none; or a dict of
            such lists by column. The default is a code such as 999 or -99 that is far from its
            column's other values, and in a file NA without quotes.
        relative_weights: True scales the weights to a mean of 1. Under False, a weight of 2
            equals a repeated row. The default is False for whole numbers, and otherwise True.
        zero_formula: For counts or trials, the log odds of an extra zero, such as "~ 1" or
            "~ age + (1 | site)".
        hurdle_formula: For counts, positive amounts or proportions, the log odds of a zero. The
            likelihood is then that of the other rows.
        dispersion_formula: The log of the noise's sd, or of the likelihood's own parameter.
    """

    likelihood: str | None
    link: str | None
    censored: Any
    positive: object
    missing: str
    offset: Any
    exposure: Any
    trials: Any
    sample_weight: Any
    se: Any
    order: Sequence[Any] | None
    na: Any
    relative_weights: bool | None
    zero_formula: str | None
    hurdle_formula: str | None
    dispersion_formula: str | None


class FeatureOptions(TargetOptions, total=False):
    """What each column does, which is what a formula would otherwise say.

    Attributes:
        varying: The features whose weights vary by task, as the intercept does. The others are
            shared. The default is all, but for any that are constant within every task.
        groupings: Further columns of labels, crossed with the task or nested. Each level gets
            an intercept.
        smooth: The features that get a shared curve on top of their line, or [] for lines only. The
            default, "auto", finds the curves and the interactions that the rows call for.
    """

    varying: Sequence[Hashable] | None
    groupings: Sequence[Hashable] | None
    smooth: Sequence[Hashable] | str | None


def refuse_foreign_options(formula: object, options: Mapping[str, Any]) -> None:
    """Refuse the options of lme4, nlme and bambi, and say what takes the place of each."""
    if "random" in options:
        from taskgrove.datasets._grammar import refuse_random  # slow

        raise refuse_random(formula, options["random"])
    for name in options.keys() & _FOREIGN.keys():
        raise InputError(f"There is no option {name}=. {_FOREIGN[name]}")


def with_options(constructor: _Constructor) -> _Constructor:
    """Spell out a function's `**options` in its signature and its help, and refuse any others."""
    signature = inspect.signature(constructor)
    *own, rest = signature.parameters.values()
    (declared,) = get_args(rest.annotation)
    defaults = dict.fromkeys(declared.__annotations__) | {"missing": Roles.missing}
    options = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=defaults[name], annotation=kind)
        for name, kind in declared.__annotations__.items()
    ]
    names = [each.name for each in (*own[1:], *options)]

    @wraps(constructor)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        formula = keywords.get("formula", arguments[1] if len(arguments) > 1 else None)
        refuse_foreign_options(formula, keywords)
        for name in keywords.keys() - names:
            hint = suggestion(name, names)
            raise TypeError(f"{constructor.__qualname__} has no option {name!r}. {hint}")
        return constructor(*arguments, **defaults | keywords)

    entries = "".join(map(_entries, dict.fromkeys([TargetOptions, declared])))
    summary = inspect.cleandoc(constructor.__doc__ or "")
    checked.__doc__ = re.sub(r"\n +\*\*options: .*", lambda _: entries, summary)
    checked.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
    return cast(_Constructor, checked)


def _entries(options: type) -> str:
    return inspect.cleandoc(options.__doc__ or "").partition("Attributes:")[2]
