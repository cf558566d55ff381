"""Where a fit's trees come from."""

from taskgrove.inference._tree_search.ensemble import binary_star
from taskgrove.inference._tree_search.greedy import greedy_rate1
from taskgrove.inference._tree_search.known import tree_and_inputs
from taskgrove.inference._tree_search.sampler import components_afforded, default_sweeps
from taskgrove.inference._tree_search.sources import (
    Forest,
    KnownTree,
    SampledTrees,
    TreeSource,
    samples_trees,
    tree_source,
)
