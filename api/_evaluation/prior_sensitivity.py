"""Whether a fit's conclusions outlast weaker and stronger priors."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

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
    baseline_for,
)
from taskgrove._run import refitted
from taskgrove._state import Record, telling_tasks
from taskgrove.datasets._encoding import Schema
from taskgrove.datasets._tables import Table
from taskgrove.inference._base import EM, Method
from taskgrove.models._editing import adjustable, adjustable_sites, loosened, loosened_sites
from taskgrove.models._zoo import AnyModel, Model, name_of

FACTOR = 4.0
ALONE = "independent"  # the baseline's label
_MOST_LISTED = 6
_SHARING = {1: "a clear gain", 0: "of no clear use", -1: "a clear loss"}


class PriorCheck:
    """What changes between a record and its refits under other priors, which are by label."""

    def __init__(self, record: Record, refits: dict[str, Record], held: HeldOut | None) -> None:
        self._record = record
        own = name_of(record.model)
        self._scored = held is not None and own != ALONE
        found = {
            label: [*_sharing_change(held, own, label), *changes(record, other)]
            for label, other in refits.items()
        }
        rows = [(label, *change) for label, each in found.items() for change in each]
        self.changes = pd.DataFrame(rows, columns=["priors", *Change._fields])
        self.robust = not rows
        self.shifts = {label: shifts(record, other) for label, other in refits.items()}
        moved = [np.abs(each) for each in self.shifts.values()]
        columns = {
            "rms_shift": [np.sqrt(np.mean(each**2)) for each in moved],
            "max_shift": [each.max() for each in moved],
            "changes": [len(each) for each in found.values()],
        }
        if held is not None:
            columns["loss"] = [held.scores[label].loss.mean() for label in refits]
            columns["difference"] = [held.gain(own, label).mean for label in refits]
            columns["se"] = [held.gain(own, label).se for label in refits]
        self.table = pd.DataFrame(columns, pd.Index(list(refits), name="priors"))

    @property
    def headline(self) -> str:
        """The sentence that sums up the verdict."""
        moved = f"A typical weight moves by at most {self.table['rms_shift'].max():.2f} sds."
        if self.robust:
            return f"No conclusion changes under weaker or stronger priors. {moved}"
        counts = self.changes.drop_duplicates("subject")["kind"].value_counts()
        weights = len(self._record.schema.tasks) * len(self._record.schema.contrasts()[0])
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
        if self._record.finds_groups and not {"group", "pair"} & set(counts.index):
            kept.append("which tasks go together")
        rest = f" These do not: {'; '.join(kept)}." if kept else ""
        return f"These conclusions depend on the priors: {'; '.join(parts)}.{rest} {moved}"

    @property
    def verdict(self) -> str:
        """The conclusions that change, in plain words."""
        lines = [self.headline]
        for label, found in self.changes.groupby("priors", sort=False):
            lines.append(f"With {label}:")
            shown = found[:_MOST_LISTED].itertuples()
            lines += [f"  {c.subject} was {c.before}, and is {c.after}" for c in shown]
            if len(found) > _MOST_LISTED:
                lines.append(f"  and {len(found) - _MOST_LISTED:,} more, in .changes")
        return "\n".join(lines)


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
    """Make weaker and stronger models, with all the priors moved together or each by itself."""
    size = len(schema.varying_names)
    known = adjustable(model, schema.target.family, size, schema.parts)
    tasks = telling_tasks(row_counts, size)
    return {
        label: loosened(model, fields, by, size, tasks)
        for label, (fields, by) in _changes(known, names, factor).items()
    }


def own_variations(
    model: AnyModel, arguments: dict[str, Any], names: Iterable[str] | None, factor: float
) -> dict[str, AnyModel]:
    """Do the same for a user's own model, whose priors are known by their sites."""
    known = adjustable_sites(model, arguments)
    if not known:
        raise InputError(
            f"{name_of(model)} has no prior that can be widened. Swap one by its site's name, as "
            "in fit.refit(site=dist.Normal(0, 5))."
        )
    changes = _changes(known, names, factor)
    return {label: loosened_sites(model, *change) for label, change in changes.items()}


def _changes(
    known: list[str], names: Iterable[str] | None, factor: float
) -> dict[str, tuple[list[str], float]]:
    """Say, by label, which of the `known` priors to loosen, and by how much."""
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
        title.format(word): (fields, by)
        for title, fields in sets.items()
        for word, by in (("weaker", factor), ("stronger", 1 / factor))
    }


def refit_each(
    record: Record,
    models: Mapping[str, AnyModel],
    method: Method,
    table: Table,
    progress: bool | Progress,
) -> dict[str, Record]:
    fits: dict[str, Record] = {}
    with progress_display(progress) as report, collected_warnings():

        def tick(*_: object) -> None:
            report("Varying the priors", len(fits), len(models))

        for label, model in models.items():
            fits[label] = refitted(record, model, method, table, tick)
    for label, other in fits.items():
        if not other.posterior.converged:
            warn(
                f"The fit with {label} did not converge, so what changes there may be an artefact."
            )
    return fits


def rivals(own: Model, method: Method, models: dict[str, Model]) -> dict[str, Candidate]:
    """List a fit's own model, its variations and separate fits, all to be fitted by `em`."""
    em = method if isinstance(method, EM) else EM()
    every_model = {name_of(own): own, **models}
    return {ALONE: baseline_for(own)} | {k: Candidate(m, em) for k, m in every_model.items()}
