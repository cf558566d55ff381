"""Coordinates in which a model is easy to sample.

A model draws standard normal `root`, `steps` and `innovations`. Given the rest, and Gaussian sites
in place of the rows, these have a Gaussian posterior. The sampler moves the standard normal noise
that a draw from that posterior is made of. For Gaussian rows the noise is then independent of
everything else, as if the weights were integrated out; for other rows it nearly is.

This is only a change of variables. The density stays the model's own, times the Jacobian, so a
poor site slows the chain and cannot bias it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro import handlers

from taskgrove._core import Array
from taskgrove.datasets._families import Family, family_named
from taskgrove.datasets._joint import with_parts
from taskgrove.inference._base import over_noise
from taskgrove.inference._gaussian import (
    Diffusion,
    Site,
    about,
    condition,
    draw_nodes,
    draw_unknowns,
    expansion,
    given_scale,
)
from taskgrove.inference._mcmc.block_geometry import (
    BlockSurrogate,
    block_surrogate,
    draw_block,
)
from taskgrove.inference._mcmc.stack_geometry import as_single_rows
from taskgrove.models._likelihoods import row_noise
from taskgrove.models._priors import field_of, is_zero, straying_sds
from taskgrove.models._trees import Edges, descend, from_merges, step_sds
from taskgrove.models._zoo import (
    Hyperparameters,
    Model,
    known_edges,
    one_tasks_weights,
    shared_edges,
    traits_of,
)

Values = dict[str, Array]


class Surrogates(NamedTuple):
    """The sites that stand in for the rows."""

    weights: Site  # at a noise of 1
    log_sds: Site | None
    block: BlockSurrogate | None = None


def noise_scales_sites(arguments: dict[str, Any]) -> bool:
    """Then they are exact, and kept at a noise of 1. Other sites hold any noise already."""
    is_plain = all(arguments.get(name) is None for name in ("se", "links", "stack"))
    return family_named(arguments["likelihood"]).is_conjugate and is_plain


def _whitening(arguments: dict[str, Any], values: Values) -> Callable[[Array], Array]:
    """Return what makes columns' rows independent, and of unit noise, under any ar()."""
    links = arguments.get("links")
    if links is None:
        return lambda columns: columns
    noise = values.get("task_noise", values.get("noise", jnp.ones(())))
    noise = row_noise(noise, arguments["task"])
    rho = values.get("autocorrelation", jnp.zeros(()))
    return lambda columns: (links.whitened(columns, rho).T / noise).T


def _likelihood_at(arguments: dict[str, Any], values: Values) -> Family:
    """Before there are any draws, its parameter is a first guess."""
    stack = arguments.get("stack")
    family = with_parts(family_named(arguments["likelihood"]), () if stack is None else stack.parts)
    if family.site is not None and family.site not in values:
        shares = arguments.get("rating_shares")
        values = {family.site: jnp.asarray(family.parameter_from(family.start(shares), shares))}
    family = family.at(values, with_noise=not noise_scales_sites(arguments))
    family = family.of_task(arguments["task"])
    return family.given(**{name: arguments.get(name) for name in ("trials", "se", "censored")})


def row_sites(
    arguments: dict[str, Any], values: Values, own_noises: bool
) -> tuple[Site, BlockSurrogate | None]:
    """The rows' log likelihood, expanded at any weights and terms. Without y, it is flat."""
    if arguments.get("stack") is not None:
        rows, shift = as_single_rows(arguments, values, _likelihood_at(arguments, values))
        return _summed(rows, lambda columns: columns, jnp.ones(len(shift)), shift, own_noises)
    X = jnp.asarray(arguments["X"])
    task = jnp.asarray(arguments["task"])
    block = arguments.get("block")
    shift = curvature = jnp.zeros(len(X))
    whitened = _whitening(arguments, values)
    if arguments.get("y") is not None and arguments.get("links") is not None:
        shift = whitened(jnp.asarray(arguments["y"], float) - arguments.get("offset", 0.0))
        curvature = jnp.ones(len(X))
    elif arguments.get("y") is not None:
        y = jnp.asarray(arguments["y"], float)
        offset = arguments.get("offset", 0.0)
        likelihood = _likelihood_at(arguments, values)
        f = likelihood.first_guess(y)
        if "weights" in values:
            f = (X * values["weights"][task]).sum(1) + offset
        if "terms" in values and block is not None:
            f += block.times(values["terms"])
        weights = arguments.get("sample_weight", 1.0)
        _, slope, curvature = (weights * part for part in likelihood.working(y, f))
        shift = slope + curvature * (f - offset)
    return _summed(arguments, whitened, curvature, shift, own_noises)


