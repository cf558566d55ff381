"""The type of an array that crosses the edge of compiled code."""

from typing import Any, TypeAlias

# One record holds JAX's arrays inside compiled code and NumPy's outside, which no union can say.
EitherArray: TypeAlias = Any
