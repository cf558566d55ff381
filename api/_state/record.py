"""Everything that a fit knows, as the package reads it. Users hold it as a `Fit`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from taskgrove._core import Float, InputError, Int, quoted
from taskgrove._state.caveats import Caveat
from taskgrove._state.defaults import with_usual_priors
from taskgrove._state.outline import Outline
from taskgrove._state.parts import MEAN, leading_posterior, parts_of
from taskgrove._state.residuals import ResidualTest
from taskgrove._state.splits import Split, splits_of, why_no_splits
from taskgrove.datasets._encoding import Design, Scaling, Schema
from taskgrove.datasets._families import Family
from taskgrove.datasets._stacks import stacked
from taskgrove.datasets._terms import INTERCEPT, Layout
from taskgrove.inference._base import NUTS, Method, Posterior
from taskgrove.inference._gaussian import Site
from taskgrove.inference._predict import Population
from taskgrove.inference._stacked import part_of
from taskgrove.inference._tree_search import samples_trees
from taskgrove.models._priors import LKJ
from taskgrove.models._trees import (
    GROUP_ANCHORS,
    Dendrogram,
    Edges,
    anchored_consensus,
    anchored_groups,
    as_two_kinds,
    co_occurrence,
    consensus_tree,
    groups_among,
    hangs_from_tips,
    held_by_both_chains,
    partitions_of,
    star,
    unstacked,
    with_twins_together,
    without_fringes,
)
from taskgrove.models._trees import stacked as stacked_trees
from taskgrove.models._zoo import (
    AnyModel,
    given_tree,
    is_built_in,
    traits_of,
    tree_share_prior,
    with_fields,
)

MOST_PAIRED = 10_000  # tasks, whose matrix takes 0.8 GB


def check_pairs(count: int, name: str) -> None:
    if count > MOST_PAIRED:
        raise InputError(f"{name} is limited to {MOST_PAIRED:,} tasks, not {count:,}.")


def _kinds(sites: Site) -> Int[np.ndarray, " K"]:
    """A number for each task, which is the same where the rows say the same but for rounding."""
    squares = np.diagonal(sites.precision, 0, 1, 2)
    parts = np.hstack([squares, sites.precision[:, INTERCEPT], sites.shift])
    scaled = parts / np.maximum(np.abs(parts).max(0), 1e-300)
    return np.unique(scaled.round(7) + 0.0, axis=0, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Record:
    model: AnyModel
    method: Method
    seed: int
    schema: Schema
    scaling: Scaling
    posterior: Posterior
    row_counts: tuple[int, ...]  # of each task
    # The sum of the standardised y², which the sites lack: each task's, or one for all.
    target_squares: tuple[float, ...] | None
    seconds: float | None  # that the routine took, with any compilation
    caveats: tuple[Caveat, ...] = ()
    checks: dict[str, float] = field(default_factory=dict)  # of MCMC, named as in `Diagnostics`
    residual_tests: tuple[ResidualTest, ...] = ()  # made when they are first shown, or saved
    # R, where R'R is the second moments of the standardised columns. An older file lacks it.
    root: Float[np.ndarray, "M D"] | None = None
    outline: Outline | None = None  # of the rows, which is made when the fit is saved
    # Where a row has several predictors, that of them all. `posterior` is then the first part's.
    of_all_parts: Posterior | None = None

    @property
    def is_whole(self) -> bool:
        """Whether its posterior is of several predictors' weights, side by side."""
        return bool(self.schema.target.parts) and self.of_all_parts is None

    @property
    def whole(self) -> "Record":
        """The record that predicts, and that is saved. With one predictor it is this one."""
        return self if self.of_all_parts is None else self._whole

    @cached_property
    def _whole(self) -> "Record":
        assert self.of_all_parts is not None
        posterior = self.of_all_parts._replace(converged=self.posterior.converged)
        return replace(self, posterior=posterior, of_all_parts=None)

    def leading(self) -> "Record":
        """Undo `whole`, which gives the record that a `Fit` holds."""
        if not self.is_whole:
            return self
        first = leading_posterior(self.posterior, self.schema, self.scaling)
        return replace(self, posterior=first, of_all_parts=self.posterior)

    @property
    def by_part(self) -> dict[str, "Record"]:
        """Each part's own record: the mean's and any others, or each class's but the first."""
        return ({} if self.schema.target.categories else {MEAN: self}) | self._other_parts

    @cached_property
    def _other_parts(self) -> dict[str, "Record"]:
        if not self.schema.target.parts:
            return {}
        parts = parts_of(self.schema, self.scaling)
        return {
            name: replace(
                self,
                schema=schema,
                scaling=scaling,
                posterior=part_of(self.whole.posterior, picks),
                row_counts=self.row_counts if schema.has_tasks else (sum(self.row_counts),),
                root=self.root if scaling.root is None else scaling.root,
                of_all_parts=None,
            )
            for name, (schema, scaling, picks) in parts.items()
            if self.schema.target.categories or name != MEAN
        }

    @property
    def warnings(self) -> list[str]:
        return [each.text for each in self.caveats]

    @property
    def likelihood(self) -> Family:
        """With its own parameter, at the mode or the median."""
        return self.schema.target.family.at(self.posterior.hyperparameters)

    @property
    def unit(self) -> str | None:
        """What the effects are measured in, where that is not simply the target's unit."""
        if self.scaling.by_outcome:
            return "sds of each target"
        if (classes := self.schema.target.categories) is not None:
            return f"log odds of {quoted(classes[1])} against {quoted(classes[0])}"
        return None if self.likelihood.has_identity_link else self.likelihood.link.unit

    @property
    def layout(self) -> Layout:
        return self.without_rows().layout if self.is_whole else self.scaling.layout(self.schema)

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """Joint draws of `weights` and any `terms`, with all else that the likelihood reads."""
        return self.posterior.draw(self.without_rows(), np.random.default_rng([self.seed, 8]))

    @cached_property
    def population(self) -> Population:
        """The average task, and the covariance among the tasks, in standardised units."""
        found = Population.of(self.posterior, self.layout, np.random.default_rng([self.seed, 8]))
        extras = self.schema.target.extras
        if not self.likelihood.has_noise or extras.sample_weight or extras.se:
            return found
        rows = sum(self.row_counts)
        spare = rows - len(self.schema.term_places(self.schema.coding.fixed))
        return found._replace(residual_freedom=spare if spare > 0 else max(rows / 2, 1))

    @property
    def mean_weights(self) -> Float[np.ndarray, "K D"]:
        """In standardised units."""
        return self.posterior.weights.means.mean(0)

    @property
    def effects(self) -> Float[np.ndarray, "K D"]:
        """The weights of the standardised features, in the target's units. A level's is its
        difference from the first."""
        weights = self.scaling.unmixed(self.mean_weights).copy()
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
            trees = self.trees()
            return (anchored_consensus if hangs_from_tips(trees[0]) else consensus_tree)(
                tasks, trees
            )
        given = given_tree(self.model)
        if given is not None:
            return given.spelled_as(tasks)
        edges = self.trees()[0]
        inner = len(edges.parents) + 1 - len(tasks)
        return Dendrogram.of(tasks, edges, np.full(inner, np.nan if inner > 1 else 1))

    @property
    def learned_noise(self) -> bool:
        """Whether there is a noise for each task, or one beside the rows' se."""
        values = self.posterior.hyperparameters
        has_se = self.schema.target.extras.se
        return bool(values.get("noise", 0) > 0) if has_se else "task_noise" in values

    @property
    def parts(self) -> frozenset[str]:
        """What its table has that gives some of a model's priors a use."""
        more = {"noise": self.learned_noise, "targets": self.schema.target.outcomes}
        return self.schema.parts.union(name for name, is_there in more.items() if is_there)

    @property
    def fitted_priors(self) -> AnyModel:
        """The model, with the priors that its defaults stood for on this table."""
        table = self.schema, self.row_counts, self.learned_noise
        model: Any = with_usual_priors(self.model, self.method, *table)
        eta = self.posterior.adjustments.correlation_eta
        is_eased = eta is not None and is_built_in(model)
        return with_fields(model, correlation=LKJ(eta)) if is_eased else model

    @property
    def fitted_model(self) -> AnyModel:
        """Likewise, and with the tree's share fixed where the routine took the default to be so."""
        model: Any = self.fitted_priors
        if self.posterior.adjustments.kept_star:
            return with_fields(model, tree_share=0.0)
        if isinstance(self.method, NUTS) or samples_trees(model, self.method):
            return model
        share = tree_share_prior(model, len(self.schema.tasks), can_learn=False)
        return model if share is None else with_fields(model, tree_share=share)

    @cached_property
    def partitions(self) -> Int[np.ndarray, "K S"]:
        """Each task's label in each draw. Those that share one are alike."""
        assignments = self.posterior.assignments
        if assignments is None:
            return partitions_of(self.posterior.trees or stacked_trees(self.trees()))
        return assignments.swapaxes(0, 1).reshape(len(self.schema.tasks), -1)

    @cached_property
    def alike(self) -> Float[np.ndarray, "K K"]:
        check_pairs(len(self.schema.tasks), "alike")
        return co_occurrence(self.partitions)

    @cached_property
    def splits(self) -> list[Split]:
        """The terms on which the tasks are of separate kinds, the clearest first."""
        if why_no_splits(self.model, self.schema, self.posterior):
            return []
        return splits_of(self.schema, self.scaling, self.whole.posterior)

    @property
    def split_of_groups(self) -> Split | None:
        """The clearest split, if it stands in for groups that the model sought and did not find."""
        stands_in = self.finds_groups and not self.alike_groups
        return self.splits[0] if stands_in and self.splits else None

    @property
    def groups(self) -> list[np.ndarray]:
        """Each group's tasks, by their places."""
        split = self.split_of_groups
        return self.alike_groups if split is None else split.groups

    @cached_property
    def alike_groups(self) -> list[np.ndarray]:
        """The groups that the trees name, or a mixture's atoms, by all the weights at once."""
        if not self.finds_groups or self.posterior.adjustments.kept_star:
            return []
        found = self._clusters()
        sites = self.posterior.joint.sites
        is_sampled = self.posterior.learned and samples_trees(self.model, self.method)
        if not (found and is_sampled) or sites is None:
            return found
        found = without_fringes(held_by_both_chains(found, self.partitions), self.partitions)
        return with_twins_together(found, _kinds(sites))

    def _clusters(self) -> list[np.ndarray]:
        if len(self.schema.tasks) > GROUP_ANCHORS:
            return anchored_groups(self.partitions, self.trees() if self.has_tree else [])
        found = groups_among(self.alike)
        return as_two_kinds(found, self.alike, self.trees()) if self.has_tree else found

    def read(self, X: Any, task: Any = None, given: dict[str, Any] | None = None) -> Design:
        """New rows, as `Schema.read` takes them, with the columns of all their predictors."""
        return stacked(self.scaling.standardise(self.schema.read(X, task, given), self.schema))

    def user_targets(self, values: np.ndarray, design: Design) -> np.ndarray:
        """Standardised values of these rows' targets, with the rows last, in the user's units."""
        origin, unit = self.scaling.target_scale(self.schema, design.task)
        return origin + unit * values

    def without_rows(self) -> Design:
        design = self.scaling.without_rows(self.schema)
        return stacked(design) if self.is_whole else design

    def with_posterior(self, posterior: Posterior) -> "Record":
        """Swap in a posterior of the same tasks, for which the `population` stays as it is."""
        changed = replace(self, posterior=posterior)
        vars(changed)["population"] = self.population
        return changed

    def portable(self) -> "Record":
        """Only what prediction reads, to send to workers."""
        unused: Any = None

        def bare(posterior: Posterior) -> Posterior:
            return posterior._replace(joint=unused, trees=unused)

        found = replace(self, model=unused, posterior=bare(self.posterior), root=None)
        vars(found)["population"] = self.population._replace(of_mean=bare(self.population.of_mean))
        return found
