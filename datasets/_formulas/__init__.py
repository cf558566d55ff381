"""From a formula's terms and a frame to the recipes of its columns, and to a checked table."""

from taskgrove.datasets._formulas.building import Plan, formula_table, planned
from taskgrove.datasets._formulas.identifiable import with_enough_rows
from taskgrove.datasets._formulas.inputs import (
    columns_read,
    target_inputs,
    usable_inputs,
    with_columns,
)
from taskgrove.datasets._formulas.transforms import Transforms
