"""Each task's rows as a Gaussian site: exactly, by EP, or by Laplace's method."""
