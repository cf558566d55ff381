"""A model with the priors that its defaults stand for, on one table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from taskgrove.datasets._encoding import Schema
from taskgrove.inference._base import Method, PaperEM, with_fields
from taskgrove.models._editing import in_standard_units
from taskgrove.models._likelihoods import likelihood_named
from taskgrove.models._zoo import Model, Story, changed, usual_priors, zoo_name

_TARGETS_SPREAD = 0.5  # several targets are seldom all explained equally well


def telling_tasks(row_counts: Sequence[int], size: int) -> int:
    """How many tasks tell of the correlations. One with fewer rows than weights tells of few."""
    return round(float(np.square(np.minimum(np.array(row_counts) / size, 1)).sum()))


def with_usual_priors(
    model: Story, method: Method, schema: Schema, row_counts: Sequence[int], learns_noise: bool
) -> Story:
    """`learns_noise` says whether the rows asked for a noise for each task, or beside their se."""
    if not (isinstance(model, Model) and zoo_name(model)) or isinstance(method, PaperEM):
        return model
    size = len(schema.varying_names)
    priors: dict[str, Any] = usual_priors(model, size, telling_tasks(row_counts, size))
    target = schema.target
    if model.noise_spread is None:
        priors["noise_spread"] = 0.0
        if target.outcomes and likelihood_named(target.likelihood).has_noise:
            priors["noise_spread"] = _TARGETS_SPREAD
        elif learns_noise and not target.extras.se:
            priors["noise_spread"] = dist.HalfNormal(1.0)
    return replace(model, **priors)


def as_run(model: Story, schema: Schema, target_unit: float, learns_noise: bool) -> Story:
    """In standardised units. Beside a known se there is no noise, unless it was given one or the
    rows ask for one."""
    standardised = in_standard_units(model, target_unit)
    has_none = isinstance(model, Model) and not changed(model, "noise") and not learns_noise
    return (
        with_fields(standardised, noise=0.0)
        if schema.target.extras.se and has_none
        else standardised
    )
