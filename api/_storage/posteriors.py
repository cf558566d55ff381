"""A `Posterior` as named arrays, and the JSON that says how to put them together."""

from typing import Any

import numpy as np

from taskgrove._storage.blocks import (
    StoredArrays,
    block_from_stored,
    block_to_stored,
    terms_from_stored,
    terms_to_stored,
)
from taskgrove.inference._base import (
    Chains,
    Doubt,
    GivenAssignments,
    GivenScales,
    Mixture,
    Moments,
    OnTrees,
    Posterior,
    WithBlock,
    flat,
)
from taskgrove.inference._gaussian import Diffusion, Site
from taskgrove.models._trees import Edges

_FORMS = {
    OnTrees: "trees",
    GivenScales: "scales",
    GivenAssignments: "atoms",
    WithBlock: "block",
    Chains: "chains",
}
_MATRIX = ("weight", "weight2")
_SLOPE_DIMS = {
    "weights": ("task", "weight"),
    "terms": ("term",),
    "log_parameters": ("parameter",),
    "mean_covariance": _MATRIX,
    "step_covariance": _MATRIX,
    "level_variances": ("grouping",),
    "noise_variance": (),
}


def _numbered(prefix: str, values: dict[str, np.ndarray], *dims: str) -> StoredArrays:
    """By number, since a site's name may be any text."""
    result: StoredArrays = {}
    for number, value in enumerate(values.values()):
        own = [f"{prefix}_{number}_{axis}" for axis in range(value.ndim - len(dims))]
        stored = value.astype(np.int8) if value.dtype == bool else value
        result[f"{prefix}_{number}"] = ((*dims, *own), stored)
    return result


def _named(prefix: str, names: list[str], arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name: arrays[f"{prefix}_{number}"] for number, name in enumerate(names)}


def _doubt_to_stored(doubt: Doubt) -> StoredArrays:
    """netCDF has no empty dimension, so an empty slope is left out."""
    found: StoredArrays = {
        f"doubt_{name}": (("direction", *_SLOPE_DIMS[name]), slope)
        for name, slope in doubt.slopes._asdict().items()
        if slope.size
    }
    if doubt.mean_covariance is not None:
        found["mean_covariance"] = (_MATRIX, doubt.mean_covariance)
        found["step_covariance"] = (_MATRIX, doubt.step_covariance)
    return found


def _doubt_from_stored(arrays: dict[str, Any]) -> Doubt:
    empty = np.zeros((len(arrays["doubt_weights"]), 0))
    slopes = Moments(**{name: arrays.get(f"doubt_{name}", empty) for name in _SLOPE_DIMS})
    return Doubt(slopes, arrays.get("mean_covariance"), arrays.get("step_covariance"))


def posterior_to_stored(posterior: Posterior) -> tuple[dict[str, Any], StoredArrays]:
    joint = posterior.joint
    header = {
        "form": _FORMS[type(joint)],
        "converged": bool(posterior.converged),
        "learned": posterior.learned,
        "has_terms": posterior.terms is not None,
        "hyperparameters": list(posterior.hyperparameters),
    }
    variables = _numbered("hyper", posterior.hyperparameters) | {
        "new_means": (("new_component", "weight"), posterior.new_task.means[:, 0]),
        "new_covariance": (_MATRIX, posterior.new_task.covariance[0]),
        "noise": (("component", "task_or_new")[-posterior.noise.ndim :], posterior.noise),
        "objective": (("round",), posterior.objective),
    }
    if posterior.trees is not None:
        variables["tree_parents"] = (("tree", "edge"), posterior.trees.parents)
        variables["tree_lengths"] = (("tree", "edge"), posterior.trees.lengths)
    if posterior.tree_shares is not None:
        variables["tree_shares"] = (("share_chain", "share_draw"), posterior.tree_shares)
    if posterior.assignments is not None:
        variables["assignments"] = (("partition", "task", "block"), posterior.assignments)
    if posterior.doubt is not None:
        variables |= _doubt_to_stored(posterior.doubt)
    if posterior.terms is not None:
        variables |= terms_to_stored(posterior.terms)
    if isinstance(joint, Chains):
        header |= {"sites": list(joint.values), "stats": list(joint.stats)}
        variables |= _numbered("site", joint.values, "chain", "draw")
        return header, variables | _numbered("stat", joint.stats, "chain", "draw")

    sites = joint.model.sites if isinstance(joint, WithBlock) else joint.sites
    variables |= {
        "means": (("component", "task", "weight"), posterior.weights.means),
        "covariance": (("task", *_MATRIX), posterior.weights.covariance),
        "site_precision": (("task", *_MATRIX), sites.precision),
        "site_shift": (("task", "weight"), sites.shift),
    }
    if isinstance(joint, WithBlock):
        return header, variables | block_to_stored(joint)
    if isinstance(joint, GivenScales):
        variables["log_sds"] = (("component", "task", "weight"), joint.log_sds)
        variables["weight_factor"] = (_MATRIX, joint.weight_factor)
    else:
        variables["step_factor"] = (_MATRIX, joint.diffusion.step_factor)
        variables["root_factor"] = (_MATRIX, joint.diffusion.root_factor)
    if isinstance(joint, GivenAssignments):
        variables["atoms"] = ((), joint.atoms)
    if isinstance(joint, OnTrees):
        variables["parents"] = (("component", "edge"), joint.trees.parents)
        variables["lengths"] = (("component", "edge"), joint.trees.lengths)
        variables["scale_ratios"] = (("component", "weight"), joint.scale_ratios)
    return header, variables


def _joint(header: dict[str, Any], arrays: dict[str, Any]) -> Any:
    form = {name: cls for cls, name in _FORMS.items()}[header["form"]]
    if form is Chains:
        stats = _named("stat", header["stats"], arrays)
        stats["diverging"] = stats["diverging"].astype(bool)
        return Chains(_named("site", header["sites"], arrays), stats)
    sites = Site(arrays["site_precision"], arrays["site_shift"])
    if form is WithBlock:
        return block_from_stored(sites, arrays)
    if form is GivenScales:
        return GivenScales(sites, arrays["log_sds"], arrays["weight_factor"])
    diffusion = Diffusion(sites, arrays["step_factor"], arrays["root_factor"])
    if form is GivenAssignments:
        return GivenAssignments(diffusion, arrays["assignments"], arrays["atoms"])
    return OnTrees(diffusion, Edges(arrays["parents"], arrays["lengths"]), arrays["scale_ratios"])


def posterior_from_stored(header: dict[str, Any], arrays: dict[str, Any]) -> Posterior:
    joint = _joint(header, arrays)
    trees = None
    if isinstance(joint, Chains):
        weights = Mixture.of_draws(flat(joint.values["weights"]))
    else:
        weights = Mixture(arrays["means"], arrays["covariance"])
    if "tree_parents" in arrays:
        trees = Edges(arrays["tree_parents"], arrays["tree_lengths"])
    return Posterior(
        weights=weights,
        new_task=Mixture(arrays["new_means"][:, None], arrays["new_covariance"][None]),
        noise=arrays["noise"],
        joint=joint,
        trees=trees,
        assignments=arrays.get("assignments"),
        hyperparameters=_named("hyper", header["hyperparameters"], arrays),
        objective=arrays["objective"],
        converged=header["converged"],
        learned=header["learned"],
        tree_shares=arrays.get("tree_shares"),
        terms=terms_from_stored(joint, arrays) if header["has_terms"] else None,
        doubt=_doubt_from_stored(arrays) if "doubt_weights" in arrays else None,
    )
