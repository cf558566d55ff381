"""`em`: the default routine."""

from dataclasses import dataclass
from functools import singledispatch

import jax
import numpy as np

from taskgrove.datasets._errors import InputError, listing, whole_number
from taskgrove.datasets._limits import MOST_BYTES, estimated_bytes
from taskgrove.datasets._scaling import Problem
from taskgrove.inference._diffusion import Diffusion, posterior
from taskgrove.inference._ensemble import binary_star, grow_tree
from taskgrove.inference._hyperparameters import Search, require_finite
from taskgrove.inference._posterior import Ensemble, Mixture, Posterior
from taskgrove.inference._precision import numerics
from taskgrove.inference._progress import Progress
from taskgrove.models import Independent, LinearMultitask, Pooled, WeightDiffusion
from taskgrove.models._base import Model
from taskgrove.models._edges import Edges, star
from taskgrove.models._names import MODELS, name_of
from taskgrove.models._priors import TextPrior
from taskgrove.models._shape import depths

# Greedy-Rate1 takes time in the square of the tasks.
MOST_LEAVES = 10_000
_TREES_A_STAR = 8
_STORY = ("__call__", "_hyperparameters", "_known_edges")


@dataclass(frozen=True, kw_only=True)
class EM:
    """Hyperparameters at their mode, and the weights averaged over an ensemble of trees.

    Args:
        trees: How many trees to grow, where the model learns its tree. One star joins each eight.
        rounds: How often each is regrown from a draw of the weights.
        max_iterations: The most rounds of the search for the hyperparameters.
    """

    trees: int = 64
    rounds: int = 8
    max_iterations: int = 200

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, whole_number(value, name, 1))


@singledispatch
def run_em(model: object, problem: Problem, method: EM, seed: int, progress: Progress) -> Posterior:
    """Run the EM routine of the model's type."""
    raise InputError(
        f"EM has no routine for {model!r}. Give an instance of a class in taskgrove.models, "
        f"or one of the names {listing(MODELS, 12)}."
    )


@run_em.register
def _gaussian_weights(
    model: WeightDiffusion | LinearMultitask | Independent | Pooled,
    problem: Problem,
    method: EM,
    seed: int,
    progress: Progress,
) -> Posterior:
    """These four stories differ only in their tree and hyperparameters."""
    count = problem.num_tasks
    known = model._known_edges(count)
    _check(model, problem, method.trees if known is None else 0)
    edges = star(count) if known is None else known

    with numerics():
        search = Search(model, problem, edges)
        objective, converged = search.run(method.max_iterations, progress)
        diffusion, values, _ = search.point
        if known is None:
            ensemble = _grow(search, method, np.random.default_rng(seed), progress)
        else:
            ensemble = Ensemble.of([edges], [np.ones(problem.X.shape[1])], grown=0)
        return Posterior(
            weights=_mixture(diffusion, ensemble, progress),
            new_task=_new_leaf(diffusion, edges),
            noise=np.full(count + 1, float(values.get("noise", 0))),
            diffusion=jax.tree.map(np.array, diffusion),
            ensemble=ensemble,
            hyperparameters=jax.tree.map(np.array, values),
            objective=objective,
            converged=converged,
        )


def _check(model: Model, problem: Problem, trees: int) -> None:
    story = MODELS[name_of(model)]
    if any(getattr(type(model), part) is not getattr(story, part) for part in _STORY):
        raise InputError(
            f"{type(model).__name__} overrides the story of {story.__name__}, which is the one "
            "that EM would fit. Run NumPyro's MCMC on it, with the arguments from prepare(data)."
        )
    for name, prior in vars(model).items():
        if isinstance(prior, TextPrior):
            raise InputError(
                f"The prior on {name} was saved only as text ({prior.text}). To fit this model "
                f"again, give the prior anew, with dataclasses.replace(model, {name}=...)."
            )
    if (getattr(getattr(model, "correlation", None), "eta", None) or 1) < 1:
        raise InputError("LKJ with eta below 1 has no mode, which EM needs. Use 1 or more.")
    if trees and problem.num_tasks > MOST_LEAVES:
        raise InputError(
            f"{problem.num_tasks:,} tasks are too many to learn a tree: the limit is "
            f"{MOST_LEAVES:,}. Check that the task column is not an ID, or use the model 'yu'."
        )
    needed = estimated_bytes(len(problem.y), problem.num_tasks, problem.X.shape[1], trees)
    if needed > MOST_BYTES:
        raise InputError(
            f"This fit would need about {needed / 1e9:,.1f} GB, past the limit of "
            f"{MOST_BYTES / 1e9:.0f} GB. Use fewer trees, tasks or features."
        )


def _grow(search: Search, method: EM, rng: np.random.Generator, progress: Progress) -> Ensemble:
    """Greedy trees make intervals too narrow, so two things temper them: each has its own draw of
    the scales, and the star joins them."""
    diffusion = search.point.diffusion
    count = method.trees + method.trees // _TREES_A_STAR
    trees, ratios = [], []
    for done, ratio in enumerate(search.scale_ratios(count, rng)):
        progress("Growing trees", done, count)
        ratios.append(ratio)
        if done < method.trees:
            trees.append(grow_tree(diffusion.stretched(ratio), method.rounds, rng))
        else:
            trees.append(binary_star(len(diffusion.sites.shift)))
    return Ensemble.of(trees, ratios, grown=method.trees)


def _mixture(diffusion: Diffusion, ensemble: Ensemble, progress: Progress) -> Mixture:
    trees = ensemble.each_tree()
    means, covariance = [], np.zeros(diffusion.sites.precision.shape)
    for done, (edges, ratios) in enumerate(zip(trees, ensemble.scale_ratios, strict=True)):
        progress("Averaging the weights", done, len(trees))
        marginals, _ = jax.device_get(posterior(diffusion.stretched(ratios), edges))
        require_finite(*marginals)
        means.append(marginals.mean)
        covariance += marginals.covariance / len(trees)
    return Mixture(np.stack(means), covariance)


def _new_leaf(diffusion: Diffusion, edges: Edges) -> Mixture:
    """A new task hangs from the root of the tree that Λ was fitted on, as far as the others do."""
    _, root = jax.device_get(posterior(diffusion, edges))
    length = depths(edges)[: len(diffusion.sites.shift)].mean()
    factor = np.asarray(diffusion.step_factor)
    covariance = np.asarray(root.covariance) + length * factor @ factor.T
    return Mixture(np.array(root.mean)[None, None], covariance[None])
