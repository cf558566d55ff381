"""`kernel`: the sampler of `nuts`, for NumPyro's own `MCMC`."""

from typing import Any

import jax
import numpy as np
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from taskgrove._core import Array, InputError
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import NUTS, check_pairing
from taskgrove.inference._mcmc.density import LogDensity
from taskgrove.inference._mcmc.transition import State, Tuning, first_state, next_state
from taskgrove.inference._tree_search import tree_and_inputs
from taskgrove.models._zoo import (
    AnyModel,
    Bound,
    Model,
    as_model,
    reads_inputs,
    traits_of,
    with_fields,
)

_ARGUMENTS = ("X", "task", "y", "num_tasks", "likelihood")


class _Kernel(MCMCKernel):
    sample_field = "z"
    default_fields = ("z", "diverging")

    def __init__(self, model: AnyModel, settings: NUTS) -> None:
        self.model = model
        self._settings = settings
        self._sample_fn: Any = None  # NumPyro reads this to tell whether `init` has run

    def _density(self, args: tuple, kwargs: dict[str, Any]) -> LogDensity:
        arguments = dict(zip(("X", "task", "y"), args, strict=False)) | kwargs
        model = self.model
        if isinstance(model, Model) and traits_of(model).has_tree and reads_inputs(model):
            parts: list[Any] = [arguments.get(name) for name in _ARGUMENTS]
            design = Design(*parts)
            with jax.ensure_compile_time_eval():
                found = jax.tree.map(np.array, Bound(*tree_and_inputs(model, design)))
            model = with_fields(model, _bound=found)
        return LogDensity(model, arguments)

    def init(
        self,
        rng_key: Array,
        num_warmup: int,
        init_params: Any,
        model_args: tuple,
        model_kwargs: dict[str, Any],
    ) -> State:
        if init_params is not None:
            raise InputError("This kernel draws its own start, and takes no init_params.")
        self._tuning = Tuning(
            num_warmup, self._settings.target_accept, self._settings.max_tree_depth
        )
        self._sample_fn, density = self.sample, self._density(model_args, model_kwargs)

        def start(key: Array) -> State:
            return first_state(density, self._tuning, key)

        return jax.jit(start if is_prng_key(rng_key) else jax.vmap(start))(rng_key)

    def sample(self, state: State, model_args: tuple, model_kwargs: dict[str, Any]) -> State:
        density = self._density(model_args, model_kwargs)

        def step(now: State) -> State:
            return next_state(density, self._tuning, now)

        return (jax.vmap(step) if state.i.ndim else step)(state)


def kernel(model: str | AnyModel, *, target_accept: float = 0.9, max_tree_depth: int = 10) -> Any:
    """The kernel to hand to NumPyro's `MCMC`, for any model, with its tree fixed or sampled.

    Run it as `MCMC(kernel(model), ...).run(key, **taskgrove.prepare(data))`. It computes in the
    precision that JAX is set to. With `y=None` it samples the prior.

    Args:
        model: A name, an object from `taskgrove.models`, or a NumPyro model of your own.
        target_accept: Nearer 1, the steps are shorter, and fewer diverge.
        max_tree_depth: A trajectory stops at 2 to this power steps.

    Returns:
        A NumPyro `MCMCKernel`. It draws its own start, and so takes no `init_params`.
    """
    model = as_model(model)
    settings = NUTS(target_accept=target_accept, max_tree_depth=max_tree_depth)
    check_pairing(model, settings)
    return _Kernel(model, settings)
