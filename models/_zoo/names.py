"""The table of model names, and what tells a model in it from one that a user wrote."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias, TypeGuard

from taskgrove._core import InputError, suggestion
from taskgrove.models._priors import field_of
from taskgrove.models._trees import Dendrogram, Tree, dendrogram_of
from taskgrove.models._zoo.base import Model, Traits
from taskgrove.models._zoo.bickel import Bickel
from taskgrove.models._zoo.dirichlet_mixture import DirichletMixture
from taskgrove.models._zoo.feda import FEDA
from taskgrove.models._zoo.independent import Independent
from taskgrove.models._zoo.linear_multitask import LinearMultitask
from taskgrove.models._zoo.matrix_stick_breaking import MatrixStickBreaking
from taskgrove.models._zoo.pooled import Pooled
from taskgrove.models._zoo.scale_diffusion import ScaleDiffusion
from taskgrove.models._zoo.weight_diffusion import WeightDiffusion

MODELS: dict[str, type[Model]] = {
    "weight-diffusion": WeightDiffusion,
    "scale-diffusion": ScaleDiffusion,
    "yu": LinearMultitask,
    "xue": DirichletMixture,
    "matrix-stick-breaking": MatrixStickBreaking,
    "independent": Independent,
    "pooled": Pooled,
    "feda": FEDA,
    "bickel": Bickel,
}
# A model's standard normal and exponential sites, which say nothing that the others do not.
AUXILIARY = (
    "root",
    "steps",
    "block",
    "innovations",
    "scale_offsets",
    "level_offsets",
    "noise_offsets",
    "sticks",
    "task_sticks",
    "covariance",
    "variances",
)

AnyModel: TypeAlias = Callable[..., Any]  # one of ours, or a user's with the same arguments


@dataclass(frozen=True)
class TextModel:
    """A user's own model, of which a saved fit keeps only the name and any known tree."""

    name: str
    tree: Tree | None = None

    def __call__(self, *_: Any, **__: Any) -> None:
        raise InputError(
            f"A saved fit holds no code, so the model {self.name} cannot be run from it. "
            "Pass that model to taskgrove.fit again."
        )


def as_model(model: str | AnyModel) -> AnyModel:
    return model_named(model) if isinstance(model, str) else model


def model_named(name: str) -> Model:
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. {suggestion(name, MODELS)}")
    return MODELS[name]()


@cache
def _traits_of_class(cls: type) -> Traits:
    """A subclass keeps its parent's name and methods, unless it overrides a line of the model."""
    if not issubclass(cls, Model):
        return Traits(methods=("nuts",))
    declared = cls._traits
    for name, parent in MODELS.items():
        if issubclass(cls, parent):
            lines = [n for n in dir(parent) if n == "__call__" or not n.startswith("__")]
            lines = [n for n in lines if callable(getattr(parent, n))]
            if all(getattr(cls, n) is getattr(parent, n) for n in lines):
                return replace(declared, name=name)
    return replace(
        declared, methods=("nuts",), shares=True, has_common_weights=False, takes_block=False
    )


def traits_of(model: AnyModel) -> Traits:
    """Return what is known of a model. Only `nuts` can fit one that a user wrote, or rewrote."""
    cls: type = type(model)
    return _traits_of_class(cls)


def is_built_in(model: AnyModel) -> TypeGuard[Model]:
    """Say whether this is a model of the zoo, under any priors, so that its lines are known."""
    return traits_of(model).name is not None


def known_tree(model: AnyModel) -> Tree | None:
    """Return the known tree that the user gave a model, which may be one of their own."""
    tree = getattr(model, "tree", None)
    return tree if isinstance(tree, Tree) else None


def given_tree(model: AnyModel) -> Dendrogram | None:
    """Return what lies behind the `known_tree`."""
    tree = known_tree(model)
    return None if tree is None else dendrogram_of(tree)


def reads_inputs(model: AnyModel) -> str | None:
    """Return the model's field `inputs`, where it has one."""
    return field_of(model, "inputs")


def name_of(model: AnyModel) -> str:
    """Return the model's name in the zoo, or else that of its function or class."""
    if isinstance(model, TextModel):
        return model.name
    return traits_of(model).name or str(getattr(model, "__name__", type(model).__name__))
