"""How a row's target comes from its task's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from taskgrove._core import (
    Array,
    Distribution,
    Float,
    InputError,
    jax,
    jnp,
    numpyro,
)
from taskgrove.datasets._families import Family, family_named
from taskgrove.datasets._joint import with_parts
from taskgrove.datasets._series import Links
from taskgrove.datasets._terms import Stack
from taskgrove.models._priors import (
    PositivePrior,
    Quantity,
    Variable,
    closed_form,
    constant,
    drawn,
    exp,
    field_of,
    floored,
    is_zero,
    positive,
    prior_of,
)

LEAST_NOISE = 1e-6  # below which the sums of squares have too few digits


def noise_level(
    prior: PositivePrior, spread: PositivePrior | None, num_tasks: int, likelihood: str
) -> Quantity:
    """Declare the residual sd ρ, or ρ exp(spread · z_k) for each task. Without a noise it is 1."""
    if not family_named(likelihood).has_noise:
        return constant(np.ones(()))
    shared = positive("noise", prior)
    if is_zero(spread):
        return shared
    offsets = Variable(name="noise_offsets", prior=closed_form("Normal", 0, 1), shape=(num_tasks,))
    logs = positive("noise_spread", spread) * offsets
    # Without the floor, a task that is fitted exactly would have a density without a top.
    return floored(shared * exp(logs), LEAST_NOISE).named("task_noise")


def autocorrelation_of(model: Any) -> Quantity:
    """Declare ρ, the correlation of two residuals that are one step apart."""
    return Variable(name="autocorrelation", prior=prior_of(model, "autocorrelation"))


def row_noise(noise: Array, task: Any) -> Array:
    return noise[jnp.asarray(task)] if jnp.ndim(noise) else noise


def check_rows(X: Any, task: Any, y: Any, num_tasks: int) -> None:
    for name, values in (("task", task), ("y", y)):
        # A column would broadcast against the rows, into a square of them.
        if values is not None and np.ndim(values) and np.shape(values)[-1] != len(X):
            raise InputError(f"{name} must have shape ({len(X)},), not {np.shape(values)}.")
    if not isinstance(task, jax.core.Tracer):
        codes = np.asarray(task)
        if codes.dtype.kind not in "iu" or ((codes < 0) | (codes >= num_tasks)).any():
            raise InputError(f"task must hold whole numbers from 0 to {num_tasks - 1}.")


def parameter_prior(model: Any, family: Family) -> PositivePrior:
    """Return the prior on a family's own parameter: the model's, or else the family's default."""
    given = field_of(model, str(family.field))
    return closed_form(*family.prior) if given is None else given


def _with_parameter(family: Family, model: Any, rating_shares: Any, targets: int) -> Family:
    """Draw what it has of its own, such as a dispersion, for each of any several `targets`."""
    if family.field is None:
        return family
    shape = family.start(rating_shares).shape
    if targets and family.differs_by_target:
        shape = (targets,)
    prior = parameter_prior(model, family) if all(shape) else 0.0
    (value,) = drawn(positive(family.field, prior, *shape))
    value = family.parameter_from(value, rating_shares)
    if family.site != family.field:
        numpyro.deterministic(family.site, value)
    further = {
        x.field: drawn(Variable(name=x.field, prior=prior_of(model, x.field)))[0]
        for x in family.further
    }
    return family.given(parameter=value, **further)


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
    censored: Any = None,
    rating_shares: Any = None,
    target: Any = None,
    links: Links | None = None,
    stack: Stack | None = None,
) -> None:
    """Observe y ~ family(f), where f = x·w + terms + offset. The keywords are the `extras`."""
    check_rows(X, task, y, len(weights))
    targets = 0 if target is None else len(weights)
    family = with_parts(family_named(likelihood), () if stack is None else stack.parts)
    family = _with_parameter(family, model, rating_shares, targets)
    family = family.of_task(target).given(noise=row_noise(noise, task))
    family = family.given(trials=trials, se=se, censored=censored)
    if y is not None and (rating_shares is not None or (stack and family.is_discrete)):
        y = jnp.asarray(y).astype(int)
    # A traced code cannot be checked. Out of range, JAX would give it another task's weights.
    own = jnp.asarray(weights).at[jnp.asarray(task)].get(mode="fill", wrap_negative_indices=False)
    if stack is None:
        f = (jnp.asarray(X) * own).sum(-1) + terms + offset
    else:  # each column adds to its own predictor, and the offset to the first
        f = (jnp.asarray(X) * own) @ stack.members(stack.of_weights) + terms
        f = f.at[:, 0].add(offset)
    rows = family.distribution(f) if links is None else _in_series(model, f, family.noise, links)
    with numpyro.plate("row", len(X)), _weighted(sample_weight):
        numpyro.sample("y", rows, obs=y)


def _in_series(model: Any, f: Array, noise: Array, links: Links) -> Distribution:
    """Draw ρ, and return the distribution of Gaussian rows whose residuals it correlates."""
    from taskgrove.models._likelihoods.serial import Autoregressive

    (rho,) = drawn(autocorrelation_of(model))
    return Autoregressive(f, noise, rho, links)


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
