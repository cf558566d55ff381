"""What `taskgrove predict` prints: a file's predictions at once, or a folder's as they come."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from taskgrove._cli.csv_text import as_text, to_csv
from taskgrove._core import collected_warnings, cores, listing, warn
from taskgrove._fit import Fit, absent_columns, for_population, optional_columns, record_of
from taskgrove.datasets._columns import factorise
from taskgrove.datasets._dask import dask_module
from taskgrove.datasets._encoding import Schema
from taskgrove.datasets._readers import FileOptions, read_table

Interval = dict[str, Any]  # the keywords that say which one is wanted


def _columns(fit: Fit) -> tuple[list[str], list[str]]:
    """Those of labels, and those of numbers."""
    schema = record_of(fit).schema
    each = [_features(own) for own in (schema, *schema.others)]
    labels, features = ([name for own in each for name in own[k]] for k in range(2))
    needed = (
        v for k, v in schema.extra_steps.items() if k not in ("sample_weight", "se", "censored")
    )
    extras = [name for step in needed for name in step.columns()] + schema.series_inputs
    tasks = [] if schema.target.outcomes else schema.task_inputs
    # A column that is also a number, as in year + (1 | year), is read as one.
    of_task = [name for name in tasks if schema.formula is None or name in schema.formula.labels]
    return of_task + labels, [*features, *extras, *(name for name in tasks if name not in of_task)]


def _se_columns(fit: Fit) -> list[str]:
    step = record_of(fit).schema.extra_steps.get("se")
    return [] if step is None else list(step.columns())


def _features(schema: Schema) -> tuple[list[str], list[str]]:
    formula = schema.formula
    if formula is not None:
        levelled = [
            x.name for x in schema.columns if x.levels is not None and x.name in formula.inputs
        ]
        read = {*formula.inputs, *schema.extra_inputs}
        used = [name for name in formula.labels if name in read]
        return [*levelled, *used], schema.input_names
    levelled = [column.name for column in schema.columns if column.levels is not None]
    levelled += [each.name for each in schema.structure.groupings]
    return levelled, [column.name for column in schema.columns]


def _wide_csv(fit: Fit, frame: pd.DataFrame, interval: Interval) -> str:
    schema = record_of(fit).schema
    frame = frame.drop(columns=schema.task_column, errors="ignore")
    bounds = fit.predict_interval(frame, **interval)
    with collected_warnings():  # they have just been given
        means = fit.predict(frame)
    columns: dict[str, Any] = {}
    for place, name in enumerate(schema.target.outcomes):
        lower, upper = bounds[:, place].T
        columns |= {name: means[name], f"{name} lower": lower, f"{name} upper": upper}
    return to_csv(pd.DataFrame(columns, frame.index).rename(str), str(frame.index.name or "row"))


def _of_means(fit: Fit, frame: pd.DataFrame, interval: Interval) -> dict[str, Any]:
    lower, upper = fit.predict_interval(frame, **interval).T
    with collected_warnings():  # they have just been given
        columns = {"prediction": fit.predict(frame), "lower": lower, "upper": upper}
        shares = fit.predict_proba(frame).items() if record_of(fit).schema.target.ratings else ()
    return columns | {f"P({rating})": values.to_numpy() for rating, values in shares}


def _of_classes(fit: Fit, frame: pd.DataFrame, interval: Interval) -> dict[str, Any]:
    """Give the likeliest class, and then each one's probability with its interval."""
    bounds = fit.predict_interval(frame, **interval)
    with collected_warnings():  # they have just been given
        shares = fit.predict_proba(frame)
    columns: dict[str, Any] = {
        "prediction": [as_text(shares.columns[k]) for k in shares.to_numpy().argmax(1)]
    }
    for (name, values), (lower, upper) in zip(
        shares.items(), bounds.transpose(1, 2, 0), strict=True
    ):
        columns |= {
            f"P({name})": values.to_numpy(),
            f"P({name}) lower": lower,
            f"P({name}) upper": upper,
        }
    return columns


def _csv(fit: Fit, frame: pd.DataFrame, interval: Interval) -> str:
    target = record_of(fit).schema.target
    if target.outcomes:
        return _wide_csv(fit, frame, interval)
    columns = (_of_classes if target.categories else _of_means)(fit, frame, interval)
    schema = record_of(fit).schema
    if not schema.has_tasks or set(absent_columns(schema, frame, None)) & set(schema.task_inputs):
        return to_csv(
            pd.DataFrame(columns, frame.index).rename(str), str(frame.index.name or "row")
        )
    name = schema.task_column
    values = schema.task_step.values(frame, name)
    codes, labels = factorise(values)
    cells = zip(values, codes, strict=True)
    tasks = [cell if isinstance(cell, str) else labels[code] for cell, code in cells]
    return to_csv(pd.DataFrame(columns, index=tasks), name)


def _note_absent(schema: Schema, frame: pd.DataFrame) -> None:
    if absent := absent_columns(schema, frame, None):
        warn(f"The table has no column {listing(absent)}, so its rows stand for that population.")


def of_file(fit: Fit, path: Path, interval: Interval, how: FileOptions) -> str:
    schema = record_of(fit).schema
    reading: dict[str, Any] = {"optional": _se_columns(fit), "may_lack": optional_columns(schema)}
    frame = read_table(path, *_columns(fit), how, rest=False, na=schema.codes_in_files, **reading)
    _note_absent(schema, frame)
    return _csv(fit, frame, interval)


def _lines(frame: pd.DataFrame, _: str, common: tuple[Fit, Interval, str]) -> tuple[str, list[str]]:
    fit, interval, header = common
    with collected_warnings() as messages:
        return _csv(fit, frame, interval).removeprefix(header), messages


def of_folder(
    fit: Fit, folder: Path, interval: Interval, client: Any, how: FileOptions
) -> Iterator[str]:
    """A partition for each thread is in hand at a time."""
    from taskgrove.datasets._dask import folder_partitions, refuse_file_options

    refuse_file_options(folder, how)
    partitions, names = folder_partitions(folder, *_columns(fit), rest=bool(_se_columns(fit)))
    _note_absent(record_of(fit).schema, pd.DataFrame(columns=names))
    header = _csv(fit, pd.DataFrame(columns=names), interval)
    record = for_population(record_of(fit), pd.DataFrame(columns=names), None)
    parts = partitions.map(_lines, (Fit(record.portable()), interval, header))
    batch = (sum(client.nthreads().values()) if client else cores()) or 1
    given = set()
    for start in range(0, len(parts), batch):
        for lines, messages in dask_module().compute(*parts[start : start + batch]):
            for message in messages:
                if message not in given:
                    given.add(message)
                    warn(message)
            yield header + lines
            header = ""
