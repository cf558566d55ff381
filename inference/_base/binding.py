"""A model made ready for compiled code, where a prior's new value must compile nothing."""

import copy
from typing import Any, TypeVar

import numpy as np

from taskgrove._core import jax
from taskgrove.models._inputs import Inputs
from taskgrove.models._priors import fields_with_leaf, is_zero, sized
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Bound, Model, traits_of, usual_priors

M = TypeVar("M", bound=Model)
_T = TypeVar("_T")


def with_fields(model: _T, **values: Any) -> _T:
    """A copy that passes over the checks, which are for users' values."""
    result = copy.copy(model)
    vars(result).update(values)
    return result


def priors_only(model: M, size: int, num_tasks: int) -> M:
    """The model without its tree, with its defaults filled in, and with float64 leaves."""
    model = with_fields(model, **usual_priors(model, size, num_tasks))
    if is_zero(model.noise_spread):  # so that None and 0 share compiled code
        model = with_fields(model, noise_spread=0.0)
    matrices = {name: getattr(model, name) for name in fields_with_leaf(model, "matrix")}
    values = {name: sized(prior, size) for name, prior in matrices.items() if prior is not None}
    if traits_of(model).has_tree:
        values.update(tree=None, inputs=None, _bound=Bound(None, None))
    return jax.tree.map(lambda leaf: np.array(leaf, np.float64), with_fields(model, **values))


def bound(model: M, size: int, num_tasks: int, edges: Edges | None, inputs: Inputs | None) -> M:
    """The whole story, with its known tree and its inputs as leaves too."""
    result = priors_only(model, size, num_tasks)
    if not traits_of(model).has_tree:
        return result
    return with_fields(result, inputs=inputs and "joint", _bound=Bound(edges, inputs))
