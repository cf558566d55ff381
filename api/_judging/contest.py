"""`compare`: which model predicts held-out rows best, and whether sharing helps."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from taskgrove._core import InputError, listing, quoted
from taskgrove._evaluation import (
    LOO,
    Candidate,
    Comparison,
    Plan,
    baseline_for,
    comparison_of,
    cross_validate,
    leave_each_out,
    on_one_scale,
    untransformed,
)
from taskgrove._fit import Fit, record_of, training_of
from taskgrove._judging.suiting import AUTO, check_one_sort, suited_to
from taskgrove.datasets._encoding import Schema
from taskgrove.datasets._families import family_named
from taskgrove.datasets._tables import LocalTable
from taskgrove.datasets._tasks import as_tasks, check_order, table_of
from taskgrove.inference._base import (
    EM,
    Method,
    check_pairing,
    check_priors,
    check_table,
    checked_method,
    method_name,
)
from taskgrove.models._priors import field_of, same_prior, specs_of
from taskgrove.models._zoo import AnyModel, Independent, as_model, name_of, traits_of

USUAL_MODELS = ("weight-diffusion", "yu", "independent", "pooled")
_SCORED = ("y", "trials", "sample_weight", "censored")  # on which two losses must agree


def _candidate(label: str, entry: Any, table: LocalTable) -> Candidate:
    if not isinstance(entry, Fit):
        return Candidate(*_model_and_method(entry), table)
    own = _table_of_fit(label, entry, table)
    record = record_of(entry) if own is training_of(entry) else None
    return Candidate(*_model_and_method(entry), own, record)


def _model_and_method(entry: Any) -> tuple[AnyModel, Method]:
    if isinstance(entry, Fit):
        entry = entry.model, entry.method
    if isinstance(entry, tuple | list) and len(entry) != 2:
        raise InputError(f"Give a model, or a pair (model, method), not {len(entry)} things.")
    model, method = entry if isinstance(entry, tuple | list) else (entry, "em")
    model, method = as_model(model), checked_method(method)
    check_pairing(model, method)
    check_priors(model)
    return model, method


def _are_equal(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.shape == other.shape and np.allclose(one, other, 1e-12, 0, equal_nan=True)


def _scores_the_same(first: LocalTable, second: LocalTable) -> bool:
    """Whether two tables have the same targets in the same order, which count as much.

    Either may be a one-to-one transform of a column, such as its log.
    """
    pairs = [(getattr(first.rows, name), getattr(second.rows, name)) for name in _SCORED]
    same_y, *same_extras = (_are_equal(*pair) for pair in pairs)
    return all(same_extras) and (same_y or _are_equal(*map(untransformed, (first, second))))


def _columns(schema: Schema) -> tuple[object, ...]:
    """Say which columns a table reads, and for what."""
    target = schema.target
    names = [each.name for each in schema.columns], [x.name for x in schema.structure.groupings]
    of_target = target.name, target.extras, target.relative_weights
    structure = schema.structure
    of_terms = structure.covariates, structure.coding, structure.autoregression
    return schema.task_column, *of_target, *names, *of_terms, schema.part_formulas


def _table_of_fit(label: str, fit: Fit, table: LocalTable) -> LocalTable:
    """The rows of `table`, read as the fit read its own: with its formula and its likelihood."""
    own = training_of(fit)
    if isinstance(own, LocalTable) and _scores_the_same(own, table):
        return own
    schema = record_of(fit).schema
    if _columns(schema) == _columns(table.schema):
        structure = schema.structure.as_asked()
        own = table.with_likelihood(schema.target.likelihood).with_structure(
            shared=structure.shared if structure.settled else (),
            settled=structure.settled,
            smooth=structure.smooth,
            search=structure.search,
        )
        if _scores_the_same(own, table):
            return own
    cause = "It was trained on other rows, or has another target or other weights."
    if not isinstance(training_of(fit), LocalTable):
        cause = "It does not hold its rows, and its columns are not those of the table."
    raise InputError(
        f"The fit {quoted(label)} cannot be cross-validated on the same rows as the table. {cause} "
        "Fit every model to the same rows, in the same order, with the same target; where rows are "
        "dropped for their gaps, drop them first."
    )


def _free_label(wanted: str, taken: Mapping[str, object]) -> str:
    labels = (wanted, *(f"{wanted} ({number})" for number in range(2, len(taken) + 2)))
    return next(label for label in labels if label not in taken)


def _labelled(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        if len(set(map(str, models))) < len(models):
            raise InputError(f"Labels become text, and two of {listing(models, 12)} read the same.")
        return {str(label): entry for label, entry in models.items()}
    found: dict[str, Any] = {}
    several = isinstance(models, Iterable) and not isinstance(models, str)
    for entry in models if several else [models]:
        model, method = _model_and_method(entry)
        routine = "" if isinstance(method, EM) else f" by {method_name(method)}"
        found[_free_label(name_of(model) + routine, found)] = entry
    return found


def _table_and_entries(
    data: Any, models: Any, formula: str | None, options: dict[str, Any]
) -> tuple[LocalTable, dict[str, Any]]:
    """Fits may stand in the place of the rows, which are then those of the first."""
    fits = list(data.values()) if isinstance(data, Mapping) else data
    if not (isinstance(fits, list | tuple) and fits and isinstance(fits[0], Fit)):
        check_order("compare", formula, data, models)
        return table_of(as_tasks(data, formula, options)).in_memory("compare"), _labelled(models)
    for name in [*([] if formula is None else ["formula"]), *options]:
        raise InputError(f"Fits keep their own rows and formulas, so compare takes no {name}=.")
    if models is not USUAL_MODELS:
        raise InputError("Give the fits alone, or else the rows and then the models.")
    table = training_of(fits[0])
    if table is None:
        raise InputError("A loaded fit lacks its rows, so give them first: compare(data, fits).")
    return table.in_memory("compare"), _labelled(data)


def _under_each(
    candidates: dict[str, Candidate], likelihoods: Any, table: LocalTable
) -> dict[str, Candidate]:
    names = [likelihoods] if isinstance(likelihoods, str) else list(likelihoods)
    names = suited_to(table) if names == [AUTO] else names
    for name in names:
        family_named(name)
    under = cache(LocalTable.with_likelihood)  # so that models of one table have one baseline
    return {
        f"{label}, {name}": each._replace(table=under(each.table or table, name), record=None)
        for label, each in candidates.items()
        for name in names
    }


def _fair_loss(tables: Mapping[str, LocalTable], loss: str | None, differ: bool) -> str | None:
    """For candidates, by label, that read the rows as these tables do, and whose targets may
    `differ` by a transform."""
    if len({each.schema.target.likelihood for each in tables.values()}) < 2 and not differ:
        return loss
    check_one_sort(tables)
    if loss not in (None, "log"):
        raise InputError(
            "Likelihoods, and a target's transforms, are compared by their log density, so leave "
            "loss= out."
        )
    return "log"


def _baseline(candidate: Candidate, candidates: dict[str, Candidate]) -> str:
    """The label of the separate fits to set a model against, which are added if they are new."""
    wanted = baseline_for(candidate.model, candidate.table)
    for label, (other, method, table, *_) in candidates.items():
        if type(other) is Independent and method == EM() and table is wanted.table:
            pairs = ((field_of(other, x), field_of(wanted.model, x)) for x in specs_of(other))
            if all(same_prior(*pair) for pair in pairs):
                return label
    label = _free_label("separate fits", candidates)
    candidates[label] = wanted
    return label


def compare(
    data: Any,
    models: Any = USUAL_MODELS,
    *,
    folds: int | str = 5,
    by: str = "rows",
    loss: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
    time: Any = None,
    likelihoods: Any = None,
    formula: str | None = None,
    **options: Any,
) -> Comparison:
    """Cross-validate models on the same folds, and set each against fitting every task alone.

    Args:
        data: The rows, as for `fit`, in memory. Or, with no `models`, fits of the same rows.
        models: A list, or a dict by label, of models, their names, pairs (model, method) or fits.
            A fit keeps its own formula, likelihood, shared weights and curves. Its target may be a
            transform of the others', such as log(y) beside y.
        folds: How many folds. Or "loo", which predicts each row from all the others as `Fit.loo`
            does, and takes one fit of each model.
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
            the log loss, so all must be for whole numbers, or all for continuous ones. "auto" tries
            each that suits the target, with each of its links.
        formula: In lme4's syntax, such as `"y ~ x + (x | site)"`, where `data` is a table.
        **options: Where `data` is a table, any option of `Tasks.from_formula`, such as
            `likelihood` or `task`. Without a formula, any of `Tasks.from_frame` or `from_file`.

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
    table, entries = _table_and_entries(data, models, formula, options)
    candidates = {label: _candidate(label, entry, table) for label, entry in entries.items()}
    if likelihoods is not None:
        candidates = _under_each(candidates, likelihoods, table)
    if not candidates:
        raise InputError("Give at least one model to compare.")
    tables = {label: each.table or table for label, each in candidates.items()}
    schemas = {label: each.schema for label, each in tables.items()}
    for label, each in candidates.items():
        check_table(each.model, each.method, schemas[label])
    differ = not all(
        _are_equal((x.table or table).rows.y, table.rows.y) for x in candidates.values()
    )
    plan = Plan(folds, by, _fair_loss(tables, loss, differ), seed, time=time)
    with_tasks = {k: each for k, each in candidates.items() if schemas[k].has_tasks}
    sharing = [k for k, each in with_tasks.items() if traits_of(each.model).shares]
    alone = {label: label for label in candidates}  # a formula with no bar has nothing to share
    alone |= {label: _baseline(each, candidates) for label, each in with_tasks.items()}
    if isinstance(folds, str) and folds == LOO:
        held, _ = leave_each_out(table, candidates, plan, progress)
    else:
        held = cross_validate(table, candidates, plan, progress, n_jobs)
    if differ:
        held = on_one_scale(held, {k: each.table or table for k, each in candidates.items()})
    return comparison_of(held, alone, sharing)
