"""`sensitivity`: whether a fit's conclusions outlast weaker and stronger priors."""

from collections.abc import Iterable, Mapping

from taskgrove._core import InputError
from taskgrove._evaluation import (
    FACTOR,
    HeldOut,
    Plan,
    PriorCheck,
    cross_validate,
    own_variations,
    refit_each,
    rivals,
    variations,
)
from taskgrove._fit import Fit, record_of, training_of
from taskgrove._run import model_arguments
from taskgrove._state import as_fitted, needs_rows
from taskgrove.datasets._tasks import Tasks
from taskgrove.inference._base import check_priors
from taskgrove.models._priors import checked_number
from taskgrove.models._zoo import AnyModel, TextModel, is_built_in


class Sensitivity:
    """What `taskgrove.sensitivity` returns. Print it for the verdict.

    Attributes:
        robust: Whether no conclusion changes.
        changes: A row for each conclusion that does: under which `priors`, its `kind`, its
            `subject`, and what it was `before` and is `after`.
        table: A row for each set of priors: the typical and the largest shift of a weight, in
            sds, the number of changes, and the cross-validated loss if there is one.
        fits: The refits, by the same labels.
    """

    def __init__(self, fit: Fit, fits: dict[str, Fit], held: HeldOut | None, /) -> None:
        refits = {label: record_of(each) for label, each in fits.items()}
        self._check = PriorCheck(record_of(fit), refits, held)
        self.robust = self._check.robust
        self.changes = self._check.changes
        self.table = self._check.table
        self.fits = fits

    @property
    def verdict(self) -> str:
        """The conclusions that change, in plain words."""
        return self._check.verdict

    def __repr__(self) -> str:
        return self.verdict


def prior_check_of(sensitivity: Sensitivity) -> PriorCheck:
    return sensitivity._check  # noqa: SLF001


def sensitivity(
    fit: Fit,
    data: Tasks | None = None,
    *,
    priors: Iterable[str] | None = None,
    factor: float = FACTOR,
    folds: int | None = 5,
    progress: bool = True,
) -> Sensitivity:
    """Refit under weaker and stronger priors, and list the conclusions that change.

    Args:
        fit: Any fit.
        data: The training rows, which a loaded fit needs.
        priors: Fields to vary one at a time, or "each". By default all move together. For a
            model of your own they are sites.
        factor: A weaker prior allows values this many times as large, and a stronger one as small.
        folds: Of the cross-validation, by `em`, that says whether sharing still helps. None skips
            it, as does a model of your own.
        progress: Whether work that takes more than a few seconds shows progress on stderr.

    Returns:
        The conclusions that change, the refits, and a `verdict` in plain words.

    Examples:
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
        >>> result = tg.sensitivity(tg.fit(data, "yu"), priors=["scale"], folds=None)
        >>> list(result.fits)
        ['a weaker prior on scale', 'a stronger prior on scale']
        >>> result.robust
        True
    """
    if not isinstance(fit, Fit):
        raise InputError(f"sensitivity takes a Fit, from taskgrove.fit, not {type(fit).__name__}.")
    if isinstance(fit.model, TextModel):
        fit.model()  # which says that a saved fit holds no code
    check_priors(fit.model)
    factor = checked_number("factor", factor)
    if factor <= 1:
        raise InputError(f"factor must be above 1, not {factor:g}.")
    record = record_of(fit)
    table = training_of(fit, data)
    if table is None:
        raise needs_rows("sensitivity")

    table = as_fitted(record, table)
    held = None
    models: Mapping[str, AnyModel]
    if not is_built_in(fit.model):  # which `em`, and so the folds, cannot fit
        models = own_variations(fit.model, model_arguments(record, table), priors, factor)
    else:
        models = ours = variations(fit.model, record.schema, record.row_counts, priors, factor)
        if folds is not None:
            local = table.in_memory("Scoring each prior on held-out rows", "Pass folds=None. ")
            if table.row_counts.max() > 1:
                candidates = rivals(fit.model, fit.method, ours)
                held = cross_validate(local, candidates, Plan(folds, seed=record.seed), progress)
    refits = refit_each(record, models, fit.method, table, progress)
    return Sensitivity(fit, {label: Fit(each, table) for label, each in refits.items()}, held)
