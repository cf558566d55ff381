"""What the models with a full Λ share, and those with a tree."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from taskgrove._core import Array, Float, InputError, jnp, numpyro
from taskgrove.datasets._terms import TaskBars
from taskgrove.models import _trees
from taskgrove.models._inputs import Inputs, log_likelihood, summarise_inputs
from taskgrove.models._priors import (
    CORRELATION,
    COVARIANCE,
    DEFAULT_SPREAD,
    HALF_NORMAL,
    INPUTS,
    LKJ,
    SCALE,
    SPREAD,
    TREE,
    WIDE,
    CorrelationPrior,
    InverseWishart,
    PositivePrior,
    closed_form,
    drawn,
    field_of,
    positive,
    root_factor,
    sized,
    specs_of,
    standard_normal,
    step_factor,
    wishart_factor,
)
from taskgrove.models._trees import (
    Edges,
    Tree,
    dendrogram_of,
    descend,
    from_merges,
    star,
    step_sds,
    with_variances,
)
from taskgrove.models._zoo.base import (
    Generative,
    Hyperparameters,
    Model,
    changed,
    known_edges,
    replaced_fields,
)

_MOST_UNSHRUNK = 16  # varying weights. The means of more, as of a text's words, need shrinking


@dataclass(frozen=True, kw_only=True)
class Correlated(Generative):
    """Λ has priors on its scales and correlations, or else one on the whole matrix."""

    scale: PositivePrior = SCALE.field(HALF_NORMAL)
    spread: float = SPREAD.field(DEFAULT_SPREAD)
    correlation: CorrelationPrior = CORRELATION.field(LKJ())
    covariance: InverseWishart | None = COVARIANCE.field(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        specs = specs_of(self)
        replaced = [x for x in replaced_fields(self) if specs[x].replaced_by == "covariance"]
        clashing = changed(self, *replaced)
        if clashing:
            raise InputError(
                f"covariance= is the whole prior on Λ, so {' and '.join(clashing)} would be "
                "ignored. Give one or the other; InverseWishart has a scale of its own."
            )

    def _hyperpriors(self, size: int, num_tasks: int, bars: TaskBars | None) -> Hyperparameters:
        """Declare the factors of Λ and of the root's covariance."""
        priors = vars(self) | usual_priors(self, size, num_tasks)
        if self.covariance is None:
            factor = step_factor(priors["scale"], self.spread, priors["correlation"], size, bars)
            return Hyperparameters(factor, root_factor(priors["root_scale"], size, bars))
        factor = wishart_factor(self.covariance, size, diagonal=self.correlation is None)
        return Hyperparameters(factor, positive("root_scale", priors["root_scale"]) * factor)


def usual_priors(
    model: Model, size: int, num_tasks: float, correlated: int | None = None
) -> dict[str, Any]:
    """Return, by field, the defaults that depend on the numbers of weights and of tasks.

    Where the weights are in several bars, `correlated` is the number in the largest.
    """
    found: dict[str, Any] = {}
    if not isinstance(model, Correlated):
        return found
    if field_of(model, "root_scale") is None:
        is_wide = size <= _MOST_UNSHRUNK and model.covariance is None
        found["root_scale"] = WIDE if is_wide else HALF_NORMAL
    if isinstance(model.correlation, LKJ) and model.covariance is None:
        found["correlation"] = sized(model.correlation, correlated or size, num_tasks)
    return found


class Bound(NamedTuple):
    """What compiled code cannot work out from a `Tree`, or from traced rows."""

    edges: Edges | None
    inputs: Inputs | None


@dataclass(frozen=True, kw_only=True)
class Diffusing(Correlated):
    """A vector diffuses down a tree of tasks."""

    tree: Tree | str | None = TREE.field(None)
    inputs: str | None = INPUTS.field(None)
    _bound = Bound(None, None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inputs and self.tree:
            raise InputError("inputs= helps to find the tree, so it does not go with tree=.")

    def _known_edges(self, num_tasks: int) -> Edges | None:
        if self._bound.edges is not None:
            return self._bound.edges
        if not isinstance(self.tree, Tree):
            return star(num_tasks) if num_tasks < 3 else None
        if len(self.tree.labels) != num_tasks:
            raise InputError(f"The tree has {len(self.tree.labels)} leaves, for {num_tasks} tasks.")
        # Copies: JAX remembers an array's precision, and fails if it meets it again in the other.
        return Edges(*(part.copy() for part in dendrogram_of(self.tree).edges))

    def _diffuse(
        self, hyper: Hyperparameters, X: Any, task: Any, num_tasks: int
    ) -> Float[Array, "K D"]:
        """Draw the tree and the root, and take a step along each edge. Returns the leaves."""
        edges = self._known_edges(num_tasks)
        size = len(hyper.step_factor)
        if edges is None:
            merges = numpyro.sample("tree", _trees.Coalescent(num_tasks))
            edges = from_merges(merges)
            if self.inputs:
                inputs = self._bound.inputs or summarise_inputs(X, task, num_tasks)
                numpyro.factor("inputs", log_likelihood(inputs, merges))
        edges = shared_edges(self, edges, draw_tree_share(self, num_tasks), num_tasks)
        root = hyper.root_factor @ standard_normal("root", size)
        steps = standard_normal("steps", len(edges.lengths), size) @ hyper.step_factor.T
        return descend(edges, root, step_sds(edges.lengths)[:, None] * steps)[:num_tasks]


def tree_share_prior(
    model: Model, num_tasks: int, *, can_learn: bool = True
) -> PositivePrior | None:
    """Return the prior on the tree's share λ, or None where the tree carries all.

    Unless it is given, λ is learned just where the tree is, from the targets alone, and by a
    routine that `can_learn` it. Its prior is then uniform for few tasks. It leans towards 0 for
    many, among which a tree finds more ways to fit the quirks of real rows.
    """
    given = field_of(model, "tree_share")
    if given is not None or "tree_share" not in specs_of(model):
        return given
    if not can_learn:
        return 1.0
    if field_of(model, "inputs") or known_edges(model, num_tasks) is not None:
        return None
    return closed_form("Beta", 1, min(max(num_tasks / 24, 1), 3))


def draw_tree_share(model: Model, num_tasks: int) -> Array | None:
    """Draw λ in a NumPyro model, unless the tree carries all."""
    prior = tree_share_prior(model, num_tasks)
    return None if prior is None else drawn(positive("tree_share", prior))[0]


def lkj_strength(model: Model, size: int, num_tasks: float) -> float | None:
    """Return the η of an LKJ prior on Λ's correlations, or None under any other prior."""
    prior = usual_priors(model, size, num_tasks).get("correlation")
    return None if prior is None else prior.eta


def shared_edges(model: Model, edges: Edges, share: Array | None, num_tasks: int) -> Edges:
    """The tree on which the weights diffuse, when this one carries a share of their variance.

    The rest is each task's own. On a known tree that keeps each leaf's depth, as Pagel's λ does.
    On a coalescent it keeps the mean height at which two tasks merge, which is 1.
    """
    if share is None:
        return edges
    units = jnp.ones(num_tasks)
    if known_edges(model, num_tasks) is not None:
        units = descend(edges, jnp.zeros(1), jnp.asarray(edges.lengths)[:, None])[:num_tasks, 0]
    return with_variances(edges, share, 1 - share, units)
