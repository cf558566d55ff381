"""The log density of each prior at each draw, which power-scaling needs."""

import numpy as np

from taskgrove._core import jax
from taskgrove.datasets._encoding import Design
from taskgrove.inference import _mcmc
from taskgrove.inference._base import Draws
from taskgrove.inference._runtime import numerics
from taskgrove.models._priors import (
    LKJ,
    Barnard,
    as_prior,
    field_of,
    is_learned,
    matrix_distribution,
    prior_of,
    sized,
    specs_of,
)
from taskgrove.models._zoo import (
    AnyModel,
    correlation_priors,
    is_built_in,
    replaced_fields,
    tree_share_prior,
)


def log_prior_densities(model: AnyModel, draws: Draws, design: Design) -> Draws:
    """Return one number a draw, for each field that holds a prior or each site of a user's model.

    The model is in standardised units, with its defaults filled in.
    """
    if not is_built_in(model):
        with numerics():
            return _mcmc.site_log_priors(model, draws, design)
    priors = {name: prior_of(model, name) for name in specs_of(model)}
    priors = {name: prior for name, prior in priors.items() if name not in replaced_fields(model)}
    priors["tree_share"] = tree_share_prior(model, design.num_tasks)
    priors |= correlation_priors(model, design.layout)
    if (wishart := field_of(model, "covariance")) is not None:
        priors["scale"] = wishart.scale
    found = {}
    for name in [name for name in priors if name in draws]:
        values, prior = draws[name], priors[name]
        if not np.ptp(values, axis=0).any():
            continue
        if isinstance(prior, LKJ | Barnard):
            size = values.shape[-1]
            with numerics():
                found[name] = np.array(
                    jax.jit(matrix_distribution(sized(prior, size), size).log_prob)(values)
                )
        elif is_learned(prior):
            found[name] = as_prior(prior).log_density(values).reshape(len(values), -1).sum(1)
    return found
