"""Draws for ArviZ, and its checks of them. Its names are imported at their first use."""
