"""Draws as an ArviZ DataTree."""

from typing import Any

import numpy as np
from arviz_base import from_dict
from xarray import DataTree

from taskgrove.reporting._arviz.naming import Variables


def _group(name: str, found: Variables) -> Any:
    used = {dim for dims in found.dims.values() for dim in dims}
    coords = {dim: labels for dim, labels in found.coords.items() if dim in used}
    tree = from_dict(
        {name: found.values}, sample_dims=["chain", "draw"], dims=found.dims, coords=coords
    )
    return tree[name].to_dataset()


def to_datatree(
    draws: dict[str, Variables],
    stats: dict[str, np.ndarray],
    by_row: dict[str, np.ndarray],
    row_tasks: np.ndarray | None,
    attrs: dict[str, str],
) -> DataTree:
    """`draws` and `by_row` are keyed by group. The latter hold one variable, `y`."""
    groups = {name: _group(name, found) for name, found in draws.items()}
    groups["sample_stats"] = _group("sample_stats", Variables(stats, {}, {}))
    for name, values in by_row.items():
        groups[name] = _group(name, Variables({"y": values}, {"y": ["row"]}, {}))
    if row_tasks is not None:
        known = Variables({"row_task": row_tasks}, {"row_task": ["row"]}, {})
        groups["constant_data"] = _group("constant_data", known)
    groups["posterior"].attrs.update(inference_library="taskgrove", **attrs)
    return DataTree.from_dict(groups)
