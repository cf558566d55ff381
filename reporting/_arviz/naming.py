"""A model's sites as the variables that ArviZ sees: in the user's units, with named dimensions,
and with no constant entries, which would make R-hat and the plots fail."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from taskgrove.datasets._encoding import Scaling, Schema
from taskgrove.datasets._terms import Grouping, Smooth
from taskgrove.inference._base import has_tree_variable
from taskgrove.models._priors import unit_diagonal
from taskgrove.models._zoo import correlation_names, level_covariance

_DIMS = {
    "weights": ["task", "feature"],
    "log_sds": ["task", "feature"],
    "task_noise": ["task"],
    "scales": ["feature"],
    "task_sd": ["feature"],
    "grouping_sd": ["grouping"],
    "levels": ["feature"],
    "level_effects": ["level"],
    "curves": ["knot"],
    "grouping_scale": ["grouping"],
    "grouping_correlation": ["grouping_pair"],
    "curve_scale": ["curve"],
    "cut_points": ["cut"],
}


class Variables(NamedTuple):
    values: dict[str, np.ndarray]  # each starts with (chain, draw)
    dims: dict[str, list[str]]
    coords: dict[str, list[str]]


def _is_correlation(draws: np.ndarray, size: int) -> bool:
    square = draws.shape[2:] == (size, size)
    return square and np.allclose(draws.diagonal(0, 2, 3), 1) and np.allclose(draws, draws.mT)


def _by_column(grouping: Grouping, name: str) -> list[str]:
    """Name something's entry for each column of a grouping, as lme4 would write its bar."""
    return [f"{x} | {name}" if grouping.covariates else name for x in grouping.column_names]


