"""lme4's formulas: from text to terms, and from terms to a checked table."""

from taskgrove.datasets._formulas.building import columns_read, formula_table
from taskgrove.datasets._formulas.terms import parsed
