"""`em` for the stories in which the weights themselves diffuse, on a tree or on a star."""

import jax
import numpy as np

from taskgrove.inference._base.binding import tree_and_inputs
from taskgrove.inference._base.job import Job
from taskgrove.inference._base.joints import OnTrees
from taskgrove.inference._base.methods import EM
from taskgrove.inference._base.posterior import Mixture, Posterior, approximate_posterior
from taskgrove.inference._em.long_edges import LongEdges, grafted, to_set_apart
from taskgrove.inference._em.relatedness import of_tasks
from taskgrove.inference._gaussian.diffusion import Diffusion, posterior
from taskgrove.inference._mstep.evidence import Summariser, TreeEvidence
from taskgrove.inference._mstep.search import Search
from taskgrove.inference._sites.in_memory import summariser
from taskgrove.inference._tree_search.ensemble import grow
from taskgrove.models._inputs.kernels import Inputs
from taskgrove.models._trees.edges import Edges, star
from taskgrove.models._trees.shape import depths
from taskgrove.models._zoo.base import Hyperparameters, Model


class TreeExpectation:
    """The E-step on one tree. Only the sites need it, since the weights are integrated out."""

    def __init__(self, rows: Summariser, edges: Edges) -> None:
        self._rows, self._edges = rows, edges

    @property
    def evidence(self) -> TreeEvidence:
        return TreeEvidence(self._rows.summary, self._edges)

    def refresh(self, hyper: Hyperparameters) -> float:
        return self._rows.refresh(lambda sums: posterior(sums.diffusion(hyper), self._edges)[0])


def weights_em(model: Model, method: EM, job: Job, rows: Summariser | None = None) -> Posterior:
    known, inputs = tree_and_inputs(model, job.every_row)
    edges = known or star(job.problem.num_tasks)
    rows, search = rows or summariser(job), Search(model, job)
    outcome = search.run(TreeExpectation(rows, edges), method.max_iterations)
    # A fixed scale cannot be stretched, and says how far the user lets tasks differ.
    if not known and not isinstance(vars(model)["scale"], int | float):
        nobody = np.zeros(job.problem.num_tasks, bool)
        apart = to_set_apart(rows.summary.diffusion(search.point.hyper), inputs, nobody)
        if apart.any():
            return _with_long_edges(rows, search, apart, inputs, method, job)
    hyper, values, _ = search.point
    diffusion = rows.summary.diffusion(hyper)
    if known:
        joint = OnTrees.single(diffusion, edges)
    else:
        joint = grow(diffusion, inputs, search.scale_ratios, method, job)
    result = approximate_posterior(joint, new_leaf(diffusion, edges), values, outcome, job)
    return with_trees(result, joint.trees, 0 if known else method.trees)


def _with_long_edges(
    rows: Summariser, search: Search, apart: np.ndarray, inputs: Inputs | None, method: EM, job: Job
) -> Posterior:
    """Both steps again, with the unrelated tasks `apart`. One of them can hide another."""
    while True:
        expectation = LongEdges(rows, apart)
        trace, converged = search.run(expectation, method.max_iterations)
        hyper, values, _ = search.point
        diffusion = rows.summary.diffusion(hyper)
        more = to_set_apart(diffusion, inputs, apart)
        if not more.any() or 3 * (apart | more).sum() > len(apart):
            break
        apart = apart | more

    others, outcome = of_tasks(diffusion, ~apart), (trace + expectation.omitted(hyper), converged)
    if inputs is not None:
        inputs = inputs._replace(leaves=jax.tree.map(lambda part: part[~apart], inputs.leaves))
    grown = grow(others, inputs, search.scale_ratios, method, job)
    values["edge_lengths"] = lengths = np.asarray(expectation.edges.lengths)
    joint = OnTrees(diffusion, grafted(grown.trees, apart, lengths), grown.scale_ratios)
    new_task = new_leaf(others, star(int((~apart).sum())))
    result = approximate_posterior(joint, new_task, values, outcome, job)
    return with_trees(result, grafted(grown.trees, apart, None), method.trees)


def with_trees(result: Posterior, trees: Edges, grown: int) -> Posterior:
    """The grown trees stand before the stars. With none grown, the first is the known tree."""
    return result._replace(trees=Edges(*(part[: grown or 1] for part in trees)), learned=grown > 0)


def new_leaf(diffusion: Diffusion, edges: Edges) -> Mixture:
    """A new task hangs from the root of the tree that Λ was fitted on, as far as the others do."""
    _, root = posterior(diffusion, edges)
    length = depths(edges)[: len(diffusion.sites.shift)].mean()
    factor = np.asarray(diffusion.step_factor)
    return Mixture.of_one_task(root.mean, root.covariance + length * factor @ factor.T)
