"""What kind of file some bytes are, by their first few."""

import re
from pathlib import Path

from taskgrove._core import InputError

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# What each is called, how it starts, and what reads it.
_OTHERS = (
    ("JSON", rb'(\xef\xbb\xbf)?\s*((\[\s*)*\{\s*"|\[\s*\[\s*["\d-])', "pandas.read_json"),
    ("a Feather (Arrow) file", rb"ARROW1\0|FEA1\0|\xff{4}..\0\0", "pandas.read_feather"),
    ("a Stata file", rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\0", "pandas.read_stata"),
    ("an SPSS file", rb"\$FL[23]@", "pandas.read_spss"),
    ("a SAS file", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "pandas.read_sas"),
    ("an R data file", rb"(RD[XA][23]\n)?X\n\0", "the package pyreadr"),
    ("an SQLite database", rb"SQLite format 3\0", "pandas.read_sql"),
    ("an ORC file", rb"ORC[\0-\x08\x0e-\x1f]", "pandas.read_orc"),
    ("an HDF5 or netCDF file, such as a saved fit", rb"\x89HDF", "its own library"),
    ("a NumPy array", rb"\x93NUMPY", "numpy.load"),
    ("a Python pickle", rb"\x80[\x02-\x05]", "pandas.read_pickle, if you trust it,"),
    ("a web page", rb"(?i:\s*<(!doctype html|html|table)[ >])", "pandas.read_html"),
    ("XML", rb"(\xef\xbb\xbf)?<\?xml ", "pandas.read_xml"),
)


def is_workbook(raw: bytes) -> bool:
    return raw.startswith(_WORKBOOK)


def is_parquet(raw: bytes) -> bool:
    """A text file may start with PAR1 too, but not with a page's header after it."""
    return raw.startswith(b"PAR1") and (raw[4:5] == b"\x15" or raw.endswith(b"\0PAR1"))


def refuse_other_formats(path: Path, raw: bytes) -> None:
    if raw[257:262] == b"ustar":
        raise InputError(f"{path} is a tar archive. Unpack the file to read.")
    for kind, start, reader in _OTHERS:
        if re.match(start, raw, re.DOTALL):
            raise InputError(
                f"{path} is {kind}, which taskgrove does not read. Save the table as CSV, Excel or "
                f"Parquet, or read it with {reader} and use Tasks.from_frame."
            )
