"""The arrays of a fit's shared block. netCDF has no empty dimension, so empty ones are left out."""

from typing import Any

import numpy as np

from taskgrove._core import for_kernels
from taskgrove.inference._base import TermCovariances, TermMixture, WithBlock, flat
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockPrior,
    CorrelatedBar,
    CrossMatrix,
    NestedFactor,
    Pattern,
    Site,
    TermSums,
)
from taskgrove.models._trees import Edges

StoredArrays = dict[str, tuple[tuple[str, ...], Any]]
LEVEL_COLUMNS = ("level_column", "level_column2")
_TERMS = ("term", "term2")  # of the dense block


def _filled(variables: StoredArrays) -> StoredArrays:
    return {name: each for name, each in variables.items() if each[1].size}


def terms_to_stored(terms: TermMixture) -> StoredArrays:
    variables: StoredArrays = {"level_covariance": (LEVEL_COLUMNS, terms.level_covariance)}
    if terms.within is not None:  # otherwise the means are the chains' own draws
        variables |= {
            "term_means": (("component", "any_term"), terms.means),
            "term_covariance": (_TERMS, terms.within.covariance),
            "term_with_varying": (("task_or_new", "varying", "term"), terms.within.with_varying),
            "term_with_shared": (("shared", "term"), terms.within.with_shared),
        }
    return _filled(variables)


def terms_from_stored(joint: Any, arrays: dict[str, Any]) -> TermMixture:
    of_levels = arrays.get("level_covariance", np.zeros((0, 0)))
    if "term_means" not in arrays:
        return TermMixture(flat(joint.values["terms"]), None, of_levels)
    model = joint.model
    count = len(model.terms.site.shift)
    shapes = {
        "term_covariance": (count, count),
        "term_with_varying": (len(model.sites.shift) + 1, len(model.step_factor), count),
        "term_with_shared": (len(model.shared), count),
    }
    dense = (arrays[name] if all(shape) else np.zeros(shape) for name, shape in shapes.items())
    covariance, with_varying, with_shared = dense
    spread = TermCovariances(covariance, with_varying, with_shared, model.nested)
    return TermMixture(arrays["term_means"], spread, of_levels)


def bars_to_json(prior: BlockPrior) -> list[dict[str, Any]]:
    """Describe the bars whose coefficients are correlated, with their places as strides."""
    return [
        {
            "first": int(places[0, 0]),
            "levels": len(places),
            "stride": int(np.diff(places[:, 0]).max(initial=1)),
            "factor": factor.tolist(),
        }
        for places, factor in prior.bars
    ]


def _bar(stored: dict[str, Any]) -> CorrelatedBar:
    factor = np.array(stored["factor"])
    firsts = stored["first"] + stored["stride"] * np.arange(stored["levels"])
    return CorrelatedBar(firsts[:, None] + np.arange(len(factor)), factor)


def _nested_to_stored(nested: NestedFactor) -> StoredArrays:
    return {
        "nested_starts": (("nested_or_end",), nested.pattern.starts),
        "nested_unknowns": (("tie",), nested.pattern.unknowns),
        "nested_owners": (("nested",), nested.pattern.owners),
        "nested_factor": (("tie",), nested.factor),
        "nested_shift": (("nested",), nested.shift),
    }


def _nested_from_stored(arrays: dict[str, Any], cross: CrossMatrix) -> NestedFactor | None:
    if "nested_shift" not in arrays:
        return None
    places = (arrays[f"nested_{name}"] for name in ("starts", "unknowns", "owners"))
    pattern = Pattern(
        *(for_kernels(each, int) for each in (*places, cross.columns, np.zeros((0, 0))))
    )
    return NestedFactor(pattern, *(for_kernels(arrays[f"nested_{x}"]) for x in ("factor", "shift")))


def block_to_stored(joint: WithBlock) -> StoredArrays:
    model = joint.model
    cross, site, _ = model.terms
    of_mean = np.zeros((0, 0)) if joint.mean_covariance is None else joint.mean_covariance
    return _filled(
        {
            "step_factor": (("varying", "varying2"), model.step_factor),
            "root_factor": (("varying", "varying2"), model.root_factor),
            "parents": (("component", "edge"), joint.trees.parents),
            "lengths": (("component", "edge"), joint.trees.lengths),
            "scale_ratios": (("component", "varying"), joint.scale_ratios),
            "shared_places": (("shared",), model.shared),
            "block_sds": (("block",), model.prior.sds),
            "block_mean": (("dense_block",), joint.block_mean),
            "covariance_of_mean": (("weight", "weight2"), of_mean),
            "term_precision": (_TERMS, site.precision),
            "term_shift": (("term",), site.shift),
            "link_starts": (("task_or_new",), cross.starts),
            "link_terms": (("link",), cross.columns),
            "link_values": (("link", "weight"), cross.values),
        }
    ) | ({} if model.nested is None else _nested_to_stored(model.nested))


def block_from_stored(sites: Site, arrays: dict[str, Any], bars: list[dict[str, Any]]) -> WithBlock:
    terms = TermSums.none(*sites.shift.shape)
    if "term_shift" in arrays:
        cross = CrossMatrix(arrays["link_starts"], arrays["link_terms"], arrays["link_values"])
        terms = TermSums(cross, Site(arrays["term_precision"], arrays["term_shift"]))
    shared = arrays.get("shared_places", np.zeros(0, int))
    prior = BlockPrior(arrays["block_sds"], tuple(map(_bar, bars)))
    factors = arrays["step_factor"], arrays["root_factor"]
    nested = _nested_from_stored(arrays, terms.cross_precision)
    model = BlockDiffusion(sites, terms, shared, prior, *factors, nested)
    mean = arrays.get("block_mean", np.zeros(0))
    _check_sizes(model, mean)
    trees = Edges(arrays["parents"], arrays["lengths"])
    return WithBlock(model, trees, arrays["scale_ratios"], mean, arrays.get("covariance_of_mean"))


def _check_sizes(model: BlockDiffusion, mean: np.ndarray) -> None:
    """Refuse arrays that do not fit, since the loops over them check no index."""
    (starts, columns, values), site, _ = model.terms
    tasks, size = model.sites.shift.shape
    nested = model.nested
    holds = [
        starts.shape == (tasks + 1,) and values.shape == (len(columns), size),
        starts[0] == 0 and starts[-1] == len(columns) and (np.diff(starts) >= 0).all(),
        ((columns >= 0) & (columns < len(site.shift))).all(),
        mean.shape == (model.width,),
        model.prior.sds.shape == (model.width + (0 if nested is None else len(nested.shift)),),
        nested is None or nested.fits(tasks, size),
    ]
    if not all(holds):
        raise ValueError("its shared block does not fit its tasks")
