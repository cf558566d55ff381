"""`compare`: which model predicts held-out rows best, and whether sharing helps."""

from collections.abc import Iterable, Mapping
from typing import Any

from taskgrove._core import InputError, listing
from taskgrove._evaluation.comparison import Comparison, comparison_of
from taskgrove._evaluation.cross_validation import Candidate, Plan, baseline_for, cross_validate
from taskgrove._fit import Fit
from taskgrove.datasets._encoding import BINARY, CONTINUOUS, TARGET_KINDS, Schema, check_likelihood
from taskgrove.datasets._tasks import Tasks, table_of
from taskgrove.inference._base import (
    EM,
    check_pairing,
    check_priors,
    check_table,
    checked_method,
    method_name,
)
from taskgrove.models._editing import changed_fields
from taskgrove.models._priors import same_prior
from taskgrove.models._zoo import Independent, as_story, name_of, traits_of

USUAL_MODELS = ("weight-diffusion", "yu", "independent", "pooled")


def _candidate(entry: Any) -> Candidate:
    likelihood = None
    if isinstance(entry, Fit):
        # A fit of either of the usual two stands only for its model and its method.
        is_usual = TARGET_KINDS[entry.likelihood] in (CONTINUOUS, BINARY)
        likelihood = None if is_usual else entry.likelihood
        entry = entry.model, entry.method
    if isinstance(entry, tuple | list) and len(entry) != 2:
        raise InputError(f"Give a model, or a pair (model, method), not {len(entry)} things.")
    model, method = entry if isinstance(entry, tuple | list) else (entry, "em")
    found = Candidate(as_story(model), checked_method(method), (), likelihood)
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


def _under_each(candidates: dict[str, Candidate], likelihoods: Any) -> dict[str, Candidate]:
    names = [likelihoods] if isinstance(likelihoods, str) else list(likelihoods)
    for name in names:
        check_likelihood(name)
    return {
        f"{label}, {name}": each._replace(likelihood=name)
        for label, each in candidates.items()
        for name in names
    }


def _fair_loss(schemas: list[Schema], loss: str | None) -> str | None:
    """For candidates that see the table as these schemas do."""
    targets = {each.target.likelihood: each.target for each in schemas}
    if len(targets) < 2:
        return loss
    densities = [name for name, each in targets.items() if each.is_continuous]
    if 0 < len(densities) < len(targets):
        others = listing(name for name in targets if name not in densities)
        raise InputError(
            f"Under {listing(densities)} a row has a density, and under {others} a probability, so "
            "setting them side by side would not be fair. Compare likelihoods of one sort, or "
            "compare each by itself with loss='squared'."
        )
    if loss not in (None, "log"):
        raise InputError("Likelihoods are compared by their log density, so leave loss= out.")
    return "log"


def _baseline(candidate: Candidate, candidates: dict[str, Candidate]) -> str:
    """The label of the separate fits to set a model against, which are added if they are new."""
    wanted = baseline_for(candidate.model, candidate.likelihood)
    for label, (other, method, _, likelihood) in candidates.items():
        if type(other) is Independent and (method, likelihood) == (EM(), wanted.likelihood):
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
    likelihoods: Any = None,
) -> Comparison:
    """Cross-validate models on the same folds, and set each against fitting every task alone.

    Args:
        data: The rows, which must be in memory.
        models: A list, or a dict by label, of models, their names, pairs (model, method) or fits.
        folds: How many folds.
        by: "rows" holds out a part of every task. "tasks" holds out whole tasks, and so scores
            predictions for a task that was never seen. "labels" holds out whole tasks' targets, and
            keeps their inputs for a model with `inputs`.
        loss: "squared" or "log". The default is squared for a Gaussian target, and otherwise log.
            Only the log loss rewards the right width of interval.
        seed: For the folds and the fits.
        n_jobs: How many folds joblib fits at once, or -1 for one a core. The default is one, or
            what `joblib.parallel_config` says. The result is the same.
        progress: Whether work that takes more than a few seconds shows progress on stderr.
        time: A column of numbers or dates, which need not be a feature, or a value for each row.
            The later half of the times is then cut into `folds` periods, and each is predicted from
            all that came before it.
        likelihoods: A list of names, under each of which every model is tried. They are scored by
            the log loss, so all must be for whole numbers, or all for continuous ones.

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
    if likelihoods is not None:
        candidates = _under_each(candidates, likelihoods)
    if not candidates:
        raise InputError("Give at least one model to compare.")
    own = table.schema.target.likelihood
    candidates = {k: v._replace(likelihood=v.likelihood or own) for k, v in candidates.items()}
    tables = [table.with_likelihood(each.likelihood or own) for each in candidates.values()]
    for each, seen in zip(candidates.values(), tables, strict=True):
        check_table(each.model, each.method, seen.schema)
    loss = _fair_loss([each.schema for each in tables], loss)
    sharing = [k for k, each in candidates.items() if traits_of(each.model).shares]
    alone = {label: _baseline(each, candidates) for label, each in [*candidates.items()]}
    held = cross_validate(
        tables[0], candidates, Plan(folds, by, loss, seed, time=time), progress, n_jobs
    )
    return comparison_of(held, alone, sharing)
