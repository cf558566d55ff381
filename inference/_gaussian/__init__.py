"""Exact Gaussian inference, given each task's site: on a tree, on atoms, or given scales."""
