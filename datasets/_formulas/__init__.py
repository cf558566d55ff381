"""From a formula's terms and a frame to the recipes of its columns, and to a checked table."""

from taskgrove.datasets._formulas.building import formula_table
from taskgrove.datasets._formulas.inputs import columns_read
