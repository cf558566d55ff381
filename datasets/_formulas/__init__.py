"""lme4's formulas: from text to terms, and from terms to a checked table."""

from taskgrove.datasets._formulas.building import formula_table
from taskgrove.datasets._formulas.inputs import columns_read
from taskgrove.datasets._formulas.terms import parsed
