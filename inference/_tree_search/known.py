"""A tree that is known before the fit: given, or taken from the inputs alone."""

import numpy as np

from taskgrove._core import jax, jitted
from taskgrove.datasets._encoding import Design
from taskgrove.inference._runtime import numerics
from taskgrove.inference._tree_search.greedy import greedy_rate1
from taskgrove.models._inputs import Inputs, summarise_inputs, tell_tasks_apart
from taskgrove.models._trees import Edges, from_merges, mean_merge_height, star
from taskgrove.models._zoo import Model, known_edges, reads_inputs


def tree_and_inputs(model: Model, design: Design) -> tuple[Edges | None, Inputs | None]:
    """The tree where it is known or comes from the inputs. Otherwise, any inputs that guide it."""
    edges = known_edges(model, design.num_tasks)
    kind = reads_inputs(model)
    if edges is not None or kind is None:
        return edges, None
    inputs = summarise_inputs(design.X, design.task, design.num_tasks)
    return (None, inputs) if kind == "joint" else (_tree_of(inputs), None)


_greedy = jitted(greedy_rate1)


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
