"""The fits that a report adds to its own: baselines on held-out rows, and other priors."""

from contextlib import suppress
from typing import NamedTuple

from taskgrove._core.errors import InputError
from taskgrove._core.helper import Helper
from taskgrove._evaluation.comparison import Comparison, comparison_of
from taskgrove._evaluation.cross_validation import (
    Candidate,
    HeldOut,
    Plan,
    cross_validate,
    start_on,
)
from taskgrove._evaluation.prior_sensitivity import (
    ALONE,
    FACTOR,
    Sensitivity,
    refits,
    rivals,
    variations,
)
from taskgrove._fit.result import Fit
from taskgrove.datasets import Tasks
from taskgrove.datasets._dask.table import PartitionedTasks
from taskgrove.inference._base.methods import EM, Method, checked_method
from taskgrove.inference._routines import check_priors
from taskgrove.models import LinearMultitask, Pooled
from taskgrove.models._zoo.base import Model
from taskgrove.models._zoo.names import Story, name_of

# Past any of these, one fold is held out instead of five.
_MANY_ROWS, _MANY_TASKS, _MANY_WEIGHTS = 20_000, 300, 40


class Checks(NamedTuple):
    held: HeldOut
    comparison: Comparison
    sensitivity: Sensitivity


def _trial(
    model: Model, method: Method, seed: int, data: Tasks
) -> tuple[dict[str, Model], dict[str, Candidate], Plan]:
    """The model under other priors, all that is cross-validated, and how."""
    check_priors(model)
    models = variations(model, data, None, FACTOR)
    candidates = rivals(model, method, models)
    for name, story in (("yu", LinearMultitask), ("pooled", Pooled)):
        candidates.setdefault(name, Candidate(story(noise_spread=model.noise_spread), EM()))
    large = len(data) > _MANY_ROWS or len(data.tasks) > _MANY_TASKS
    used = 1 if large or len(data.features) > _MANY_WEIGHTS else None
    return models, candidates, Plan(seed=seed, used=used)


def start_checking(helper: Helper, data: Tasks, model: Story, method: str, seed: int) -> None:
    """Ahead of the fit that `check` will be given, and which will report any bad input."""
    with suppress(InputError):
        if helper.running and isinstance(model, Model) and not isinstance(data, PartitionedTasks):
            _, candidates, plan = _trial(model, checked_method(method), seed, data)
            if plan.used is None:  # a large fit uses every core itself
                return start_on(helper, data, candidates, plan)
    helper.dismiss()


def check(fit: Fit, data: Tasks, progress: bool, helper: Helper | None = None) -> Checks:
    """All by `em`, on one set of folds. The model is one of the package's own."""
    own = name_of(fit.model)
    models, candidates, plan = _trial(fit.model, fit.method, fit._record.seed, data)
    if not isinstance(fit.method, EM):
        fit = refits(fit, {"these priors": fit.model}, EM(), data, progress)["these priors"]
    others = refits(fit, models, fit.method, data, progress)
    held = cross_validate(data, candidates, plan, progress, helper=helper)
    sensitivity = Sensitivity(fit, others, held)
    alone = dict.fromkeys([own, "yu", ALONE, "pooled"], ALONE)
    comparison = comparison_of(held, alone, alone.keys() - {ALONE})
    return Checks(held, comparison, sensitivity)
