"""The saved fit, whose layout is in docs/reference/saved-fits.md."""

from taskgrove._storage.file import read_record, to_bytes
