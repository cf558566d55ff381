"""Predictions from a posterior, and new targets from any draws."""
