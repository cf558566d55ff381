"""Trees of tasks: as arrays, as Newick text, as a distribution, and as users hold them."""

from typing import TYPE_CHECKING

import lazy_loader

from taskgrove.models._trees.alike import (
    as_two_kinds,
    co_occurrence,
    groups_among,
    held_by_both_chains,
    likeness_to,
    partitions_of,
    with_twins_together,
    without_fringes,
)
from taskgrove.models._trees.anchors import (
    GROUP_ANCHORS,
    anchored_consensus,
    anchored_groups,
    hangs_from_tips,
)
from taskgrove.models._trees.consensus import consensus_tree
from taskgrove.models._trees.dendrogram import Dendrogram
from taskgrove.models._trees.edges import (
    Edges,
    descend,
    from_merges,
    stacked,
    star,
    step_sds,
    unstacked,
    with_variances,
)
from taskgrove.models._trees.paths import leaf_correlation, shared_paths
from taskgrove.models._trees.shape import clade_masks, depths, mean_merge_height, spans
from taskgrove.models._trees.tree import Tree, dendrogram_of, tree_of

if TYPE_CHECKING:
    from taskgrove.models._trees.coalescent import Coalescent
else:  # It is a NumPyro distribution, so to import it is to import JAX.
    __getattr__ = lazy_loader.attach(__name__, submod_attrs={"coalescent": ["Coalescent"]})[0]
