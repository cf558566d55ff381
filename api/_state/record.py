"""Everything that a fit knows, as the package reads it. Users hold it as a `Fit`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from taskgrove.datasets._encoding import Design, Scaling, Schema
from taskgrove.inference._base import Method, Posterior
from taskgrove.models._likelihoods import Likelihood, likelihood_named
from taskgrove.models._trees import Dendrogram, Edges, consensus_tree, star, unstacked
from taskgrove.models._zoo import Story, given_tree, traits_of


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
    def mean_weights(self) -> Float[np.ndarray, "K D"]:
        """In standardised units."""
        return self.posterior.weights.means.mean(0)

    @property
    def effects(self) -> Float[np.ndarray, "K D"]:
        """The weights of the standardised features, in the target's units."""
        return self.scaling.target_unit * self.mean_weights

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

    def read(self, X: Any, task: Any = None) -> Design:
        """New rows, as `Schema.read` takes them."""
        return self.scaling.standardise(self.schema.read(X, task), self.schema)

    def without_rows(self) -> Design:
        size = len(self.schema.weight_names)
        return Design.empty(size, len(self.schema.tasks), self.schema.target.likelihood)

    def portable(self) -> "Record":
        """Only what prediction reads, to send to workers."""
        unused: Any = None
        posterior = self.posterior._replace(joint=unused, trees=unused)
        return replace(self, model=unused, posterior=posterior)
