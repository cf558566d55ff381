"""A table's columns, mixed into the basis in which the default priors hold for any spelling."""

from dataclasses import replace

import numpy as np

from taskgrove._core import Float
from taskgrove._run.setup import Setup
from taskgrove.datasets._encoding import Design, with_basis_for


def with_basis(setup: Setup, root: Float[np.ndarray, "M D"]) -> Setup:
    """Move the design into the priors' basis, given a root of the rows' second moments."""
    scaling = with_basis_for(root, setup.schema, setup.scaling, sum(setup.row_counts))
    layout = scaling.layout(setup.schema)

    def mixed(design: Design) -> Design:
        return replace(design, X=scaling.mixed(design.X), layout=layout)

    unlabelled = None if setup.unlabelled is None else mixed(setup.unlabelled)
    return setup._replace(scaling=scaling, design=mixed(setup.design), unlabelled=unlabelled)
