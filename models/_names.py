"""The table of model names."""

from taskgrove.datasets._errors import InputError, suggestion
from taskgrove.models._base import Model
from taskgrove.models._independent import Independent
from taskgrove.models._linear_multitask import LinearMultitask
from taskgrove.models._pooled import Pooled
from taskgrove.models._weight_diffusion import WeightDiffusion

MODELS: dict[str, type[Model]] = {
    "weight-diffusion": WeightDiffusion,
    "yu": LinearMultitask,
    "independent": Independent,
    "pooled": Pooled,
}


def model_named(name: str) -> Model:
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. {suggestion(name, MODELS)}")
    return MODELS[name]()


def name_of(model: Model) -> str:
    """The name of the model's class, or of its nearest parent in the table."""
    names = {cls: name for name, cls in MODELS.items()}
    return next(names[cls] for cls in type(model).__mro__ if cls in names)
