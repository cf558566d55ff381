"""A fit's draws, gathered for ArviZ."""

from typing import NamedTuple

import numpy as np
from xarray import DataTree

from taskgrove._answers import Contrasts, effect_draws
from taskgrove._core import InputError
from taskgrove._run import prior_sample
from taskgrove._state import Record, needs_rows
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Chains, Draws, check_memory, flat, method_name
from taskgrove.inference._predict import replicate, row_log_likelihoods
from taskgrove.models._zoo import TextModel, name_of
from taskgrove.reporting._arviz import Variables, to_datatree, variables

_DRAWS = 1000
_MOST_PREDICTIVE = 50_000_000  # values in a group that nobody asked for
_NOTE = "Independent draws from EM's approximation: R-hat and ESS say nothing about them."


def _thinned(chains: Chains, count: int | None) -> Chains:
    """Keep about `count` of MCMC's draws, evenly spaced along each chain."""
    number, length = chains.stats["lp"].shape
    if count is not None and count > number * length:
        raise InputError(f"MCMC made {number * length:,} draws, so draws={count:,} is too many.")
    kept = np.linspace(0, length - 1, length if count is None else max(count // number, 1))
    return chains.mapped(lambda draws: draws[:, kept.round().astype(int)])


def _posterior_draws(
    record: Record, count: int | None, chains: int, rng: np.random.Generator
) -> Chains:
    """Return MCMC's own chains, or else EM's independent draws dealt into so many."""
    posterior = record.posterior
    if posterior.chains is not None:
        if chains != 1:
            raise InputError(
                "chains= is for the independent draws of EM. MCMC keeps its own chains."
            )
        return _thinned(posterior.chains, count)
    count = count or _DRAWS
    check_memory(32.0 * count * posterior.weights.means[0].size, "Ask for fewer draws.")
    if count % chains:
        raise InputError(f"{count:,} draws cannot be dealt evenly into {chains} chains.")
    values = posterior.draw(record.without_rows(), rng, count)
    draws = Chains(values, {"site_log_likelihood": posterior.approximation.log_sites(values)})
    return draws.mapped(lambda part: part.reshape(chains, -1, *part.shape[1:]))


def _flat(values: Draws) -> Draws:
    return {name: flat(part) for name, part in values.items()}


class Wanted(NamedTuple):
    """The optional groups and the layout, as `to_arviz` takes them."""

    prior: bool
    predictive: bool | None
    log_likelihood: bool
    chains: int


def _with_effects(record: Record, found: Variables, weights: np.ndarray, seed: int) -> Variables:
    """Add the effects to the variables. A variable of the user's own keeps its name."""
    contrasts = Contrasts.of(record)
    overall, between = effect_draws(record, weights, np.random.default_rng([seed, 9]))
    varies = between.max((0, 1)) > 1e-12 * np.abs(overall).max((0, 1))
    values = {"effects": overall} | ({"between": between[..., varies]} if varies.any() else {})
    coords = {
        "term": list(contrasts.names),
        "varying_term": np.array(contrasts.names)[varies].tolist(),
    }
    dims = {"effects": ["term"], "between": ["varying_term"]}
    return Variables(found.values | values | found.values, dims | found.dims, found.coords | coords)


def export(
    record: Record, design: Design | None, count: int | None, seed: int, wanted: Wanted
) -> DataTree:
    _, predictive, log_likelihood, chains = wanted
    model = record.model
    scaling = record.scaling
    if design is None and (log_likelihood or predictive):
        raise needs_rows("The log likelihood" if log_likelihood else "A predictive group")
    # The second word keeps these draws apart from those that grew the trees.
    rng = np.random.default_rng([seed, 1])
    values, stats = _posterior_draws(record, count, chains, rng)
    shape = values["weights"].shape[:2]
    draws = {"posterior": values}
    if wanted.prior and (prior := prior_sample(record, design, count or _DRAWS, rng)):
        draws["prior"] = {name: part[None] for name, part in prior.items()}

    by_row = {}
    row_tasks = None
    if design is not None:
        size = shape[0] * shape[1] * len(design.y)
        if predictive is None:
            predictive = size <= _MOST_PREDICTIVE and not isinstance(model, TextModel)
        check_memory(24.0 * size * (log_likelihood + 2 * predictive), "Ask for fewer draws.")

        def in_units(y: np.ndarray) -> np.ndarray:
            return record.user_targets(y, design).astype(
                int if record.likelihood.is_discrete else float
            )

        by_row["observed_data"] = in_units(design.y)
        row_tasks = np.array(record.schema.tasks)[design.task]
        for group, part in draws.items() if predictive else ():
            y = replicate(model, _flat(part), design, rng)
            by_row[f"{group}_predictive"] = in_units(y).reshape(*part["weights"].shape[:2], -1)
        if log_likelihood:
            each = row_log_likelihoods(model, _flat(values), design)
            weights = 1 if design.sample_weight is None else design.sample_weight
            jacobian = weights * np.log(scaling.target_scale(record.schema, design.task)[1])
            by_row["log_likelihood"] = each.reshape(*shape, -1) - jacobian

    attrs = {"model": name_of(model), "method": method_name(record.method)}
    if record.posterior.chains is None:
        attrs["note"] = _NOTE
    named = {group: variables(part, record.schema, scaling) for group, part in draws.items()}
    named["posterior"] = _with_effects(record, named["posterior"], values["weights"], seed)
    return to_datatree(named, stats, by_row, row_tasks, attrs)