def _summed(
    arguments: dict[str, Any],
    whitened: Callable[[Array], Array],
    curvature: Array,
    shift: Array,
    own_noises: bool,
) -> tuple[Site, BlockSurrogate | None]:
    """Sum the rows' sites on f into the tasks', and any block's."""
    X = jnp.asarray(arguments["X"])
    task = jnp.asarray(arguments["task"])
    block = arguments.get("block")
    own = whitened(X if block is None else X[:, block.layout.varying_places(X.shape[1])])

    def by_task(multiples: Array) -> Array:
        return jax.ops.segment_sum(own * multiples[:, None], task, arguments["num_tasks"])

    # A column at a time, since an outer product for every row may not fit in memory.
    sites = Site(jax.lax.map(by_task, own.T * curvature).swapaxes(0, 1), by_task(shift))
    if block is None:
        return sites, None
    precision = curvature * jnp.ones(len(X))
    return sites, block_surrogate(arguments, own, whitened, precision, shift, own_noises)


def first_surrogates(model: Model, arguments: dict[str, Any]) -> Surrogates:
    own_noises = noise_scales_sites(arguments) and not is_zero(model.noise_spread)
    sites, block = row_sites(arguments, {}, own_noises)
    flat = jax.tree.map(jnp.zeros_like, sites)
    return Surrogates(sites, flat if traits_of(model).diffuses_scales else None, block)


def updated_surrogates(
    surrogates: Surrogates,
    hyper: Hyperparameters,
    values: Values,
    arguments: dict[str, Any],
    rate: Array,
) -> Surrogates:
    """A running average of the expansions at the chain's draws."""
    weights, log_sds, block = surrogates
    if not noise_scales_sites(arguments):
        weights, block = row_sites(arguments, values, bool(hyper.noise.ndim))
    if log_sds is not None and "log_sds" in values:
        sites = over_noise(surrogates.weights, hyper.noise)
        at = values["log_sds"]
        given = jax.vmap(given_scale, (0, 0, None))(sites, at, hyper.weight_factor)
        # Far below the top, the slope and curvature are so large that no average would forget them.
        fisher = jnp.diagonal(given.fisher, axis1=1, axis2=2)
        tamed = given._replace(slope=jnp.clip(given.slope, -5, 5), curvature=fisher)
        log_sds = jax.vmap(expansion)(tamed, at)
    return jax.tree.map(
        lambda old, new: jnp.where(jnp.isfinite(new).all(), old + rate * (new - old), old).astype(
            old.dtype
        ),
        surrogates,
        Surrogates(weights, log_sds, block),
    )


def _log_diagonal(factors: Array) -> Array:
    return jnp.log(jnp.diagonal(factors, axis1=-2, axis2=-1)).sum()


def edges_of(model: Model, hyper: Hyperparameters, values: Values, num_tasks: int) -> Edges:
    edges = known_edges(model, num_tasks) or from_merges(values["tree"])
    return shared_edges(model, edges, hyper.tree_share, num_tasks)


def _mean_depth(edges: Edges, num_tasks: int) -> Array:
    return descend(edges, jnp.zeros(1), jnp.asarray(edges.lengths)[:, None])[:num_tasks].mean()


def _on_tree(diffusion: Diffusion, edges: Edges, free: Values) -> tuple[Values, Array, Array]:
    """The root and the steps, the log Jacobian, and the leaves. A model may lack either site."""
    size = len(diffusion.step_factor)
    lengths = jnp.asarray(edges.lengths)[:, None]
    root_noise = free.get("root", jnp.zeros(size))
    step_noise = free.get("steps", jnp.zeros((len(lengths), size)))
    messages = diffusion.upward(edges)
    nodes = draw_nodes(messages, jnp.vstack([step_noise, root_noise]))
    # (node - parent) / √t, in a form that loses no digits on a short edge far from zero.
    precision, shift = messages.lifted
    above = nodes[jnp.asarray(edges.parents)]
    factors = jnp.concatenate([messages.leaves.factor, messages.inner.factor])
    mean_steps = step_sds(lengths) * (shift - (precision * above[:, None]).sum(2))
    steps = mean_steps + (step_noise[:, :, None] * factors).sum(1)
    standard = messages.standard_root
    values = {"root": (standard.offset + root_noise) @ standard.factor, "steps": steps}
    leaves = nodes[: len(messages.leaf_parents)] @ diffusion.step_factor.T
    return values, _log_diagonal(factors) + _log_diagonal(standard.factor), leaves


