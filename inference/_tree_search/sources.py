"""One interface for getting trees, once step 1 of `em` has found the hyperparameters."""

from typing import NamedTuple, NoReturn, Protocol

import numpy as np

from taskgrove._core import Bool, Float, InputError, jax
from taskgrove.inference._base import EM, Job, Method, OnTrees
from taskgrove.inference._gaussian import BlockDiffusion, Diffusion, posterior
from taskgrove.inference._tree_search.chain import TreeDraw
from taskgrove.inference._tree_search.ensemble import grow
from taskgrove.inference._tree_search.known import tree_and_inputs
from taskgrove.inference._tree_search.sampler import (
    components_afforded,
    default_sweeps,
    sample_share,
    sample_trees,
    share_afforded,
)
from taskgrove.inference._tree_search.share import share_prior
from taskgrove.models._inputs import Inputs
from taskgrove.models._priors import PositivePrior, is_learned, specs_of
from taskgrove.models._trees import Edges, depths, star, with_variances
from taskgrove.models._zoo import AnyModel, Model, lkj_strength, reads_inputs, tree_share_prior

_WELL_MIXED = 100  # sweeps
_MOST_STARS = 0.5  # of the components, since one chain may have found what the other missed
_COMPARED = 6  # draws of each chain
_MOST_DRAWN_SCALES = 128  # since their curvature takes a gradient for each


class Mode(Protocol):
    """What step 1 found, besides the sites and Λ."""

    def scale_ratios(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "C D"]:
        """Plausible values of each weight's scale, as multiples of its value at the mode."""
        ...

    def scale(self) -> tuple[PositivePrior, float]:
        """The prior on the scale of all of Λ, and that scale at the mode."""
        ...


class Forest(NamedTuple):
    joint: OnTrees  # over which the weights are averaged
    shown: Edges  # stacked: a sample of trees, or else the one that was known
    learned: bool
    shares: Float[np.ndarray, "chains draws"] | None = None  # of the tree's share, if it is learned
    is_kept_star: bool = False  # whether a tree was asked for, but the rows say too little

    @property
    def is_at_mode(self) -> bool:
        """Whether its one component is the posterior at the hyperparameters' mode."""
        return not self.learned and self.shares is None


class TreeSource(Protocol):
    @property
    def known(self) -> Edges | None:
        """The tree for step 1, if there is none to learn. Otherwise that runs on the star."""
        ...

    @property
    def inputs(self) -> Inputs | None:
        """Any that guide the trees."""
        ...

    def forest(
        self, diffusion: Diffusion, mode: Mode, block: BlockDiffusion | None = None
    ) -> Forest:
        """With a shared `block`, the `diffusion` is that given the block's mean."""
        ...

    def of_tasks(self, kept: Bool[np.ndarray, " K"]) -> "TreeSource":
        """The same source, for some of the tasks."""
        ...


class KnownTree(NamedTuple):
    edges: Edges
    share: PositivePrior
    method: EM
    job: Job
    inputs: None = None
    is_kept_star: bool = False  # in place of trees that the rows could not support

    @property
    def known(self) -> Edges:
        if self.share == 1.0:
            return self.edges
        first = share_prior(self.share, 1.0, 1.0).first_share
        return with_variances(self.edges, first, 1 - first, self._units)

    @property
    def _units(self) -> np.ndarray:
        return depths(self.edges)[: self.job.design.num_tasks]

    def forest(
        self, diffusion: Diffusion, mode: Mode, block: BlockDiffusion | None = None
    ) -> Forest:
        if not is_learned(self.share):
            joint = OnTrees.single(diffusion, self.known)
            return Forest(joint, joint.trees, learned=False, is_kept_star=self.is_kept_star)
        prior = share_prior(self.share, *mode.scale())
        chains = sample_share(diffusion, self.edges, prior, self.method.trees, self.job)
        ratios = np.ones((self.method.trees, len(diffusion.step_factor)))
        return _forest_of(chains, self._units, diffusion, ratios)._replace(learned=False)

    def of_tasks(self, kept: np.ndarray) -> NoReturn:
        raise NotImplementedError("No task is taken out of a known tree.")


class GreedyEnsemble(NamedTuple):
    inputs: Inputs | None
    share: float
    method: EM
    job: Job
    known: None = None

    def forest(
        self, diffusion: Diffusion, mode: Mode, block: BlockDiffusion | None = None
    ) -> Forest:
        joint = grow(diffusion, self.inputs, mode.scale_ratios, self.method, self.job)
        units = np.ones(len(diffusion.sites.shift))
        trees = with_variances(joint.trees, self.share, 1 - self.share, units)
        grown = Edges(*(part[: self.method.trees] for part in trees))
        return Forest(OnTrees(joint.diffusion, trees, joint.scale_ratios), grown, learned=True)

    def of_tasks(self, kept: np.ndarray) -> "GreedyEnsemble":
        if self.inputs is None:
            return self
        leaves = jax.tree.map(lambda part: part[kept], self.inputs.leaves)
        return self._replace(inputs=self.inputs._replace(leaves=leaves))


