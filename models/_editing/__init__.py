"""A model with other priors, and a model in words or as Python."""
