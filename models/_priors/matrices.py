"""Priors on correlation and covariance matrices. Each learns its size from the data."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from taskgrove._core import Distribution, EitherArray, Float, InputError, dist, jnp
from taskgrove.models._priors.values import PositivePrior, checked_number, checked_prior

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
MatrixPrior: TypeAlias = LKJ | Barnard | InverseWishart


def weak_lkj(size: int) -> LKJ:
    """Return the weakest LKJ prior that the default may stand for, with this many weights."""
    return LKJ(1.0 + size)


def sized(prior: MatrixPrior, size: int, num_tasks: float = 1) -> Any:
    """Fill in the prior's default, for this many weights and tasks."""
    if isinstance(prior, LKJ) and prior.eta is None:
        crowding = (_TASKS_A_CORRELATION * size * (size - 1) / 2 / max(num_tasks, 1)) ** 2
        return LKJ(1.0 + size * min(max(round(crowding), 1), (size / 2) ** 3, 15))
    if isinstance(prior, InverseWishart):
        if prior.df is None:
            return InverseWishart(size + 1, prior.scale)
        if isinstance(prior.df, float) and prior.df <= size - 1:
            raise InputError(f"With {size} weights, df must be above {size - 1}, not {prior.df:g}.")
    return prior


def matrix_distribution(prior: MatrixPrior, size: int) -> Distribution:
    """Return a `sized` prior's NumPyro distribution. An inverse-Wishart's scale is left out."""
    if isinstance(prior, LKJ):
        return dist.LKJ(size, prior.eta, validate_args=False)
    if isinstance(prior, InverseWishart):
        return dist.InverseWishart(prior.df, scale_tril=jnp.eye(size), validate_args=False)
    from taskgrove.models._priors.distributions import MarginallyUniform

    return MarginallyUniform(size)


def unit_diagonal(matrix: Float[EitherArray, "... D D"]) -> Float[EitherArray, "... D D"]:
    """Rescale a covariance matrix to its correlations."""
    sds = matrix.diagonal(axis1=-2, axis2=-1) ** 0.5
    return matrix / sds[..., None] / sds[..., None, :]
