"""An unrelated task hangs from the root by a long edge, and has no say in Λ or in the trees.

The trees alone do not contain its harm: Λ is fitted on the star, and stretches to reach it.
"""

import numpy as np
from jaxtyping import Bool, Float

from taskgrove._core import jnp
from taskgrove.inference._base import Summariser, Summary
from taskgrove.inference._em.relatedness import log_evidence, of_tasks, unrelated
from taskgrove.inference._gaussian import Diffusion, Gaussian, Site, posterior
from taskgrove.inference._mstep import TreeEvidence
from taskgrove.models._inputs import Belief, Inputs, pair_log_likelihood
from taskgrove.models._trees import Edges, depths, stacked, star, unstacked
from taskgrove.models._zoo import Hyperparameters

_LENGTHS = 2.0 ** np.arange(1, 21)


def to_set_apart(
    diffusion: Diffusion, inputs: Inputs | None, apart: Bool[np.ndarray, " K"]
) -> Bool[np.ndarray, " K"]:
    """The unrelated tasks among those not yet `apart`, unless a task with no labels needs one."""
    found = np.zeros_like(apart)
    flags = unrelated(of_tasks(diffusion, ~apart))
    if flags is not None:
        found[~apart] = flags
    if inputs is not None and found.any():
        labelled = np.asarray(diffusion.sites.precision)[:, 0, 0] > 0
        for task in np.flatnonzero(~labelled):
            own = Belief(*(part[task] for part in inputs.leaves))
            likeness = pair_log_likelihood(
                own, inputs.leaves, jnp.asarray(inputs.shares), jnp.ones(())
            )
            found[np.where(labelled, likeness, -np.inf).argmax()] = False
    return found


def _log_prior(root: Gaussian, step_factor: np.ndarray) -> np.ndarray:
    """Of `_LENGTHS`. It is exponential, and expects a step as large as the slopes themselves."""
    variances = np.square(step_factor[1:]).sum()
    return -_LENGTHS * variances / (np.square(root.mean[1:]).sum() + variances)


def _without(sites: Site, apart: Bool[np.ndarray, " K"]) -> Site:
    return Site(*((part.T * ~apart).T for part in sites))


def long_lengths(
    diffusion: Diffusion, apart: Bool[np.ndarray, " K"], edges: Edges, tempered: bool
) -> Float[np.ndarray, " K"]:
    """Of the star's edges: 1, or for a task that is `apart`, as long as its rows ask.

    If those lengths are `tempered`, they have a prior, so that a few rows cannot ask for any.
    """
    lengths = np.ones(len(apart))
    # The root as the other tasks alone would have it.
    _, root = posterior(diffusion._replace(sites=_without(diffusion.sites, apart)), edges)
    steps = _LENGTHS[:, None, None] * (diffusion.step_factor @ diffusion.step_factor.T)
    leaf = Gaussian(root.mean, root.covariance + steps)
    log_prior = _log_prior(root, diffusion.step_factor) if tempered else 0
    for task in np.flatnonzero(apart):
        own = Site(*(part[task] for part in diffusion.sites))
        lengths[task] = _LENGTHS[np.argmax(log_evidence(own, leaf) + log_prior)]
    return lengths


class LongEdges:
    """The E-step on a star in which each unrelated task's edge is as long as its rows ask."""

    def __init__(self, rows: Summariser, apart: Bool[np.ndarray, " K"], tempered: bool) -> None:
        self._tempered = tempered
        self._rows = rows
        self._apart = apart
        self.edges = star(len(apart))._replace(lengths=np.where(apart, 64.0, 1))

    def refresh(self, hyper: Hyperparameters) -> float:
        def marginals(summary: Summary) -> Gaussian:
            return posterior(summary.diffusion(hyper), self.edges)[0]

        diffusion = self._rows.summary.diffusion(hyper)
        lengths = long_lengths(diffusion, self._apart, self.edges, self._tempered)
        self.edges = self.edges._replace(lengths=lengths)
        change = self._rows.refresh(marginals)
        summary = self._rows.summary

        # Their residuals still tell of the noise.
        mean, covariance = marginals(summary)
        squares = summary.squares(mean, covariance + mean[:, :, None] * mean[:, None, :])
        constant = np.where(self._apart & (summary.rows > 0), -squares / 2, summary.constant)
        related = summary._replace(sites=_without(summary.sites, self._apart), constant=constant)
        self.evidence = TreeEvidence(related, star(len(lengths)))
        return change

    def omitted(self, hyper: Hyperparameters) -> float:
        """What the objective lacks of the evidence of all the rows."""
        whole = TreeEvidence(self._rows.summary, self.edges)
        return whole.value(hyper) - self.evidence.value(hyper)


def grafted(
    trees: Edges, apart: Bool[np.ndarray, " K"], lengths: Float[np.ndarray, " K"] | None
) -> Edges:
    """Trees of the other tasks, with these added at the root. Without `lengths`, they end level
    with the other leaves, as a tree that is shown must."""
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
