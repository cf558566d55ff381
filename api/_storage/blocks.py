"""The arrays of a fit's shared block. netCDF has no empty dimension, so empty ones are left out."""

from typing import Any

import numpy as np

from taskgrove.inference._base import TermCovariances, TermMixture, WithBlock, flat
from taskgrove.inference._gaussian import BlockDiffusion, CrossMatrix, Site, TermSums
from taskgrove.models._trees import Edges

StoredArrays = dict[str, tuple[tuple[str, ...], Any]]
_TERMS = ("term", "term2")


def _filled(variables: StoredArrays) -> StoredArrays:
    return {name: each for name, each in variables.items() if each[1].size}


def terms_to_stored(terms: TermMixture) -> StoredArrays:
    variables: StoredArrays = {"level_sds": (("grouping",), terms.level_sds)}
    if terms.within is not None:  # otherwise the means are the chains' own draws
        variables |= {
            "term_means": (("component", "term"), terms.means),
            "term_covariance": (_TERMS, terms.within.covariance),
            "term_with_varying": (("task_or_new", "varying", "term"), terms.within.with_varying),
            "term_with_shared": (("shared", "term"), terms.within.with_shared),
        }
    return _filled(variables)


def terms_from_stored(joint: Any, arrays: dict[str, Any]) -> TermMixture:
    level_sds = arrays.get("level_sds", np.zeros(0))
    if "term_means" not in arrays:
        return TermMixture(flat(joint.values["terms"]), None, level_sds)
    means = arrays["term_means"]
    with_shared = arrays.get("term_with_shared", np.zeros((0, means.shape[1])))
    spread = TermCovariances(arrays["term_covariance"], arrays["term_with_varying"], with_shared)
    return TermMixture(means, spread, level_sds)


def block_to_stored(joint: WithBlock) -> StoredArrays:
    model = joint.model
    cross, site = model.terms
    return _filled(
        {
            "step_factor": (("varying", "varying2"), model.step_factor),
            "root_factor": (("varying", "varying2"), model.root_factor),
            "parents": (("component", "edge"), joint.trees.parents),
            "lengths": (("component", "edge"), joint.trees.lengths),
            "scale_ratios": (("component", "varying"), joint.scale_ratios),
            "shared_places": (("shared",), model.shared),
            "block_sds": (("block",), model.sds),
            "block_mean": (("block",), joint.block_mean),
            "term_precision": (_TERMS, site.precision),
            "term_shift": (("term",), site.shift),
            "link_starts": (("task_or_new",), cross.starts),
            "link_terms": (("link",), cross.columns),
            "link_values": (("link", "weight"), cross.values),
        }
    )


def block_from_stored(sites: Site, arrays: dict[str, Any]) -> WithBlock:
    terms = TermSums.none(*sites.shift.shape)
    if "term_shift" in arrays:
        cross = CrossMatrix(arrays["link_starts"], arrays["link_terms"], arrays["link_values"])
        terms = TermSums(cross, Site(arrays["term_precision"], arrays["term_shift"]))
    shared = arrays.get("shared_places", np.zeros(0, int))
    factors = arrays["step_factor"], arrays["root_factor"]
    model = BlockDiffusion(sites, terms, shared, arrays["block_sds"], *factors)
    _check_sizes(model, arrays["block_mean"])
    trees = Edges(arrays["parents"], arrays["lengths"])
    return WithBlock(model, trees, arrays["scale_ratios"], arrays["block_mean"])


def _check_sizes(model: BlockDiffusion, mean: np.ndarray) -> None:
    """Refuse arrays that do not fit, since the loops over the cross precision check no index."""
    (starts, columns, values), site = model.terms
    tasks, size = model.sites.shift.shape
    count = len(site.shift)
    holds = [
        starts.shape == (tasks + 1,) and values.shape == (len(columns), size),
        starts[0] == 0 and starts[-1] == len(columns) and (np.diff(starts) >= 0).all(),
        ((columns >= 0) & (columns < count)).all(),
        model.sds.shape == mean.shape == (len(model.shared) + count,),
    ]
    if not all(holds):
        raise ValueError("its shared block does not fit its tasks")
