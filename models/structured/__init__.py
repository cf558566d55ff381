"""Chains, monotone alignments and the probabilistic twin, behind `taskgrove.structured`.

Its names are for the package's own use, and are not public.
"""

from taskgrove.models.structured._alignment import Alignment
from taskgrove.models.structured._chain import Chain
from taskgrove.models.structured._chain_sums import ChainSums, chain_sums
from taskgrove.models.structured._features import LINK_FEATURES, TOKEN_FEATURES
from taskgrove.models.structured._own_batch import OwnBatch
from taskgrove.models.structured._protocol import Entries, Rows, Structure
from taskgrove.models.structured._twin import Evidence, sums_of, twin
from taskgrove.models.structured._vocabulary import Vocabulary

__all__ = [
    "LINK_FEATURES",
    "TOKEN_FEATURES",
    "Alignment",
    "Chain",
    "ChainSums",
    "Entries",
    "Evidence",
    "OwnBatch",
    "Rows",
    "Structure",
    "Vocabulary",
    "chain_sums",
    "sums_of",
    "twin",
]
