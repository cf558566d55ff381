"""The files that each command writes, and whether it may. This imports nothing slow.

A folder of results has a hidden ledger of the files that were written there, with their checksums.
A file that is not in it is the user's, and is never replaced or removed.
"""

import hashlib
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import Any

from taskgrove._core import (
    FIT_FILE,
    InputError,
    try_writing_in,
    writable,
    write_atomically,
    write_together,
)

REPORT_FILE = "report.html"
FILES = (
    FIT_FILE,
    "weights.csv",
    "effects.csv",
    "components.csv",
    "correlations.csv",
    "tests.csv",
    "means.csv",
    "groups.csv",
    "splits.csv",
    "tree.nwk",
    "tree.png",
    REPORT_FILE,
)
TERM_FILES = ("levels.csv", "curves.csv", "surfaces.csv")  # of a fit that has such terms
FOUND_FILE = "found.csv"
VALIDATION_FILES = ("validation.csv", "validation.png")
COMPARISON_FILES = ("comparison.csv", "gains.csv", "comparison.png", "gains.png")

_LEDGER, _LOCK = ".taskgrove.sha256", ".taskgrove.lock"
# Results can be copied without their ledger. They are then known by one file of each set, which
# only a command writes, and by how each file starts.
_SETS = {
    "groups.csv": (*FILES, *TERM_FILES, FOUND_FILE),
    "validation.csv": VALIDATION_FILES,
    "gains.csv": COMPARISON_FILES,
}
_OPENINGS = {
    FIT_FILE: rb"\x89HDF",
    "weights.csv": rb".*,intercept[,\r\n]",
    "effects.csv": rb"term,mean,sd,lower,upper,between",
    "components.csv": rb"grouping,term,sd,lower,upper\r?\n",
    "correlations.csv": rb"grouping,term,with,correlation\r?\n",
    "tests.csv": rb"term,F,df,df_error,p\r?\n",
    "means.csv": rb"column,(.*,)?level,mean,sd,",
    "groups.csv": rb".*,group,\w+,what sets it apart\r?\n",
    "splits.csv": rb"term,task,group,value\r?\n",
    "levels.csv": rb"grouping,level,mean,sd(,term)?\r?\n",
    "curves.csv": rb"feature,x,mean,lower,upper\r?\n",
    "surfaces.csv": rb"features,x,z,mean,lower,upper\r?\n",
    REPORT_FILE: rb"(?s)\s*<!doctype html>.* taskgrove</title>",
    "validation.csv": rb"task,feature,em_mean,",
    "comparison.csv": rb"model,loss,",
    "gains.csv": rb"task,model,rows,loss,alone,",
}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _starts_as_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(_OPENINGS.get(path.name, b""), file.read(10_000)))


def _ours(folder: Path) -> dict[str, str]:
    """Return the checksum of each file there that is as a command wrote it, by name."""
    ledger = folder / _LEDGER
    lines = ledger.read_text("ascii", "replace").splitlines() if ledger.is_file() else []
    listed = {line.partition("  ")[2] for line in lines}
    found = {}
    for key, names in _SETS.items():
        is_a_copy = listed.isdisjoint(names) and _starts_as_ours(folder / key)
        for name in (name for name in names if (folder / name).is_file()):
            checksum = _checksum(folder / name)
            if f"{checksum}  {name}" in lines or (is_a_copy and _starts_as_ours(folder / name)):
                found[name] = checksum
    return found


def _refuse_the_users(folder: Path, names: Iterable[str], ours: Mapping[str, str]) -> None:
    theirs = [str(folder / name) for name in names if name not in ours and (folder / name).exists()]
    if theirs:
        raise InputError(
            f"The results would overwrite {', '.join(theirs)}, which this command did not write, "
            f"or which changed since. Move {'them' if theirs[1:] else 'it'}, or choose another "
            "--out."
        )


def check_folder(folder: Path, sources: Iterable[Path] = (), files: Iterable[str] = FILES) -> None:
    """Refuse, before the work is done, a folder that the results could not safely go in."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"--out needs a folder, but {nearest} is a file.")
    try_writing_in(nearest)
    for path in (folder / name for name in files):
        if path.exists():
            writable(path)
    for source in sources:
        if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
            raise InputError(
                f"The results would become part of the table {source}. Choose another --out."
            )
        if source.resolve() in [(folder / name).resolve() for name in files]:
            raise InputError(f"The results would overwrite {source}. Choose another --out.")
    if folder.is_dir():
        with _alone_in(folder):
            _refuse_the_users(folder, files, _ours(folder))


def check_tagger_file(path: Path) -> None:
    """Refuse to save a tagger over anything but a saved one, or an empty file."""
    path = writable(path)
    if not path.exists() or not path.stat().st_size:
        return
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        if b'"format": "taskgrove tagger"' in archive.open("header.npy").read(1000):
            return
    raise InputError(f"--out would overwrite {path}, which is no saved tagger. Name another file.")


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Wait for any other command that is reading the folder's ledger, or writing its files."""
    from filelock import FileLock

    with ExitStack() as held:
        with suppress(NotImplementedError):  # some network disks have no locks
            held.enter_context(FileLock(folder / _LOCK))
        yield


def write_results(
    folder: Path, contents: Mapping[str, bytes | None], fit: bytes | None = None
) -> None:
    """Write files as one set, and remove any earlier one whose content is now None.

    Given `fit`, they belong with that saved fit, and are refused if it has been replaced.
    """
    folder.mkdir(parents=True, exist_ok=True)
    new = {name: content for name, content in contents.items() if content is not None}
    with _alone_in(folder):
        ours = _ours(folder)
        if fit is not None and ours.get(FIT_FILE) != hashlib.sha256(fit).hexdigest():
            raise InputError(
                f"Something else has replaced {folder / FIT_FILE} meanwhile, so {', '.join(new)} "
                "was not written. Give each command its own --out."
            )
        _refuse_the_users(folder, new, ours)
        # The ledger comes first and lists both sets, so an interruption leaves either one known.
        sums = [*ours.items(), *((k, hashlib.sha256(v).hexdigest()) for k, v in new.items())]
        write_atomically(folder / _LEDGER, "".join(f"{v}  {k}\n" for k, v in sums).encode())
        write_together({folder / k: v for k, v in contents.items() if k in new or k in ours})


def term_files_of(schema: Any) -> list[str]:
    """List those of `TERM_FILES` that a table with this schema has, in any of its formulas."""
    each = [own.structure for own in (schema, *schema.others)]
    has = [any(getattr(x, kind) for x in each) for kind in ("groupings", "smooth", "surfaces")]
    return list(compress(TERM_FILES, has))
