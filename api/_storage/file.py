"""The saved fit: a netCDF file.

Every released format must go on opening. To change it, raise the version, migrate the older ones
in `migrations`, and add a file to tests/saved/.
"""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from taskgrove._core import FIT_FILE, InputError, user_path
from taskgrove._state import Caveat, Record, ResidualTest, Subject
from taskgrove._storage.history import history_from_stored, history_to_stored
from taskgrove._storage.migrations import MIGRATIONS
from taskgrove._storage.models import (
    method_from_json,
    method_to_json,
    model_from_json,
    model_to_json,
)
from taskgrove._storage.outlines import outline_from_json, outline_to_json
from taskgrove._storage.parts import part_from_json, part_to_json
from taskgrove._storage.posteriors import posterior_from_stored, posterior_to_stored
from taskgrove._storage.schemas import schema_from_json, schema_to_json
from taskgrove.datasets._encoding import Companions, Scaling
from taskgrove.datasets._terms import INTERCEPT, SLOPES, TaskBars, with_intercept

FORMAT_VERSION = 5
_FORMAT = "taskgrove fit"
_HDF5 = b"\x89HDF\r\n\x1a\n"


def _with_less_of_its_rows(record: Record) -> Record:
    """Keep no more of each task's sums than the answers need."""
    squares = record.target_squares and (sum(record.target_squares),)
    if record.posterior.chains is not None:
        return replace(record, target_squares=None)
    if not record.layout:
        return record
    posterior = record.posterior._replace(joint=record.posterior.approximation.pooled())
    return replace(record, posterior=posterior, target_squares=squares)


def to_bytes(record: Record) -> bytes:
    record = _with_less_of_its_rows(record.whole)
    description, variables = posterior_to_stored(record.posterior)
    scaling = record.scaling
    header = json.dumps(_header(record) | description)
    variables |= {
        "centre": (("column",), with_intercept(scaling.centre, scaling.target_centre)),
        "unit": (("column",), with_intercept(scaling.unit, scaling.target_unit)),
        "rows": (("task",), np.array(record.row_counts)),
    }
    if record.posterior.history is not None:
        variables |= history_to_stored(record.posterior.history)
    if scaling.basis is not None:
        variables["basis"] = (("column", "column2"), scaling.basis)
    if record.root is not None:
        variables["moments_root"] = (("moment", "column"), record.root)
    attrs = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": version("taskgrove"),
        "header": header,
        "sha256": _digest(header, {name: values for name, (_, values) in variables.items()}),
    }
    content = io.BytesIO()
    # xarray would write the same, but takes a second to import itself and Dask.
    with h5netcdf.File(content, "w") as file:
        file.attrs.update(attrs)
        for name, (dims, values) in variables.items():
            for dim, size in zip(dims, np.shape(values), strict=True):
                if dim not in file.dimensions:
                    file.dimensions[dim] = size
            file.create_variable(name, dims, data=np.asarray(values))
    return content.getvalue()


def read_record(path: Path) -> Record:
    import xarray as xr

    if user_path(path).is_dir():
        path = path / FIT_FILE
    try:
        content = user_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    foreign = InputError(f"{path} is not a saved taskgrove fit.")
    damaged = InputError(f"{path} is damaged or cut short. Copy it again, or fit again.")
    if not _HDF5.startswith(content[:8]):
        raise foreign

    try:
        source = io.BytesIO(content)
        with h5py.File(source) as raw:
            list(raw.attrs)  # h5netcdf prints a traceback of its own if the root is damaged
        with xr.open_dataset(source, engine="h5netcdf", decode_cf=False, phony_dims="sort") as file:
            attrs = file.attrs
            if str(attrs.get("format")) != _FORMAT:
                raise foreign
            if attrs["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {attrs['format_version']}, from a newer taskgrove. "
                    f"This one reads up to version {FORMAT_VERSION}: upgrade it."
                )
            arrays = {str(name): values.to_numpy() for name, values in file.items()}
        intact = _digest(attrs["header"], arrays) == attrs["sha256"] and attrs["format_version"] > 0
    except (InputError, MemoryError):
        raise
    except Exception as error:  # HDF5 reports damage under many types
        raise damaged from error
    if not intact:
        raise damaged
    try:
        header = json.loads(attrs["header"])
        for older in range(attrs["format_version"], FORMAT_VERSION):
            MIGRATIONS[older](header, arrays)
        return _record(header, arrays).leading()
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} holds something that this taskgrove does not know ({error}). If a newer one "
            "saved it, upgrade."
        ) from error


