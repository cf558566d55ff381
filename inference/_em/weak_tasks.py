"""Tasks of a few discrete rows, which say so little that one Gaussian site a row misleads."""

import numpy as np

from taskgrove.inference._base import Job
from taskgrove.inference._gaussian import Diffusion
from taskgrove.inference._sites import MOST_INTEGRATED, typical_variance
from taskgrove.inference._tree_search import KeptStar, SampledTrees, TreeSource
from taskgrove.models._trees import star
from taskgrove.models._zoo import Model, traits_of

_UNSURE = 0.3  # a variance of a task's f, past which EP's bias shows
_FEW_ROWS = 10  # of the median task


def _are_unsure(diffusion: Diffusion, job: Job) -> bool:
    return job.likelihood.is_discrete and typical_variance(diffusion) > _UNSURE


def wants_whole_tasks(model: Model, diffusion: Diffusion, job: Job) -> bool:
    """Whether each task's factor should be integrated at once, and can be."""
    has_own_weights = traits_of(model).has_common_weights or not traits_of(model).shares
    is_served = job.size <= MOST_INTEGRATED and job.likelihood.field is None and has_own_weights
    return is_served and job.rows is None and _are_unsure(diffusion, job)


def source_for(model: Model, source: TreeSource, diffusion: Diffusion, job: Job) -> TreeSource:
    """Weak tasks' sites hold only near the star's posterior, and a tree would move them far. So
    they keep the star, unless the user has said how much a tree carries."""
    if not isinstance(source, SampledTrees) or vars(model)["tree_share"] is not None:
        return source
    counts = job.observations
    if np.median(counts[counts > 0]) < _FEW_ROWS and _are_unsure(diffusion, job):
        return KeptStar(star(len(counts)))
    return source
