"""The joint learner, the twin's fits and the HMM, behind `taskgrove.structured`.

Its names are for the package's own use, and are not public.
"""

from taskgrove.inference.structured._hmm import fit_hmm
from taskgrove.inference.structured._joint import fit_jointly
from taskgrove.inference.structured._losses import LOSSES
from taskgrove.inference.structured._problem import Problem, Solution
from taskgrove.inference.structured._twin_fits import evidence, fit_mode, log_partitions, sample