def _of_groupings(
    sites: dict[str, np.ndarray], schema: Schema, scaling: Scaling
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return the sds and the correlations of the levels' coefficients, in the table's columns; and
    the names of the pairs."""
    groupings = schema.structure.groupings
    basis = scaling.target_unit * block_diag(*map(scaling.level_basis, groupings))
    # Any curves of the tasks come after the groupings.
    of_levels = level_covariance(sites, scaling.layout(schema))[..., : len(basis), : len(basis)]
    covariance = basis @ of_levels @ basis.T
    columns = [(x.name, bar, name) for x in groupings for bar in x.bars for name in bar]
    first, second = np.triu_indices(len(columns), 1)
    in_one_bar = np.array(
        [columns[i][:2] == columns[j][:2] for i, j in zip(first, second, strict=True)], bool
    )
    first, second = first[in_one_bar], second[in_one_bar]
    found = {
        "grouping_sd": np.sqrt(covariance.diagonal(0, -2, -1)),
        "grouping_correlation": unit_diagonal(covariance)[..., first, second],
    }
    pairs = zip(first, second, strict=True)
    return found, [f"{columns[i][2]} & {columns[j][2]} | {columns[i][0]}" for i, j in pairs]


def _named_terms(terms: np.ndarray, schema: Schema, scaling: Scaling) -> tuple[dict, dict]:
    """Return the levels' effects, and each curve's distance from its line at its knots; and then
    their coordinates."""
    structure = schema.structure
    terms = scaling.target_unit * terms
    levels = []
    effects = [terms[..., :0]]
    for each, places in zip(
        structure.groupings, scaling.layout(schema).level_places(), strict=False
    ):
        levels += [x for level in each.levels for x in _by_column(each, f"{each.name}={level}")]
        own = terms[..., places] @ scaling.level_basis(each).T
        effects.append(own.reshape(*terms.shape[:-1], -1))
    knots = []
    curves = [terms[..., :0]]
    for curve, span in scaling.spans(schema).items():
        if isinstance(curve, Smooth) and curve.marks:
            knots += [f"{curve.name}={point}" for point in curve.mark_names]
            curves.append(terms[..., span] @ curve.columns(*curve.marks).T)
    sites = {
        "level_effects": np.concatenate(effects, -1),
        "curves": np.concatenate(curves, -1),
    }
    groupings = [x for each in structure.groupings for x in _by_column(each, each.name)]
    return sites, {
        "level": levels,
        "knot": knots,
        "grouping": groupings,
        "curve": [term.name for term in structure.smooths],
    }


def _variance_components(sites: dict[str, np.ndarray], schema: Schema, scaling: Scaling) -> dict:
    """Return, in the table's units, the sds that Λ gives the weights.

    A weight's is the root of the diagonal of M Λ M', where M takes weights to the table's units.
    """
    if "scales" not in sites or "levels" in sites or scaling.by_outcome:
        return {}  # there is no Λ, or it is of log sds, or each target has its own units
    size = len(schema.weight_names)
    varying = scaling.layout(schema).varying_places(size)
    images = scaling.user_weights(np.eye(size + 1, size)[:, None], schema.tasks[:1])[:, 0]
    loadings = sites["scales"][..., None] * (images[:-1] - images[-1])[np.ix_(varying, varying)]
    correlated = sites["correlation"] @ loadings if "correlation" in sites else loadings
    return {"task_sd": np.sqrt((loadings * correlated).sum(-2))}


def variables(
    sites: dict[str, np.ndarray], schema: Schema, scaling: Scaling, with_components: bool = False
) -> Variables:
    """Name the draws. The variance components can be added where the model is one of ours."""
    names = schema.weight_names
    tasks = schema.tasks
    found = Variables({}, {}, {"task": list(tasks), "feature": list(names)})
    sites = {"weights": scaling.user_weights(sites["weights"], tasks)} | {
        name: draws for name, draws in sites.items() if name != "weights"
    }
    varying = schema.varying_names
    dims_by_site = _DIMS
    if len(varying) < len(names):
        found.coords["varying"] = list(varying)
        dims_by_site = _DIMS | {"scales": ["varying"], "task_sd": ["varying"]}
    if scaling.layout(schema).has_terms:
        terms, coords = _named_terms(sites.pop("terms"), schema, scaling)
        sites |= terms
        found.coords.update(coords)
    for name in sites.keys() & {"noise", "task_noise"}:
        sites[name] = scaling.target_unit * sites[name]
    if with_components:
        sites |= _variance_components(sites, schema, scaling)
    if with_components and "grouping_scale" in sites:
        of_groupings, found.coords["grouping_pair"] = _of_groupings(sites, schema, scaling)
        standardised = correlation_names(scaling.layout(schema))
        sites = {name: x for name, x in sites.items() if name not in standardised} | of_groupings
    if "task_noise" in sites and scaling.by_outcome:
        sites["task_noise"] = sites["task_noise"] * scaling.outcome_scales(tasks)[1]
    if schema.target.ratings is not None:
        found.coords["cut"] = list(map("|".join, pairwise(schema.target.ratings)))
        sites.pop("cut_spacing", None)
    if has_tree_variable(sites):
        # A tree's own numbers mean something else at each draw.
        heights = sites.pop("tree")[..., 2]
        sites |= {"tree_height": heights[..., -1], "tree_length": heights.sum(2) + heights[..., -1]}
    if "assignments" in sites and sites["assignments"].shape[2:3] == (len(tasks),):
        labels = np.sort(sites.pop("assignments"), 2)
        counts = 1 + (np.diff(labels, axis=2) > 0).sum(2)
        sites["clusters"] = counts.reshape(*counts.shape[:2], -1).mean(2)

    sizes = {len(tasks): "task", len(names): "feature"} if len(tasks) != len(names) else {}
    for site, draws in sites.items():
        name = site.replace("/", ".")
        shape = draws.shape[2:]
        dims = dims_by_site.get(site, [])
        if tuple(len(found.coords.get(dim, ())) for dim in dims) != shape:
            dims = [sizes.get(n, f"{name}_dim_{i}") for i, n in enumerate(shape)]
            dims = (
                dims
                if len(set(dims)) == len(dims)
                else [f"{name}_dim_{i}" for i in range(len(shape))]
            )
        if _is_correlation(draws, len(varying)) and site != "weights":
            first, second = np.triu_indices(len(varying), 1)
            draws = draws[:, :, first, second]
            dims = ["pair"]
            found.coords["pair"] = [
                f"{varying[i]} & {varying[j]}" for i, j in zip(first, second, strict=True)
            ]
        varies = (draws != draws[:1, :1]).any((0, 1))
        if site != "weights" and not varies.all():
            # Such as the triangle of a Cholesky factor. The entries that do vary keep their places.
            draws = draws[:, :, varies]
            dims = [f"{name}_entry"]
            found.coords[dims[0]] = [", ".join(map(str, place)) for place in np.argwhere(varies)]
        if draws.size:
            name = (
                f"{name}_" if name in ("chain", "draw", "task", "feature", "pair", "row") else name
            )
            found.values[name] = draws
            found.dims[name] = dims
    return found
