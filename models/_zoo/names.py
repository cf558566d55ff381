"""The table of model names, and what tells a model in it from one that a user wrote."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from taskgrove._core import InputError, suggestion
from taskgrove.models._trees import Dendrogram, Tree, dendrogram_of
from taskgrove.models._zoo.base import Model, Traits, declared_traits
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

Story: TypeAlias = Callable[..., Any]  # one of ours, or a user's with the same arguments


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


def as_story(model: str | Story) -> Story:
    return model_named(model) if isinstance(model, str) else model


def model_named(name: str) -> Model:
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. {suggestion(name, MODELS)}")
    return MODELS[name]()


def zoo_name(model: Story) -> str | None:
    """The name of the model's story. A subclass keeps it, unless it overrides a line of it."""
    for name, story in MODELS.items():
        if isinstance(model, story):
            lines = [n for n in dir(story) if n == "__call__" or not n.startswith("__")]
            lines = [n for n in lines if callable(getattr(story, n))]
            if all(getattr(type(model), n) is getattr(story, n) for n in lines):
                return name
    return None


def traits_of(model: Story) -> Traits:
    """Only `nuts` can fit a story that a user wrote, or rewrote."""
    if not isinstance(model, Model):
        return Traits(methods=("nuts",))
    if zoo_name(model):
        return declared_traits(model)
    return replace(
        declared_traits(model),
        methods=("nuts",),
        shares=True,
        has_common_weights=False,
        takes_block=False,
    )


def given_tree(model: Story) -> Dendrogram | None:
    """The known tree that the user gave it."""
    tree = getattr(model, "tree", None)
    return dendrogram_of(tree) if isinstance(tree, Tree) else None


def reads_inputs(model: Story) -> str | None:
    """Its field `inputs`, where it has one."""
    return getattr(model, "inputs", None)


def name_of(model: Story) -> str:
    if isinstance(model, TextModel):
        return model.name
    return zoo_name(model) or str(getattr(model, "__name__", type(model).__name__))
