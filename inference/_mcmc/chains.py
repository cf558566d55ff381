"""From the draws of MCMC to a `Posterior`."""

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._terms import Layout
from taskgrove.inference._base import (
    Chains,
    Mixture,
    Posterior,
    TermMixture,
    flat,
    has_tree_variable,
)
from taskgrove.models._trees import Edges, depths, unstacked, with_variances
from taskgrove.models._zoo import level_covariance

_MOST_TREES = 1000  # for support and similarity, whose Monte Carlo error is then about 0.02
_NOT_HYPERPARAMETERS = ("weights", "terms", "log_sds", "tree", "assignments")


def _thinned(draws: np.ndarray) -> np.ndarray:
    draws = flat(draws)
    return draws[:: -(-len(draws) // _MOST_TREES)]


def edges_of_merges(merges: Float[np.ndarray, "S K-1 3"]) -> Edges:
    count = len(merges)
    leaves = merges.shape[1] + 1
    parents = leaves + np.argsort(merges[:, :, :2].reshape(count, -1), 1) // 2
    heights = np.hstack([np.zeros((count, leaves)), merges[:, :, 2]])
    return Edges(parents, np.take_along_axis(heights, parents, 1) - heights[:, :-1])


def posterior_of(chains: Chains, new_task: np.ndarray, noise: np.ndarray) -> Posterior:
    """Its `converged` is left for the diagnostics to settle."""
    values = chains.values
    assignments = None
    if "assignments" in values and values["assignments"].shape[2:3] == values["weights"].shape[2:3]:
        assignments = _thinned(values["assignments"])
        assignments = assignments.reshape(*assignments.shape[:2], -1)
    return Posterior(
        weights=Mixture.of_draws(flat(values["weights"])),
        new_task=Mixture.of_draws(new_task),
        noise=noise,
        joint=chains,
        trees=edges_of_merges(_thinned(values["tree"])) if has_tree_variable(values) else None,
        assignments=assignments,
        hyperparameters={
            name: np.asarray(np.median(flat(draws).astype(float), 0))
            for name, draws in values.items()
            if name not in _NOT_HYPERPARAMETERS
        },
        objective=chains.stats["lp"].mean(0),
        converged=False,
        learned=has_tree_variable(values),
    )


def terms_of(chains: Chains, layout: Layout) -> TermMixture:
    """Take the terms' draws as a mixture. A new level's covariance is its mean over the draws."""
    values = {name: flat(draws) for name, draws in chains.values.items()}
    of_levels = level_covariance(values, layout)
    return TermMixture(values["terms"], None, of_levels.mean(0) if layout.groupings else of_levels)


def with_tree_share(result: Posterior, chains: Chains) -> Posterior:
    """With the trees on which the weights diffused, where those carry only a share."""
    shares = chains.values.get("tree_share")
    if shares is None or shares.ndim != 2 or result.trees is None:
        return result
    leaves = result.weights.means.shape[1]
    is_drawn = bool(np.ptp(shares))
    kept = _thinned(shares)[:, None] if result.learned or is_drawn else shares[:1, :1]
    units = np.ones(leaves) if result.learned else depths(unstacked(result.trees)[0])[:leaves]
    parents, lengths = with_variances(result.trees, kept, 1 - kept, units)
    trees = Edges(np.broadcast_to(parents, lengths.shape).copy(), lengths)
    return result._replace(trees=trees, tree_shares=shares if is_drawn else None)
