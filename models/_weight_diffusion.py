"""Daumé's domain adaptation model: the weights diffuse down a tree of tasks."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro

from taskgrove.datasets._errors import InputError
from taskgrove.models._base import Hyperparameters, Model, half_normal
from taskgrove.models._coalescent import Coalescent
from taskgrove.models._edges import Edges, descend, from_merges, star
from taskgrove.models._likelihoods import noise_level, observe
from taskgrove.models._priors import (
    LKJ,
    SPREAD,
    PositivePrior,
    root_sds,
    standard_normal,
    step_factor,
)
from taskgrove.models._tree import Tree


@dataclass(frozen=True, kw_only=True)
class WeightDiffusion(Model):
    """The root's weights are Normal, and move by N(0, t Λ) along an edge of length t.

    Args:
        scale: How far tasks differ. A distribution on the positive numbers, or a fixed number.
        root_scale: The size of the weights at the root.
        noise: The residual sd of a continuous target.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
        correlation: The prior on Λ's correlations, or None for a diagonal Λ.
        tree: A known tree, or its Newick text. By default it is drawn from the coalescent.
    """

    scale: PositivePrior = half_normal()
    root_scale: PositivePrior = half_normal()
    noise: PositivePrior = half_normal()
    spread: float = SPREAD
    correlation: LKJ | None = LKJ()
    tree: Tree | str | None = None

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        size = X.shape[1]
        hyper = self._hyperparameters(size, likelihood)
        edges = self._known_edges(num_tasks)
        if edges is None:
            edges = from_merges(numpyro.sample("tree", Coalescent(num_tasks)))
        root = hyper.root_sds * standard_normal("root", size)
        steps = standard_normal("steps", len(edges.lengths), size) @ hyper.step_factor.T
        nodes = descend(edges, root, jnp.sqrt(edges.lengths)[:, None] * steps)
        weights = numpyro.deterministic("weights", nodes[:num_tasks])
        observe(weights, hyper.noise, X, task, y)

    def _hyperparameters(self, size: int, likelihood: str) -> Hyperparameters:
        return Hyperparameters(
            step_factor(self.scale, self.spread, self.correlation, size),
            root_sds(self.root_scale, size),
            noise_level(self.noise, likelihood),
        )

    def _known_edges(self, num_tasks: int) -> Edges | None:
        if not isinstance(self.tree, Tree):
            return star(num_tasks) if num_tasks < 3 else None
        if len(self.tree.labels) != num_tasks:
            raise InputError(f"The tree has {len(self.tree.labels)} leaves, for {num_tasks} tasks.")
        # Copies: JAX remembers an array's precision, and fails if it meets it again in the other.
        return Edges(*(part.copy() for part in self.tree._edges))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.tree, Tree | None):
            object.__setattr__(self, "tree", Tree.from_newick(self.tree))
