from .convergence import pareto_ks, worst_mixing
from .datatree import to_datatree
from .naming import Variables, variables

__all__ = ["Variables", "pareto_ks", "to_datatree", "variables", "worst_mixing"]
