"""The fits that a report adds to its own: baselines on held-out rows, and other priors."""

from typing import NamedTuple

from taskgrove._comparison import Comparison, comparison_of
from taskgrove._cross_validation import Candidate, HeldOut, Plan, cross_validate
from taskgrove._fit import Fit
from taskgrove._sensitivity import (
    ALONE,
    FACTOR,
    Sensitivity,
    refits,
    rivals,
    variations,
)
from taskgrove.datasets import Tasks
from taskgrove.inference import EM
from taskgrove.inference._routines import check_priors
from taskgrove.models import LinearMultitask, Pooled
from taskgrove.models._names import name_of

# Past any of these, one fold is held out instead of five.
_MANY_ROWS, _MANY_TASKS, _MANY_WEIGHTS = 20_000, 300, 40


class Checks(NamedTuple):
    held: HeldOut
    comparison: Comparison
    sensitivity: Sensitivity


def check(fit: Fit, data: Tasks, progress: bool) -> Checks:
    """All by `em`, on one set of folds. The model is one of the package's own."""
    check_priors(fit.model)
    own, models = name_of(fit.model), variations(fit, None, FACTOR)
    candidates = rivals(fit, models)
    for name, story in (("yu", LinearMultitask), ("pooled", Pooled)):
        candidates.setdefault(name, Candidate(story(noise_spread=fit.model.noise_spread), EM()))
    large = len(data) > _MANY_ROWS or len(data.tasks) > _MANY_TASKS
    used = 1 if large or len(data.features) > _MANY_WEIGHTS else None
    held = cross_validate(data, candidates, Plan(seed=fit._record.seed, used=used), progress)

    if not isinstance(fit.method, EM):
        fit = refits(fit, {"these priors": fit.model}, EM(), data, progress)["these priors"]
    sensitivity = Sensitivity(fit, refits(fit, models, fit.method, data, progress), held)
    alone = dict.fromkeys([own, "yu", ALONE, "pooled"], ALONE)
    comparison = comparison_of(held, alone, alone.keys() - {ALONE})
    return Checks(held, comparison, sensitivity)
