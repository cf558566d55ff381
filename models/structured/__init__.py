"""Chains, monotone alignments and the probabilistic twin, behind `taskgrove.structured`."""
