"""One step of the chain: NUTS on the continuous sites, and Metropolis moves on the discrete."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from numpyro.infer import hmc_util

from taskgrove._core import Array
from taskgrove.inference._mcmc.density import Evaluation, LogDensity
from taskgrove.inference._mcmc.geometry import Surrogates, Values, new_task, updated_surrogates
from taskgrove.inference._mcmc.moves import UNIFORMS, Position, move_count, propose
from taskgrove.models._zoo import all_weights


class Tuning(NamedTuple):
    warmup: int
    target_accept: float
    max_tree_depth: int

    def adapter(self) -> tuple[Any, Any]:
        return hmc_util.warmup_adapter(self.warmup, target_accept_prob=self.target_accept)


class State(NamedTuple):
    """The fields that `MCMC.run(extra_fields=...)` can collect have the names of NumPyro's NUTS."""

    i: Array
    z: Values  # every latent and deterministic site
    diverging: Array
    num_steps: Array
    accept_prob: Array
    energy: Array
    potential_energy: Array  # minus the model's log density at z
    new_task: Array | None
    position: Position
    surrogates: Surrogates | None
    adapt_state: hmc_util.HMCAdaptState
    rng_key: Array


def _zeros(shapes: Any) -> Any:
    return jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)


def first_state(density: LogDensity, tuning: Tuning, key: Array) -> State:
    keys = jax.random.split(key, 3)
    position, surrogates = density.start(keys[0])
    flat, _ = ravel_pytree(position.free)
    # The rows pin the noise far more tightly than anything else, which at equal masses would
    # shorten every step until the first adaptation.
    rows = len(density.arguments["X"]) * (density.arguments.get("y") is not None)
    variances, _ = ravel_pytree(
        {
            k: jnp.full_like(v, 1 / (1 + rows / 20 * (k == "noise")))
            for k, v in position.free.items()
        }
    )
    adapt = tuning.adapter()[0]((flat,), keys[1], jnp.asarray(0.1, flat.dtype), variances)
    # Only the shapes of z are needed before the first step.
    z = _zeros(jax.eval_shape(density.evaluate, position, surrogates).values)
    new = None if surrogates is None else jnp.zeros_like(z["weights"][0])
    zero = jnp.zeros((), flat.dtype)
    count = jnp.zeros((), int)
    state = State(
        count, z, count > 0, count, zero, zero, zero, new, position, surrogates, adapt, keys[2]
    )
    return _firmly_typed(state)


def _firmly_typed(state: State) -> State:
    """A weak type that turned firm after one step would compile the step twice."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.asarray(leaf).dtype), state)


def _trajectory(
    potential: Callable[[Array], Array], x: Array, adapt: Any, depth: int, key: Array
) -> hmc_util.TreeInfo:
    keys = jax.random.split(key)
    kinetic = hmc_util.euclidean_kinetic_energy
    _, leapfrog = hmc_util.velocity_verlet(potential, kinetic)
    momentum = adapt.mass_matrix_sqrt * jax.random.normal(keys[0], x.shape, x.dtype)

    # The moves have changed the potential and its gradient at x. A first trajectory, of one step
    # of length 0 from an energy too high to stay at, finds them without compiling the gradient of
    # the model a second time.
    def build(turn: Array, energy: Array, slope: Array) -> hmc_util.TreeInfo:
        start = hmc_util.IntegratorState(x, momentum, energy, slope)
        masses = adapt.inverse_mass_matrix
        length = turn * adapt.step_size
        depths = jnp.where(turn, depth, 1), depth
        return hmc_util.build_tree(
            leapfrog, kinetic, start, masses, length, keys[1], 1000.0, depths
        )

    def again(turn: Array, last: hmc_util.TreeInfo) -> hmc_util.TreeInfo:
        return build(turn, last.z_proposal_pe, last.z_proposal_grad)

    high = jnp.asarray(1e30, x.dtype)
    first = _zeros(jax.eval_shape(build, jnp.asarray(0), high, x))._replace(z_proposal_pe=high)
    return jax.lax.fori_loop(0, 2, again, first)


def _nuts(density: LogDensity, tuning: Tuning, state: State, key: Array) -> State:
    flat, unravel = ravel_pytree(state.position.free)
    adapt = state.adapt_state

    @jax.jit
    def potential(x: Array) -> Array:
        return -density.evaluate(
            state.position._replace(free=unravel(x)), state.surrogates
        ).log_density

    path = _trajectory(potential, flat, adapt, tuning.max_tree_depth, key)
    accept = path.sum_accept_probs / path.num_proposals
    adapt = jax.lax.cond(
        state.i < tuning.warmup,
        lambda: tuning.adapter()[1](state.i, accept, (path.z_proposal,), adapt),
        lambda: adapt,
    )
    return state._replace(
        position=state.position._replace(free=unravel(path.z_proposal)),
        adapt_state=adapt,
        diverging=path.diverging,
        num_steps=path.num_proposals,
        accept_prob=accept,
        energy=path.z_proposal_energy,
    )


def _choose(taken: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(taken, a, b), new, old)


def _metropolis(density: LogDensity, state: State, key: Array) -> tuple[Position, Evaluation]:
    """Move the discrete sites, and evaluate the model where they end."""
    position = state.position
    surrogates = state.surrogates
    evaluate = jax.jit(density.evaluate)
    if not position.discrete:
        return position, evaluate(position, surrogates)

    def move(name: str, now: Any, row: tuple[Array, Array]) -> tuple[Any, None]:
        turn, uniforms = row
        proposal, log_factor = propose(now[0], name, uniforms, surrogates is not None)
        # The first turn only evaluates, which saves compiling the model once more.
        proposal = _choose(turn == 0, now[0], proposal)
        there = evaluate(proposal, surrogates)
        gain = there.log_density - now[1].log_density + log_factor
        return _choose((turn == 0) | (jnp.log(uniforms[-1]) < gain), (proposal, there), now), None

    now = position, _zeros(jax.eval_shape(evaluate, position, surrogates))
    for number, name in enumerate(position.discrete):
        turns = jnp.arange(move_count(position, name) + 1)
        uniforms = jax.random.uniform(jax.random.fold_in(key, number), (len(turns), UNIFORMS))
        now, _ = jax.lax.scan(partial(move, name), now, (turns, uniforms))
    return now


def next_state(density: LogDensity, tuning: Tuning, state: State) -> State:
    keys = jax.random.split(state.rng_key, 4)
    if sum(value.size for value in state.position.free.values()):
        state = _nuts(density, tuning, state, keys[0])
    position, found = _metropolis(density, state, keys[1])
    surrogates = state.surrogates
    new = None
    if surrogates is not None and found.hyper is not None:
        new = new_task(density.model, found.hyper, found.values, keys[2])
        if surrogates.block is not None:
            shared = density.arguments["block"].layout.shared_places()
            new = all_weights(new, found.values["weights"][0, shared], shared)
        # They stop changing halfway through the warm-up, so that the step size can settle.
        rate = jnp.maximum(2 / (state.i + 4), 0.02).astype(new.dtype)
        improved = partial(
            updated_surrogates, surrogates, found.hyper, found.values, density.arguments, rate
        )
        surrogates = jax.lax.cond(state.i < tuning.warmup // 2, improved, lambda: state.surrogates)
    state = state._replace(i=state.i + 1, z=found.values, potential_energy=-found.lp, new_task=new)
    return _firmly_typed(state._replace(position=position, surrogates=surrogates, rng_key=keys[3]))
