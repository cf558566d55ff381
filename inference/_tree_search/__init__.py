"""Where a fit's trees come from."""

from taskgrove.inference._tree_search.ensemble import binary_star
from taskgrove.inference._tree_search.greedy import greedy_rate1
from taskgrove.inference._tree_search.known import tree_and_inputs
from taskgrove.inference._tree_search.sources import TreeSource, tree_source

__all__ = ["TreeSource", "binary_star", "greedy_rate1", "tree_and_inputs", "tree_source"]
