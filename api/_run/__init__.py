"""From a table and a model to a `Record`: what is chosen from the rows, and the routine's run."""

from taskgrove._run.prior_sampling import prior_sample
from taskgrove._run.refitting import refitted
from taskgrove._run.running import fit_record
