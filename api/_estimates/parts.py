"""The tables of a fit with several predictors, each of whose parts is read as a fit of one is."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted
from taskgrove._estimates.effects import Contrasts
from taskgrove._state import MEAN, Record, parts_of
from taskgrove.datasets._columns import label
from taskgrove.datasets._joint import DISPERSION, HURDLE, OPTIONS, ZERO, name_of_part

_ZEROS = {ZERO: "an extra zero", HURDLE: "a zero"}


def part_named(record: Record, name: object, others: tuple[str, ...] = ()) -> Record:
    """Return the record of one part. `others` are further names that the caller takes."""
    target = record.schema.target
    known = record.by_part
    if target.positive is not None:  # two classes are a categorical target too
        known = known | {target.positive: record}
    text = label(name) if np.isscalar(name) else None
    if text in known:
        return known[text]
    hint = ""
    if text == (target.categories or target.classes or [MEAN])[0]:
        hint = " That is the first class, against which the others are set."
    elif text in (ZERO, DISPERSION):
        hint = f" To give it one, fit it with {OPTIONS[str(text)]}=."
    names = listing(dict.fromkeys([*known, *others]), 12)
    raise InputError(f"This fit has no part {quoted(name)}. Its parts are {names}.{hint}")


def of_every_part(record: Record, table_of: Callable[[Record], pd.DataFrame]) -> pd.DataFrame:
    """Stack a table that has a row for each term, from all the parts."""
    found: list[pd.DataFrame] = []
    for name, part in record.by_part.items():
        table = table_of(part)
        is_own = part is record
        named = table if is_own else table.rename(lambda x, name=name: f"{name}: {x}", level=-1)
        found.append(named)
    found = [table for table in found if len(table)] or found[:1]
    return found[0] if len(found) == 1 else pd.concat(found)


def of_the_mean(record: Record, table_of: Callable[[Record], pd.DataFrame]) -> pd.DataFrame:
    """Return the mean's table, which for classes stacks that of each."""
    return (
        table_of(record)
        if record.schema.target.categories is None
        else of_every_part(record, table_of)
    )


def beside_every_part(record: Record, table_of: Callable[[Record], pd.DataFrame]) -> pd.DataFrame:
    """Join a table that has a row for each task. A part with no bar for it is alike in all."""
    if not record.schema.target.parts:
        return table_of(record)
    index = pd.Index(record.schema.tasks, name="task")
    found = []
    for name, part in record.by_part.items():
        table = table_of(part)
        values = np.broadcast_to(table, (len(index), table.shape[1]))
        found.append(
            pd.DataFrame(
                values, index, table.columns if part is record else f"{name}: " + table.columns
            )
        )
    return pd.concat(found, axis=1)


def title_of_part(record: Record, name: str) -> str:
    """Say what a part's predictor is, as "the log odds of an extra zero"."""
    target = record.schema.target
    if target.categories is not None:
        return f"the log odds of {quoted(name)} against {quoted(target.categories[0])}"
    if name == DISPERSION:
        return f"the {record.by_part[name].unit}"
    if name == ZERO:
        return f"the log odds of {_ZEROS[target.others[0]]}"
    return f"the {record.unit}" if record.unit else quoted(target.name)


def on_parts(record: Record) -> list[str]:
    """Give each further predictor's formula, or the classes."""
    target = record.schema.target
    if target.categories is not None:
        first, *others = target.categories
        return [f"Classes: {listing(others, 12)}, each set against {quoted(first)}"]
    lines = []
    for kind, schema in zip(target.others, record.schema.others, strict=True):
        assert schema.formula is not None
        text = " ".join(schema.formula.text.split())
        title = title_of_part(record, name_of_part(kind))
        shown = text if text.isprintable() else quoted(text)
        lines.append(f"{kind.capitalize()} formula, for {title}: {shown}")
    return lines


def of_one_predictor(record: Record, name: str) -> Record:
    """Return the mean's record for the method of this name. Among classes, none stands for all."""
    if (classes := record.schema.target.categories) is not None:
        raise InputError(
            f"Each class has its own {name}, so ask one: fit.part({quoted(classes[1])}).{name}."
        )
    return record


def whole_contrasts(record: Record) -> Contrasts:
    """Give the fixed effects of every part, as functions of all the parts' weights."""
    if not record.schema.target.parts:
        return Contrasts.of(record)
    identity = np.eye(record.whole.posterior.weights.means.shape[2])
    found = []
    for name, part in parts_of(record.schema, record.scaling).items():
        own = Contrasts.of(record.by_part[name])
        names = [x if record.by_part[name] is record else f"{name}: {x}" for x in own.names]
        found.append((names, own.loadings @ part.picks.weights(identity, 0), *own[2:]))
    every_name, *arrays = map(np.concatenate, zip(*found, strict=True))
    return Contrasts(tuple(every_name.tolist()), *arrays)
