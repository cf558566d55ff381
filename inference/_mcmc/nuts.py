"""`nuts`: run the chains, and make a `Posterior` of their draws."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from taskgrove._core import Float
from taskgrove.inference._base import (
    NUTS,
    Chains,
    Job,
    Posterior,
    TaskFeatures,
    bound,
    check_memory,
    flat,
    require_finite,
)
from taskgrove.inference._mcmc.chains import posterior_of, terms_of, with_tree_share
from taskgrove.inference._mcmc.density import LogDensity
from taskgrove.inference._mcmc.own_models import check_own_model, noise_draws
from taskgrove.inference._mcmc.transition import State, Tuning, first_state, next_state
from taskgrove.inference._runtime import compiled, compiled_once
from taskgrove.inference._sites import task_sites
from taskgrove.inference._tree_search import tree_and_inputs
from taskgrove.models._trees import stacked
from taskgrove.models._zoo import AUXILIARY, AnyModel, is_built_in, traits_of

_BRIEF = 100  # steps of warm-up. So short a run is not worth the compiler's best.
_NEW_TASK = "the weights of a new task"  # travels among the sites
_STEPS_A_CALL = 25  # steps between looks at the progress, and at Ctrl-C


def _density(model: AnyModel, rows: dict, shape: tuple[int, str]) -> LogDensity:
    num_tasks, likelihood = shape
    return LogDensity(model, rows | {"num_tasks": num_tasks, "likelihood": likelihood})


def _begin(model: AnyModel, rows: dict, key: Any, shape: tuple[int, str], tuning: Tuning) -> State:
    return first_state(_density(model, rows, shape), tuning, key)


def _advance(
    model: AnyModel, rows: dict, state: State, shape: tuple[int, str], tuning: Tuning
) -> tuple[State, Chains]:
    density = _density(model, rows, shape)
    dropped = AUXILIARY if is_built_in(model) else ()

    def step(before: State, _: None) -> tuple[State, Chains]:
        now = next_state(density, tuning, before)
        values: dict[str, Any] = {
            name: value for name, value in now.z.items() if name not in dropped
        }
        stats: dict[str, Any] = {
            "diverging": now.diverging,
            "n_steps": now.num_steps,
            "acceptance_rate": now.accept_prob,
            "energy": now.energy,
            "lp": -now.potential_energy,
            "step_size": before.adapt_state.step_size,
        }
        if now.new_task is not None:
            values[_NEW_TASK] = now.new_task
        return now, Chains(values, stats)

    return jax.lax.scan(step, state, length=_STEPS_A_CALL)


def _steps(model: AnyModel, tuning: Tuning, job: Job) -> list[Callable]:
    """`_begin` and `_advance`, as functions of their key or state alone."""
    rows = job.design.arguments()
    shape = rows.pop("num_tasks"), rows.pop("likelihood")
    settings: dict[str, Any] = {"shape": shape, "tuning": tuning}
    is_long = tuning.warmup > _BRIEF or job.design.X.size >= 2000
    optimised = {_begin: False, _advance: is_long}
    if is_built_in(model):
        rows = jax.device_put(rows)
        return [
            partial(compiled_once(step, *settings, optimised=wanted), model, rows, **settings)
            for step, wanted in optimised.items()
        ]
    # A user's model may read anything, so it is compiled anew, and sees the rows' real values.
    return [
        compiled(partial(step, model, rows, **settings), optimised=wanted)
        for step, wanted in optimised.items()
    ]


def _sample(model: AnyModel, method: NUTS, job: Job) -> Chains:
    tuning = Tuning(method.warmup, method.target_accept, method.max_tree_depth)
    begin, advance = _steps(model, tuning, job)
    seeds = np.random.SeedSequence(job.seed).generate_state(2 * method.chains)
    states = tuple(begin(key) for key in seeds.reshape(-1, 2))
    kept = sum(value.size for value in states[0].z.values()) * method.chains * method.draws
    check_memory(24.0 * kept, "Use fewer draws, tasks or features, or the method 'em'.")

    total = method.warmup + method.draws
    parts = []
    for done in range(0, total, _STEPS_A_CALL):
        job.progress("Warming up" if done < method.warmup else "Sampling", done, total)
        # One chain at a time: in two threads, chains with large batches of matrices can hang.
        states, draws = zip(*(jax.block_until_ready(advance(s)) for s in states), strict=True)
        wanted = slice(max(method.warmup - done, 0), total - done)
        parts.append(jax.tree.map(lambda *each, w=wanted: np.stack(each)[:, w].copy(), *draws))
    return jax.tree.map(lambda *each: np.concatenate(each, 1), *parts)


def _zoo_noise(chains: Chains, job: Job) -> Float[np.ndarray, "S K+1"]:
    values = jax.tree.map(flat, chains.values)
    count = job.design.num_tasks
    shared = values.get("noise", np.zeros(len(values["weights"])))
    if "task_noise" not in values:
        return np.tile(shared[:, None], count + 1)
    offsets = np.random.default_rng([job.seed, 5]).standard_normal(len(shared))
    new = shared * np.exp(values["noise_spread"] * offsets)
    return np.column_stack([values["task_noise"], new])


def run_nuts(model: AnyModel, method: NUTS, job: Job) -> Posterior:
    known = None
    ours = is_built_in(model)
    if is_built_in(model):
        known, inputs = tree_and_inputs(model, job.every_row)
        model = jax.device_put(bound(model, job.size, job.design.num_tasks, known, inputs))
    else:
        check_own_model(model, job)
    chains = _sample(model, method, job)
    require_finite(chains.stats["lp"], chains.values["weights"])

    weights = chains.values["weights"]
    new_task = chains.values.pop(_NEW_TASK, None)
    if new_task is None or not ours:
        # Nothing says how a user's model would make a new task, so it is like one of the others.
        others = np.random.default_rng(job.seed).integers(weights.shape[2], size=weights.shape[:2])
        new_task = np.take_along_axis(weights, others[..., None, None], 2)
    noise = _zoo_noise(chains, job) if ours else noise_draws(model, chains, job)
    result = posterior_of(chains, new_task.reshape(-1, 1, job.design.size), noise)
    if job.design.layout.has_terms:
        result = result._replace(terms=terms_of(chains, job.design.layout))
    if result.learned and job.design.layout.shared:
        moments = task_sites(job.design, job.design.multiplicity, job.design.y).precision
        result = result._replace(task_features=TaskFeatures.of(moments, job.design.layout))
    result = result._replace(trees=stacked([known])) if known else result
    return with_tree_share(result, chains) if traits_of(model).has_tree else result
