"""Draws as an ArviZ DataTree."""

import numpy as np
from arviz_base import from_dict
from jaxtyping import Float
from xarray import DataTree

from taskgrove.datasets._schema import Schema


def to_datatree(weights: Float[np.ndarray, "S K D"], schema: Schema, model: str) -> DataTree:
    tree = from_dict(
        {"posterior": {"weights": weights[None]}},
        sample_dims=["chain", "draw"],
        dims={"weights": ["task", "feature"]},
        coords={"task": list(schema.tasks), "feature": list(schema.weight_names)},
    )
    tree["posterior"].attrs.update(
        inference_library="taskgrove",
        model=model,
        method="em",
        note="Independent draws at fixed hyperparameters: R-hat and ESS say nothing about them.",
    )
    return tree
