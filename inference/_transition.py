"""One step of the chain: NUTS on the continuous sites, and Metropolis moves on the discrete."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array
from numpyro.infer import hmc_util

from taskgrove.inference._geometry import Guides, Values, better_guides, new_task
from taskgrove.inference._moves import reassign, regraft, stretch
from taskgrove.inference._target import Evaluation, Position, Target

_TREE_MOVES = 4  # for each task, between two steps of NUTS
_MOST_MOVES = 400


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
    guides: Guides | None
    adapt_state: hmc_util.HMCAdaptState
    rng_key: Array


def first_state(target: Target, tuning: Tuning, key: Array) -> State:
    keys = jax.random.split(key, 3)
    position, guides = target.start(keys[0])
    flat, _ = ravel_pytree(position.free)
    adapt = tuning.adapter()[0]((flat,), keys[1], step_size=jnp.asarray(0.1, flat.dtype))
    # Only the shapes of z are needed before the first step.
    shapes = jax.eval_shape(target.evaluate, position, guides).values
    z = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
    new = None if guides is None else jnp.zeros_like(z["weights"][0])
    zero, count = jnp.zeros((), flat.dtype), jnp.zeros((), int)
    state = State(
        count, z, count > 0, count, zero, zero, zero, new, position, guides, adapt, keys[2]
    )
    return _firmly_typed(state)


def _firmly_typed(state: State) -> State:
    """A weak type that turned firm after one step would compile the step twice."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.asarray(leaf).dtype), state)


def _nuts(target: Target, tuning: Tuning, state: State, key: Array) -> State:
    flat, unravel = ravel_pytree(state.position.free)

    def potential(x: Array) -> Array:
        return -target.evaluate(state.position._replace(free=unravel(x)), state.guides).log_density

    keys, adapt, kinetic = (
        jax.random.split(key),
        state.adapt_state,
        hmc_util.euclidean_kinetic_energy,
    )
    begin, leapfrog = hmc_util.velocity_verlet(potential, kinetic)
    momentum = adapt.mass_matrix_sqrt * jax.random.normal(keys[0], flat.shape, flat.dtype)
    path = hmc_util.build_tree(
        leapfrog,
        kinetic,
        begin(flat, momentum),
        adapt.inverse_mass_matrix,
        adapt.step_size,
        keys[1],
        max_tree_depth=tuning.max_tree_depth,
    )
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


def _propose(position: Position, name: str, key: Array, guided: bool) -> tuple[Position, Array]:
    free, value = dict(position.free), position.discrete[name]
    if jnp.issubdtype(value.dtype, jnp.integer):
        moved = reassign(key, value, len(free["steps"]))
        return Position(free, {**position.discrete, name: moved}), jnp.zeros(())

    keys = jax.random.split(key)
    grafted, order, graft_factor = regraft(keys[0], value)
    stretched, log_ratio, stretch_factor = stretch(keys[0], value)
    stretches = jax.random.uniform(keys[1]) < 0.15
    if guided:
        # Each node keeps its noise. The rows fix scale² × height, so a stretch moves both.
        noise = jnp.vstack([free["steps"], free["root"]])
        noise = jnp.where(stretches, noise, noise[order])
        free |= {"steps": noise[:-1], "root": noise[-1]}
        if "scale" in free:
            free["scale"] -= stretches * log_ratio / 2
    discrete = {**position.discrete, name: jnp.where(stretches, stretched, grafted)}
    return Position(free, discrete), jnp.where(stretches, stretch_factor, graft_factor)


def _move_count(position: Position, value: Array) -> int:
    if jnp.issubdtype(value.dtype, jnp.integer):
        return min(value.size * len(position.free["steps"]), _MOST_MOVES)
    return min(_TREE_MOVES * (len(value) + 1), _MOST_MOVES)


def _metropolis(target: Target, state: State, key: Array) -> tuple[Position, Evaluation]:
    """Move the discrete sites, and evaluate the model where they end."""
    position, guides = state.position, state.guides
    if not position.discrete:
        return position, target.evaluate(position, guides)
    shapes = jax.eval_shape(target.evaluate, position, guides)
    found = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)

    def choose(taken: Array, new: Any, old: Any) -> Any:
        return jax.tree.map(lambda a, b: jnp.where(taken, a, b), new, old)

    for number, (name, value) in enumerate(position.discrete.items()):

        def move(i: Array, now: Any, name: str = name, number: int = number) -> Any:
            keys = jax.random.split(jax.random.fold_in(jax.random.fold_in(key, number), i))
            proposal, log_factor = _propose(now[0], name, keys[0], guides is not None)
            # The first turn only evaluates, which saves compiling the model once more.
            proposal = choose(i == 0, now[0], proposal)
            there = target.evaluate(proposal, guides)
            gain = there.log_density - now[1].log_density + log_factor
            return choose(
                (i == 0) | (-jax.random.exponential(keys[1]) < gain), (proposal, there), now
            )

        turns = _move_count(position, value) + 1
        position, found = jax.lax.fori_loop(0, turns, move, (position, found))
    return position, found


def next_state(target: Target, tuning: Tuning, state: State) -> State:
    keys = jax.random.split(state.rng_key, 4)
    if sum(value.size for value in state.position.free.values()):
        state = _nuts(target, tuning, state, keys[0])
    position, found = _metropolis(target, state, keys[1])
    guides, new = state.guides, None
    if guides is not None and found.hyper is not None:
        new = new_task(target.model, found.hyper, found.values, keys[2])
        # They stop changing halfway through the warm-up, so that the step size can settle.
        rate = jnp.maximum(2 / (state.i + 4), 0.02).astype(new.dtype)
        guides = jax.lax.cond(
            state.i < tuning.warmup // 2,
            lambda: better_guides(state.guides, found.hyper, found.values, target.arguments, rate),
            lambda: state.guides,
        )
    state = state._replace(i=state.i + 1, z=found.values, potential_energy=-found.lp, new_task=new)
    return _firmly_typed(state._replace(position=position, guides=guides, rng_key=keys[3]))
