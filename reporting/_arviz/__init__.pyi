from .convergence import left_out, worst_mixing
from .datatree import to_datatree
from .naming import Variables, variables

__all__ = ["Variables", "left_out", "to_datatree", "variables", "worst_mixing"]
