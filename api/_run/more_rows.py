"""Whether a table is a fit's training table with more rows.

A refit reads only the table that it is given. So a table of the new rows alone would give a fit
that has forgotten the old ones, and must not pass for an update.
"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, plural
from taskgrove._state import Record
from taskgrove.datasets._columns import factorise, parsed_numbers, positions
from taskgrove.datasets._encoding import Schema, rows_by_task, scaling_of
from taskgrove.datasets._tables import LocalTable, Table

_REMEDY = (
    "Give the old rows and the new together, as in pd.concat([old, new]). To fit other rows, use "
    "taskgrove.fit."
)
_UNCONFIRMED = (
    "It could not be confirmed that these {new:,} rows include the {old:,} that the earlier fit "
    "was trained on, since that fit holds only their sums. A refit reads just the table that it "
    "is given, so if these are the new rows alone, it has forgotten the others. Give the old rows "
    "first, and then the new."
)


def _refusal(difference: str, remedy: str = _REMEDY) -> InputError:
    return InputError(
        "data= must be the table that this fit was trained on, with any more rows, but "
        f"{difference}. {remedy}"
    )


def _model_of(schema: Schema) -> dict[str, object]:
    """Describe all that a table says of the model, and that more rows leave as it is."""
    target, structure = schema.target, schema.structure
    found: dict[str, object] = {
        "its target differs": (target.name, target.classes, target.outcomes),
        "the formula of its zeros or of its dispersion differs": schema.part_formulas,
        "its likelihood differs": target.likelihood,
        "its extras, such as an offset, differ": (target.extras, target.relative_weights),
        "its task column differs": schema.task_column,
        "its formula differs": schema.formula and "".join(schema.formula.text.split()),
    }
    if schema.formula is None:
        found["its features differ"] = [(x.name, x.levels is None) for x in schema.columns]
        found["its groupings= differ"] = [each.name for each in structure.groupings]
        found["its smooth= differs"] = structure.as_asked().smooth
    return found


def _check_model(old: Schema, new: Schema) -> None:
    known, given = _model_of(old), _model_of(new)
    differences = [words for words in known if given.get(words) != known[words]]
    if old.formula is None and new.structure.settled and new.coding != old.coding:
        differences.append("its varying= differs")
    if differences:
        raise _refusal(differences[0], "Give the frame or the file itself, to be read as that was.")


def _check_counts(record: Record, table: Table) -> None:
    old, new = record.schema, table.schema
    places = positions(old.tasks, new.tasks)
    counts = np.where(places < 0, 0, table.row_counts[places])
    short = np.array(old.tasks)[counts < record.row_counts].tolist()
    if short and old.has_tasks:
        raise _refusal(f"it has fewer rows than that had of the tasks {listing(short)}")
    if short:
        raise _refusal(f"it has {plural(counts[0], 'row')}, and that had {record.row_counts[0]:,}")
    levels = {each.name: each.levels for each in new.structure.groupings}
    for each in old.structure.groupings:
        absent = np.array(each.levels)[positions(each.levels, levels[each.name]) < 0].tolist()
        if absent:
            raise _refusal(f"it lacks the levels {listing(absent)} of {listing([each.name])}")


def _response(schema: Schema) -> object:
    """Return the target's recipe, which differs if it learns from the rows, as scale() does."""
    return schema.formula and schema.formula.response


def _comparable(values: pd.Series) -> np.ndarray:
    """Return labels as text, and numbers with no more digits than any file keeps."""
    amounts = parsed_numbers(values)
    if np.isfinite(amounts).all():
        mantissas, exponents = np.frexp(amounts)
        return np.ldexp(mantissas.astype(np.float32).astype(float), exponents) + 0.0
    codes, labels = factorise(values)
    return np.array([text.casefold() for text in labels], object)[codes]


def _absent_rows(old: LocalTable, new: LocalTable) -> int:
    """Count the labelled rows of one table that another lacks, in whatever order it has them."""
    frames = [table.as_given()[table.rows.labelled] for table in (old, new)]
    names = [name for name in frames[0].columns if name in frames[1].columns]
    if _response(old.schema) != _response(new.schema):
        names.remove(old.schema.target.name)
    both = pd.concat([frame[names] for frame in frames])
    keys = pd.util.hash_pandas_object(pd.DataFrame({x: _comparable(both[x]) for x in names}), False)
    known, given = map(Counter, np.split(keys.to_numpy(), [len(frames[0])]))
    return (known - given).total()


def _begins_with_training_rows(record: Record, table: LocalTable) -> bool:
    """Say whether each task's first rows have the means and the sds that the fit has kept."""
    old, new = record.schema, table.schema
    if _response(old) != _response(new):
        return False
    rows = table.rows.only_labelled()
    by_task = rows_by_task(rows.task, len(new.tasks))
    counts = zip(positions(old.tasks, new.tasks), record.row_counts, strict=True)
    first = rows.take(np.concatenate([by_task[place][:count] for place, count in counts]))
    found = scaling_of(first, new)
    known = record.scaling

    recipes = [{} if x.formula is None else dict(x.formula.recipes) for x in (old, new)]
    places = old.column_places(), new.column_places()
    pairs: list[tuple[Any, Any]] = [
        ((known.target_centre, known.target_unit), (found.target_centre, found.target_unit)),
        (known.outcome_scales(old.tasks), found.outcome_scales(old.tasks)),
    ]
    for name in (x.name for x in old.columns if x.levels is None and x.name in places[1]):
        if recipes[0].get(name) == recipes[1].get(name):
            pairs.append((known.scale_at(places[0][name][0]), found.scale_at(places[1][name][0])))
    is_plain = not (old.target.is_continuous or old.target.extras.columns)
    if is_plain and record.target_squares and old.target.ratings == new.target.ratings:
        squares = np.square(first.y - new.target.first_rank).sum()
        pairs.append((sum(record.target_squares), squares))
    return all(np.allclose(a, b, 1e-6, 1e-7 * np.max(np.abs(a))) for a, b in pairs)


def check_more_rows(record: Record, training: Table | None, table: Table) -> list[str]:
    """Refuse a table that is not the training table with more rows.

    Returns a warning where that cannot be told, as it may not be from a loaded fit.
    """
    _check_model(record.schema, table.schema)
    _check_counts(record, table)
    count = sum(record.row_counts)
    if isinstance(table, LocalTable) and isinstance(training, LocalTable):
        if absent := _absent_rows(training, table):
            raise _refusal(f"it lacks {absent:,} of those {count:,} rows")
        return []
    if isinstance(table, LocalTable) and _begins_with_training_rows(record, table):
        return []
    return [_UNCONFIRMED.format(new=table.labelled_count, old=count)]
