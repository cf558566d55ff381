"""How a row's target comes from its task's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from jaxtyping import Float

from taskgrove._core import (
    Array,
    Distribution,
    InputError,
    jax,
    jnp,
    numpyro,
)
from taskgrove.models._likelihoods.base import Likelihood
from taskgrove.models._likelihoods.names import likelihood_named
from taskgrove.models._priors import (
    PositivePrior,
    Quantity,
    Variable,
    closed_form,
    constant,
    drawn,
    exp,
    floored,
    is_zero,
    positive,
    prior_of,
    specs_of,
)

LEAST_NOISE = 1e-6  # below which the sums of squares have too few digits


def noise_level(
    prior: PositivePrior, spread: PositivePrior | None, num_tasks: int, likelihood: str
) -> Quantity:
    """Declare the residual sd ρ, or ρ exp(spread · z_k) for each task. Without a noise it is 1."""
    if not likelihood_named(likelihood).has_noise:
        return constant(np.ones(()))
    shared = positive("noise", prior)
    if is_zero(spread):
        return shared
    offsets = Variable(name="noise_offsets", prior=closed_form("Normal", 0, 1), shape=(num_tasks,))
    logs = positive("noise_spread", spread) * offsets
    # Without the floor, a task that is fitted exactly would have a density without a top.
    return floored(shared * exp(logs), LEAST_NOISE).named("task_noise")


def row_noise(noise: Array, task: Any) -> Array:
    return noise[jnp.asarray(task)] if jnp.ndim(noise) else noise


def target_distribution(f: Array, noise: Array, task: Any, likelihood: str) -> Distribution:
    return likelihood_named(likelihood).distribution(f, row_noise(noise, task))


def check_rows(X: Any, task: Any, y: Any, num_tasks: int) -> None:
    for name, values in (("task", task), ("y", y)):
        # A column would broadcast against the rows, into a square of them.
        if values is not None and np.ndim(values) and np.shape(values)[-1] != len(X):
            raise InputError(f"{name} must have shape ({len(X)},), not {np.shape(values)}.")
    if not isinstance(task, jax.core.Tracer):
        codes = np.asarray(task)
        if codes.dtype.kind not in "iu" or ((codes < 0) | (codes >= num_tasks)).any():
            raise InputError(f"task must hold whole numbers from 0 to {num_tasks - 1}.")


def _with_parameter(
    likelihood: Likelihood, model: Any, rating_shares: Any, targets: int
) -> Likelihood:
    """Draw what it has of its own, such as a dispersion, for each of any several `targets`."""
    field = likelihood.field
    if field is None:
        return likelihood
    if field not in specs_of(model):
        raise InputError(
            f"The likelihood {likelihood.name!r} needs a model with the field {field}."
        )
    prior = prior_of(model, field)
    shape = likelihood.start(rating_shares).shape
    if targets and likelihood.differs_by_target:
        shape = (targets,)
    (value,) = drawn(positive(field, prior if all(shape) else 0.0, *shape))
    value = likelihood.parameter_from(value, rating_shares)
    if likelihood.site != field:
        numpyro.deterministic(likelihood.site, value)
    return likelihood.given(parameter=value)


def observe(
    model: Any,
    weights: Float[Array, "K D"],
    noise: Array,
    X: Any,
    task: Any,
    y: Any,
    likelihood: str,
    terms: Any = 0.0,
    *,
    offset: Any = 0.0,
    trials: Any = None,
    sample_weight: Any = None,
    se: Any = None,
    rating_shares: Any = None,
    target: Any = None,
) -> None:
    """`terms` are what curves and groupings add to each row. The keywords are the `extras`."""
    check_rows(X, task, y, len(weights))
    targets = 0 if target is None else len(weights)
    family = _with_parameter(likelihood_named(likelihood), model, rating_shares, targets)
    family = family.of_task(target).given(trials=trials)
    if y is not None and rating_shares is not None:
        y = jnp.asarray(y).astype(int)
    # A traced code cannot be checked. Out of range, JAX would give it another task's weights.
    own = jnp.asarray(weights).at[jnp.asarray(task)].get(mode="fill", wrap_negative_indices=False)
    by_row = row_noise(noise, task)
    with numpyro.plate("row", len(X)), _weighted(sample_weight):
        f = (jnp.asarray(X) * own).sum(-1) + terms + offset
        sds = by_row if se is None else jnp.sqrt(by_row**2 + se**2)
        numpyro.sample("y", family.distribution(f, sds), obs=y)


@contextmanager
def _weighted(weights: Any) -> Iterator[None]:
    if weights is None:
        yield
        return
    counts = weights > 0  # NumPyro refuses a scale of zero
    with (
        numpyro.handlers.mask(mask=counts),
        numpyro.handlers.scale(scale=jnp.where(counts, weights, 1)),
    ):
        yield
