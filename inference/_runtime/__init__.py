"""Precision, compilation and optimisers. Nothing here knows of models."""
