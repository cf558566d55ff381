"""Draws from a fit's priors."""

import numpy as np

from taskgrove._core.errors import warn
from taskgrove._state.record import Record
from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.inference._predict import replicates as _replicates
from taskgrove.models._priors.values import text_priors
from taskgrove.models._trees.edges import unstacked
from taskgrove.models._zoo.base import Model
from taskgrove.models._zoo.names import TextModel, zoo_name


def prior_sample(
    record: Record,
    problem: Problem | None,
    count: int,
    rng: np.random.Generator,
    rough: bool = False,
) -> _replicates.Draws | None:
    """None where the model cannot be run."""
    model, posterior = record.model, record.posterior
    if isinstance(model, TextModel) or (isinstance(model, Model) and text_priors(model)):
        return None
    problem, known = problem or record.without_rows(), None
    if isinstance(model, Model) and zoo_name(model):
        known = model._known_edges(problem.num_tasks)
        if getattr(model, "inputs", None) == "tree" and posterior.trees:
            known = unstacked(posterior.trees)[0]
    try:
        return _replicates.prior_draws(model, known, problem, count, rng, rough=rough)
    except NotImplementedError:
        warn("The prior groups are left out, because a prior of this model cannot be drawn from.")
        return None
