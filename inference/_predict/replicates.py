"""Draws from the prior, new targets from any draws, and each row's log likelihood.

All are in standardised units.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from taskgrove._core import Float, jax, jnp, numpyro
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.datasets._series import Neighbours
from taskgrove.datasets._stacks import by_predictor
from taskgrove.datasets._terms import Layout
from taskgrove.inference import _mcmc
from taskgrove.inference._base import Draws, Loadings, bound
from taskgrove.inference._runtime import compiled, compiled_once, numerics
from taskgrove.models._priors import field_of, fields_with_leaf, quantiles, specs_of
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import (
    AUXILIARY,
    AnyModel,
    Model,
    is_built_in,
    replaced_fields,
    ridge_of,
    traits_of,
    usual_priors,
    with_fields,
)

_LARGEST_MATRIX = 60  # draws of larger correlation matrices would dwarf those of the weights


def _keys(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)


def _forward(
    model: AnyModel, arguments: dict[str, Any], dropped: tuple, keys: Any, given: Draws
) -> Draws:
    def one(draw: tuple) -> dict[str, Any]:
        runnable = numpyro.handlers.substitute(numpyro.handlers.seed(model, draw[0]), data=draw[1])
        traced = numpyro.handlers.trace(runnable).get_trace(**{**arguments, "y": None})
        return {
            name: jnp.asarray(each["value"])
            for name, each in traced.items()
            if each["type"] in ("sample", "deterministic")
            and not each.get("is_observed")
            and name not in dropped
        }

    return jax.lax.map(one, (keys, given))


def _zoo_prior(
    model: Model,
    keys: Any,
    given: Draws,
    rating_shares: Any,
    num_tasks: int,
    size: int,
    likelihood: str,
    layout: Layout,
    in_series: bool,
) -> Draws:
    one_row = Design(
        np.zeros((1, size)),
        np.zeros(1, int),
        np.zeros(1),
        num_tasks,
        likelihood,
        layout,
        rating_shares,
    )
    if in_series:
        one_row = replace(one_row, series=np.zeros(1, int), times=np.zeros(1))
    matrices = fields_with_leaf(model, "matrix") if size > _LARGEST_MATRIX else []
    return _forward(model, one_row.arguments(), ("y", *AUXILIARY, *matrices), keys, given)


def prior_draws(
    model: AnyModel,
    known: Edges | None,
    design: Design,
    count: int,
    rng: np.random.Generator,
    *,
    rough: bool = False,
) -> Draws:
    """Draw from the prior. `known` is any given tree, and only a user's model reads the rows.

    `rough` draws are for a picture. They take each single number from a grid, so that a new family
    of prior does not compile the model anew.
    """
    size = design.varying_size
    keys = _keys(count, rng)
    given = {}
    with numerics():
        if is_built_in(model):
            runnable = ridge_of(model) if traits_of(model).borrows_rows else model
            if rough:
                runnable = with_fields(runnable, **usual_priors(runnable, size, design.num_tasks))
                levels = {name: rng.random(count) for name in specs_of(runnable)}
                names = set(fields_with_leaf(runnable, "scalar")) - set(replaced_fields(runnable))
                given = {name: quantiles(field_of(runnable, name), levels[name]) for name in names}
                runnable = with_fields(runnable, **dict.fromkeys(names, 1.0))
            static = "num_tasks", "size", "likelihood", "layout", "in_series"
            forward = compiled_once(_zoo_prior, *static)
            in_series = design.times is not None
            shape = design.num_tasks, design.size, design.likelihood, design.layout, in_series
            shares = None if design.rating_shares is None else design.rating_shares.copy()
            draws = forward(
                bound(runnable, size, design.num_tasks, known, None), keys, given, shares, *shape
            )
        else:
            draws = compiled(partial(_forward, model, design.arguments(), ("y",)))(keys, given)
        return jax.tree.map(np.array, draws)


def linear_predictors(draws: Draws, design: Design) -> Float[np.ndarray, "S N *R"]:
    """Return each row's f in each draw, or each of its several."""
    if (stack := design.layout.stack) is not None:
        return linear_predictors(draws, by_predictor(design)).reshape(-1, len(design), stack.count)
    return Loadings.of(design).at(draws["weights"], draws.get("terms")).T


def _row_noise(draws: Draws, design: Design) -> Float[np.ndarray, "S_or_1 N_or_1"]:
    if "task_noise" in draws:
        return draws["task_noise"][:, design.task]
    return draws.get("noise", np.ones(1))[:, None]


def likelihood_of(draws: Draws, design: Design) -> Family:
    """Return the family, with each draw's parameters for these rows."""
    family = design.family
    drawn = None if family.site is None else draws[family.site]
    parameter = None if drawn is None else drawn.reshape(len(drawn), -1)
    if parameter is not None and family.differs_by_target and parameter.shape[1] > 1:
        parameter = parameter[:, design.task]
    noise = _row_noise(draws, design)
    further = {each.field: draws[each.field][:, None] for each in family.further}
    return family.given(parameter=parameter, noise=noise, se=design.se, **further, **design.facts())


def replicate(
    model: AnyModel,
    draws: Draws,
    design: Design,
    rng: np.random.Generator,
    added: Float[np.ndarray, "S N"] | float = 0.0,
) -> Float[np.ndarray, "S N"]:
    """Draw a new y for every row from each draw. New tasks and levels may have `added` to f."""
    if not is_built_in(model):
        keys = _keys(len(draws["weights"]), rng)
        with numerics():
            return _mcmc.new_targets(model, draws, design, keys)
    f = linear_predictors(draws, design) + added
    if design.times is None:
        return likelihood_of(draws, design).sample(f, rng)
    white = rng.standard_normal(f.shape)
    rho = draws["autocorrelation"][:, None]
    return f + _row_noise(draws, design) * design.links.coloured(white, rho)


def _given_the_others(draws: Draws, design: Design, f: np.ndarray) -> Float[np.ndarray, "S N"]:
    """Return log p(y_i | the other rows) under ar(), which is what leaving a row out needs."""
    near = Neighbours.within(design.links)
    multiples, shares = near.regression(draws["autocorrelation"])
    carried = (multiples * (design.y - f).T[near.places]).sum(0).T
    family = design.family.given(noise=_row_noise(draws, design) * shares.T)
    return family.log_density(design.y, f + carried)


def row_log_likelihoods(model: AnyModel, draws: Draws, design: Design) -> Float[np.ndarray, "S N"]:
    if not is_built_in(model):
        observed = design.y.copy()
        with numerics():
            return _mcmc.over_draws(model, draws, design, lambda y: y.log_prob(observed))
    f = linear_predictors(draws, design)
    if design.times is not None:
        return _given_the_others(draws, design, f)
    found = likelihood_of(draws, design).log_density(design.y, f)
    return found if design.sample_weight is None else found * design.sample_weight
