"""An unrelated task hangs from the root by a long edge, and has no say in the variance
components or in the trees.

The trees alone do not contain its harm: Λ is fitted on the star, and stretches to reach it.
"""

from functools import partial
from typing import Any

import numpy as np

from taskgrove._core import Bool, Float, jnp
from taskgrove.datasets._terms import SLOPES
from taskgrove.inference._base import OnTrees, Summary
from taskgrove.inference._em.expectation import WeightsExpectation
from taskgrove.inference._em.relatedness import log_evidence, unrelated
from taskgrove.inference._gaussian import Diffusion, Gaussian, Site, posterior
from taskgrove.inference._mstep import Search
from taskgrove.inference._tree_search import Forest, TreeSource
from taskgrove.models._inputs import Belief, Inputs, pair_log_likelihood
from taskgrove.models._trees import Edges, depths, stacked, star, unstacked
from taskgrove.models._zoo import Hyperparameters

_LENGTHS = 2.0 ** np.arange(1, 21)


def to_set_apart(
    diffusion: Diffusion, inputs: Inputs | None, apart: Bool[np.ndarray, " K"]
) -> Bool[np.ndarray, " K"]:
    """Find the unrelated tasks among those not yet `apart`, unless an unlabelled one needs one."""
    found = np.zeros_like(apart)
    flags = unrelated(diffusion.of_tasks(~apart))
    if flags is not None:
        found[~apart] = flags
    if inputs is not None and found.any():
        labelled = diffusion.sites.row_precision > 0
        for task in np.flatnonzero(~labelled):
            own = Belief(*(part[task] for part in inputs.leaves))
            likeness = pair_log_likelihood(
                own, inputs.leaves, jnp.asarray(inputs.shares), jnp.ones(())
            )
            found[np.where(labelled, likeness, -np.inf).argmax()] = False
    return found


def _log_prior(root: Gaussian, step_factor: np.ndarray) -> np.ndarray:
    """Return the log prior of each of `_LENGTHS`, without which a few rows could ask for any.

    It is exponential, and expects a step as large as the slopes themselves.
    """
    variances = np.square(step_factor[SLOPES]).sum()
    return -_LENGTHS * variances / (np.square(root.mean[SLOPES]).sum() + variances)


def _long_lengths(diffusion: Diffusion, apart: Bool[np.ndarray, " K"]) -> Float[np.ndarray, " K"]:
    """Return the star's edges: 1, or for a task that is `apart` the most probable of `_LENGTHS`."""
    lengths = np.ones(len(apart))
    _, root = posterior(diffusion.of_tasks(~apart), star(int((~apart).sum())))
    steps = _LENGTHS[:, None, None] * (diffusion.step_factor @ diffusion.step_factor.T)
    leaf = Gaussian(root.mean, root.covariance + steps)
    log_prior = _log_prior(root, diffusion.step_factor)
    for task in np.flatnonzero(apart):
        own = Site(*(part[task] for part in diffusion.sites))
        lengths[task] = _LENGTHS[np.argmax(log_evidence(own, leaf) + log_prior)]
    return lengths


class LongEdges:
    """The E-step in which the tasks that are `apart` tell only of the noise.

    It gives them long edges in the star of `whole`, whose sites it refreshes. Its marginal
    likelihood is that of the other tasks, times E[log p(y | w, noise)] for these.
    """

    def __init__(self, whole: WeightsExpectation, apart: Bool[np.ndarray, " K"]) -> None:
        self._whole = whole
        self._apart = apart

    def refresh(self, hyper: Hyperparameters) -> float:
        whole = self._whole
        lengths = _long_lengths(whole.diffusion(hyper), self._apart)
        if (lengths != whole.edges.lengths).any():
            whole.edges = whole.edges._replace(lengths=lengths)
        change = whole.refresh(hyper)

        summary = whole.rows.summary
        marginals = whole.marginals(summary, hyper) if summary.rows.any() else None
        self.evidence = whole.edited_evidence(partial(self._related, marginals), star(len(lengths)))
        return change

    def _related(self, marginals: Any, summary: Summary) -> Summary:
        """Leave of the tasks that are apart only their expected squares, if they are Gaussian."""
        related = summary.of_tasks(~self._apart)
        if marginals is None:
            return related
        squares = summary.expected_squares(marginals)
        return related._replace(constant=np.where(self._apart, -squares / 2, summary.constant))

    def omitted(self, hyper: Hyperparameters) -> float:
        """Return what the objective lacks of the log marginal likelihood of all the rows."""
        return self._whole.evidence.value(hyper) - self.evidence.value(hyper)


def forest_with_long_edges(
    source: TreeSource,
    diffusion: Diffusion,
    search: Search,
    apart: Bool[np.ndarray, " K"],
    lengths: Float[np.ndarray, " K"],
) -> Forest:
    """Find trees for the other tasks, and add those that are `apart` at each root."""
    forest = source.of_tasks(~apart).forest(diffusion.of_tasks(~apart), search)
    grown = forest.joint
    diffusion = diffusion._replace(step_factor=grown.diffusion.step_factor)
    joint = OnTrees(diffusion, grafted(grown.trees, apart, lengths), grown.scale_ratios)
    return forest._replace(joint=joint, shown=grafted(forest.shown, apart, None))


def grafted(
    trees: Edges, apart: Bool[np.ndarray, " K"], lengths: Float[np.ndarray, " K"] | None
) -> Edges:
    """Add the tasks that are `apart` at the root of each tree of the others.

    Without `lengths`, they end level with the other leaves, as in a tree that is shown they must.
    """
    count = len(apart)
    kept = int((~apart).sum())
    result = []
    for tree in unstacked(trees):
        parents = np.asarray(tree.parents) + count - kept
        root = count + len(parents) + 1 - kept
        above = np.full(count, root)
        below = np.full(count, depths(tree)[0]) if lengths is None else lengths.copy()
        above[~apart] = parents[:kept]
        below[~apart] = tree.lengths[:kept]
        result.append(
            Edges(np.r_[above, parents[kept:], root], np.r_[below, tree.lengths[kept:], 0.0])
        )
    return stacked(result)
