"""A user's file as bytes and as text: from a path or from stdin, compressed or not."""

import io
import math
import os
import re
import sys
import zipfile
from pathlib import Path

from taskgrove._core.errors import InputError, listing, warn

STDIN = Path("-")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_NAME_IT = "name it with encoding= (on the command line, --encoding)"
_COMPRESSED = b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00", b"\x28\xb5\x2f\xfd"  # gzip, bzip2, xz, zstd
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` for the home folder. A file that is only called `~old.csv` keeps its name."""
    return Path(os.path.expanduser(path))


def read_text(path: Path, encoding: str | None = None) -> str:
    return decoded(path, read_bytes(path), encoding)


def read_bytes(path: Path) -> bytes:
    """What the file holds, unpacked if it is gzip, bzip2, xz, zstd or a zip of one file."""
    try:
        raw = sys.stdin.buffer.read() if path == STDIN else user_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return _unzipped(path, _decompressed(raw))
    except InputError:
        raise
    except Exception as error:  # each library of compression has an error of its own
        raise InputError(f"Cannot unpack {path}, which may be damaged: {error}.") from None


def _decompressed(raw: bytes) -> bytes:
    if not raw.startswith(_COMPRESSED):
        return raw
    from xopen import xopen  # which a plain file need not wait for

    with xopen(io.BytesIO(raw), "rb", threads=0) as file:
        return file.read()


def _unzipped(path: Path, raw: bytes) -> bytes:
    """The one file in a zip archive. A workbook is such an archive too, and is left whole."""
    if not (raw.startswith(b"PK\x03\x04") and zipfile.is_zipfile(io.BytesIO(raw))):
        return raw
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if _WORKBOOK_PARTS.intersection(archive.namelist()):
            return raw
        members = [name for name in archive.namelist() if _is_content(name)]
        if len(members) != 1:
            raise InputError(
                f"{path} is a zip archive of {len(members)} files: {listing(members)}. Unpack "
                "the one to read."
            )
        return archive.read(members[0])


def _is_content(member: str) -> bool:
    """Neither a folder, nor what macOS adds to an archive."""
    return not member.endswith(("/", ".DS_Store")) and not member.startswith("__MACOSX/")


def decoded(path: Path, raw: bytes, encoding: str | None) -> str:
    text = _recognised(path, raw) if encoding is None else _as_named(path, raw, encoding)
    if "\0" in text:
        raise InputError(
            f"{path} holds a NUL character, so it is not text, or it is in another encoding. "
            f"Save it in UTF-8, or {_NAME_IT}."
        )
    return text.removeprefix("\ufeff")


def _as_named(path: Path, raw: bytes, encoding: str) -> str:
    try:
        return raw.decode(str(encoding))
    except LookupError:
        raise InputError(
            f"There is no encoding {encoding!r}. Use a name such as 'utf-8', 'cp1250' or 'cp932'."
        ) from None
    except UnicodeError as error:
        raise InputError(f"{path} is not in the encoding {encoding!r}: {error}.") from None


def _recognised(path: Path, raw: bytes) -> str:
    from charset_normalizer import from_bytes

    # Its own `best()` garbled 9 of 256 small UTF-8 tables, with cells such as "°C" or "5€", so the
    # first that decodes is taken. Left to pre-empt, it would believe a cell "charset=...".
    readings = from_bytes(
        raw, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not readings:
        raise InputError(
            f"{path} is not text in a known encoding. Save it in UTF-8, or {_NAME_IT}."
        )
    reading = min(readings, key=lambda each: _ENCODINGS.index(each.encoding))
    text = str(reading)
    if reading.encoding == "cp1252" and "\0" not in text:
        warn(
            f"{path} is not UTF-8, so it was read as Windows-1252, which gives "
            f"{listing(_accented_words(text), 3)}. If that is garbled, the file has another "
            f"encoding: {_NAME_IT}. To confirm this one, name 'cp1252'."
        )
    return text


def _accented_words(text: str) -> list[str]:
    """The first few different words that are not plain ASCII."""
    start = next(place for place, letter in enumerate(text) if not letter.isascii())
    words = re.findall(r"[^\s,;|\"]+", text[max(start - 40, 0) : start + 10_000])
    return list(dict.fromkeys(word[:40] for word in words if not word.isascii()))[:3]
