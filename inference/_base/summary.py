"""All that EM reads of the rows: a Gaussian site for each task."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from taskgrove._core import Array, Bool, EitherArray, Float, jnp
from taskgrove.datasets._terms import Layout
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockMarginals,
    BlockPrior,
    Diffusion,
    Gaussian,
    Site,
    TermSums,
)
from taskgrove.inference._star import StarSites
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters


def over_noise(sites: Site, noise: Any) -> Site:
    """Divide the sites by the variance of the noise, which is one sd or each task's."""
    variance = noise[:, None] ** 2 if np.ndim(noise) else np.ones((1, 1)) * noise**2
    return Site(sites.precision / variance[..., None], sites.shift / variance)


def noise_term(squares: Any, rows: Any, noise: Array) -> Array:
    """Return the log likelihood of sets of rows, whose residuals have these sums of squares."""
    return jnp.sum(-squares / 2 / noise**2 - rows * jnp.log(noise * jnp.sqrt(2 * jnp.pi)))


class OnTerms(Protocol):
    """The rows' sites as they bear on the terms. `TermSites` says what each method gives."""

    def over_noise(self, noise: np.ndarray) -> TermSums: ...

    def of_tasks(self, kept: Bool[np.ndarray, " K"]) -> "OnTerms": ...

    def squares_by_task(self, marginals: BlockMarginals) -> Float[np.ndarray, " K"]: ...


class FrozenTerms(NamedTuple):
    """Sums over all the tasks, which hold their noises already. No task's part can be taken out."""

    sums: TermSums

    def over_noise(self, noise: np.ndarray) -> TermSums:
        assert noise == 1
        return self.sums

    def of_tasks(self, kept: Bool[np.ndarray, " K"]) -> NoReturn:
        raise NotImplementedError("These sums are not by task.")

    def squares_by_task(self, marginals: BlockMarginals) -> NoReturn:
        raise NotImplementedError("These sums are not by task.")


class Summary(NamedTuple):
    """A task's log likelihood at a noise of ρ is (log site + constant) / ρ² - rows log(ρ √2π).

    Under a likelihood that has no noise, ρ is 1,
    `rows` is 0, and only the sum of the constants means anything.
    """

    sites: Site
    constant: Float[EitherArray, " K"]
    rows: Float[EitherArray, " K"]
    terms: OnTerms | None = None  # where there are curves or groupings

    @classmethod
    def of_sites(cls, sites: Site, constant: float = 0.0) -> "Summary":
        count = len(sites.shift)
        return cls(sites, np.full(count, constant / count), np.zeros(count))

    def squares(self, means: Any, second_moments: Any) -> Any:
        """Return each task's E[Σ (y - x·w)²] = tr(J E[w w']) - 2 h·E[w] + Σ y²."""
        fitted = (self.sites.precision * second_moments).sum((1, 2))
        return fitted - 2 * (self.sites.shift * means).sum(1) - 2 * self.constant

    def expected_squares(self, marginals: Any) -> Float[np.ndarray, " K"]:
        """Return `squares` under a posterior: a `Gaussian`, or with terms the `BlockMarginals`."""
        mean, covariance = marginals if self.terms is None else marginals.weights
        found = self.squares(mean, covariance + mean[:, :, None] * mean[:, None, :])
        return found if self.terms is None else found + self.terms.squares_by_task(marginals)

    def of_tasks(self, kept: Bool[np.ndarray, " K"]) -> "Summary":
        """Empty the sites of all but these tasks. The constants stay."""
        terms = None if self.terms is None else self.terms.of_tasks(kept)
        sites = Site(self.sites.precision * kept[:, None, None], self.sites.shift * kept[:, None])
        return self._replace(sites=sites, terms=terms)

    def on_star(self, layout: Layout, edges: Edges) -> StarSites | None:
        """Lay the sites out for a `StarPosterior`, if that can serve them."""
        if not StarSites.serve(self.sites, layout, edges):
            return None
        terms = None if self.terms is None else self.terms.over_noise(np.ones(()))
        return StarSites.of(self.sites, terms, layout, edges)

    def diffusion(self, hyper: Hyperparameters) -> Diffusion:
        return Diffusion(over_noise(self.sites, hyper.noise), hyper.step_factor, hyper.root_factor)

    def with_block(self, hyper: Hyperparameters, layout: Layout) -> BlockDiffusion:
        terms = TermSums.none(*self.sites.shift.shape)
        return BlockDiffusion(
            over_noise(self.sites, hyper.noise),
            terms if self.terms is None else self.terms.over_noise(hyper.noise),
            layout.shared_places(),
            BlockPrior.of(hyper, layout),
            hyper.step_factor,
            hyper.root_factor,
        ).without_nested()


class Summariser(Protocol):
    @property
    def summary(self) -> Summary: ...

    def refresh(self, marginals: Callable[[Summary], Any]) -> float:
        """Bring the sites closer to the rows, and say how far off they were.

        `marginals` finds the posterior: each task's `Gaussian`, or with terms the `BlockMarginals`.
        """
        ...


class FixedSites:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        return 0.0
