"""From a table to numbers: what each column does, and the standardised rows that a model sees."""

from taskgrove.datasets._encoding.basis import (
    collinear_features,
    root_of_moments,
    root_of_rows,
    with_basis_for,
)
from taskgrove.datasets._encoding.coding import Coding, Span
from taskgrove.datasets._encoding.design import Design, Rows, rows_by_task
from taskgrove.datasets._encoding.extras import NO_EXTRAS, Extras
from taskgrove.datasets._encoding.measuring import (
    at_own_zero,
    counted,
    nothing_counts,
    scaling_of,
    target_columns,
    with_target_scale,
    with_term_bases,
)
from taskgrove.datasets._encoding.operations import ARITHMETIC, FUNCTIONS, SUMMARIES, polynomials
from taskgrove.datasets._encoding.ratings import MOST_RATINGS
from taskgrove.datasets._encoding.recipes import KINDS, ONE_TASK, Formula, Step, summaries
from taskgrove.datasets._encoding.roles import (
    AUTO,
    Roles,
    check_task_column,
    column_names,
    part_formulas,
)
from taskgrove.datasets._encoding.scaling import Companions, Scaling
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.structure import (
    Search,
    Structure,
    check_shared_size,
    structure_of,
)
from taskgrove.datasets._encoding.target import (
    FOR_COUNTS,
    Target,
    describe_target,
    is_named_a_log,
    likelihood_for,
)
from taskgrove.datasets._encoding.working import without_copies
