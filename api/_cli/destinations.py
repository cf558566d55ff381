"""The files that each command writes, and whether it may. This imports nothing slow."""

from collections.abc import Iterable
from pathlib import Path

from taskgrove._core import FIT_FILE, InputError, try_writing_in, writable

FILES = (
    FIT_FILE,
    "weights.csv",
    "effects.csv",
    "groups.csv",
    "tree.nwk",
    "tree.png",
    "report.html",
)
TERM_FILES = ("levels.csv", "curves.csv")  # of a fit that has groupings, or curves
VALIDATION_FILES = ("validation.csv", "validation.png")
COMPARISON_FILES = ("comparison.csv", "gains.csv", "comparison.png", "gains.png")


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
