"""A fit's draws, gathered for ArviZ."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from xarray import DataTree

from taskgrove._answers import Contrasts, effect_draws
from taskgrove._core import InputError, jax
from taskgrove._run import prior_sample
from taskgrove._state import Record, needs_rows
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Chains, WithBlock, check_memory, flat, method_name
from taskgrove.inference._gaussian import Site
from taskgrove.inference._predict import replicate, row_log_likelihoods
from taskgrove.models._zoo import TextModel, name_of
from taskgrove.reporting._arviz import Variables, to_datatree, variables

_DRAWS = 1000
_MOST_PREDICTIVE = 50_000_000  # values in a group that nobody asked for
_NOTE = "Independent draws from EM's approximation: R-hat and ESS say nothing about them."


def _log_sites(sites: Site, values: Float[np.ndarray, "S K D"]) -> Float[np.ndarray, " S"]:
    by_task = values.swapaxes(0, 1)
    return ((sites.shift[:, None] - by_task @ sites.precision / 2) * by_task).sum((0, 2))


def _log_term_sites(joint: WithBlock, drawn: dict[str, np.ndarray]) -> np.ndarray | float:
    if "terms" not in drawn:
        return 0.0
    links, (precision, shift) = joint.model.terms
    terms = drawn["terms"]
    with_weights = np.einsum("kds,skd->s", links.times(terms.T), drawn["weights"])
    return _log_sites(Site(precision[None], shift[None]), terms[:, None]) - with_weights


def _posterior_draws(record: Record, count: int | None, rng: np.random.Generator) -> Chains:
    joint = record.posterior.joint
    if isinstance(joint, Chains):
        chains, length = joint.stats["lp"].shape
        if count is not None and count > chains * length:
            raise InputError(
                f"MCMC made {chains * length:,} draws, so draws={count:,} is too many."
            )
        kept = np.linspace(0, length - 1, length if count is None else max(count // chains, 1))
        return jax.tree.map(lambda draws: draws[:, kept.round().astype(int)], joint)

    count = count or _DRAWS
    check_memory(32.0 * count * joint.sites.shift.size, "Ask for fewer draws.")
    if isinstance(joint, WithBlock):
        drawn = record.completed(joint.draw_sites(count, rng), rng)
        fit = _log_sites(joint.model.sites, drawn["weights"]) + _log_term_sites(joint, drawn)
    else:
        drawn = record.completed({"weights": joint.draw(count, rng)}, rng)
        fit = _log_sites(joint.sites, drawn["weights"])
    values = {name: part[None] for name, part in drawn.items()}
    return Chains(values, {"site_log_likelihood": fit[None]})


def _dealt(draws: Chains, chains: int, record: Record) -> Chains:
    """Independent draws, dealt into several chains."""
    if chains == 1:
        return draws
    if isinstance(record.posterior.joint, Chains):
        raise InputError("chains= is for the independent draws of EM. MCMC keeps its own chains.")
    count = draws.values["weights"].shape[1]
    if count % chains:
        raise InputError(f"{count:,} draws cannot be dealt evenly into {chains} chains.")
    return jax.tree.map(lambda part: part.reshape(chains, -1, *part.shape[2:]), draws)


class Wanted(NamedTuple):
    """The optional groups and the layout, as `to_arviz` takes them."""

    prior: bool
    predictive: bool | None
    log_likelihood: bool
    chains: int


def _with_effects(record: Record, found: Variables, weights: np.ndarray, seed: int) -> Variables:
    """A site of the user's own keeps its name."""
    terms = Contrasts.of(record)
    overall, between = effect_draws(record, weights, np.random.default_rng([seed, 9]))
    varies = between.max((0, 1)) > 1e-12 * np.abs(overall).max((0, 1))
    values = {"effects": overall} | ({"between": between[..., varies]} if varies.any() else {})
    coords = {"term": list(terms.names), "varying_term": np.array(terms.names)[varies].tolist()}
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
    values, stats = _dealt(_posterior_draws(record, count, rng), chains, record)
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
        for group, sites in draws.items() if predictive else ():
            y = replicate(model, jax.tree.map(flat, sites), design, rng)
            by_row[f"{group}_predictive"] = in_units(y).reshape(*sites["weights"].shape[:2], -1)
        if log_likelihood:
            terms = row_log_likelihoods(model, jax.tree.map(flat, values), design)
            weights = 1 if design.sample_weight is None else design.sample_weight
            jacobian = weights * np.log(scaling.target_scale(record.schema, design.task)[1])
            by_row["log_likelihood"] = terms.reshape(*shape, -1) - jacobian

    attrs = {"model": name_of(model), "method": method_name(record.method)}
    if not isinstance(record.posterior.joint, Chains):
        attrs["note"] = _NOTE
    named = {group: variables(sites, record.schema, scaling) for group, sites in draws.items()}
    named["posterior"] = _with_effects(record, named["posterior"], values["weights"], seed)
    return to_datatree(named, stats, by_row, row_tasks, attrs)
