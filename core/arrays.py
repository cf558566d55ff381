"""The types of arrays. `Float[np.ndarray, "K D"]` gives a shape for the reader, as in jaxtyping.

That library is not used, since nothing checks the shapes, and it took 0.15 s of each short script.
"""

from typing import Annotated as Bool
from typing import Annotated as Float
from typing import Annotated as Int
from typing import Any, TypeAlias

# One record holds JAX's arrays inside compiled code and NumPy's outside, which no union can say.
EitherArray: TypeAlias = Any

__all__ = ["Bool", "EitherArray", "Float", "Int"]
