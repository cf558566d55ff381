"""A `Posterior` as named arrays, and the JSON that says how to put them together."""

from typing import Any

import numpy as np

from taskgrove._storage.blocks import (
    LEVEL_COLUMNS,
    StoredArrays,
    bars_to_json,
    block_from_stored,
    block_to_stored,
    terms_from_stored,
    terms_to_stored,
)
from taskgrove.inference._base import (
    Adjustments,
    Chains,
    GivenAssignments,
    GivenScales,
    LinearResponse,
    Mixture,
    Moments,
    OnTrees,
    Posterior,
    TaskFeatures,
    WithBlock,
    flat,
)
from taskgrove.inference._gaussian import Diffusion, Site
from taskgrove.models._trees import Edges

_MATRIX = ("weight", "weight2")
_SLOPE_DIMS = {
    "weights": ("task", "weight"),
    "terms": ("any_term",),
    "log_parameters": ("parameter",),
    "mean_covariance": _MATRIX,
    "step_covariance": _MATRIX,
    "level_covariance": LEVEL_COLUMNS,
    "noise_variance": (),
    "autocorrelation": ("rho",),
}


def _numbered(prefix: str, values: dict[str, np.ndarray], *dims: str) -> StoredArrays:
    """Store arrays by number, since a variable's name may be any text."""
    result: StoredArrays = {}
    for number, value in enumerate(values.values()):
        own = [f"{prefix}_{number}_{axis}" for axis in range(value.ndim - len(dims))]
        stored = value.astype(np.int8) if value.dtype == bool else value
        result[f"{prefix}_{number}"] = ((*dims, *own), stored)
    return result


def _named(prefix: str, names: list[str], arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name: arrays[f"{prefix}_{number}"] for number, name in enumerate(names)}


def _response_to_stored(response: LinearResponse) -> StoredArrays:
    """Store each slope that is not empty, since netCDF has no empty dimension."""
    found: StoredArrays = {
        f"doubt_{name}": (("direction", *_SLOPE_DIMS[name]), slope)
        for name, slope in response.slopes._asdict().items()
        if slope.size
    }
    if response.mean_covariance is not None:
        found["mean_covariance"] = (_MATRIX, response.mean_covariance)
        found["step_covariance"] = (_MATRIX, response.step_covariance)
    return found


def _response_from_stored(arrays: dict[str, Any]) -> LinearResponse:
    count = len(arrays["doubt_weights"])
    empty = {name: np.zeros((count, *(0 for _ in dims))) for name, dims in _SLOPE_DIMS.items()}
    slopes = Moments(**{name: arrays.get(f"doubt_{name}", empty[name]) for name in _SLOPE_DIMS})
    return LinearResponse(slopes, arrays.get("mean_covariance"), arrays.get("step_covariance"))


def _sites_to_stored(posterior: Posterior, sites: Site) -> StoredArrays:
    return {
        "means": (("component", "task", "weight"), posterior.weights.means),
        "covariance": (("task", *_MATRIX), posterior.weights.covariance),
        "site_precision": (("task", *_MATRIX), sites.precision),
        "site_shift": (("task", "weight"), sites.shift),
    }


def _diffusion_to_stored(posterior: Posterior, diffusion: Diffusion) -> StoredArrays:
    return _sites_to_stored(posterior, diffusion.sites) | {
        "step_factor": (_MATRIX, diffusion.step_factor),
        "root_factor": (_MATRIX, diffusion.root_factor),
    }


