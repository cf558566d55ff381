"""The basis in which a bar's coefficients get their prior, however its columns are spelled."""

import numpy as np

from taskgrove._core import Float

_EXACT = 1e-7  # of its size, what is left of a column that others give exactly


def _whitening(columns: Float[np.ndarray, "N Q"]) -> Float[np.ndarray, "Q Q"]:
    """Return the T that makes these columns orthonormal, and leaves each as near to itself as can
    be. A direction in which they are zero keeps its length."""
    count = columns.shape[1]
    sizes = np.linalg.norm(columns, axis=0)
    sizes[sizes == 0] = 1
    root = np.linalg.qr(np.vstack([columns / sizes, np.zeros((count, count))]), "r")
    _, sds, axes = np.linalg.svd(root)
    return (axes.T / np.where(sds > _EXACT, sds, 1)) @ axes / sizes[:, None]


def bar_basis(
    columns: Float[np.ndarray, "N Q"], weights: Float[np.ndarray, " N"]
) -> Float[np.ndarray, "Q Q"]:
    """Return a T for which the columns of Z·T are orthonormal over the weighted rows.

    If Z spans the constant, as with an intercept or with all of a factor's levels, that is the
    first of them, and so the others are centred.
    """
    roots = np.sqrt(weights / weights.sum())
    weighted = roots[:, None] * columns
    whitening = _whitening(weighted)
    is_constant = (columns == 1).all(0)
    if is_constant.any():
        constant = np.eye(len(is_constant))[is_constant.argmax()]
    else:
        constant = whitening @ (roots @ weighted @ whitening)
    if np.linalg.norm(weighted @ constant - roots) > _EXACT:
        return whitening
    replaced = np.abs(constant * np.linalg.norm(weighted, axis=0)).argmax()
    centring = np.delete(np.eye(len(constant)) - np.outer(constant, roots @ weighted), replaced, 1)
    return np.column_stack([constant, centring @ _whitening(weighted @ centring)])
