"""Exact Gaussian inference, given each task's site: on a tree, on atoms, or given scales."""

from taskgrove.inference._gaussian.atoms import draw_atoms, draw_unknowns, weight_marginals
from taskgrove.inference._gaussian.block_posterior import (
    BlockGradient,
    BlockMarginals,
    BlockPosterior,
    with_shared,
)
from taskgrove.inference._gaussian.block_prior import BlockPrior, CorrelatedBar
from taskgrove.inference._gaussian.block_sites import BlockDiffusion, TermSums
from taskgrove.inference._gaussian.cross_matrix import CrossMatrix
from taskgrove.inference._gaussian.diffusion import (
    Diffusion,
    Gradient,
    at_the_root,
    covariance_of_sum,
    evidence_and_gradient,
    evidence_of,
    joint_draws,
    log_evidence,
    posterior,
    unwhitened_slope,
    whitened_draws,
)
from taskgrove.inference._gaussian.message_loops import (
    Passes,
    downward,
    factorise,
    padded_width,
    pass_up,
    perturbed_solve,
    solve,
    wide_or_none,
)
from taskgrove.inference._gaussian.messages import (
    Gaussian,
    Site,
    condition,
    draw_nodes,
    sandwiched,
    whiten,
)
from taskgrove.inference._gaussian.nested import NestedFactor, NestedSums, pattern_of
from taskgrove.inference._gaussian.nested_loops import NestedRows, Pattern
from taskgrove.inference._gaussian.rough_block import RoughBlock
from taskgrove.inference._gaussian.scale_sites import about, expansion, given_scale
