"""`Fit`, which is a record as users hold it, and the functions that make one."""

from taskgrove._fit.fitting import fit, fit_table, prepare
from taskgrove._fit.new_rows import absent_columns, for_population, optional_columns
from taskgrove._fit.part import Part
from taskgrove._fit.rereading import read_again
from taskgrove._fit.result import (
    Fit,
    load,
    record_of,
    saved_record_of,
    tested_record_of,
    training_of,
)
from taskgrove._fit.simulation import simulate
