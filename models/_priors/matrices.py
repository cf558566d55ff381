"""Priors on correlation and covariance matrices. Each learns its size from the data."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from jax.scipy.linalg import solve_triangular
from jaxtyping import Float
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample
from scipy.special import gammaln, multigammaln

from taskgrove._core import Array, Distribution, EitherArray, InputError, dist, jax, jnp
from taskgrove.models._priors.values import (
    PositivePrior,
    checked_number,
    checked_prior,
    register_fields,
)

_TASKS_A_CORRELATION = 10  # with fewer, the default LKJ is stronger


@dataclass(frozen=True)
class LKJ:
    """The LKJ prior on a correlation matrix C, with density det(C)^(eta - 1).

    Args:
        eta: 1 is uniform, and larger values pull towards no correlation. For D weights the default
            is 1 + D. Where the correlations are many beside the tasks, a weak prior's mode
            overfits, so `em` raises it, to at most 1 + 15 D, unless they are clear. `em` needs 1 or
            more.
    """

    eta: float | None = None

    def __post_init__(self) -> None:
        if self.eta is not None:
            object.__setattr__(self, "eta", checked_number("eta", self.eta))


@dataclass(frozen=True)
class Barnard:
    """Barnard, McCulloch and Meng's prior, under which each correlation is uniform on (-1, 1).

    It is the correlation matrix of an inverse-Wishart with D + 1 degrees of freedom.
    """


@dataclass(frozen=True)
class InverseWishart:
    """The prior Λ ~ inverse-Wishart(df, scale² I).

    Args:
        df: The degrees of freedom, which must be above D - 1 for D weights. The default is D + 1.
        scale: The paper's σ: a number, or a distribution on the positive numbers.
    """

    df: float | None = None
    scale: PositivePrior = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checked_prior("scale", self.scale))
        if self.df is not None:
            object.__setattr__(self, "df", checked_number("df", self.df))


CorrelationPrior: TypeAlias = LKJ | Barnard | None

register_fields(LKJ, lambda _: ("eta",))
register_fields(Barnard, lambda _: ())
register_fields(InverseWishart, lambda _: ("df", "scale"))


def weak_lkj(size: int) -> LKJ:
    """Of the default's strengths for this many weights, the least."""
    return LKJ(1.0 + size)


def sized(prior: LKJ | Barnard | InverseWishart, size: int, num_tasks: float = 1) -> Any:
    """The prior for this many weights and tasks, with its default filled in."""
    if isinstance(prior, LKJ) and prior.eta is None:
        crowding = (_TASKS_A_CORRELATION * size * (size - 1) / 2 / max(num_tasks, 1)) ** 2
        return LKJ(1.0 + size * min(max(round(crowding), 1), (size / 2) ** 3, 15))
    if isinstance(prior, InverseWishart):
        if prior.df is None:
            return InverseWishart(size + 1, prior.scale)
        if isinstance(prior.df, float) and prior.df <= size - 1:
            raise InputError(f"With {size} weights, df must be above {size - 1}, not {prior.df:g}.")
    return prior


def correlation_distribution(prior: LKJ | Barnard, size: int) -> Distribution:
    if isinstance(prior, Barnard):
        return MarginallyUniform(size)
    return dist.LKJ(size, sized(prior, size).eta, validate_args=False)


def unit_diagonal(matrix: Float[EitherArray, "... D D"]) -> Float[EitherArray, "... D D"]:
    sds = matrix.diagonal(axis1=-2, axis2=-1) ** 0.5
    return matrix / sds[..., None] / sds[..., None, :]


def _determinant_and_precisions(matrix: Array) -> tuple[Array, Array]:
    """The log determinant, and the diagonal of the inverse."""
    lower = jnp.linalg.cholesky(matrix)
    identity = jnp.broadcast_to(jnp.eye(matrix.shape[-1]), matrix.shape)
    inverse = solve_triangular(lower, identity, lower=True)
    return 2 * jnp.log(lower.diagonal(axis1=-2, axis2=-1)).sum(-1), jnp.square(inverse).sum(-2)


class MarginallyUniform(dist.Distribution):
    """p(R) ∝ det(R)^(D (D - 1) / 2 - 1) Π det(R without row and column i)^(-(D + 1) / 2)."""

    support = constraints.corr_matrix
    pytree_aux_fields = ("size",)

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(event_shape=(size, size), validate_args=False)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        normals = jax.random.normal(key, (*sample_shape, self.size + 1, self.size))
        inverse = jnp.linalg.inv(jnp.linalg.qr(normals, mode="r"))
        return unit_diagonal(inverse @ inverse.mT)

    @validate_sample
    def log_prob(self, value: Array) -> Array:
        # A minor's determinant is det(R) times an entry of the inverse's diagonal.
        log_determinant, precisions = _determinant_and_precisions(value)
        half = (self.size + 1) / 2
        constant = self.size * gammaln(half) - multigammaln(half, self.size)
        return constant - half * (2 * log_determinant + jnp.log(precisions).sum(-1))

    def log_penalty(self, value: Array) -> Array:
        """What a search for a mode uses, since the density is unbounded near singular matrices.

        It adds one observation of scatter I. For data of scatter S, with equal entries on the
        diagonal, the top is then the inverse-Wishart's mode I + S, rescaled to a unit diagonal.
        """
        log_determinant, precisions = _determinant_and_precisions(value)
        return -(log_determinant + precisions.sum(-1)) / 2
