"""The forms that a joint posterior of all the weights takes. Each holds only NumPy arrays.

But for `Chains`, each is an equal mixture of Gaussians.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from taskgrove._core import Array, EitherArray, jax, jitted, jnp, threaded_map
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockPosterior,
    Diffusion,
    Gaussian,
    Site,
    condition,
    covariance_of_sum,
    draw_atoms,
    joint_draws,
    posterior,
    weight_marginals,
)
from taskgrove.inference._runtime import numerics
from taskgrove.models._trees import Edges, stacked, unstacked
from taskgrove.models._zoo import all_weights


def _evenly(
    components: int, count: int, rng: np.random.Generator, draw: Callable[[int, int], EitherArray]
) -> np.ndarray:
    """Draws spread evenly over the components, in random order. `draw(c, n)` makes n from c."""
    chosen = rng.permutation(components)[:count]
    with numerics():
        draws = np.concatenate([draw(c, -(-count // len(chosen))) for c in chosen])
    return draws[rng.permutation(len(draws))[:count]]


class OnTrees(NamedTuple):
    """Each component diffuses on its own tree, with its own scales."""

    diffusion: Diffusion  # at the mode
    trees: Edges  # stacked
    scale_ratios: Float[np.ndarray, "C D"]

    @classmethod
    def single(cls, diffusion: Diffusion, edges: Edges) -> "OnTrees":
        return cls(diffusion, stacked([edges]), np.ones((1, len(diffusion.step_factor))))

    @property
    def sites(self) -> Site:
        return self.diffusion.sites

    @property
    def components(self) -> int:
        return len(self.scale_ratios)

    def marginals(self) -> Iterator[Gaussian]:
        each = zip(
            map(self.diffusion.stretched, self.scale_ratios), unstacked(self.trees), strict=True
        )
        return threaded_map(lambda pair: posterior(*pair)[0], each, self.diffusion.threads)

    def covariance_of_mean(self, component: int) -> Float[np.ndarray, "D D"]:
        """Over the tasks, at the scales' mode."""
        edges = Edges(*(part[component] for part in self.trees))
        return covariance_of_sum(self.diffusion, edges) / len(self.sites.shift) ** 2

    def draw_from(self, component: int, noise: Float[np.ndarray, "S E+1 D"]) -> np.ndarray:
        edges = Edges(*(part[component] for part in self.trees))
        return joint_draws(self.diffusion.stretched(self.scale_ratios[component]), edges, noise)

    def draw(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "S K D"]:
        shape = (self.trees.parents.shape[1] + 1, self.scale_ratios.shape[1])

        def draw(component: int, n: int) -> np.ndarray:
            return self.draw_from(component, rng.standard_normal((n, *shape)))

        return _evenly(self.components, count, rng, draw)


@jitted
def _scaled_roots(sites: Site, log_sds: Array, weight_factor: Array) -> tuple[Array, Array]:
    """Each task's mean, and a matrix M whose M'M is its covariance."""
    factors = jnp.exp(log_sds)[:, :, None] * weight_factor
    standard, _ = jax.vmap(condition)(sites, factors)
    roots = standard.factor @ factors.mT
    return jnp.einsum("ki,kij->kj", standard.offset, roots), roots


class GivenScales(NamedTuple):
    """Each component has its own log sds, given which the tasks are independent."""

    sites: Site
    log_sds: Float[np.ndarray, "C K D"]
    weight_factor: Float[np.ndarray, "D D"]

    def _roots(self, component: int) -> tuple[np.ndarray, np.ndarray]:
        found = _scaled_roots(self.sites, self.log_sds[component], self.weight_factor)
        return jax.device_get(found)

    @property
    def components(self) -> int:
        return len(self.log_sds)

    def marginals(self) -> Iterator[Gaussian]:
        for means, roots in map(self._roots, range(len(self.log_sds))):
            yield Gaussian(means, roots.mT @ roots)

    def draw(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "S K D"]:
        def draw(component: int, n: int) -> np.ndarray:
            means, roots = self._roots(component)
            return means + np.einsum("ski,kij->skj", rng.standard_normal((n, *means.shape)), roots)

        return _evenly(self.components, count, rng, draw)