def _lifted(site: Site, covariance: Array) -> Site:
    """Send a site up a Gaussian step: (J, h) becomes (I + J Σ)⁻¹ (J, h)."""
    gain = jnp.linalg.inv(jnp.eye(len(covariance)) + site.precision @ covariance)
    return Site(gain @ site.precision, (gain @ site.shift[..., None])[..., 0])


def level_offsets(
    model: Model, hyper: Hyperparameters, on_log_sds: Site, free: Values, discrete: Values
) -> tuple[Hyperparameters, Array, Array]:
    """Turn the sampler's noise into the offsets z of the log levels, a = log level + S z.

    The rows pin each a, and so hold z to a narrow ridge, whose width varies with the scales. So z
    is drawn from its posterior under a N(0, I) prior, with the log sds integrated out. For that,
    a star stands in for the tree, on a stem that gives the leaves' mean the same variance.

    Returns the hyperparameters with those levels, z, and the log Jacobian.
    """
    count, size = on_log_sds.shift.shape
    edges = edges_of(model, hyper, discrete, count)
    lengths = jnp.asarray(edges.lengths)
    # The slope in an edge's length is the share of the leaves that are below it.
    depth, below = jax.value_and_grad(lambda x: _mean_depth(Edges(edges.parents, x), count))(
        lengths
    )
    stem = jnp.maximum(lengths @ below**2 - depth / count, 0)
    step, root = (factor @ factor.T for factor in (hyper.step_factor, hyper.root_factor))
    at_the_stem = Site(*(part.sum(0) for part in _lifted(on_log_sds, depth * step)))
    precision, shift = _lifted(at_the_stem, stem * step + root)

    noise = free["level_offsets"]
    sds = straying_sds(field_of(model, "level_spread"), size)
    shared = jnp.log(hyper.levels) - sds * noise
    standard, _ = condition(Site(precision, shift - precision @ shared), jnp.diag(sds))
    offsets = (standard.offset + noise) @ standard.factor
    hyper = hyper._replace(levels=jnp.exp(shared + sds * offsets))
    return hyper, offsets, _log_diagonal(standard.factor)


def gaussian_sites(
    model: Model, hyper: Hyperparameters, surrogates: Surrogates, free: Values, discrete: Values
) -> tuple[Values, Array]:
    """The model's standard normal sites, from the sampler's noise, and the log Jacobian."""
    sites = over_noise(surrogates.weights, hyper.noise)
    diffusion = Diffusion(sites, hyper.step_factor, hyper.root_factor)
    if traits_of(model).has_atoms:
        noise = jnp.vstack([free["root"], free["steps"]])
        unknowns, log_jacobian = draw_unknowns(diffusion, discrete["assignments"], noise)
        return {"root": unknowns[0], "steps": unknowns[1:]}, log_jacobian

    edges = edges_of(model, hyper, discrete, len(sites.shift))
    if surrogates.block is not None:
        depth = _mean_depth(edges, len(sites.shift))
        block, log_jacobian, given = draw_block(
            diffusion, surrogates.block, hyper, depth, free["block"]
        )
        values, on_tree, leaves = _on_tree(given, edges, free)
        return values | {"block": block(leaves)}, log_jacobian + on_tree
    if surrogates.log_sds is None:
        return _on_tree(diffusion, edges, free)[:2]
    diffusion = diffusion._replace(sites=about(surrogates.log_sds, hyper.levels))
    values, log_jacobian, leaves = _on_tree(diffusion, edges, free)
    factors = (hyper.levels * jnp.exp(leaves))[:, :, None] * hyper.weight_factor
    own, _ = jax.vmap(condition)(sites, factors)
    innovations = jnp.einsum("ki,kij->kj", own.offset + free["innovations"], own.factor)
    return values | {"innovations": innovations}, log_jacobian + _log_diagonal(own.factor)


def new_task(model: Model, hyper: Hyperparameters, values: Values, key: Array) -> Array:
    """A draw of the weights of one more task. In a tree it hangs from the root, as far as the
    others do."""
    count = len(values["weights"])
    size = len(hyper.step_factor)
    if traits_of(model).has_atoms:
        shared = {name: values[name] for name in ("root", "steps", "sticks")}
        with handlers.block(), handlers.seed(rng_seed=key), handlers.substitute(data=shared):
            return one_tasks_weights(model, hyper, len(values["steps"]))
    edges = edges_of(model, hyper, values, count)
    noise = jax.random.normal(key, (2, size))
    depth = _mean_depth(edges, count)
    root = hyper.root_factor @ values.get("root", jnp.zeros(size))
    leaf = root + jnp.sqrt(depth) * hyper.step_factor @ noise[0]
    if hyper.levels is None:
        return leaf
    return hyper.levels * jnp.exp(leaf) * (hyper.weight_factor @ noise[1])
