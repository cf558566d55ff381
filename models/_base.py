"""What every model shares: checked fields, and a place in compiled code as a pytree."""

import inspect
from dataclasses import field, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpyro.distributions as dist
from jaxtyping import Array, Float

from taskgrove.datasets._errors import InputError
from taskgrove.models._edges import Edges
from taskgrove.models._priors import LKJ, checked_number, checked_prior, register_fields


class Hyperparameters(NamedTuple):
    """Given these and the tree, the weights are jointly Gaussian."""

    step_factor: Float[Array, "D D"]  # lower triangular, and times its transpose it is Λ
    root_sds: Float[Array, " D"]
    noise: Float[Array, ""] | None


def half_normal() -> Any:
    """A field whose default is HalfNormal(1), made late so that importing starts no device."""
    return field(default_factory=lambda: dist.HalfNormal(1.0))


class Model:
    """A frozen dataclass of priors, in standardised units, that is called as a NumPyro model.

    `model(X, task, y=None, *, num_tasks, likelihood)` takes X with a first column of ones, and
    each row's task as a number from 0. `taskgrove.prepare` makes these arguments.
    """

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        # The story's own priors, whatever a user's subclass adds.
        story = cls.__mro__[cls.__mro__.index(Model) - 1]
        register_fields(
            cls, tuple(name for name in inspect.get_annotations(story) if name != "tree")
        )

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            value = getattr(self, name)
            if name in ("scale", "root_scale", "noise"):
                object.__setattr__(self, name, checked_prior(name, value))
            elif name == "spread":
                object.__setattr__(self, name, checked_number(name, value, zero=True))
            elif name == "correlation" and not isinstance(value, LKJ | None):
                raise InputError(
                    f"correlation takes taskgrove.models.LKJ(eta), or None for none, not {value!r}."
                )

    def _hyperparameters(self, size: int, likelihood: str) -> Hyperparameters:
        """The first lines of the story. EM runs these same lines to get its priors."""
        raise NotImplementedError

    def _known_edges(self, num_tasks: int) -> Edges | None:
        """The tree that the weights diffuse on, or None where it is latent."""
        raise NotImplementedError
