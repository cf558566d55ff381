"""Chains, monotone alignments and the probabilistic twin, behind `taskgrove.structured`.

Its names are for the package's own use, and are not public.
"""

from taskgrove.models.structured._alignment import Alignment
from taskgrove.models.structured._chain import Chain, ChainBatch
from taskgrove.models.structured._chain_sums import ChainSums, chain_sums
from taskgrove.models.structured._features import LINK_FEATURES, TOKEN_FEATURES
from taskgrove.models.structured._field_odds import field_log_odds, token_scores
from taskgrove.models.structured._field_search import MOST_ONCE
from taskgrove.models.structured._fields import FieldRules, Scheme, count_runs, unpunctuated_changes
from taskgrove.models.structured._own_batch import OwnBatch
from taskgrove.models.structured._protocol import Entries, Rows, Structure
from taskgrove.models.structured._twin import Evidence, sums_of, twin
from taskgrove.models.structured._vocabulary import Vocabulary

__all__ = [
    "LINK_FEATURES",
    "MOST_ONCE",
    "TOKEN_FEATURES",
    "Alignment",
    "Chain",
    "ChainBatch",
    "ChainSums",
    "Entries",
    "Evidence",
    "FieldRules",
    "OwnBatch",
    "Rows",
    "Scheme",
    "Structure",
    "Vocabulary",
    "chain_sums",
    "count_runs",
    "field_log_odds",
    "sums_of",
    "token_scores",
    "twin",
    "unpunctuated_changes",
]
