"""`compare`: which model predicts held-out rows best, and whether sharing helps."""

from collections.abc import Iterable, Mapping
from typing import Any

from taskgrove._core import InputError, listing
from taskgrove._evaluation.comparison import Comparison, comparison_of
from taskgrove._evaluation.cross_validation import Candidate, Plan, baseline_for, cross_validate
from taskgrove._fit import Fit
from taskgrove.datasets._tasks import Tasks, table_of
from taskgrove.inference._base import (
    EM,
    check_block,
    check_pairing,
    check_priors,
    checked_method,
    method_name,
)
from taskgrove.models._editing import changed_fields
from taskgrove.models._priors import same_prior
from taskgrove.models._zoo import Independent, Story, as_story, name_of, traits_of

USUAL_MODELS = ("weight-diffusion", "yu", "independent", "pooled")


def _candidate(entry: Any) -> Candidate:
    if isinstance(entry, Fit):
        entry = entry.model, entry.method
    if isinstance(entry, tuple | list) and len(entry) != 2:
        raise InputError(f"Give a model, or a pair (model, method), not {len(entry)} things.")
    model, method = entry if isinstance(entry, tuple | list) else (entry, "em")
    found = Candidate(as_story(model), checked_method(method))
    check_pairing(found.model, found.method)
    check_priors(found.model)
    return found


def _free_label(wanted: str, taken: Mapping[str, object]) -> str:
    labels = (wanted, *(f"{wanted} ({number})" for number in range(2, len(taken) + 2)))
    return next(label for label in labels if label not in taken)


def _candidates(models: Any) -> dict[str, Candidate]:
    if isinstance(models, Mapping):
        if len(set(map(str, models))) < len(models):
            raise InputError(f"Labels become text, and two of {listing(models, 12)} read the same.")
        return {str(label): _candidate(entry) for label, entry in models.items()}
    found: dict[str, Candidate] = {}
    several = isinstance(models, Iterable) and not isinstance(models, str)
    for each in map(_candidate, models if several else [models]):
        routine = "" if isinstance(each.method, EM) else f" by {method_name(each.method)}"
        found[_free_label(name_of(each.model) + routine, found)] = each
    return found


def _baseline(model: Story, candidates: dict[str, Candidate]) -> str:
    """The label of the separate fits to set a model against, which are added if they are new."""
    wanted = baseline_for(model)
    for label, (other, method, _) in candidates.items():
        if type(other) is Independent and method == wanted.method:
            plain = changed_fields(other).keys() <= {"noise_spread"}
            if plain and same_prior(other.noise_spread, vars(wanted.model)["noise_spread"]):
                return label
    label = _free_label("separate fits", candidates)
    candidates[label] = wanted
    return label


def compare(
    data: Tasks,
    models: Any = USUAL_MODELS,
    *,
    folds: int = 5,
    by: str = "rows",
    loss: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
    time: Any = None,
) -> Comparison:
    """Cross-validate models on the same folds, and set each against fitting every task alone.

    Args:
        data: The rows, which must be in memory.
        models: A list, or a dict by label, of models, their names, pairs (model, method) or fits.
        folds: How many folds.
        by: "rows" holds out a part of every task. "tasks" holds out whole tasks, and so scores
            predictions for a task that was never seen. "labels" holds out whole tasks' targets, and
            keeps their inputs for a model with `inputs`.
        loss: "squared" or "log". The default is squared for a continuous target, and log for a
            binary one. Only the log loss rewards the right width of interval.
        seed: For the folds and the fits.
        n_jobs: How many folds joblib fits at once, or -1 for one a core. The default is one, or
            what `joblib.parallel_config` says. The result is the same.
        progress: Whether work that takes more than a few seconds shows progress on stderr.
        time: A column of numbers or dates, which need not be a feature, or a value for each row.
            The later half of the times is then cut into `folds` periods, and each is predicted from
            all that came before it.

    Returns:
        A frame with a row for each model, best first, and a `verdict` in plain words.

    Examples:
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
        >>> result = tg.compare(data, ["yu", "pooled"], folds=2)
        >>> list(result.index)
        ['yu', 'pooled']
        >>> bool(result.loc["pooled", "distinct"])
        True
    """
    table = table_of(data).in_memory("compare")
    candidates = _candidates(models)
    if not candidates:
        raise InputError("Give at least one model to compare.")
    for each in candidates.values():
        check_block(each.model, each.method, table.schema.structure.options)
    sharing = [k for k, each in candidates.items() if traits_of(each.model).shares]
    alone = {label: _baseline(each.model, candidates) for label, each in [*candidates.items()]}
    held = cross_validate(
        table, candidates, Plan(folds, by, loss, seed, time=time), progress, n_jobs
    )
    return comparison_of(held, alone, sharing)
