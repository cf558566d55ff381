"""A fit's draws, gathered for ArviZ."""

import math
from typing import NamedTuple

import numpy as np
from xarray import DataTree

from taskgrove._core import InputError
from taskgrove._estimates import Contrasts, component_draws, effect_draws
from taskgrove._run import prior_sample, runnable_model, with_hyperparameters
from taskgrove._state import Record, needs_rows, parts_of, training_design
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._tables import LocalTable, Table
from taskgrove.inference._base import Chains, Draws, check_memory, flat, method_name
from taskgrove.inference._predict import log_prior_densities, replicate, row_log_likelihoods
from taskgrove.models._zoo import TextModel, is_built_in, name_of
from taskgrove.reporting._arviz import Variables, to_datatree, variables

_DRAWS = 1000
_CHAINS = 4  # into which EM's draws are dealt, since a rank plot needs several
_MOST_PREDICTIVE = 50_000_000  # values in a group that nobody asked for
_NOTE = "Independent draws from EM's approximation: R-hat and ESS say nothing about them."
_AT_THE_MODE = "The hyperparameters are not drawn. A loaded fit may need data= for them."


def _thinned(chains: Chains, count: int | None) -> Chains:
    """Keep about `count` of MCMC's draws, evenly spaced along each chain."""
    number, length = chains.stats["lp"].shape
    if count is not None and count > number * length:
        raise InputError(f"MCMC made {number * length:,} draws, so draws={count:,} is too many.")
    kept = np.linspace(0, length - 1, length if count is None else max(count // number, 1))
    return chains.mapped(lambda draws: draws[:, kept.round().astype(int)])


def _posterior_draws(
    record: Record, table: Table | None, count: int | None, wanted: "Wanted", seed: int
) -> tuple[Chains, dict[str, str]]:
    """Return MCMC's own chains, or else EM's independent draws dealt into some; and any note."""
    posterior = record.posterior
    if posterior.chains is not None:
        if wanted.chains not in (None, 1):
            raise InputError(
                "chains= is for the independent draws of EM. MCMC keeps its own chains."
            )
        return _thinned(posterior.chains, count), {}
    count = count or _DRAWS
    chains = wanted.chains or math.gcd(count, _CHAINS)
    check_memory(32.0 * count * posterior.weights.means[0].size, "Ask for fewer draws.")
    if count % chains:
        raise InputError(f"{count:,} draws cannot be dealt evenly into {chains} chains.")
    # The second word keeps these draws apart from those that grew the trees.
    rng = np.random.default_rng([seed, 1])
    values = posterior.draw(record.without_rows(), rng, count)
    stats = {"site_log_likelihood": posterior.approximation.log_sites(values)}
    joint = with_hyperparameters(record, table, values, rng) if wanted.hyperparameters else None
    draws = Chains(joint or values, stats).mapped(lambda x: x.reshape(chains, -1, *x.shape[1:]))
    return draws, {"note": _NOTE if joint else f"{_NOTE} {_AT_THE_MODE}"}


def _flat(values: Draws) -> Draws:
    return {name: flat(part) for name, part in values.items()}


class Wanted(NamedTuple):
    """The optional groups and the layout, as `to_arviz` takes them."""

    prior: bool
    predictive: bool | None
    log_likelihood: bool
    chains: int | None
    hyperparameters: bool


def _with_effects(record: Record, found: Variables, drawn: tuple[np.ndarray, ...]) -> Variables:
    """Add the effects, and their sds between tasks. A variable of the user's own keeps its name."""
    contrasts = Contrasts.of(record)
    if not contrasts.names:
        return found
    overall, between = drawn
    varies = between.max((0, 1)) > 1e-12 * np.abs(overall).max((0, 1))
    values = {"effects": overall} | ({"between": between[..., varies]} if varies.any() else {})
    coords = {
        "term": list(contrasts.names),
        "varying_term": np.array(contrasts.names)[varies].tolist(),
    }
    dims = {"effects": ["term"], "between": ["varying_term"]}
    return Variables(found.values | values | found.values, dims | found.dims, found.coords | coords)


def _with_components(record: Record, found: Variables, values: Draws) -> Variables:
    """Add the sds of `Fit.components` and the correlations, from draws of the hyperparameters."""
    names = ("components", "component"), ("correlations", "term_pair")
    for (name, dim), draws in zip(names, component_draws(record, values), strict=True):
        varying = {
            label: each
            for label, each in draws.items()
            if np.ptp(each) > 1e-12 * np.abs(each).max()
        }
        if varying:
            found.values[name] = np.stack(list(varying.values()), -1)
            found.dims[name] = [dim]
            found.coords[dim] = list(varying)
    return found


def _named(record: Record, values: Draws, is_exact: bool, seed: int) -> Variables:
    """Name the draws of one predictor, with its effects and its variance components."""
    is_ours = is_built_in(record.model)
    effects = effect_draws(record, values["weights"], np.random.default_rng([seed, 9]), is_exact)
    found = variables(values, record.schema, record.scaling, is_ours)
    return _with_effects(
        record, _with_components(record, found, values) if is_ours else found, effects
    )


def _of_every_part(record: Record, values: Draws, is_exact: bool, seed: int) -> Variables:
    """Begin the names of a further part's variables, and of their dimensions, with its own."""
    if not record.schema.target.parts:
        return _named(record, values, is_exact, seed)
    found = Variables({}, {}, {})
    for name, (_, _, picks) in parts_of(record.schema, record.scaling).items():
        part = record.by_part[name]
        own = _named(part, picks.values(values), is_exact, seed)
        prefix = "" if part is record else f"{name.replace('/', '.')}_"
        is_shared = part.schema.has_tasks or part is record
        for site, draws in own.values.items():
            dims = own.dims[site]
            is_own = bool(dims)
            named = [x if x == "task" and is_shared else prefix + x for x in dims]
            found.values.setdefault(prefix * is_own + site, draws)
            found.dims.setdefault(prefix * is_own + site, named)
            found.coords.update(
                {k: own.coords[x] for k, x in zip(named, dims, strict=True) if x in own.coords}
            )
    return found


def export(
    record: Record, table: Table | None, count: int | None, seed: int, wanted: Wanted
) -> DataTree:
    """Gather the groups that are wanted, and that the record and any training rows can give."""
    fitted, record = record, record.whole
    predictive, log_likelihood = wanted.predictive, wanted.log_likelihood
    design = training_design(record, table) if isinstance(table, LocalTable) else None
    model = record.model
    scaling = record.scaling
    if design is None and (log_likelihood or predictive):
        raise needs_rows("The log likelihood" if log_likelihood else "A predictive group")
    (values, stats), attrs = _posterior_draws(record, table, count, wanted, seed)
    rng = np.random.default_rng([seed, 10])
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
            unit = scaling.target_scale(record.schema, design.task)[1]
            jacobian = weights * design.has_density * np.log(unit)
            by_row["log_likelihood"] = each.reshape(*shape, -1) - jacobian

    attrs = {"model": name_of(model), "method": method_name(record.method)} | attrs
    named = {}
    for group, part in draws.items():
        is_exact = group == "prior" or record.posterior.chains is not None
        named[group] = _of_every_part(fitted, part, is_exact, seed)
    if densities := _log_priors(record, design, _flat(values)):
        by_name = {name.replace("/", "."): x.reshape(shape) for name, x in densities.items()}
        named["log_prior"] = Variables(by_name, {}, {})
    return to_datatree(named, stats, by_row, row_tasks, attrs)


def _log_priors(record: Record, design: Design | None, draws: Draws) -> Draws:
    """Return none where the model cannot be run: a user's own needs its code and its rows."""
    model = runnable_model(record)
    if model is None or (design is None and not is_built_in(model)):
        return {}
    return log_prior_densities(model, draws, record.without_rows() if design is None else design)
