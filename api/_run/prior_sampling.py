"""Draws from a fit's priors."""

import numpy as np

from taskgrove._core import warn
from taskgrove._state import Record, as_run
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Draws
from taskgrove.inference._predict import prior_draws
from taskgrove.models._priors import text_priors
from taskgrove.models._trees import unstacked
from taskgrove.models._zoo import AnyModel, Model, TextModel, is_built_in, known_edges, reads_inputs


def runnable_model(record: Record) -> AnyModel | None:
    """Return the model as the routine ran it, or None if a saved file kept some of it as text."""
    model = as_run(
        record.fitted_model, record.schema, record.scaling.target_unit, record.learned_noise
    )
    is_text = isinstance(model, TextModel) or (isinstance(model, Model) and text_priors(model))
    return None if is_text else model


def prior_sample(
    record: Record,
    design: Design | None,
    count: int,
    rng: np.random.Generator,
    rough: bool = False,
) -> Draws | None:
    """Draw every site from the fit's priors, or return None if the model cannot be run."""
    model = runnable_model(record)
    posterior = record.posterior
    if model is None:
        return None
    design = record.without_rows() if design is None else design
    known = None
    if is_built_in(model):
        known = known_edges(model, design.num_tasks)
        if reads_inputs(model) == "tree" and posterior.trees:
            known = unstacked(posterior.trees)[0]
    try:
        return prior_draws(model, known, design, count, rng, rough=rough)
    except NotImplementedError:
        warn("The prior groups are left out, because a prior of this model cannot be drawn from.")
        return None
