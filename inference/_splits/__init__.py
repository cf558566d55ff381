"""Tasks that are of separate kinds on one term, whatever their other weights do."""

from taskgrove.inference._splits.estimates import OwnEstimates, from_draws, from_sites
from taskgrove.inference._splits.kinds import Kinds, kinds_among
