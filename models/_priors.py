"""What a model's fields may hold, and how each becomes a NumPyro site."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from taskgrove.datasets._errors import InputError

PositivePrior: TypeAlias = dist.Distribution | float

SPREAD = 0.7
# Tasks usually differ far more in level than in slope.
_INTERCEPT_SPREAD = 4.0
_ROOT_INTERCEPT_VARIANCE = 10.0


@dataclass(frozen=True)
class LKJ:
    """The LKJ prior on a correlation matrix C, with density det(C)^(eta - 1).

    `eta=1` is uniform, and larger values pull towards no correlation. The default is 1 + 15 D,
    for D weights: under a weaker prior the mode overfits.
    """

    eta: float | None = None

    def __post_init__(self) -> None:
        if self.eta is not None:
            object.__setattr__(self, "eta", checked_number("eta", self.eta))

    def _distribution(self, size: int) -> dist.Distribution:
        eta = 1.0 + 15 * size if self.eta is None else self.eta
        return dist.LKJ(size, eta, validate_args=False)


@dataclass(frozen=True)
class TextPrior:
    """A prior that a saved fit could only describe."""

    text: str


def register_fields(cls: type, names: tuple[str, ...]) -> None:
    """Make a frozen dataclass a pytree, so that new values in these fields compile nothing.

    Any other field is static.
    """

    def flatten(instance: Any) -> tuple[list, tuple]:
        static = tuple(item for item in vars(instance).items() if item[0] not in names)
        return [getattr(instance, name) for name in names], static

    def rebuild(static: tuple, values: Any) -> Any:
        # Leaves may be tracers here, so the constructor and its checks are passed over.
        instance: Any = object.__new__(cls)
        vars(instance).update([*static, *zip(names, values, strict=True)])
        return instance

    jax.tree_util.register_pytree_node(cls, flatten, rebuild)


register_fields(LKJ, ("eta",))


def checked_number(name: str, value: Any, *, zero: bool = False) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not number or value < 0 or (value == 0 and not zero):
        raise InputError(f"{name} must be a number {'from' if zero else 'above'} 0, not {value!r}.")
    return float(value)


def checked_prior(name: str, prior: Any) -> PositivePrior:
    if isinstance(prior, TextPrior):
        return prior
    if not isinstance(prior, dist.Distribution):
        if np.ndim(prior) or not hasattr(prior, "__float__"):
            raise InputError(
                f"{name} takes a NumPyro distribution, such as dist.HalfNormal(1.0), or a number "
                f"that fixes it, not {prior!r}."
            )
        return checked_number(name, prior)
    support = prior.support
    if prior.shape() or support.is_discrete or not getattr(support, "lower_bound", -1) >= 0:
        raise InputError(
            f"{name} needs a distribution of one positive, continuous number, but this "
            f"{type(prior).__name__} has support {support} and shape {prior.shape()}."
        )
    return prior


def positive(name: str, prior: PositivePrior) -> Array:
    if isinstance(prior, dist.Distribution):
        return numpyro.sample(name, prior)
    return numpyro.deterministic(name, jnp.asarray(prior))


def standard_normal(name: str, *shape: int) -> Array:
    return numpyro.sample(name, dist.Normal().expand(shape).to_event(len(shape)))


def step_factor(
    scale: PositivePrior, spread: float, correlation: LKJ | None, size: int
) -> Float[Array, "D D"]:
    """The Cholesky factor of Λ = diag(scales) · C · diag(scales)."""
    sds = spread * jnp.ones(size).at[0].set(_INTERCEPT_SPREAD)
    # The hyperbolic secant, with an sd of 1: its tails let a few weights vary far more than the
    # rest, without loosening them all.
    offset = dist.SoftLaplace(0.0, 2 / math.pi)
    offsets = numpyro.sample("scale_offsets", offset.expand([size]).to_event(1))
    scales = positive("scale", scale) * jnp.exp(sds * offsets)
    numpyro.deterministic("scales", scales)
    if correlation is None or size == 1:
        return jnp.diag(scales)
    matrix = numpyro.sample("correlation", correlation._distribution(size))
    return scales[:, None] * jnp.linalg.cholesky(matrix)


def root_sds(root_scale: PositivePrior, size: int) -> Float[Array, " D"]:
    multiples = jnp.ones(size).at[0].set(math.sqrt(_ROOT_INTERCEPT_VARIANCE))
    return positive("root_scale", root_scale) * multiples