class GivenAssignments(NamedTuple):
    """Each component assigns every task, or every weight of every task, to an atom."""

    diffusion: Diffusion
    assignments: Int[np.ndarray, "C K B"]  # B is 1 or D
    atoms: Int[np.ndarray, ""]  # how many there are

    @property
    def sites(self) -> Site:
        return self.diffusion.sites

    @property
    def components(self) -> int:
        return len(self.assignments)

    def marginals(self) -> Iterator[Gaussian]:
        for assignments in self.assignments:
            found = weight_marginals(self.diffusion, assignments, np.arange(int(self.atoms)))
            yield jax.device_get(found)

    def draw(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "S K D"]:
        size = len(self.diffusion.step_factor)

        def draw(component: int, n: int) -> np.ndarray:
            noise = rng.standard_normal((n, int(self.atoms) + 1, size))
            chosen = self.assignments
            root, offsets = jax.device_get(draw_atoms(self.diffusion, chosen[component], noise))
            return root[:, None] + offsets[:, chosen[component], np.arange(size)]

        return _evenly(self.components, count, rng, draw)


class WithBlock(NamedTuple):
    """As `OnTrees`, with a shared block beside the tasks' own weights."""

    model: BlockDiffusion  # at the mode
    trees: Edges  # stacked
    scale_ratios: Float[np.ndarray, "C D"]
    block_mean: Float[np.ndarray, " P"]

    @property
    def sites(self) -> Site:
        """On all the weights, given the terms' mean."""
        precision, shift = self.model.sites
        terms = self.block_mean[len(self.model.shared) :, None]
        return Site(precision, shift - self.model.terms.links.times(terms)[..., 0])

    @property
    def diffusion(self) -> Diffusion:
        """Of the weights that vary, given the block's mean."""
        return self.model.split().given(self.block_mean)

    @property
    def components(self) -> int:
        return len(self.scale_ratios)

    def component(self, number: int) -> BlockPosterior:
        edges = Edges(*(part[number] for part in self.trees))
        return BlockPosterior(self.model.stretched(self.scale_ratios[number]), edges)

    def covariance_of_mean(self, component: int) -> Float[np.ndarray, "D D"]:
        """Over the tasks, at the scales' mode."""
        edges = Edges(*(part[component] for part in self.trees))
        return BlockPosterior(self.model, edges).covariance_of_mean()

    def draw_sites(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Joint draws of `weights` and any `terms`."""
        nodes = self.trees.parents.shape[1] + 1, self.scale_ratios.shape[1]
        width = len(self.block_mean)

        def draw(component: int, n: int) -> np.ndarray:
            posterior = self.component(component)
            block = posterior.draw_block(rng.standard_normal((n, width)))
            own = posterior.draw_own(block, rng.standard_normal((n, *nodes)))
            return np.hstack([block, own.reshape(n, -1)])

        shared = self.model.shared
        both = _evenly(self.components, count, rng, draw)
        values, terms, own = np.split(both, [len(shared), width], axis=1)
        weights = all_weights(own.reshape(count, -1, nodes[1]), values[:, None], shared)
        return {"weights": weights} | ({"terms": terms} if terms.size else {})

    def draw(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "S K D"]:
        return self.draw_sites(count, rng)["weights"]


class Chains(NamedTuple):
    """Draws from MCMC. Every array starts with (chain, draw)."""

    values: dict[str, np.ndarray]  # by site name
    stats: dict[str, np.ndarray]


Approximation: TypeAlias = OnTrees | GivenScales | GivenAssignments | WithBlock


def flat(draws: np.ndarray) -> np.ndarray:
    """One chain after another."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def has_tree_site(values: dict[str, np.ndarray]) -> bool:
    """Whether a site called `tree` holds merges of the tasks."""
    tasks = values["weights"].shape[2]
    return "tree" in values and values["tree"].shape[2:] == (tasks - 1, 3)
