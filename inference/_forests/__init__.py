"""Exact Gaussian inference on many trees in one call, beside a small shared block or none."""

from taskgrove.inference._forests.dense_block import DenseBlock, is_small
from taskgrove.inference._forests.moments import (
    TreeMoments,
    batched_moments,
    covariance_of_mean,
    log_evidences,
)