class SampledTrees(NamedTuple):
    share: PositivePrior
    eta: float | None  # of an LKJ prior on Λ's correlations
    method: EM
    job: Job
    known: None = None
    inputs: None = None

    def forest(
        self, diffusion: Diffusion, mode: Mode, block: BlockDiffusion | None = None
    ) -> Forest:
        prior = share_prior(self.share, *mode.scale())
        chains, diffusion = sample_trees(diffusion, prior, self.method, self.job, block, self.eta)
        size = len(diffusion.step_factor)
        count = int(np.ceil(self.method.trees * share_afforded(size)))
        count = count if block is None else min(count, components_afforded(block))
        ratios = np.ones((count, size))
        if size <= _MOST_DRAWN_SCALES:
            ratios = mode.scale_ratios(count, np.random.default_rng(self.job.seed))
        units = np.ones(len(diffusion.sites.shift))
        is_brief = (self.method.sweeps or default_sweeps(len(units), size)) < _WELL_MIXED
        stars = _share_of_stars(chains, diffusion) if is_brief and len(prior.share) else 0.0
        forest = _forest_of(chains, units, diffusion, ratios, stars)
        return forest if len(prior.share) else forest._replace(shares=None)

    def of_tasks(self, kept: np.ndarray) -> "SampledTrees":
        return self


def _share_of_stars(chains: list[TreeDraw], diffusion: Diffusion) -> float:
    """Return how much of the trees' pull on the weights is chance.

    Brief chains hold on to chance groups, which longer ones would average away. So each moves the
    tasks' means from the star's by dᵢ = δ + its own error. The multiple of their average that is
    nearest to δ is about 1 − |d₁ − d₂|² / |d₁ + d₂|², and stars make up the rest. A move's size is
    that of the change in the rows' predictors.
    """
    count = len(diffusion.sites.shift)
    metric = diffusion.sites.precision.mean(0)

    def squared(move: np.ndarray) -> float:
        return float(np.sum(move @ metric * move))

    on_star = posterior(diffusion, star(count))[0].mean
    ratios = np.ones((_COMPARED, len(metric)))
    moves = []
    of_thinning = 0.0  # the squared error that reading only a few draws adds
    for chain in chains:
        places = np.linspace(0, len(chain.variances) - 1, _COMPARED).round().astype(int)
        joint = OnTrees(diffusion, chain.at(places).stretched(np.ones(count)), ratios)
        means = np.concatenate([some.means for some in joint.marginals()])
        moves.append(means.mean(0) - on_star)
        of_thinning += squared(np.diff(means, axis=0)) / (2 * _COMPARED**2)
    first, second = moves
    apart = max(squared(first - second) - of_thinning, 0)
    together = squared(first + second) - of_thinning
    return apart / together if apart < _MOST_STARS * together else _MOST_STARS


def _forest_of(
    chains: list[TreeDraw],
    units: np.ndarray,
    diffusion: Diffusion,
    ratios: Float[np.ndarray, "C D"],
    share_of_stars: float = 0.0,
) -> Forest:
    """Spread the components evenly over the chains' draws, with stars in place of some."""
    draws = TreeDraw.joined(chains)
    shares = draws.share
    chosen = draws.at(np.linspace(0, len(shares) - 1, len(ratios)).round().astype(int))
    is_star = np.diff(np.floor(share_of_stars * np.arange(len(ratios) + 1))) > 0
    chosen.variances[is_star] = 0.0, 1.0
    shown = with_variances(draws.edges, shares[:, None], 1 - shares[:, None], units)
    joint = OnTrees(diffusion, chosen.stretched(units), ratios)
    return Forest(joint, shown, True, shares.reshape(len(chains), -1))


def samples_trees(model: AnyModel, method: Method) -> bool:
    """Whether `em` samples this model's tree, if that is not known, rather than growing it."""
    asked = isinstance(method, EM) and method.tree_search == "sample"
    return asked and "tree_share" in specs_of(model) and not reads_inputs(model)


def tree_source(model: Model, method: EM, job: Job) -> TreeSource:
    known, inputs = tree_and_inputs(model, job.every_row)
    is_sampled = samples_trees(model, method)
    share = tree_share_prior(model, job.design.num_tasks, can_learn=is_sampled)
    share = 1.0 if share is None else share
    if known is not None:
        return KnownTree(known, share, method, job)
    if is_sampled:
        return SampledTrees(share, lkj_strength(model, job.size, job.design.num_tasks), method, job)
    if is_learned(share):
        cause = "inputs='joint'" if inputs else "tree_search='greedy'"
        raise InputError(
            f"With {cause}, em grows greedy trees, from which tree_share cannot be learned. Give "
            "tree_share a number, or use the method 'nuts'."
        )
    return GreedyEnsemble(inputs, share, method, job)
