"""The method `nuts`: NUTS on the continuous sites, and Metropolis moves on the discrete."""
