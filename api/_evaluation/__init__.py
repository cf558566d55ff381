"""Judging fits: on held-out rows, under other priors, and against MCMC."""
