"""A model made ready for compiled code, where a prior's new value must compile nothing."""

import copy
from typing import Any, TypeVar

import jax
import numpy as np

from taskgrove.models._inputs import Inputs
from taskgrove.models._priors import fields_with_leaf, sized
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Bound, Model, traits_of

M = TypeVar("M", bound=Model)
_T = TypeVar("_T")


def with_fields(model: _T, **values: Any) -> _T:
    """A copy that passes over the checks, which are for users' values."""
    result = copy.copy(model)
    vars(result).update(values)
    return result


def priors_only(model: M, size: int) -> M:
    """The model without its tree, and with float64 arrays for leaves."""
    matrices = {name: getattr(model, name) for name in fields_with_leaf(model, "matrix")}
    values = {name: sized(prior, size) for name, prior in matrices.items() if prior is not None}
    if traits_of(model).has_tree:
        values.update(tree=None, inputs=None, _bound=Bound(None, None))
    return jax.tree.map(lambda leaf: np.array(leaf, np.float64), with_fields(model, **values))


def bound(model: M, size: int, edges: Edges | None, inputs: Inputs | None) -> M:
    """The whole story, with its known tree and its inputs as leaves too."""
    result = priors_only(model, size)
    if not traits_of(model).has_tree:
        return result
    return with_fields(result, inputs=inputs and "joint", _bound=Bound(edges, inputs))
