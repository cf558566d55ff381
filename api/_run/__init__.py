"""From a table and a model to a `Record`: what is chosen from the rows, and the routine's run."""

from taskgrove._run.hyperparameter_draws import with_hyperparameters
from taskgrove._run.prior_sampling import prior_sample, runnable_model
from taskgrove._run.refitting import model_arguments, refitted, updated, with_other_priors
from taskgrove._run.running import fit_record
