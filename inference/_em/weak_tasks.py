"""Tasks of a few discrete rows, which say so little that one Gaussian site a row misleads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from taskgrove.datasets._dask import needs_memory
from taskgrove.inference._base import Job, Summariser, Summary
from taskgrove.inference._em.likelihood_parameters import LearningSites
from taskgrove.inference._gaussian import Diffusion, posterior
from taskgrove.inference._sites import (
    MOST_INTEGRATED,
    LaplaceSites,
    typical_variance,
    whole_task_sites,
)
from taskgrove.inference._tree_search import KnownTree, SampledTrees, TreeSource
from taskgrove.models._priors import field_of
from taskgrove.models._trees import star
from taskgrove.models._zoo import Model, traits_of

_UNSURE = 0.3  # a variance of a task's f, past which EP's bias shows
_FEW_ROWS = 10  # of the median task


def _are_unsure(diffusion: Diffusion, job: Job) -> bool:
    return job.likelihood.is_discrete and typical_variance(diffusion) > _UNSURE


def _are_few(job: Job) -> bool:
    counts = job.observations
    return bool(np.median(counts[counts > 0]) < _FEW_ROWS)


def wants_whole_tasks(model: Model, diffusion: Diffusion, job: Job) -> bool:
    """Whether each task's factor should be integrated at once. Counts, which have no top, leave EP
    with little bias."""
    traits = traits_of(model)
    has_own_weights = traits.has_common_weights or not traits.shares
    is_served = job.size <= MOST_INTEGRATED and job.likelihood.is_bounded and has_own_weights
    is_served = is_served and not job.design.parts
    if not (is_served and job.sites_can_move and _are_unsure(diffusion, job)):
        return False
    if not len(job.design) and _are_few(job):
        raise needs_memory("Fitting tasks of so few discrete rows without bias", "")
    return bool(len(job.design)) and not isinstance(job.rows, LaplaceSites)


def whole_tasks(rows: Summariser, marginals: Callable[[Summary], Any], job: Job) -> Summariser:
    """Sites that integrate each task at once, in place of these."""
    if isinstance(rows, LearningSites):
        rows.integrate_whole_tasks(job.design, marginals)
        return rows
    return whole_task_sites(job.design, marginals)


def _lacks_a_fixed_effect(diffusion: Diffusion, job: Job) -> bool:
    """A tree would stand in for it, by putting nearly all the tasks in one group."""
    bars = job.design.layout.task_bars
    if bars is None or not bars.unfixed:
        return False
    return bars.mean_strays(posterior(diffusion, star(job.design.num_tasks))[0].mean)


def source_for(model: Model, source: TreeSource, diffusion: Diffusion, job: Job) -> TreeSource:
    """Weak tasks' sites hold only near the star's posterior, and a tree would move them far. So
    they keep the star, unless the user has said how much a tree carries."""
    if not isinstance(source, SampledTrees) or field_of(model, "tree_share") is not None:
        return source
    if (_are_few(job) and _are_unsure(diffusion, job)) or _lacks_a_fixed_effect(diffusion, job):
        return KnownTree(star(job.design.num_tasks), 1.0, source.method, job, is_kept_star=True)
    return source
