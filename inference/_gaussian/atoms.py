"""The root and the atoms of a mixture, given its assignments: one dense Gaussian.

The unknowns are the model's standard normal `root` and `steps`, stacked as an (H + 1, D) matrix.
"""

from taskgrove._core import Array, Float, Int, jax, jitted, jnp
from taskgrove.inference._gaussian.diffusion import Diffusion
from taskgrove.inference._gaussian.messages import Gaussian

Assignments = Int[Array, "K ..."]


def _loadings(diffusion: Diffusion, assignments: Assignments, count: int) -> Float[Array, "K D H"]:
    """Return the loadings in w[k, j] = Σ_h loadings[k, j, h] · unknowns[h, j]."""
    shape = diffusion.sites.shift.shape
    chosen = jnp.broadcast_to(assignments.reshape(shape[0], -1), shape)
    root = jnp.diagonal(diffusion.root_factor)
    steps = jnp.diagonal(diffusion.step_factor)
    on_atoms = steps[:, None] * jax.nn.one_hot(chosen, count, dtype=steps.dtype)
    return jnp.concatenate([jnp.broadcast_to(root, shape)[..., None], on_atoms], 2)


def _factorise(diffusion: Diffusion, loadings: Array) -> tuple[Array, Array]:
    """Return the precision's Cholesky factor L, and L⁻¹ times the shift."""
    precision = jnp.einsum("kjh,kjl,klg->hjgl", loadings, diffusion.sites.precision, loadings)
    shift = jnp.einsum("kjh,kj->hj", loadings, diffusion.sites.shift).ravel()
    lower = jnp.linalg.cholesky(jnp.eye(len(shift)) + precision.reshape(len(shift), -1))
    return lower, jax.scipy.linalg.solve_triangular(lower, shift, lower=True)


def draw_unknowns(
    diffusion: Diffusion, assignments: Assignments, noise: Float[Array, "... H D"]
) -> tuple[Float[Array, "... H D"], Float[Array, ""]]:
    """Turn standard normal noise into draws. Also returns the log determinant of that map."""
    lower, half = _factorise(diffusion, _loadings(diffusion, assignments, noise.shape[-2] - 1))
    flat = (half + noise.reshape(-1, len(half))).T
    draws = jax.scipy.linalg.solve_triangular(lower, flat, lower=True, trans="T").T
    return draws.reshape(noise.shape), -jnp.log(jnp.diagonal(lower)).sum()


@jitted
def draw_atoms(
    diffusion: Diffusion, assignments: Assignments, noise: Float[Array, "... H D"]
) -> tuple[Array, Array]:
    """Draw the root, and the atoms' offsets from it."""
    draws, _ = draw_unknowns(diffusion, assignments, noise)
    root = draws[..., 0, :]
    steps = draws[..., 1:, :]
    return root @ diffusion.root_factor.T, steps @ diffusion.step_factor.T


@jitted
def weight_marginals(diffusion: Diffusion, assignments: Assignments, atoms: Array) -> Gaussian:
    """Find each task's posterior. `atoms` has an entry for each atom."""
    count = len(atoms)
    loadings = _loadings(diffusion, assignments, count)
    lower, half = _factorise(diffusion, loadings)
    inverse = jax.scipy.linalg.solve_triangular(lower, jnp.eye(len(half)), lower=True)
    shape = (count + 1, loadings.shape[1])
    mean = (half @ inverse).reshape(shape)
    covariance = (inverse.T @ inverse).reshape(shape * 2)
    return Gaussian(
        jnp.einsum("kjh,hj->kj", loadings, mean),
        jnp.einsum("kjh,hjgl,klg->kjl", loadings, covariance, loadings),
    )
