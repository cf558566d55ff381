"""The density that MCMC samples: the model's own, in the sampler's coordinates."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import log_density

from taskgrove._core import Array, InputError, listing
from taskgrove.inference._mcmc.geometry import (
    Surrogates,
    Values,
    first_surrogates,
    gaussian_sites,
    level_offsets,
    noise_scales_sites,
)
from taskgrove.inference._mcmc.moves import Position
from taskgrove.models._priors import drawn
from taskgrove.models._trees import Coalescent
from taskgrove.models._zoo import (
    MODELS,
    AnyModel,
    Hyperparameters,
    block_priors,
    draw_tree_share,
    hyperparameters_of,
    is_built_in,
    model_with_assignments,
    traits_of,
    varying_size,
)


class Evaluation(NamedTuple):
    log_density: Array  # with the Jacobians
    lp: Array  # without
    values: Values  # of the latent and the deterministic sites
    hyper: Hyperparameters | None


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


class LogDensity:
    """A model with its arguments. Without y, the target is the prior."""

    def __init__(self, model: AnyModel, arguments: dict[str, Any]) -> None:
        self.model: Any = model
        self.arguments = arguments
        self._ours = is_built_in(model)
        self._program = model
        if self._ours and traits_of(model).has_atoms:
            self._program = model_with_assignments(model)

    def _run(self, program: AnyModel | None = None) -> None:
        program = program or self._program
        if self.arguments.get("y") is not None:
            return program(**self.arguments)
        # A y that is not observed is left out of the density, so any value will do.
        with handlers.block(hide=["y"]):
            return program(**{**self.arguments, "y": jnp.zeros(len(self.arguments["X"]))})

    def _latent_sites(self, program: AnyModel, key: Array) -> Position:
        """How far from 0 each continuous site may start, and a draw of each discrete one."""
        reaches: Values = {}
        discrete: Values = {}

        def choose(site: dict[str, Any]) -> Array | None:
            if not _is_latent(site):
                return None
            name = site["name"]
            prior = site["fn"]
            if prior.support.is_discrete:
                if not self._ours and not (isinstance(prior, Coalescent) and not prior.batch_shape):
                    raise InputError(
                        f"NUTS cannot move the discrete site {listing([name])}. Sum it out, as "
                        "DirichletMixture does. Only a tree from Coalescent may be left in."
                    )
                discrete[name] = prior.sample(jax.random.fold_in(key, len(discrete) + 1))
                return discrete[name]
            transform = biject_to(prior.support)
            shape = transform.inverse_shape(prior.shape(site["kwargs"].get("sample_shape", ())))
            # A large matrix of random entries is nearly singular.
            reach = 0.5 / prior.shape()[-1] if len(prior.shape()) > len(shape) else 0.7
            reaches[name] = jnp.full(shape, reach, float)
            return transform(jnp.zeros(shape))

        with handlers.block(), handlers.substitute(substitute_fn=choose):
            self._run(program)
        return Position(reaches, discrete)

    def _can_be_reparameterised(self, sites: Position, key: Array) -> bool:
        """A subclass of a diffusion can, if it keeps all its parent's latent sites."""
        parents = [each for each in MODELS.values() if isinstance(self.model, each)]
        if self._ours or not parents or not traits_of(self.model).has_tree:
            return self._ours
        needed = self._latent_sites(partial(parents[0].__call__, self.model), key)
        return sites.discrete.keys() == needed.discrete.keys() and all(
            name in sites.free and sites.free[name].shape == reach.shape
            for name, reach in needed.free.items()
        )

    def start(self, key: Array) -> tuple[Position, Surrogates | None]:
        """A random start: the discrete sites from their priors, and the rest near 0."""
        sites = self._latent_sites(self._program, key)
        flat, unravel = ravel_pytree(sites.free)
        free = unravel(flat * jax.random.uniform(key, flat.shape, flat.dtype, -1, 1))
        reparameterised = self._can_be_reparameterised(sites, key)
        surrogates = first_surrogates(self.model, self.arguments) if reparameterised else None
        return sites._replace(free=free), surrogates

    def evaluate(self, position: Position, surrogates: Surrogates | None) -> Evaluation:
        given = dict(position.discrete)
        log_jacobians = []
        hyper = None

        def choose(site: dict[str, Any]) -> Array | None:
            if not _is_latent(site):
                return None
            name = site["name"]
            if name not in given:
                transform = biject_to(site["fn"].support)
                free = position.free[name]
                given[name] = transform(free)
                log_jacobians.append(transform.log_abs_det_jacobian(free, given[name]).sum())
            return given[name]

        if surrogates is not None:
            block = self.arguments.get("block")
            size = varying_size(self.arguments["X"], block)
            count = self.arguments["num_tasks"]
            with handlers.block(), handlers.substitute(substitute_fn=choose):
                likelihood, bars = self.arguments["likelihood"], self.arguments.get("bars")
                hyper = hyperparameters_of(self.model, size, count, likelihood, bars)
                hyper = hyper._replace(tree_share=draw_tree_share(self.model, count))
                if not noise_scales_sites(self.arguments):
                    hyper = hyper._replace(noise=jnp.ones(()))
                if block is not None:
                    sds, factors = drawn(*block_priors(self.model, block.layout).values())
                    hyper = hyper._replace(block_sds=sds, level_factors=factors)
            if surrogates.log_sds is not None:
                found = level_offsets(self.model, hyper, surrogates.log_sds, *position)
                hyper, given["level_offsets"], log_jacobian = found
                log_jacobians.append(log_jacobian)
            values, log_jacobian = gaussian_sites(self.model, hyper, surrogates, *position)
            given |= values
            log_jacobians.append(log_jacobian)
        with handlers.block():
            lp, trace = log_density(
                handlers.substitute(self._run, substitute_fn=choose), (), {}, {}
            )
        kept = {k: s for k, s in trace.items() if _is_latent(s) or s["type"] == "deterministic"}
        values = {name: jnp.asarray(site["value"]) for name, site in kept.items()}
        total = lp + sum(log_jacobians)
        return Evaluation(jnp.where(jnp.isnan(total), -jnp.inf, total), lp, values, hyper)
