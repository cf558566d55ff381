"""A model made ready for JAX's compiled code, where a prior's new value must compile nothing."""

from functools import cache
from typing import Any

import numpy as np

from taskgrove._core import jax
from taskgrove.models._inputs import Inputs
from taskgrove.models._priors import (
    LKJ,
    Barnard,
    InverseWishart,
    field_of,
    fields_with_leaf,
    for_numpyro,
    is_zero,
    sized,
)
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Bound, Model, traits_of, usual_priors, with_fields


def _traced_fields(instance: Any) -> list[str]:
    if not isinstance(instance, Model):
        return list(vars(instance))
    return [*fields_with_leaf(instance, "scalar", "matrix", "number", "share", "block"), "_bound"]


@cache
def _register(cls: type) -> None:
    """Make a frozen dataclass a pytree, whose leaves are its priors and whose rest is static."""

    def flatten(instance: Any) -> tuple[list, tuple]:
        values = vars(instance)
        traced = tuple(name for name in _traced_fields(instance) if name in values)
        static = tuple(item for item in values.items() if item[0] not in traced)
        return [for_numpyro(values[name]) for name in traced], (traced, static)

    def rebuild(layout: tuple, leaves: Any) -> Any:
        # Leaves may be tracers here, so the constructor and its checks are passed over.
        traced, static = layout
        instance: Any = object.__new__(cls)
        vars(instance).update([*static, *zip(traced, leaves, strict=True)])
        return instance

    jax.tree_util.register_pytree_node(cls, flatten, rebuild)


def bound(
    model: Model, size: int, num_tasks: int, edges: Edges | None, inputs: Inputs | None
) -> Model:
    """Return the model as a pytree of float64 priors, with any known tree and inputs as leaves."""
    classes: list[Any] = [type(model), LKJ, Barnard, InverseWishart]
    for cls in classes:
        _register(cls)
    model = with_fields(model, **usual_priors(model, size, num_tasks))
    matrices = {name: field_of(model, name) for name in fields_with_leaf(model, "matrix")}
    values = {name: sized(prior, size) for name, prior in matrices.items() if prior is not None}
    if is_zero(field_of(model, "noise_spread")):  # so that None and 0 share compiled code
        values["noise_spread"] = 0.0
    model = jax.tree.map(lambda leaf: np.array(leaf, np.float64), with_fields(model, **values))
    if not traits_of(model).has_tree:
        return model
    return with_fields(model, tree=None, inputs=inputs and "joint", _bound=Bound(edges, inputs))
