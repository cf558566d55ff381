"""Other priors for a model that a user wrote, found by the names of its NumPyro sites."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from taskgrove._core import (
    Distribution,
    InputError,
    dist,
    is_distribution,
    jax,
    jnp,
    numpyro,
    suggestion,
)
from taskgrove.models._priors import stretched_distribution
from taskgrove.models._zoo import AnyModel, name_of


@dataclass(frozen=True)
class Looser:
    """A site's own prior, made this many times as wide."""

    by: float


def _innermost(prior: Distribution) -> Distribution:
    """Take off what a plate, `expand` or `to_event` has put around a prior."""
    wrappers = (dist.ExpandedDistribution, dist.Independent)
    return _innermost(prior.base_dist) if isinstance(prior, wrappers) else prior


def _is_positive(prior: Distribution) -> bool:
    constraints = dist.constraints
    return prior.support in (constraints.positive, constraints.nonnegative)


def _has_a_centre(prior: Distribution) -> bool:
    return prior.support is dist.constraints.real and hasattr(prior, "loc")


def _looser(prior: Distribution, by: float) -> Distribution:
    """Stretch a positive number's prior away from 0, and any other's away from its centre."""
    if _has_a_centre(prior):
        stretch = dist.transforms.AffineTransform((1 - by) * prior.loc, by)
        return dist.TransformedDistribution(prior, stretch)
    return stretched_distribution(prior, by)


def _shaped_like(old: Distribution, new: Distribution) -> Distribution:
    batch = old.shape()[: len(old.shape()) - new.event_dim]
    return new.expand(batch).to_event(old.event_dim - new.event_dim)


def _check_swap(name: str, old: Distribution, new: Any) -> None:
    """Refuse what does not fit the site's shape, and a fixed value that it could never take."""
    value = None
    try:
        if is_distribution(new):
            fits = _shaped_like(old, new).shape() == old.shape()
        else:
            value = np.broadcast_to(np.asarray(new, float), old.shape())
            fits = bool(np.isfinite(value).all())
    except (ValueError, TypeError):
        fits = False
    if not fits:
        raise InputError(
            f"The site {name!r} has the shape {old.shape()}. It takes a NumPyro distribution or a "
            f"number that fits that shape, not {new!r}."
        )
    if value is not None and not np.all(old.support(value)):
        raise InputError(f"{name} cannot be fixed at {new!r}, which is outside its support.")


@dataclass(frozen=True, eq=False)
class WithPriors:
    """A user's model in which some sites have other priors, or fixed values."""

    model: AnyModel
    priors: Mapping[str, Any]

    @property
    def __name__(self) -> str:
        return name_of(self.model)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with numpyro.handlers.substitute(substitute_fn=self._swap):
            return self.model(*arguments, **keywords)

    def _swap(self, site: dict[str, Any]) -> Any:
        """Give a site its new prior, in the old one's shape. Returns any value that fixes it."""
        name = site.get("name", "")
        if site["type"] != "sample" or name not in self.priors:
            return None
        old, new = site["fn"], self.priors[name]
        if isinstance(new, Looser):
            new = _looser(_innermost(old), new.by)
        if not is_distribution(new):
            site["type"] = "deterministic"
            return jnp.broadcast_to(jnp.asarray(new, float), old.shape())
        site["fn"] = _shaped_like(old, new)
        return None


def own_fields(model: AnyModel) -> list[str]:
    """List the fields of a user's model that is a dataclass. They are swapped as ours are."""
    is_theirs = is_dataclass(model) and not isinstance(model, WithPriors)
    return [each.name for each in fields(model)] if is_theirs else []  # type: ignore[arg-type]


def latent_sites(
    model: AnyModel, arguments: dict[str, Any], seed: int = 0
) -> dict[str, Distribution]:
    """Run a model once, and return the prior of each site that is not observed."""
    sites = numpyro.handlers.trace(numpyro.handlers.seed(model, seed)).get_trace(**arguments)
    return {
        name: site["fn"]
        for name, site in sites.items()
        if site["type"] == "sample" and not site["is_observed"]
    }


def with_site_priors(
    model: AnyModel, priors: Mapping[str, Any], arguments: dict[str, Any]
) -> AnyModel:
    """Swap the priors of these sites. The `arguments` are any that the model can be run on."""
    earlier: Mapping[str, Any] = {}
    if isinstance(model, WithPriors):
        earlier, model = model.priors, model.model
    sites = latent_sites(model, arguments)
    for name, prior in priors.items():
        if name not in sites:
            raise InputError(f"{name_of(model)} has no site {name!r}. {suggestion(name, sites)}")
        _check_swap(name, sites[name], prior)
    return WithPriors(model, {**earlier, **priors})


def adjustable_sites(model: AnyModel, arguments: dict[str, Any]) -> list[str]:
    """List the sites whose priors can be widened, and depend on no other site."""
    first, second = (latent_sites(model, arguments, seed) for seed in (0, 1))
    found = []
    for name, prior in first.items():
        pairs = zip(*map(jax.tree.leaves, (prior, second[name])), strict=True)
        inner = _innermost(prior)
        if all(np.array_equal(*pair) for pair in pairs) and (
            _is_positive(inner) or _has_a_centre(inner)
        ):
            found.append(name)
    return found


def loosened_sites(model: AnyModel, names: list[str], by: float) -> AnyModel:
    """Make these sites' priors weaker for `by` above 1, and stronger below."""
    return WithPriors(model, dict.fromkeys(names, Looser(by)))
