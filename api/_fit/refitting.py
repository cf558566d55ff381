"""The same table under other priors."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from taskgrove._core.errors import InputError, suggestion, warn
from taskgrove._core.progress import Progress
from taskgrove._fit.running import Table, record_of, table_for
from taskgrove._state.diagnostics import about_the_rows
from taskgrove._state.record import Record
from taskgrove._state.training import needs_rows
from taskgrove.datasets import Tasks
from taskgrove.inference import EM
from taskgrove.inference._base.joints import Chains
from taskgrove.inference._base.methods import Method
from taskgrove.inference._mstep.evidence import Summary, over_noise
from taskgrove.inference._sites.in_memory import FixedSites
from taskgrove.models import Bickel
from taskgrove.models._priors.values import is_zero
from taskgrove.models._zoo.base import OFFSETS, POSITIVE_FIELDS
from taskgrove.models._zoo.names import Story, TextModel, name_of

_FROZEN = (
    "This refit keeps the saved fit's Gaussian summary of each task's rows, which is close only "
    "under similar priors. Pass data= to use the rows themselves."
)


def with_priors(model: Any, priors: dict[str, Any]) -> Story:
    if isinstance(model, TextModel):
        model()
    if not priors:
        return model
    title = name_of(model)
    if not is_dataclass(model) or isinstance(model, type):
        raise InputError(f"{title} is no dataclass, so it has no fields to swap.")
    names = [each.name for each in fields(model)]
    for name in priors.keys() - names:
        raise InputError(f"{title!r} has no field {name!r}. {suggestion(name, names)}")
    return replace(model, **priors)  # type: ignore[return-value]


def refitted(
    old: Record, model: Story, method: Method, data: Tasks | None, progress: bool | Progress
) -> Record:
    values = old.posterior.hyperparameters
    start = {name: values[name] for name in POSITIVE_FIELDS if name in values}
    for field, site in OFFSETS.items():
        # The offsets are in units of the spread.
        if site in values and getattr(model, field, 0) == getattr(old.model, field, 0):
            start[site] = values[site]
    if data is not None:
        return record_of(model, method, old.seed, table_for(model, data), progress, start=start)

    table = Table(old.without_rows(), old.schema, old.scaling, old.row_counts, old.target_squares)
    rows = FixedSites(_saved_summary(old, model, method))
    new = record_of(model, method, old.seed, table, progress, start=start, rows=rows)
    notes = about_the_rows(old.warnings)
    if table.problem.likelihood == "logistic":
        warn(_FROZEN)
        notes.insert(0, _FROZEN)
    return new._replace(warnings=(*new.warnings, *notes))


def _saved_summary(old: Record, model: Story, method: Method) -> Summary:
    """The sites are all that `em` reads of the rows. For a continuous target they are exact."""
    joint, tree = old.posterior.joint, getattr(model, "tree", None)
    other_tasks = tree is not None and tree._spelled_as(old.schema.tasks).labels != old.schema.tasks
    reads_rows = isinstance(model, Bickel) or getattr(model, "inputs", None) or other_tasks
    if isinstance(joint, Chains) or not isinstance(method, EM) or reads_rows:
        raise needs_rows("This refit")
    if old.schema.target.likelihood == "logistic":
        return Summary.of_logistic(joint.sites)
    if old.target_squares is None:
        raise needs_rows("Refitting a file of format version 1")
    rows, squares = np.array(old.row_counts, float), np.array(old.target_squares)
    if len(squares) != len(rows):
        if not is_zero(getattr(model, "noise_spread", 0.0)):
            raise needs_rows("noise_spread= on a file of format version 2")
        squares = squares * rows / rows.sum()  # under one noise, only their sum counts
    noise = old.posterior.hyperparameters.get("task_noise", old.posterior.noise[0])
    return Summary(over_noise(joint.sites, 1 / noise), -squares / 2, rows)