def _digest(header: str, arrays: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(arrays):
        digest.update(f"{name}{np.shape(arrays[name])}".encode())
        digest.update(np.ascontiguousarray(arrays[name], "<f8").tobytes())
    return digest.hexdigest()


def _header(record: Record) -> dict[str, Any]:
    bars = record.scaling.task_bars
    return {
        "model": model_to_json(record.model),
        "method": method_to_json(record.method),
        "seed": record.seed,
        "schema": schema_to_json(record.scaling.learned(record.schema)),
        "companions": {
            curve: {"places": places.tolist(), "values": values.tolist()}
            for curve, (places, values) in record.scaling.companions.items()
        },
        "level_bases": {name: x.tolist() for name, x in record.scaling.level_bases.items()},
        "level_means": {name: x.tolist() for name, x in record.scaling.level_means.items()},
        "parts": list(map(part_to_json, record.scaling.others)),
        "by_outcome": dict(record.scaling.by_outcome),
        "rating_shares": record.scaling.rating_shares,
        "sampling_variance": record.scaling.sampling_variance,
        "warnings": record.caveats,
        "checks": record.checks,
        "residual_tests": record.residual_tests,
        "target_squares": record.target_squares,
        "seconds": record.seconds,
        "outline": record.outline and outline_to_json(record.outline),
    } | ({} if bars is None else {"task_bars": bars.to_json()})


def _record(header: dict[str, Any], arrays: dict[str, Any]) -> Record:
    schema = schema_from_json(header["schema"])
    centre = arrays["centre"]
    unit = arrays["unit"]
    scaling = Scaling(
        centre[SLOPES],
        unit[SLOPES],
        float(centre[INTERCEPT]),
        float(unit[INTERCEPT]),
        schema.structure.smooths,
        by_outcome={task: (c, u) for task, (c, u) in header["by_outcome"].items()},
        rating_shares=tuple(header["rating_shares"]),
        sampling_variance=header["sampling_variance"],
        basis=arrays.get("basis"),
        task_bars=TaskBars.from_json(header["task_bars"]) if "task_bars" in header else None,
        level_bases={name: np.array(x) for name, x in header["level_bases"].items()},
        level_means={name: np.array(x) for name, x in header.get("level_means", {}).items()},
        others=tuple(map(part_from_json, header.get("parts", ()), schema.others)),
        companions={
            curve: Companions(np.array(each["places"], int), np.array(each["values"]))
            for curve, each in header["companions"].items()
        },
    )
    posterior = posterior_from_stored(header, arrays)
    if schema.structure.autoregression is not None:
        history = history_from_stored(scaling.without_rows(schema), arrays)
        posterior = posterior._replace(history=history)
    return Record(
        model=model_from_json(header["model"]),
        method=method_from_json(header["method"]),
        seed=header["seed"],
        schema=schema,
        scaling=scaling,
        posterior=posterior,
        row_counts=tuple(arrays["rows"].tolist()),
        caveats=tuple(Caveat(Subject(subject), text) for subject, text in header["warnings"]),
        checks=header["checks"],
        residual_tests=tuple(ResidualTest(*each) for each in header.get("residual_tests", ())),
        target_squares=header["target_squares"] and tuple(header["target_squares"]),
        seconds=header["seconds"],
        root=arrays.get("moments_root"),
        outline=header["outline"] and outline_from_json(header["outline"]),
    )