def _joint_to_stored(posterior: Posterior) -> tuple[dict[str, Any], StoredArrays]:
    """Return the header's entries for the form of the joint posterior, and that form's arrays."""
    match posterior.joint:
        case Chains(values, stats):
            arrays = _numbered("site", values, "chain", "draw")
            arrays |= _numbered("stat", stats, "chain", "draw")
            return {"form": "chains", "sites": list(values), "stats": list(stats)}, arrays
        case WithBlock(model) as joint:
            arrays = _sites_to_stored(posterior, model.sites) | block_to_stored(joint)
            return {"form": "block", "correlated_bars": bars_to_json(model.prior)}, arrays
        case GivenScales(sites, log_sds, weight_factor):
            return {"form": "scales"}, _sites_to_stored(posterior, sites) | {
                "log_sds": (("component", "task", "weight"), log_sds),
                "weight_factor": (_MATRIX, weight_factor),
            }
        case GivenAssignments(diffusion, _, atoms):
            arrays = _diffusion_to_stored(posterior, diffusion) | {"atoms": ((), atoms)}
            return {"form": "atoms"}, arrays
        case OnTrees(diffusion, trees, scale_ratios):
            return {"form": "trees"}, _diffusion_to_stored(posterior, diffusion) | {
                "parents": (("component", "edge"), trees.parents),
                "lengths": (("component", "edge"), trees.lengths),
                "scale_ratios": (("component", "weight"), scale_ratios),
            }
    raise NotImplementedError(f"A saved file has no form for {type(posterior.joint).__name__}.")


def posterior_to_stored(posterior: Posterior) -> tuple[dict[str, Any], StoredArrays]:
    header, variables = _joint_to_stored(posterior)
    hyperparameters = posterior.reported_hyperparameters
    header |= {
        "converged": bool(posterior.converged),
        "learned": posterior.learned,
        "has_terms": posterior.terms is not None,
        "hyperparameters": list(hyperparameters),
    }
    variables |= _numbered("hyper", hyperparameters) | {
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
    if posterior.response is not None:
        variables |= _response_to_stored(posterior.response)
    if posterior.terms is not None:
        variables |= terms_to_stored(posterior.terms)
    if (features := posterior.task_features) is not None:
        variables["task_feature_directions"] = (("weight", "task_feature"), features.directions)
        variables["task_feature_loadings"] = (
            ("task", "varying", "task_feature"),
            features.loadings,
        )
    return header, variables


def _joint(header: dict[str, Any], arrays: dict[str, Any]) -> Any:
    form = header["form"]
    if form == "chains":
        stats = _named("stat", header["stats"], arrays)
        stats["diverging"] = stats["diverging"].astype(bool)
        return Chains(_named("site", header["sites"], arrays), stats)
    sites = Site(arrays["site_precision"], arrays["site_shift"])
    if form == "block":
        return block_from_stored(sites, arrays, header["correlated_bars"])
    if form == "scales":
        return GivenScales(sites, arrays["log_sds"], arrays["weight_factor"])
    diffusion = Diffusion(sites, arrays["step_factor"], arrays["root_factor"])
    if form == "atoms":
        return GivenAssignments(diffusion, arrays["assignments"], arrays["atoms"])
    return OnTrees(diffusion, Edges(arrays["parents"], arrays["lengths"]), arrays["scale_ratios"])


def posterior_from_stored(header: dict[str, Any], arrays: dict[str, Any]) -> Posterior:
    joint = _joint(header, arrays)
    values = _named("hyper", header["hyperparameters"], arrays)
    if header["form"] == "chains":
        weights = Mixture.of_draws(flat(joint.values["weights"]))
        adjustments = Adjustments()
    else:
        weights = Mixture(arrays["means"], arrays["covariance"])
        adjustments = Adjustments.taken_from(values)
    trees = None
    if "tree_parents" in arrays:
        trees = Edges(arrays["tree_parents"], arrays["tree_lengths"])
    features = None
    if "task_feature_loadings" in arrays:
        features = TaskFeatures(arrays["task_feature_directions"], arrays["task_feature_loadings"])
    return Posterior(
        weights=weights,
        new_task=Mixture(arrays["new_means"][:, None], arrays["new_covariance"][None]),
        noise=arrays["noise"],
        joint=joint,
        trees=trees,
        assignments=arrays.get("assignments"),
        hyperparameters=values,
        objective=arrays["objective"],
        converged=header["converged"],
        learned=header["learned"],
        tree_shares=arrays.get("tree_shares"),
        terms=terms_from_stored(joint, arrays) if header["has_terms"] else None,
        adjustments=adjustments,
        task_features=features,
        response=_response_from_stored(arrays) if "doubt_weights" in arrays else None,
    )
