"""A folder of Parquet files as one table, in partitions that are read when they are needed."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import parquet, types

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._columns import as_levels, in_order, plain_spelling, spellings
from taskgrove.datasets._dask.partitions import Partitions, Sealed, dask_module
from taskgrove.datasets._readers import (
    UNNAMED_INDEX,
    FileOptions,
    declared_categories,
    in_declared_order,
    parquet_errors,
    series_of,
)

_MOST_CELLS = 4_000_000  # in a partition, unless one row group has more
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# Their folders also hold the files of earlier versions, whose rows would be counted again.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
# What writers and file managers leave beside the data.
_NOT_DATA = re.compile(
    r"[._].*|desktop\.ini|(eh)?thumbs\.db|Icon\r|.*:Zone\.Identifier|.*_\$folder\$", re.IGNORECASE
)


class _File(NamedTuple):
    path: Path
    name: str  # within the folder
    kinds: dict[str, str | None]  # of each column that it stores; None for one of nulls
    keys: dict[str, str | None]  # the other columns, which its folders give as name=value
    groups: list[int]  # the rows of each row group
    categories: set[str]

    @property
    def columns(self) -> list[str]:
        return [*self.kinds, *self.keys]


def _unreadable(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")


def _paths(folder: Path) -> list[Path]:
    """The files of data, in natural order."""
    found = dict[str, Path]()
    seen = dict[Path, Path]()
    for root, folders, files in os.walk(folder, onerror=_unreadable, followlinks=True):
        for log in _LOGS.keys() & folders:
            raise InputError(
                f"{root} is a {_LOGS[log]} table, in which not every file is current. Export it "
                "as plain Parquet, or pass a Dask frame of it to Tasks.from_dask."
            )
        folders[:] = [name for name in folders if name[0] not in "._" or "=" in name]
        paths = [Path(root, name) for name in files if not _NOT_DATA.fullmatch(name)]
        for path in (Path(root), *paths):
            other = seen.setdefault(path.resolve(), path)
            if other != path:
                raise InputError(f"{other} and {path} are the same, by a link. Remove one.")
        found |= {path.relative_to(folder).as_posix(): path for path in paths}
    if not found:
        raise InputError(f"The folder {folder} holds no Parquet files.")
    return [found[name] for name in in_order(found)]


def _kind(stored: Any) -> str | None:
    """Types of one kind are read alike."""
    if types.is_dictionary(stored):
        return _kind(stored.value_type)
    if types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored):
        return "numbers"
    if types.is_string(stored) or types.is_large_string(stored) or types.is_string_view(stored):
        return "text"
    if types.is_timestamp(stored):
        return f"times in {stored.tz or 'no zone'}"
    return None if types.is_null(stored) else str(stored)


def _file(folder: Path, path: Path) -> _File:
    advice = " A folder is read as one table, so move anything else out of it."
    if not path.is_file():
        raise InputError(f"{path} is not a file.{advice}")
    with parquet_errors(path, advice), parquet.ParquetFile(path) as file:
        fields = file.schema_arrow
        footer = file.metadata
        categories = {name.strip() for name in declared_categories(file)}
    names = [name.strip() for name in fields.names]
    twice = [name for name in names if names.count(name) > 1]
    if twice:
        raise InputError(f"{path} has several columns called {quoted(twice[0])}.")
    kinds = {
        name: _kind(kind)
        for name, kind in zip(names, fields.types, strict=True)
        if not UNNAMED_INDEX.fullmatch(name)
    }
    within = path.relative_to(folder)
    keys = {}
    for key, _, value in (part.partition("=") for part in within.parts[:-1] if "=" in part):
        key = unquote(key).strip()
        if key not in kinds:  # polars stores it in the files too
            keys[key] = None if value == _NO_VALUE else plain_spelling(unquote(value))
    groups = [footer.row_group(number).num_rows for number in range(footer.num_row_groups)]
    return _File(path.absolute(), within.as_posix(), kinds, keys, groups, categories)


def _check_alike(folder: Path, files: list[_File], used: Collection[str]) -> None:
    first = files[0]
    kinds = dict[str, tuple[str, str]]()
    for file in files:
        for one, other in ((first, file), (file, first)):
            extra = [name for name in one.columns if name not in other.columns]
            if extra:
                raise InputError(
                    f"The files in {folder} differ in their columns: {one.name} has "
                    f"{listing(extra)}, and {other.name} has not."
                )
        for name, kind in file.kinds.items():
            if name in used and kind and any(file.groups):
                known, where = kinds.setdefault(name, (kind, file.name))
                if known != kind:
                    raise InputError(
                        f"The files in {folder} differ in column {quoted(name)}: it holds {known} "
                        f"in {where}, and {kind} in {file.name}."
                    )


class _Reading(NamedTuple):
    names: dict[str, str]  # the columns to read, and how each is spelled in the table
    labels: Collection[str]
    categories: Collection[str]
    amounts: Collection[str]  # the keys whose values are all numbers


def _runs(file: _File, width: int) -> Iterator[range]:
    """The row groups of each of a file's partitions."""
    start = 0
    rows = 0
    for number, more in enumerate(file.groups):
        if rows and (rows + more) * width > _MOST_CELLS:
            yield range(start, number)
            start = number
            rows = 0
        rows += more
    yield range(start, len(file.groups))


