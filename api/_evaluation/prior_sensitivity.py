"""`sensitivity`: whether a fit's conclusions outlast weaker and stronger priors."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from taskgrove._core import (
    InputError,
    Progress,
    collected_warnings,
    plural,
    progress_display,
    suggestion,
    warn,
)
from taskgrove._evaluation.conclusions import Change, changes, shifts
from taskgrove._evaluation.cross_validation import (
    Candidate,
    HeldOut,
    Plan,
    baseline_for,
    cross_validate,
)
from taskgrove._fit import Fit, record_of, refitted, training_of
from taskgrove._state import as_fitted, needs_rows, telling_tasks
from taskgrove.datasets._encoding import Schema
from taskgrove.datasets._tables import Table
from taskgrove.datasets._tasks import Tasks
from taskgrove.inference._base import EM, Method, check_priors
from taskgrove.models._editing import adjustable, loosened
from taskgrove.models._likelihoods import likelihood_named
from taskgrove.models._priors import checked_number
from taskgrove.models._zoo import Model, name_of, zoo_name

FACTOR = 4.0
ALONE = "independent"  # the baseline's label
_MOST_LISTED = 6
_SHARING = {1: "a clear gain", 0: "of no clear use", -1: "a clear loss"}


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
        self.fits = fits
        self._fit = fit
        own = name_of(fit.model)
        self._scored = held is not None and own != ALONE
        found = {
            label: [*_sharing_change(held, own, label), *changes(fit, other)]
            for label, other in fits.items()
        }
        rows = [(label, *change) for label, each in found.items() for change in each]
        self.changes = pd.DataFrame(rows, columns=["priors", *Change._fields])
        self.robust = not rows
        moved = [np.abs(shifts(fit, other)) for other in fits.values()]
        columns = {
            "rms_shift": [np.sqrt(np.mean(each**2)) for each in moved],
            "max_shift": [each.max() for each in moved],
            "changes": [len(each) for each in found.values()],
        }
        if held is not None:
            columns["loss"] = [held.scores[label].loss.mean() for label in fits]
            columns["difference"] = [held.gain(own, label).mean for label in fits]
            columns["se"] = [held.gain(own, label).se for label in fits]
        self.table = pd.DataFrame(columns, pd.Index(list(fits), name="priors"))

    @property
    def _headline(self) -> str:
        moved = f"A typical weight moves by at most {self.table['rms_shift'].max():.2f} sds."
        if self.robust:
            return f"No conclusion changes under weaker or stronger priors. {moved}"
        counts = self.changes.drop_duplicates("subject")["kind"].value_counts()
        weights = len(self._fit.weights) * len(record_of(self._fit).schema.contrasts()[0])
        parts = []
        if "sharing" in counts:
            parts.append("whether sharing helps")
        for kind in ("group", "pair"):
            if kind in counts:
                parts.append(f"{plural(counts[kind], kind)} of tasks")
        for kind in ("sign", "size"):
            count = counts.get(kind, 0)
            if count:
                parts.append(f"the {kind} of {count:,} of the {weights:,} weights")
        kept = ["whether sharing helps"] if self._scored and "sharing" not in counts else []
        if record_of(self._fit).finds_groups and not {"group", "pair"} & set(counts.index):
            kept.append("which tasks go together")
        rest = f" These do not: {'; '.join(kept)}." if kept else ""
        return f"These conclusions depend on the priors: {'; '.join(parts)}.{rest} {moved}"

    @property
    def verdict(self) -> str:
        """The conclusions that change, in plain words."""
        lines = [self._headline]
        for label, found in self.changes.groupby("priors", sort=False):
            lines.append(f"With {label}:")
            shown = found[:_MOST_LISTED].itertuples()
            lines += [f"  {c.subject} was {c.before}, and is {c.after}" for c in shown]
            if len(found) > _MOST_LISTED:
                lines.append(f"  and {len(found) - _MOST_LISTED:,} more, in .changes")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.verdict


def first_line(found: Sensitivity) -> str:
    """Of its verdict, which sums up the rest."""
    return found.verdict.splitlines()[0]


def shifts_by_priors(found: Sensitivity) -> dict[str, np.ndarray]:
    return {label: shifts(found._fit, other) for label, other in found.fits.items()}  # noqa: SLF001


def _sharing_change(held: HeldOut | None, own: str, other: str) -> list[Change]:
    if held is None or own == ALONE:
        return []
    signs = [held.sign(label, ALONE) for label in (own, other)]
    gains = [held.gain(label, ALONE) for label in (own, other)]
    # A gain that was clear has not gone while it is still more than a standard error.
    if signs[0] == signs[1] or all(sum(signs) * gain.mean > gain.se for gain in gains):
        return []
    return [Change("sharing", "sharing", *(_SHARING[sign] for sign in signs))]


def variations(
    model: Model,
    schema: Schema,
    row_counts: Sequence[int],
    names: Iterable[str] | None,
    factor: float,
) -> dict[str, Model]:
    """All the priors moved together, or else each of those named by itself."""
    size = len(schema.varying_names)
    known = adjustable(model, likelihood_named(schema.target.likelihood), size, schema.parts)
    sets = {"{} priors": known}
    if names is not None:
        chosen = known if names == "each" else [names] if isinstance(names, str) else list(names)
        sets = {f"a {{}} prior on {name}": [name] for name in chosen}
        if not chosen:
            raise InputError("priors is empty. Name some fields, or leave it out for all of them.")
        for name in set(chosen) - set(known):
            hint = suggestion(str(name), known)
            raise InputError(f"This fit has no prior {name!r} to vary. {hint}")
    return {
        title.format(word): loosened(model, fields, by, size, telling_tasks(row_counts, size))
        for title, fields in sets.items()
        for word, by in (("weaker", factor), ("stronger", 1 / factor))
    }


def refits(
    fit: Fit, models: dict[str, Model], method: Method, table: Table, progress: bool | Progress
) -> dict[str, Fit]:
    fits: dict[str, Fit] = {}
    with progress_display(progress) as report, collected_warnings():

        def tick(*_: object) -> None:
            report("Varying the priors", len(fits), len(models))

        for label, model in models.items():
            fits[label] = Fit(refitted(record_of(fit), model, method, table, tick), table)
    for label, other in fits.items():
        if not other.diagnostics.converged:
            warn(
                f"The fit with {label} did not converge, so what changes there may be an artefact."
            )
    return fits


def rivals(own: Model, method: Method, models: dict[str, Model]) -> dict[str, Candidate]:
    """A fit's own model, its variations, and separate fits, all for `em`."""
    em = method if isinstance(method, EM) else EM()
    stories = {name_of(own): own, **models}
    return {ALONE: baseline_for(own)} | {k: Candidate(m, em) for k, m in stories.items()}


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
        fit: A fit of one of the models in `taskgrove.models`.
        data: The training rows, which a loaded fit needs.
        priors: Fields to vary one at a time, or "each". By default all move together.
        factor: A weaker prior allows values this many times as large, and a stronger one as small.
        folds: Of the cross-validation, by `em`, that says whether sharing still helps. None skips
            it.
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
    if not zoo_name(fit.model):
        raise InputError(
            f"The priors of {name_of(fit.model)} are not known here. Vary them with fit.refit."
        )
    check_priors(fit.model)
    factor = checked_number("factor", factor)
    if factor <= 1:
        raise InputError(f"factor must be above 1, not {factor:g}.")
    table = training_of(fit, data)
    if table is None:
        raise needs_rows("sensitivity")

    table = as_fitted(record_of(fit), table)
    models = variations(fit.model, record_of(fit).schema, record_of(fit).row_counts, priors, factor)
    held = None
    if folds is not None:
        local = table.in_memory("Scoring each prior on held-out rows", "Pass folds=None. ")
        if table.row_counts.max() > 1:
            candidates = rivals(fit.model, fit.method, models)
            held = cross_validate(
                local, candidates, Plan(folds, seed=record_of(fit).seed), progress
            )
    return Sensitivity(fit, refits(fit, models, fit.method, table, progress), held)
