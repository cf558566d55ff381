"""The likelihood of the tasks' inputs on a tree, for `inputs=`."""

from taskgrove.models._inputs.kernels import (
    Belief,
    Inputs,
    join,
    log_likelihood,
    pair_log_likelihood,
)
from taskgrove.models._inputs.summaries import summarise_inputs, tell_tasks_apart
