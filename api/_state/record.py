"""Everything that a fit knows, as the package reads it. Users hold it as a `Fit`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from taskgrove._core import InputError
from taskgrove.datasets._encoding import Design, Layout, Scaling, Schema
from taskgrove.inference._base import NUTS, Method, Posterior
from taskgrove.inference._predict import covariance_of_mean, joint_sites
from taskgrove.inference._tree_search import samples_trees
from taskgrove.models._likelihoods import Likelihood, likelihood_named
from taskgrove.models._trees import (
    Dendrogram,
    Edges,
    as_two_kinds,
    co_occurrence,
    consensus_tree,
    groups_among,
    partition_of,
    star,
    unstacked,
)
from taskgrove.models._zoo import Story, given_tree, traits_of, zoo_name

MOST_PAIRED = 10_000  # tasks, whose matrix takes 0.8 GB


def check_pairs(count: int, name: str) -> None:
    if count > MOST_PAIRED:
        raise InputError(f"{name} is limited to {MOST_PAIRED:,} tasks, not {count:,}.")


@dataclass(frozen=True, eq=False)
class Record:
    model: Story
    method: Method
    seed: int
    schema: Schema
    scaling: Scaling
    posterior: Posterior
    row_counts: tuple[int, ...]  # of each task
    # The sum of the standardised y², which the sites lack: each task's, or in an older file one.
    target_squares: tuple[float, ...] | None
    seconds: float | None  # that the routine took, with any compilation
    warnings: tuple[str, ...] = ()
    checks: dict[str, float] = field(default_factory=dict)  # of MCMC, named as in `Diagnostics`

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_named(self.schema.target.likelihood)

    @property
    def layout(self) -> Layout:
        return self.scaling.layout(self.schema)

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """Joint draws of `weights` and any `terms`."""
        return joint_sites(self.posterior, np.random.default_rng([self.seed, 8]))

    @cached_property
    def mean_covariance(self) -> Float[np.ndarray, "D D"]:
        """The posterior covariance of the tasks' mean weights."""
        return covariance_of_mean(self.posterior, np.random.default_rng([self.seed, 8]))

    @property
    def mean_weights(self) -> Float[np.ndarray, "K D"]:
        """In standardised units."""
        return self.posterior.weights.means.mean(0)

    @property
    def effects(self) -> Float[np.ndarray, "K D"]:
        """The weights of the standardised features, in the target's units. A level's is its
        difference from the first."""
        weights = self.mean_weights.copy()
        for column, places in zip(
            self.schema.columns, self.schema.column_places().values(), strict=True
        ):
            if column.levels is not None:
                weights[:, places] -= weights[:, [places[column.first]]]
        return self.scaling.target_unit * weights

    @property
    def has_tree(self) -> bool:
        given = given_tree(self.model) is not None
        return given or self.posterior.learned or traits_of(self.model).has_tree

    @property
    def finds_groups(self) -> bool:
        return self.has_tree or self.posterior.assignments is not None

    def trees(self) -> list[Edges]:
        """The learned trees, or else the one known tree."""
        if self.posterior.trees:
            return unstacked(self.posterior.trees)
        given = given_tree(self.model)
        return [star(len(self.schema.tasks)) if given is None else given.edges]

    @cached_property
    def dendrogram(self) -> Dendrogram:
        """The consensus, the known tree, or the star that stands for a model without one."""
        tasks = self.schema.tasks
        if self.posterior.learned:
            return consensus_tree(tasks, self.trees())
        given = given_tree(self.model)
        if given is not None:
            return given.spelled_as(tasks)
        edges = self.trees()[0]
        inner = len(edges.parents) + 1 - len(tasks)
        return Dendrogram.of(tasks, edges, np.full(inner, np.nan if inner > 1 else 1))

    @property
    def fitted_story(self) -> Story:
        """The model, with the tree's share at 1 where the routine took the default to mean that."""
        model: Any = self.model
        by_default = zoo_name(model) and getattr(model, "tree_share", 1.0) is None
        if not by_default or isinstance(self.method, NUTS) or samples_trees(model, self.method):
            return model
        return replace(model, tree_share=1.0)

    @cached_property
    def partitions(self) -> Int[np.ndarray, "K S"]:
        """Each task's label in each draw. Those that share one are alike."""
        assignments = self.posterior.assignments
        if assignments is None:
            return np.column_stack([partition_of(tree) for tree in self.trees()])
        return assignments.swapaxes(0, 1).reshape(len(self.schema.tasks), -1)

    @cached_property
    def alike(self) -> Float[np.ndarray, "K K"]:
        check_pairs(len(self.schema.tasks), "alike")
        return co_occurrence(self.partitions)

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """Each one's tasks, by their places."""
        if not self.finds_groups:
            return []
        found = groups_among(self.alike)
        return as_two_kinds(found, self.alike, self.trees()) if self.has_tree else found

    def read(self, X: Any, task: Any = None) -> Design:
        """New rows, as `Schema.read` takes them."""
        return self.scaling.standardise(self.schema.read(X, task), self.schema)

    def without_rows(self) -> Design:
        size = len(self.schema.weight_names)
        return Design.empty(
            size, len(self.schema.tasks), self.schema.target.likelihood, self.layout
        )

    def portable(self) -> "Record":
        """Only what prediction reads, to send to workers."""
        unused: Any = None
        posterior = self.posterior._replace(joint=unused, trees=unused)
        return replace(self, model=unused, posterior=posterior)
