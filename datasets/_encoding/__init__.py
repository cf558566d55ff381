"""From a table to numbers: what each column does, and the standardised rows that a model sees."""

from taskgrove.datasets._encoding.basis import (
    basis_for,
    collinear_features,
    root_of_moments,
    root_of_rows,
)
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
from taskgrove.datasets._encoding.roles import AUTO, Roles, check_task_column, column_names
from taskgrove.datasets._encoding.scaling import Companions, Scaling
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.structure import (
    Structure,
    automatic_curves,
    check_shared_size,
    curved_features,
    structure_of,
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
    "AUTO",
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
    "Companions",
    "Design",
    "Extras",
    "Formula",
    "Roles",
    "Rows",
    "Scaling",
    "Schema",
    "Step",
    "Structure",
    "Target",
    "automatic_curves",
    "basis_for",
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
    "structure_of",
    "target_columns",
    "with_target_scale",
]
