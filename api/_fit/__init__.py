"""Making a fit, and `Fit`, the record as users hold it."""

from taskgrove._fit.fitting import fit, fit_table, prepare
from taskgrove._fit.prior_sampling import prior_sample
from taskgrove._fit.refitting import refitted
from taskgrove._fit.result import Fit, load, record_of, training_of
from taskgrove._fit.running import run_fit
from taskgrove._fit.setup import setup_for
from taskgrove._fit.simulation import simulate

__all__ = [
    "Fit",
    "fit",
    "fit_table",
    "load",
    "prepare",
    "prior_sample",
    "record_of",
    "refitted",
    "run_fit",
    "setup_for",
    "simulate",
    "training_of",
]
