"""From a table to numbers: what each column does, and the standardised rows that a model sees."""

from taskgrove.datasets._encoding.block import Block, Layout
from taskgrove.datasets._encoding.design import Design, Rows, rows_by_task
from taskgrove.datasets._encoding.recipes import (
    FUNCTIONS,
    KINDS,
    OPERATORS,
    Formula,
    Step,
    polynomials,
)
from taskgrove.datasets._encoding.roles import Roles, check_task_column, column_names
from taskgrove.datasets._encoding.scaling import Scaling, scaling_of
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.splines import Spline, spline_for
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
    TARGET_KINDS,
    Target,
    check_likelihood,
    describe_target,
)

__all__ = [
    "BINARY",
    "CONTINUOUS",
    "FUNCTIONS",
    "KINDS",
    "OPERATORS",
    "TARGET_KINDS",
    "Block",
    "Design",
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
    "check_groupings",
    "check_likelihood",
    "check_shared_size",
    "check_task_column",
    "column_names",
    "curved_features",
    "describe_target",
    "polynomials",
    "rows_by_task",
    "scaling_of",
    "shared_features",
    "smooth_features",
    "spline_for",
]
