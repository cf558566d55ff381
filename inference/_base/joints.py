"""The forms that a joint posterior of all the weights takes. Each holds only NumPy arrays.

`Chains` are MCMC's draws. Each other form is an `Approximation`: an equal mixture of Gaussians.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from taskgrove._core import Array, Float, Int, jax, jitted, jnp
from taskgrove.inference._base.marginals import Mixture
from taskgrove.inference._forests import (
    DenseBlock,
    TreeMoments,
    batched_moments,
    covariance_of_mean,
    is_small,
)
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockPosterior,
    Diffusion,
    Site,
    condition,
    draw_atoms,
    joint_draws,
    weight_marginals,
)
from taskgrove.inference._runtime import numerics
from taskgrove.models._trees import Edges, stacked, unstacked
from taskgrove.models._zoo import all_weights

Draws = dict[str, np.ndarray]  # by the model's name for each variable, with the draws first

_FEW = 3  # components, whose covariances stand for those of all
_DRAWS = (200, 2000)  # the least and the most, where no number is asked for
_DRAWN_VALUES = 1e7


class Approximation(ABC):
    """A joint posterior from EM, at the hyperparameters' mode."""

    if TYPE_CHECKING:  # a form has each as a field or as a property

        @property
        def sites(self) -> Site:
            """Each task's site on all its weights."""

        @property
        def diffusion(self) -> Diffusion | None:
            """The sites and the prior of the weights that vary, if they are steps from a root."""

    @property
    @abstractmethod
    def components(self) -> int:
        """The number of Gaussians in the mixture."""

    @abstractmethod
    def _draw_from(self, component: int, count: int, rng: np.random.Generator) -> Draws:
        """Draw the `weights`, and any `terms`, from one component."""

    @abstractmethod
    def covariance_of_mean(self, weights: Mixture, rng: np.random.Generator) -> np.ndarray:
        """Return the covariance of the tasks' mean weights within a component."""

    @property
    def _size(self) -> int:
        """The number of values in one draw."""
        return self.sites.shift.size

    def draw(self, rng: np.random.Generator, count: int | None = None) -> Draws:
        """Draw evenly from the components, in random order: by default, all that are cheap."""
        count = count or int(np.clip(_DRAWN_VALUES / self._size, *_DRAWS))
        chosen = rng.permutation(self.components)[:count]
        with numerics():
            parts = [self._draw_from(each, -(-count // len(chosen)), rng) for each in chosen]
        order = rng.permutation(len(parts) * len(parts[0]["weights"]))[:count]
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def log_sites(self, draws: Draws) -> Float[np.ndarray, " S"]:
        """Return the log likelihood of each draw as the sites have it, up to a constant."""
        return _log_sites(self.sites, draws["weights"])

    def pooled(self) -> Self:
        """Return the same posterior, with no more of each task's own sums than it needs."""
        return self

    def _few_components(self) -> np.ndarray:
        return np.unique(np.linspace(0, self.components - 1, _FEW).astype(int))


def _log_sites(sites: Site, values: Float[np.ndarray, "S K D"]) -> Float[np.ndarray, " S"]:
    """Return Σ_k h_k·w_k - w_k·J_k w_k / 2 for each draw of w."""
    by_task = values.swapaxes(0, 1)
    return ((sites.shift[:, None] - by_task @ sites.precision / 2) * by_task).sum((0, 2))


def _tree(trees: Edges, number: int | np.ndarray) -> Edges:
    return Edges(trees.parents[number], trees.lengths[number])


@dataclass(frozen=True, eq=False)
class OnTrees(Approximation):
    """Each component diffuses on its own tree, with its own scales."""

    diffusion: Diffusion  # at the mode
    trees: Edges  # stacked
    scale_ratios: Float[np.ndarray, "C D"]

    @classmethod
    def single(cls, diffusion: Diffusion, edges: Edges) -> Self:
        return cls(diffusion, stacked([edges]), np.ones((1, len(diffusion.step_factor))))

    @property
    def sites(self) -> Site:
        return self.diffusion.sites

    @property
    def components(self) -> int:
        return len(self.scale_ratios)

    @property
    def _step_factors(self) -> Float[np.ndarray, "C D D"]:
        return self.scale_ratios[:, :, None] * np.asarray(self.diffusion.step_factor)

    def marginals(self) -> Iterator[Mixture]:
        """Yield each task's posterior, in some of the components at a time."""
        for found in batched_moments(
            DenseBlock.none(self.diffusion), self.trees, self._step_factors
        ):
            yield Mixture(found.means, found.covariance / len(found.means))

    def covariance_of_mean(self, weights: Mixture, rng: np.random.Generator) -> np.ndarray:
        trees = _tree(self.trees, self._few_components())
        factors = np.repeat(np.asarray(self.diffusion.step_factor)[None], len(trees.parents), 0)
        return covariance_of_mean(DenseBlock.none(self.diffusion), trees, factors)

    def covariance_of_mean_in_all(self) -> np.ndarray:
        """Return the same as an average over every component, and not only a few."""
        return covariance_of_mean(DenseBlock.none(self.diffusion), self.trees, self._step_factors)

    def from_noise(self, component: int, noise: Float[np.ndarray, "S E+1 D"]) -> np.ndarray:
        """Turn a standard normal vector for each node into a draw of the weights."""
        diffusion = self.diffusion.stretched(self.scale_ratios[component])
        return joint_draws(diffusion, _tree(self.trees, component), noise)

    def _draw_from(self, component: int, count: int, rng: np.random.Generator) -> Draws:
        shape = count, self.trees.parents.shape[1] + 1, self.scale_ratios.shape[1]
        return {"weights": self.from_noise(component, rng.standard_normal(shape))}


@jitted
def _scaled_roots(sites: Site, log_sds: Array, weight_factor: Array) -> tuple[Array, Array]:
    """Return each task's mean, and a matrix M whose M'M is its covariance."""
    factors = jnp.exp(log_sds)[:, :, None] * weight_factor
    standard, _ = jax.vmap(condition)(sites, factors)
    roots = standard.factor @ factors.mT
    return jnp.einsum("ki,kij->kj", standard.offset, roots), roots


@dataclass(frozen=True, eq=False)
class GivenScales(Approximation):
    """Each component has its own log sds, given which the tasks are independent."""

    sites: Site
    log_sds: Float[np.ndarray, "C K D"]
    weight_factor: Float[np.ndarray, "D D"]
    diffusion = None

    def _roots(self, component: int) -> tuple[np.ndarray, np.ndarray]:
        found = _scaled_roots(self.sites, self.log_sds[component], self.weight_factor)
        return jax.device_get(found)

    @property
    def components(self) -> int:
        return len(self.log_sds)

    def marginals(self) -> Iterator[Mixture]:
        """Yield each task's posterior in each component."""
        for means, roots in map(self._roots, range(self.components)):
            yield Mixture(means[None], roots.mT @ roots)

    def covariance_of_mean(self, weights: Mixture, rng: np.random.Generator) -> np.ndarray:
        return weights.covariance.mean(0) / len(weights.covariance)

    def _draw_from(self, component: int, count: int, rng: np.random.Generator) -> Draws:
        means, roots = self._roots(component)
        noise = rng.standard_normal((count, *means.shape))
        return {"weights": means + np.einsum("ski,kij->skj", noise, roots)}


@dataclass(frozen=True, eq=False)
class GivenAssignments(Approximation):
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

    def marginals(self) -> Iterator[Mixture]:
        """Yield each task's posterior in each component."""
        for assignments in self.assignments:
            found = weight_marginals(self.diffusion, assignments, np.arange(int(self.atoms)))
            means, covariance = jax.device_get(found)
            yield Mixture(means[None], covariance)

    def covariance_of_mean(self, weights: Mixture, rng: np.random.Generator) -> np.ndarray:
        """Take the covariance among the components' means from that among draws."""
        drawn, of_components = (
            Mixture.of_draws(each.mean(1, keepdims=True)).total_covariance()[0]
            for each in (self.draw(rng)["weights"], weights.means)
        )
        return drawn - of_components

    def _draw_from(self, component: int, count: int, rng: np.random.Generator) -> Draws:
        size = len(self.diffusion.step_factor)
        chosen = self.assignments[component]
        noise = rng.standard_normal((count, int(self.atoms) + 1, size))
        root, offsets = jax.device_get(draw_atoms(self.diffusion, chosen, noise))
        return {"weights": root[:, None] + offsets[:, chosen, np.arange(size)]}


@dataclass(frozen=True, eq=False)
class WithBlock(Approximation):
    """Each component diffuses as in `OnTrees`, beside a block that all the tasks share."""

    model: BlockDiffusion  # at the mode
    trees: Edges  # stacked
    scale_ratios: Float[np.ndarray, "C D"]
    block_mean: Float[np.ndarray, " P"]  # of the dense block
    # The covariance of the tasks' mean weights, kept where the components are dear to make again.
    mean_covariance: Float[np.ndarray, "W W"] | None = None

    @property
    def _size(self) -> int:
        return self.model.sites.shift.size + len(self.model.prior.sds)

    @property
    def sites(self) -> Site:
        """Each task's site on all its weights, given the dense block's mean."""
        precision, shift = self.model.sites
        terms = self.block_mean[len(self.model.shared) :, None]
        return Site(precision, shift - self.model.terms.cross_precision.times(terms)[..., 0])

    @property
    def diffusion(self) -> Diffusion:
        """The diffusion of the weights that vary, given the block's mean."""
        return self.model.split().given(self.block_mean)

    @property
    def components(self) -> int:
        return len(self.scale_ratios)

    def component(self, number: int) -> BlockPosterior:
        model = self.model.stretched(self.scale_ratios[number])
        return BlockPosterior(model, _tree(self.trees, number))

    def moments(self) -> Iterator[TreeMoments]:
        """Yield the posterior of a block that `is_small`, in some of the components at a time."""
        factors = self.scale_ratios[:, :, None] * self.model.step_factor
        return batched_moments(DenseBlock.of(self.model), self.trees, factors)

    def covariance_of_mean(self, weights: Mixture, rng: np.random.Generator) -> np.ndarray:
        few = self._few_components()
        return self._covariance_of_mean(
            _tree(self.trees, few), np.ones_like(self.scale_ratios[few])
        )

    def covariance_of_mean_in_all(self) -> np.ndarray:
        """Return the same as an average over every component, and not only a few."""
        return self._covariance_of_mean(self.trees, self.scale_ratios)

    def _covariance_of_mean(self, trees: Edges, ratios: Float[np.ndarray, "C D"]) -> np.ndarray:
        model = self.model
        if self.mean_covariance is not None:
            return self.mean_covariance
        if not is_small(model):
            pairs = zip(map(model.stretched, ratios), unstacked(trees), strict=True)
            return np.mean([BlockPosterior(*pair).covariance_of_mean() for pair in pairs], 0)
        found = covariance_of_mean(
            DenseBlock.of(model), trees, ratios[:, :, None] * model.step_factor
        )
        places = np.argsort(np.append(model.varying, model.shared))
        return found[places[:, None], places]

    def _draw_from(self, component: int, count: int, rng: np.random.Generator) -> Draws:
        posterior = self.component(component)
        shared = self.model.shared
        shape = count, self.trees.parents.shape[1] + 1, self.scale_ratios.shape[1]
        block = posterior.draw_block(rng.standard_normal((count, len(self.block_mean))))
        own = posterior.draw_own(block, rng.standard_normal(shape))
        values, terms = np.split(block, [len(shared)], axis=1)
        weights = all_weights(own, values[:, None], shared)
        if (nested := self.model.nested) is not None:
            noise = rng.standard_normal((count, len(nested.shift)))
            terms = np.hstack([terms, nested.given(weights, terms, noise)])
        return {"weights": weights} | ({"terms": terms} if terms.size else {})

    def log_sites(self, draws: Draws) -> Float[np.ndarray, " S"]:
        of_weights = _log_sites(self.model.sites, draws["weights"])
        if "terms" not in draws:
            return of_weights
        cross, (precision, shift), _ = self.model.terms
        terms, levels = np.split(draws["terms"], [len(shift)], axis=1)
        of_terms = _log_sites(Site(precision[None], shift[None]), terms[:, None])
        of_both = np.einsum("kds,skd->s", cross.times(terms.T), draws["weights"])
        if self.model.nested is not None:  # whose factor holds their prior too
            of_terms -= self.model.nested.distances(draws["weights"], terms, levels) / 2
            of_terms += (levels * self.model.nested_prior.times_precision(levels)).sum(1) / 2
        return of_weights + of_terms - of_both

    def pooled(self) -> Self:
        return replace(self, model=self.model.pooled())


class Chains(NamedTuple):
    """Draws from MCMC. Every array starts with (chain, draw)."""

    values: dict[str, np.ndarray]  # by the model's name for each variable
    stats: dict[str, np.ndarray]

    @property
    def sites(self) -> None:
        """MCMC reads the rows themselves, and so has no sites."""

    @property
    def diffusion(self) -> None:
        """Without sites there is no diffusion either."""

    def draw(self, rng: np.random.Generator, count: int | None = None) -> Draws:
        """Return all the draws that were made, one chain after another."""
        return {name: flat(draws) for name, draws in self.values.items()}

    def covariance_of_mean(self, weights: Mixture, rng: np.random.Generator) -> np.ndarray:
        """Return zeros, since each draw is a component of no variance."""
        return np.zeros(weights.covariance.shape[1:])

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Chains":
        """Apply a function to every array."""
        return Chains(*({name: function(x) for name, x in part.items()} for part in self))


def flat(draws: np.ndarray) -> np.ndarray:
    """Put one chain after another."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def has_tree_variable(values: dict[str, np.ndarray]) -> bool:
    """Say whether a variable called `tree` holds merges of the tasks."""
    tasks = values["weights"].shape[2]
    return "tree" in values and values["tree"].shape[2:] == (tasks - 1, 3)
