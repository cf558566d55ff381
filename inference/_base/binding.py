"""A model made ready for compiled code, where a prior's new value must compile nothing."""

import copy
from typing import Any, TypeVar

import jax
import numpy as np

from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.inference._runtime.precision import numerics
from taskgrove.inference._tree_search.greedy import greedy_rate1
from taskgrove.models._inputs.kernels import Inputs
from taskgrove.models._inputs.summaries import summarise_inputs, tell_tasks_apart
from taskgrove.models._trees.edges import Edges, from_merges, star
from taskgrove.models._trees.shape import mean_merge_height
from taskgrove.models._zoo.base import MATRIX_FIELDS, Model
from taskgrove.models._zoo.diffusing import Bound, Diffusing

M = TypeVar("M", bound=Model)
_T = TypeVar("_T")


def with_fields(model: _T, **values: Any) -> _T:
    """A copy that passes over the checks, which are for users' values."""
    result = copy.copy(model)
    vars(result).update(values)
    return result


def priors_only(model: M, size: int) -> M:
    """The model without its tree, and with float64 arrays for leaves."""
    values = {
        k: v._sized(size) for k, v in vars(model).items() if k in MATRIX_FIELDS and v is not None
    }
    if isinstance(model, Diffusing):
        values.update(tree=None, inputs=None, _bound=Bound(None, None))
    return jax.tree.map(lambda leaf: np.array(leaf, np.float64), with_fields(model, **values))


def bound(model: M, size: int, edges: Edges | None, inputs: Inputs | None) -> M:
    """The whole story, with its known tree and its inputs as leaves too."""
    result = priors_only(model, size)
    if not isinstance(model, Diffusing):
        return result
    return with_fields(result, inputs=inputs and "joint", _bound=Bound(edges, inputs))


def tree_and_inputs(model: Model, problem: Problem) -> tuple[Edges | None, Inputs | None]:
    """The tree where it is known or comes from the inputs. Otherwise, any inputs that guide it."""
    edges, kind = model._known_edges(problem.num_tasks), getattr(model, "inputs", None)
    if edges is not None or kind is None:
        return edges, None
    inputs = summarise_inputs(problem.X, problem.task, problem.num_tasks)
    return (None, inputs) if kind == "joint" else (_tree_of(inputs), None)


_greedy = jax.jit(greedy_rate1)


def _tree_of(inputs: Inputs) -> Edges:
    count = len(inputs.leaves.mean)
    if not tell_tasks_apart(inputs):
        return star(count)
    with numerics():
        merges = np.array(_greedy(np.zeros((count, 0)), None, inputs)[0])
        # Tasks whose inputs look alike would merge at 0, and be forced to share all their weights.
        expected = 2 / np.arange(count - 1, 0, -1) - 2 / count
        merges[:, 2] = np.maximum(merges[:, 2], expected / 4)
        edges = jax.device_get(from_merges(merges))
    return Edges(edges.parents, edges.lengths / mean_merge_height(edges))
