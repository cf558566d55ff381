"""A saved tagger or aligner: a NumPy .npz file, as docs/reference/structured-files.md lays out.

Every released format must go on opening. To change it, raise the version, migrate the older ones
here, and add files to tests/saved/.
"""

import io
import json
from collections.abc import Callable
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from taskgrove._core import InputError, user_path, warn, write_atomically
from taskgrove.inference._base import NUTS
from taskgrove.inference.structured import Solution
from taskgrove.structured._estimator import Fitted, set_fields
from taskgrove.structured._splitting import habits

FORMAT_VERSION = 3
_FORMATS = {"sentences": "taskgrove tagger", "pairs": "taskgrove aligner"}
_ZIP = b"PK\x03\x04"


def _name_of(function: Callable) -> str:
    return getattr(function, "__name__", type(function).__name__)


def save(estimator: Any, fitted: Fitted, inputs: str, path: Path) -> None:
    """`inputs` is what the estimator calls them."""
    structure = fitted.structure
    solution = fitted.solution
    features = estimator._features  # noqa: SLF001
    settings = {f.name: getattr(estimator, f.name) for f in fields(estimator) if f.init}
    settings["features"] = {"function": _name_of(features)} if callable(features) else features
    if isinstance(estimator.method, NUTS):
        settings["method"] = asdict(estimator.method)
    header = {
        "format": _FORMATS[inputs],
        "format_version": FORMAT_VERSION,
        "written_by": version("taskgrove"),
        "settings": settings,
        "tags": getattr(structure, "tags", ()),
        "features": list(structure.vocabulary.places),
        "companion": fitted.companion,
        **estimator._header(),  # noqa: SLF001
    }
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    content = io.BytesIO()
    arrays: Any = {"weights": solution.weights, "objective": solution.objective, **solution.draws}
    np.savez_compressed(content, header=text, **arrays)
    write_atomically(path, content.getvalue())


def _read(path: Path, wanted: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        content = user_path(path).read_bytes()  # not `read_bytes`, which would unpack the archive
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    foreign = InputError(f"{path} is not a saved {wanted}.")
    if not _ZIP.startswith(content[:4]):
        raise foreign
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            arrays = dict(file) if "header" in file else {}
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy report damage under many types
        raise InputError(f"{path} is damaged or cut short. Copy it again, or fit again.") from error
    try:
        header = json.loads(arrays.pop("header").tobytes())
        kind = header["format"]
        newer = header["format_version"] > FORMAT_VERSION
    except (AttributeError, KeyError, TypeError, ValueError):
        raise foreign from None
    if kind != wanted:
        raise InputError(f"{path} holds a {kind}, not a {wanted}.")
    if newer:
        raise InputError(
            f"{path} has format version {header['format_version']}, from a newer taskgrove. This "
            f"one reads up to version {FORMAT_VERSION}: upgrade it."
        )
    return header, arrays


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    if header["format_version"] < 2:
        # Its text was never split between the letters of a script without spaces.
        header = header | {"whole_words": True}
    if header["format_version"] < 3 and header["format"] == _FORMATS["sentences"]:
        # It had no rules on fields and no calibration. Its features tell what its tokens were like.
        words = [name[5:] for name in header["features"] if name.startswith("word=")]
        marks, letters = habits(words)
        rules: dict = {"once": [], "at_punctuation": None, "unasked": []}
        header = header | {"rules": rules, "calibration": None, "marks": marks, "letters": letters}
    return header


def _features(path: Path, stored: Any, given: Callable | None) -> Any:
    if isinstance(stored, str):
        if given is not None:
            raise InputError(f"{path} uses the built-in features {stored!r}, and takes no others.")
        return stored
    if not callable(given):
        raise InputError(
            f"{path} was fitted with the feature function {stored['function']!r}, and a file "
            "holds no code. Pass the function again, in Python: load(path, features=...)."
        )
    if _name_of(given) != stored["function"]:
        warn(f"{path} was fitted with {stored['function']!r}, not {_name_of(given)!r}.")
    return given


def load(cls: Any, inputs: str, path: Path, features: Callable | None) -> Any:
    header, arrays = _read(path, _FORMATS[inputs])
    try:
        header = _migrated(header)
        settings = header["settings"]
        settings["features"] = _features(path, settings["features"], features)
        if isinstance(settings["method"], dict):
            settings["method"] = NUTS(**settings["method"])
        estimator = cls(**settings)
        structure = estimator._restore(header)
        weights = arrays.pop("weights").astype(float)
        objective = arrays.pop("objective")
        # The compiled code checks no bounds.
        whole = len(header["features"]) == len(structure.vocabulary.places)
        if not whole or weights.shape != (structure.size + 1,) or not np.isfinite(weights).all():
            raise ValueError("its weights do not match its features")
        fitted = Fitted(structure, Solution(weights, objective, arrays), header["companion"])
        set_fields(estimator, _state=fitted)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or from a newer taskgrove ({error}).") from error
    return estimator
