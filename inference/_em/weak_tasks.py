"""Tasks of a few discrete rows, which say so little that one Gaussian site a row misleads."""

import numpy as np

from taskgrove.datasets._dask import needs_memory
from taskgrove.inference._base import Job
from taskgrove.inference._em.expectation import WeightsExpectation
from taskgrove.inference._em.likelihood_parameters import LearningSites
from taskgrove.inference._gaussian import Diffusion, posterior
from taskgrove.inference._sites import (
    MOST_INTEGRATED,
    EPSites,
    typical_variance,
)
from taskgrove.inference._tree_search import KnownTree, SampledTrees, TreeSource
from taskgrove.models._priors import field_of
from taskgrove.models._trees import star
from taskgrove.models._zoo import Hyperparameters, Model, traits_of

_UNSURE = 0.3  # a variance of a task's f, past which EP's bias shows
_FEW_ROWS = 10  # of the median task


def _are_unsure(diffusion: Diffusion, job: Job) -> bool:
    return job.likelihood.is_discrete and typical_variance(diffusion) > _UNSURE


def _are_few(job: Job) -> bool:
    counts = job.observations
    return bool(np.median(counts[counts > 0]) < _FEW_ROWS)


def integrate_weak_tasks(
    model: Model, expectation: WeightsExpectation, job: Job, hyper: Hyperparameters
) -> bool:
    """Have the sites integrate each task at once, if the tasks say that little. Says if they do.

    Counts, which have no top, leave EP with little bias.
    """
    traits = traits_of(model)
    has_own_weights = traits.has_common_weights or not traits.shares
    is_served = job.size <= MOST_INTEGRATED and job.likelihood.is_bounded and has_own_weights
    is_served = is_served and not job.design.parts
    if not (is_served and job.sites_can_move and _are_unsure(expectation.diffusion(hyper), job)):
        return False
    if not len(job.design) and _are_few(job):
        raise needs_memory("Fitting tasks of so few discrete rows without bias", "")
    if not isinstance(expectation.rows, EPSites | LearningSites):
        return False
    expectation.rows.integrate_whole_tasks()
    return True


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