def _read(piece: Sealed) -> pd.DataFrame:
    """Indexed by row number in the file."""
    file, groups, (names, labels, categories, amounts) = piece.value
    with parquet_errors(file.path), parquet.ParquetFile(file.path, pre_buffer=False) as source:
        stored = [name for name in source.schema_arrow.names if name.strip() in names]
        table = source.read_row_groups(groups, stored, use_threads=False)
        columns = {
            name.strip(): _series(table[name], names[name.strip()] in labels) for name in stored
        }
        for name in stored:
            if name.strip() in file.categories:
                columns[name.strip()] = in_declared_order(
                    columns[name.strip()], table[name], source
                )
    frame = pd.DataFrame(columns, pd.RangeIndex(table.num_rows))
    for key, value in file.keys.items():
        if key in names:
            frame[key] = float(value or "nan") if key in amounts else value
    frame.index += sum(file.groups[: groups.start])
    return as_levels(frame.rename(columns=names), categories)


def _series(column: pa.ChunkedArray, is_label: bool) -> pd.Series:
    if not (is_label and types.is_timestamp(column.type)):
        return series_of(column, is_label)
    # Midnight is spelled as a date, whatever other times its own file happens to hold.
    times = column.to_pandas(use_threads=False)
    return times.astype(object).mask(times == times.dt.normalize(), times.dt.date)


def folder_partitions(
    folder: Path,
    labels: Collection[str],
    names: Collection[str],
    *,
    rest: bool,
    categories: Collection[str] = (),
) -> tuple[Partitions, list[str]]:
    """The partitions, in the files' order, and their columns. The arguments are `read_table`'s."""
    files = [_file(folder, path) for path in _paths(folder)]
    wanted = [*labels, *names]
    spelled = dict(zip(files[0].columns, spellings(files[0].columns, wanted), strict=True))
    rest = rest or not set(wanted) <= set(spelled.values())
    used = {own: name for own, name in spelled.items() if rest or name in wanted}
    _check_alike(folder, files, used)
    declared = [name for own, name in used.items() if any(own in f.categories for f in files)]
    labels = [*labels, *declared]
    categories = [*categories, *declared]
    amounts = {
        key
        for key, name in used.items()
        if name not in labels and all(_NUMBER.fullmatch(f.keys.get(key) or "0") for f in files)
    }
    reading = _Reading(used, labels, categories, amounts)
    read = dask_module().delayed(_read)
    pieces = [(file, groups) for file in files for groups in _runs(file, len(used))]
    frames = [read(Sealed((*piece, reading))) for piece in pieces]
    return Partitions(frames, [file.name for file, _ in pieces]), list(used.values())


def refuse_file_options(folder: Path, options: FileOptions) -> None:
    for name, value in options._asdict().items():
        if value is not None:
            raise InputError(f"{folder} is a folder of Parquet files, which have no {name}.")
