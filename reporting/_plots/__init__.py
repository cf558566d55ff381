"""The pictures. Each takes arrays and frames, and knows nothing of a fit."""
