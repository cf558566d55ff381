"""Which likelihood to try, for each fault that a check of the residuals can find."""

from taskgrove._advice import likelihood_for_values
from taskgrove._evaluation.quantiles import Residuals
from taskgrove._state import Record

# By the fit's likelihood, and the fault. The tails of a Weibull, a gamma and a lognormal of the
# same mean and variance lean ever more to the right.
_NEXT = {
    ("poisson", "more scatter"): "negative-binomial",
    ("binomial", "more scatter"): "beta-binomial",
    ("negative-binomial", "shrinks"): "negative-binomial-1",
    ("negative-binomial-1", "grows"): "negative-binomial",
    ("gaussian", "tails"): "student-t",
    ("weibull", "upper"): "lognormal",
    ("weibull", "tails"): "lognormal",
    ("gamma", "upper"): "lognormal",
    ("gamma", "tails"): "lognormal",
    ("gamma", "lower"): "weibull",
    ("lognormal", "lower"): "gamma",
    **{(name, "shrinks"): "tweedie" for name in ("gamma", "lognormal", "weibull")},
}


def remedy_for(record: Record, found: Residuals, fault: str) -> str:
    """Write a sentence that names a likelihood, with a space before it; or nothing, if none helps.

    The fault is "more scatter"; a scatter that "grows" or "shrinks" with the prediction; a long
    "upper" or "lower" tail; or heavy "tails".
    """
    target = record.schema.target
    name = _NEXT.get((target.family.name, fault))
    is_transformed = record.schema.formula is not None and record.schema.formula.response
    if target.is_continuous and not (is_transformed or target.extras.se or target.outcomes):
        y = found.rows.table.rows.only_labelled().y
        by_values = likelihood_for_values(y)
        is_skewed = (found.z**3).mean() > 0.6
        leans_right = fault in ("grows", "upper") or (fault == "tails" and is_skewed)
        if leans_right or (by_values == "beta" and fault in ("shrinks", "lower")):
            name = by_values or name
    if record.schema.structure.autoregression is not None:  # which goes with no other
        name = None
    if target.is_censored and name in ("tweedie", "negative-binomial"):
        name = None
    if target.others and fault != "more scatter":  # since another may not take the same parts
        name = None
    return "" if name is None else f" Try likelihood={name!r}."
