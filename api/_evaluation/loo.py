"""`fit.loo`: how well a fit predicts each of its rows from the others, with no further fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._advice import smoothed_log_densities
from taskgrove._core import Float, InputError, quoted
from taskgrove._state import Record, needs_rows, training_design
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._tables import LocalTable, Table
from taskgrove.inference._base import PaperEM, method_name
from taskgrove.inference._predict import Leaving, left_out_log_densities
from taskgrove.models._editing import in_standard_units
from taskgrove.models._priors import field_of, specs_of
from taskgrove.models._zoo import TextModel, name_of, traits_of


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut:
    """What `Fit.loo` gives: the log density of each row, as predicted from all the others.

    Higher is better. To set two fits side by side, use `taskgrove.compare(fits, folds="loo")`,
    whose standard error is that of their difference.

    Args:
        log_density: The sum over the rows, which ArviZ calls `elpd_loo`. It is a density in the
            units of the target as the formula writes it, or for a discrete target a probability.
        se: The standard error of that sum.
        pointwise: Each labelled row's part, times its weight, under the table's own index.
    """

    log_density: float
    se: float
    pointwise: pd.Series

    def __repr__(self) -> str:
        return (
            f"Leave-one-out log density: {self.log_density:,.1f} ± {self.se:,.1f}, over "
            f"{len(self.pointwise):,} rows."
        )


class TrainingRows(NamedTuple):
    """A fit's labelled rows, of which each is to be left out in turn."""

    table: LocalTable
    design: Design
    leaving: Leaving


def training_rows(record: Record, table: Table | None, purpose: str) -> TrainingRows:
    """Refuse a fit whose rows cannot be left out. `purpose` begins the message."""
    if isinstance(record.method, PaperEM):
        raise InputError(
            f"{purpose} is served under the methods 'em' and 'nuts', not "
            f"{method_name(record.method)!r}. Use taskgrove.compare, whose folds serve any."
        )
    if traits_of(record.model).borrows_rows:
        raise InputError(
            f"{purpose} does not serve {quoted(name_of(record.model))}, which fits every task to "
            "each row. It serves every other model, and taskgrove.compare's folds serve this one."
        )
    if table is None:
        raise needs_rows(purpose)
    local = table.in_memory(purpose)
    target = record.schema.target
    are_repeats = target.extras.sample_weight is not None and not target.relative_weights
    model = in_standard_units(record.model, 1.0)
    fixed = frozenset(name for name in specs_of(model) if isinstance(field_of(model, name), float))
    leaving = Leaving(are_repeats, fixed)
    return TrainingRows(local, training_design(record, local), leaving)


def log_densities(record: Record, rows: TrainingRows) -> Float[np.ndarray, " N"]:
    """Return log p(y_i | the others), in standardised units, for one copy of each row."""
    if isinstance(record.model, TextModel):
        record.model()  # which says that its code was not saved
    record = record.whole
    if record.posterior.chains is None:
        return left_out_log_densities(record.posterior, rows.design, rows.leaving)
    return smoothed_log_densities(record, rows.design, rows.leaving.are_repeats)


def leave_one_out(record: Record, table: Table | None) -> LeaveOneOut:
    """Add up the rows' log densities. The sum's variance is n times that of one observation's."""
    rows = training_rows(record, table, "Leaving each row out, as fit.leave_one_out does,")
    design = rows.design
    unit = record.scaling.target_scale(record.schema, design.task)[1]
    weights = design.row_weights
    each = np.where(weights > 0, log_densities(record, rows) - design.has_density * np.log(unit), 0)
    parts = weights * each
    values, copies = (each, weights) if rows.leaving.are_repeats else (parts, 1.0 * (weights > 0))
    count = copies.sum()
    squares = copies @ np.square(values - parts.sum() / count)
    index = rows.table.frame.index[rows.table.rows.labelled]
    return LeaveOneOut(
        float(parts.sum()),
        float(np.sqrt(squares * count / max(count - 1, 1))),
        pd.Series(parts, index, name="log_density"),
    )
