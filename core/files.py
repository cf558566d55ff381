"""Writing files so that a failure leaves the old ones whole."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from taskgrove._core.errors import InputError
from taskgrove._core.text_files import user_path

FIT_FILE = "fit.nc"  # in a folder of results


def writable(path: Path) -> Path:
    """Where the file would go. Ask before the work that is to fill it."""
    path = user_path(path).resolve()  # through a link, so that the link stays one
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    try_writing_in(path.parent)
    return path


def try_writing_in(folder: Path) -> None:
    """Only trying tells: permissions say nothing of a read-only disk, or of Windows."""
    with _named_in_errors(folder):
        tempfile.TemporaryFile(dir=folder).close()


def write_atomically(path: Path, content: bytes) -> None:
    write_together({path: content})


def write_together(contents: Mapping[Path, bytes | None]) -> None:
    """Replace some files as one set. Those whose content is None are removed.

    However this ends, no new file stands beside an old one. If it fails, the old ones are kept.
    """
    files = {writable(path): content for path, content in contents.items()}
    first, *others = files
    with ExitStack() as tidy:
        new = {path: _hidden_beside(path, tidy) for path in files if files[path] is not None}
        for path, partial in new.items():
            _write(partial, files[path] or b"", like=path)
        old = {path: _hidden_beside(path, tidy) for path in others if path.exists()}
        with ExitStack() as undo:
            for path, aside in old.items():
                _move(path, aside, shown=path)
                undo.callback(os.replace, aside, path)
            _move(new.pop(first), first, shown=first)
            undo.pop_all()
        for path, partial in new.items():
            _move(partial, path, shown=path)


def _hidden_beside(path: Path, tidy: ExitStack) -> Path:
    hidden = path.with_name(f".{secrets.token_hex(8)}.partial")
    tidy.callback(hidden.unlink, missing_ok=True)
    return hidden


def _write(partial: Path, content: bytes, like: Path) -> None:
    with _named_in_errors(like), partial.open("xb") as file:
        if like.exists():
            shutil.copymode(like, partial)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _move(source: Path, destination: Path, shown: Path) -> None:
    # Windows moves no file that a program has open.
    with _named_in_errors(shown, if_denied=" (if another program has it open, close it there)"):
        os.replace(source, destination)


@contextmanager
def _named_in_errors(path: Path, if_denied: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = if_denied if isinstance(error, PermissionError) else ""
        raise OSError(error.errno, f"{error.strerror or error}{advice}", str(path)) from None
