"""The scalings of a table's further predictors, each of which is learned as a table's own is."""

from dataclasses import replace

import numpy as np

from taskgrove.datasets._encoding import (
    Rows,
    Scaling,
    Schema,
    root_of_rows,
    scaling_of,
    with_basis_for,
    with_term_bases,
)
from taskgrove.datasets._joint import DISPERSION, WithParts


def _pilot_target(labelled: Rows, kind: str) -> np.ndarray:
    """Return something that rises with a part's predictor, by which its curves choose knots."""
    if kind != DISPERSION:
        return 1.0 * (labelled.y == 0)
    sizes = np.abs(labelled.y - np.median(labelled.y))
    return sizes + (sizes.mean() or 1.0) / 10


def _centre(schema: Schema, scaling: Scaling, kind: str) -> float:
    """Return a part's predictor in the user's units, where it is 0 in the model's."""
    family = schema.target.family
    assert isinstance(family, WithParts)
    return float(np.log(family.usual_dispersion * scaling.target_unit)) * (kind == DISPERSION)


def with_other_scalings(scaling: Scaling, labelled: Rows, schema: Schema) -> Scaling:
    """Add each further predictor's scaling, with the basis in which its weights get priors."""
    found = []
    for kind, own, rows in zip(schema.target.others, schema.parted, labelled.others, strict=True):
        rows = replace(rows, y=_pilot_target(labelled, kind), sample_weight=labelled.multiplicity)
        first = with_term_bases(scaling_of(rows, own), rows, own)
        first = first._replace(target_centre=_centre(schema, scaling, kind))
        root = root_of_rows(first.standardise(rows, own))
        found.append(with_basis_for(root, own, first, len(rows))._replace(root=root))
    return scaling._replace(others=tuple(found))
