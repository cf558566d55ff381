"""Which routine fits which model."""

import itertools
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from taskgrove._core import InputError, making_lasting_objects, quoted
from taskgrove.datasets._columns import estimated_bytes
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import (
    EM,
    NUTS,
    Job,
    Method,
    Posterior,
    check_memory,
    check_pairing,
    check_priors,
)
from taskgrove.inference._em import (
    bickel_em,
    mixture_em,
    scales_em,
    weights_em,
    with_likelihood_parameters,
)
from taskgrove.inference._runtime import numerics
from taskgrove.inference._tree_search import samples_trees
from taskgrove.models._inputs import summarise_inputs, tell_tasks_apart
from taskgrove.models._priors import LKJ, field_of, fields_with_leaf
from taskgrove.models._zoo import (
    AnyModel,
    Model,
    given_tree,
    known_edges,
    reads_inputs,
    traits_of,
)

# The consensus of binary trees takes memory in the square of the tasks.
MOST_LEAVES = 10_000
MOST_SAMPLED_LEAVES = 200_000
# By the name that a model's traits give.
_EM_ROUTINES: dict[str, Callable[[Model, EM, Job], Posterior]] = {
    "weights": weights_em,
    "scales": scales_em,
    "mixture": mixture_em,
    "bickel": bickel_em,
}
_em_fits = itertools.count()


def check_job(model: AnyModel, method: Method, job: Job) -> None:
    """Refuse a pairing that is not served, or a size past the limits, before any work is done."""
    check_pairing(model, method)
    if isinstance(model, Model):
        _check_model(model, method, job)


def run(model: AnyModel, method: Method, job: Job) -> Posterior:
    check_job(model, method, job)
    if isinstance(model, Model):
        _warn_of_idle_inputs(model, job)
    routine = _routine_for(method)
    is_first = isinstance(method, EM) and not next(_em_fits)  # which loads the rest of numba
    with numerics(), making_lasting_objects() if is_first else nullcontext():
        posterior = routine(model, method, job)
    return (
        posterior if job.design.times is None else posterior._replace(history=_history(job.design))
    )


def _history(design: Design) -> Design:
    """Keep the rows whose residuals a forecast leans on, in the order in which it seeks them."""
    series, times = design.in_time
    return replace(design, y=design.net, offset=None).take(np.lexsort((times, series)))


def _routine_for(method: Method) -> Callable[..., Posterior]:
    """Import the routines that need JAX only when they are asked for."""
    if isinstance(method, EM):
        return _run_em
    if isinstance(method, NUTS):
        from taskgrove.inference._mcmc import run_nuts

        return run_nuts
    from taskgrove.inference._paper import paper_em

    return paper_em


def _run_em(model: Model, method: EM, job: Job) -> Posterior:
    routine = _EM_ROUTINES[traits_of(model).em_routine]
    if job.learns_beside_sites:
        return with_likelihood_parameters(routine, model, method, job)
    return routine(model, method, job)


def _check_model(model: Model, method: Method, job: Job) -> None:
    check_priors(model)
    if isinstance(method, EM):
        _check_has_a_mode(model)
    design = job.design
    learns_tree = traits_of(model).has_tree and known_edges(model, design.num_tasks) is None
    if learns_tree:
        _check_can_learn_tree(model, method, job)

    trees = _components(model, method, learns_tree)
    needed = estimated_bytes(len(design), design.num_tasks, design.size, trees)
    needed += _block_bytes(design, isinstance(method, NUTS), bool(trees))
    advice = "Use fewer trees, tasks or features, or a model that needs less, such as 'yu'."
    check_memory(needed, advice if trees else "Use fewer tasks or features.")


def _block_bytes(design: Design, is_mcmc: bool, has_tree: bool) -> float:
    """The block's own matrices, its covariance with each task's weights, and its columns."""
    layout = design.layout
    width = layout.width - layout.finest_nested.size if is_mcmc else layout.dense_width
    stored = width if is_mcmc else layout.basis_width + sum(layout.level_sizes)
    of_nested = layout.nested_count * (64 * has_tree + 8 * (design.size + stored))
    by_task = (8 if has_tree else 4) * design.num_tasks * design.varying_size
    return 8.0 * (width * (10 * width + by_task) + 6 * len(design) * stored + of_nested)


def _check_has_a_mode(model: Model) -> None:
    for name in fields_with_leaf(model, "matrix"):
        prior = field_of(model, name)
        if isinstance(prior, LKJ) and prior.eta is not None and prior.eta < 1:
            raise InputError(
                "LKJ with eta below 1 has no mode, which EM needs. Use 1 or more, or 'nuts'."
            )


def _check_can_learn_tree(model: Model, method: Method, job: Job) -> None:
    count = job.design.num_tasks
    most = MOST_SAMPLED_LEAVES if samples_trees(model, method) else MOST_LEAVES
    if count > most:
        raise InputError(
            f"{count:,} tasks are too many to learn a tree: the limit is {most:,}. Check "
            f"that the task column {quoted(job.task_column)} is not an ID, or use the model 'yu'."
        )


def _warn_of_idle_inputs(model: Model, job: Job) -> None:
    count = job.design.num_tasks
    use = known_edges(model, count) is None and reads_inputs(model)
    if use and not tell_tasks_apart(summarise_inputs(job.every_row.X, job.every_row.task, count)):
        outcome = "the tree is a star" if use == "tree" else "they do not guide the tree"
        job.warn(f"The tasks' inputs differ no more than by chance, so {outcome}.")


def _components(model: Model, method: Method, learns_tree: bool) -> int:
    """How many trees, or sets of assignments, the fit will hold."""
    traits = traits_of(model)
    if isinstance(method, EM) and (learns_tree or traits.has_atoms or traits.diffuses_scales):
        return method.trees
    return int(learns_tree or given_tree(model) is not None)
