"""From a table to numbers: what each column does, and the standardised rows that a model sees."""

from taskgrove.datasets._encoding.basis import (
    basis_for,
    collinear_features,
    root_of_moments,
    root_of_rows,
)
from taskgrove.datasets._encoding.block import Block, Layout
from taskgrove.datasets._encoding.design import Design, Rows, rows_by_task
from taskgrove.datasets._encoding.extras import NO_EXTRAS, Extras, not_counts
from taskgrove.datasets._encoding.measuring import (
    counted,
    nothing_counts,
    scaling_of,
    target_columns,
    with_target_scale,
)
from taskgrove.datasets._encoding.ratings import MOST_RATINGS
from taskgrove.datasets._encoding.recipes import (
    FUNCTIONS,
    KINDS,
    OPERATORS,
    Formula,
    Step,
    polynomials,
)
from taskgrove.datasets._encoding.roles import Roles, check_task_column, column_names
from taskgrove.datasets._encoding.scaling import Scaling
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.splines import (
    USUAL_KNOTS,
    Axis,
    Beyond,
    Companions,
    Spline,
    spline_for,
)
from taskgrove.datasets._encoding.structure import (
    Grouping,
    Structure,
    check_groupings,
    check_shared_size,
    curved_features,
    shared_features,
    smooth_features,
)
from taskgrove.datasets._encoding.target import (
    BINARY,
    CONTINUOUS,
    COUNTS,
    FOR_COUNTS,
    HEAVY_TAILED,
    RATINGS,
    SUCCESSES,
    TARGET_KINDS,
    Target,
    check_likelihood,
    describe_target,
    is_named_a_log,
    likelihood_for,
)

__all__ = [
    "BINARY",
    "CONTINUOUS",
    "COUNTS",
    "FOR_COUNTS",
    "FUNCTIONS",
    "HEAVY_TAILED",
    "KINDS",
    "MOST_RATINGS",
    "NO_EXTRAS",
    "OPERATORS",
    "RATINGS",
    "SUCCESSES",
    "TARGET_KINDS",
    "USUAL_KNOTS",
    "Axis",
    "Beyond",
    "Block",
    "Companions",
    "Design",
    "Extras",
    "Formula",
    "Grouping",
    "Layout",
    "Roles",
    "Rows",
    "Scaling",
    "Schema",
    "Spline",
    "Step",
    "Structure",
    "Target",
    "basis_for",
    "check_groupings",
    "check_likelihood",
    "check_shared_size",
    "check_task_column",
    "collinear_features",
    "column_names",
    "counted",
    "curved_features",
    "describe_target",
    "is_named_a_log",
    "likelihood_for",
    "not_counts",
    "nothing_counts",
    "polynomials",
    "root_of_moments",
    "root_of_rows",
    "rows_by_task",
    "scaling_of",
    "shared_features",
    "smooth_features",
    "spline_for",
    "target_columns",
    "with_target_scale",
]
