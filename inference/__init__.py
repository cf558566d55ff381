"""Routines that fit a model: sites, tree messages, Greedy-Rate1 and EM."""

from taskgrove.inference._em import EM

__all__ = ["EM"]
