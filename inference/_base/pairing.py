"""Whether a method can fit a model."""

from collections.abc import Callable
from dataclasses import replace

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._encoding import Schema, Target
from taskgrove.datasets._families import BINARY, CONTINUOUS, COUNTS, SUCCESSES
from taskgrove.datasets._joint import DISPERSION, OPTIONS
from taskgrove.inference._base.methods import Method, PaperEM, method_name
from taskgrove.models._priors import field_of, is_zero, least_of, text_priors
from taskgrove.models._zoo import MODELS, AnyModel, Model, changed, is_built_in, name_of, traits_of


def check_pairing(model: AnyModel, method: Method) -> None:
    if isinstance(model, type) or not callable(model):
        raise InputError(
            f"{model!r} is not a model. Give an instance of a class in taskgrove.models, a "
            f"NumPyro model of your own, or one of the names {listing(MODELS, 12)}."
        )
    name = method_name(method)
    if name in traits_of(model).methods:
        return
    served = [each for each, candidate in MODELS.items() if name in traits_of(candidate()).methods]
    reason = f"The method {name!r} does not fit {quoted(name_of(model))}."
    parents = [c for c in MODELS.values() if isinstance(model, c) and not is_built_in(model)]
    if parents:
        reason = (
            f"{name_of(model)} overrides the model of {parents[0].__name__}, which {name} fits."
        )
    raise InputError(
        f"{reason} For this model use {listing(traits_of(model).methods)}. "
        f"The method {name!r} serves {listing(served, 12)}."
    )


def check_priors(model: AnyModel) -> None:
    for name, text in text_priors(model).items() if isinstance(model, Model) else ():
        raise InputError(
            f"The prior on {name} was saved only as text ({text}). To fit this model again, give "
            f"the prior anew, as in fit.refit({name}=...)."
        )


def takes_block(model: AnyModel, method: Method) -> bool:
    return traits_of(model).takes_block and not isinstance(method, PaperEM)


def _refusal(model: AnyModel, method: Method, serves: Callable, needs: list[str]) -> str:
    """Say that the model, or else the method, cannot fit a table, and list the models that can."""
    served = [name for name, candidate in MODELS.items() if serves(candidate())]
    culprit = f"The model {quoted(name_of(model))}"
    if serves(model):
        culprit = f"The method {method_name(method)!r}"
    return (
        f"{culprit} cannot fit a table with {' and '.join(needs)}. The models that can are "
        f"{listing(served, 12)}, by 'em' or 'nuts'."
    )


def check_block(model: AnyModel, method: Method, options: list[str]) -> None:
    """Refuse a pair that has no shared block, if the table has `options` that need one."""
    if options and not takes_block(model, method):
        raise InputError(_refusal(model, method, lambda each: traits_of(each).takes_block, options))


def _on_the_default(target: Target) -> str:
    """Say how to decline a likelihood that only the target's values chose."""
    if target.kind == SUCCESSES and target.family.field and not target.is_chosen:
        return (
            " That likelihood is the default because the trials scatter too much. To fit them as "
            "independent, name likelihood='binomial' (on the command line, --likelihood binomial)."
        )
    if target.is_chosen or target.kind != COUNTS or target.extras.columns:
        return ""
    return (
        f" That likelihood is the default because {quoted(target.name)} looks like counts. To fit "
        "them as any other numbers, read the table with likelihood='gaussian' (on the command "
        "line, --likelihood gaussian)."
    )


def check_target(model: AnyModel, method: Method, target: Target) -> None:
    """Refuse a pair that does not serve this likelihood, or the target's extras."""
    likelihood = target.family
    needs = [f"{role}=" for role in target.extras.columns]
    if target.kind not in (CONTINUOUS, BINARY):
        needs.insert(0, f"the likelihood {likelihood.name!r}")

    def serves(candidate: AnyModel) -> bool:
        is_learned = likelihood.field is not None or likelihood.is_censored
        has_field = not is_learned or traits_of(candidate).takes_block
        return is_built_in(candidate) and has_field and not traits_of(candidate).borrows_rows

    if needs and (isinstance(method, PaperEM) or not serves(model)):
        raise InputError(_refusal(model, method, serves, needs) + _on_the_default(target))
    has_one_noise = likelihood.has_noise and (target.extras.se or not likelihood.is_conjugate)
    spread = field_of(model, "noise_spread")
    is_for_targets = bool(target.outcomes) and isinstance(spread, float)
    if has_one_noise and not (is_zero(spread) or is_for_targets):
        raise InputError(
            f"noise_spread= does not go with {'se=' if target.extras.se else needs[0]}. It is "
            "served under the likelihood 'gaussian', without se= or censoring, and as a number for "
            "several targets."
        )


def _check_parts(model: AnyModel, method: Method, target: Target) -> None:
    """Refuse a pair, or a prior, that does not serve rows with several predictors."""
    needs = [f"{OPTIONS[kind]}=" for kind in target.others] or ["the likelihood 'categorical'"]
    if isinstance(method, PaperEM) or not (is_built_in(model) and traits_of(model).takes_block):
        raise InputError(
            _refusal(model, method, lambda x: is_built_in(x) and traits_of(x).takes_block, needs)
        )
    base = replace(target, others=()).family
    replaced = (
        ["noise" if base.has_noise else str(base.field)] if DISPERSION in target.others else []
    )
    unserved = [x for x in ("covariance", "inputs") if field_of(model, x) is not None]
    unserved += [] if is_zero(field_of(model, "noise_spread")) else ["noise_spread"]
    for name in (*unserved, *changed(model, *replaced)):
        raise InputError(
            f"The model's {name}= does not go with {' and '.join(needs)}. Leave one out."
        )


def check_table(model: AnyModel, method: Method, schema: Schema) -> None:
    target = schema.target
    if target.parts:
        _check_parts(model, method, target)
    check_block(model, method, schema.structure.options)
    check_target(model, method, target)
    if field_of(model, "covariance") is not None and not schema.coding.is_one_block:
        raise InputError(
            f"covariance= does not go with {' and '.join(schema.coding.options)}. It is served "
            "where the task has one bar, with an intercept, whose slopes all have fixed effects. "
            "Set scale= and correlation= in its place."
        )
    if (term := schema.structure.autoregression) is None:
        return
    term.check_target(target.likelihood, target.family.is_conjugate, target.extras.columns)
    if not term.clock.is_whole and least_of(field_of(model, "autocorrelation")) < 0:
        raise InputError(
            f"The times of {term.name} are not whole steps apart, so ρ cannot be negative. Give "
            "autocorrelation a prior from 0 to 1, such as dist.Beta(2, 2)."
        )
