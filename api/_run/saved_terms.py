"""Refitting a loaded fit that has curves or groupings, from its sums alone.

The terms' sums are kept over all tasks, at the noise that was fitted. So that noise is held, and
every other prior may change.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from taskgrove._state import Record, needs_rows
from taskgrove.inference._base import FrozenTerms, Summary, WithBlock
from taskgrove.models._priors import field_of, same_prior
from taskgrove.models._zoo import AnyModel, Model, with_fields

_NOISE_FIELDS = ("noise", "noise_spread")
_NOISE_SITES = (*_NOISE_FIELDS, "noise_offsets", "task_noise")


def summary_with_terms(old: Record, model: AnyModel) -> Summary:
    """Rebuild the sites, with the noise in them."""
    joint = old.posterior.joint
    if not all(same_prior(field_of(model, x), field_of(old.model, x)) for x in _NOISE_FIELDS):
        raise needs_rows("A refit of the noise, beside curves or groupings,")
    if not isinstance(joint, WithBlock) or old.posterior.adjustments.edge_lengths is not None:
        raise needs_rows("This refit")
    block = joint.model.with_nested()
    return Summary.of_sites(block.sites)._replace(terms=FrozenTerms(block.terms))


def at_the_saved_noise(old: Record, model: AnyModel, run: Callable[[AnyModel], Record]) -> Record:
    """Run a model on those sites, to which its own noise must add nothing."""
    if not (old.likelihood.has_noise and isinstance(model, Model)):
        return run(model)
    new = run(with_fields(model, noise=1.0, noise_spread=0.0))
    values = {k: v for k, v in new.posterior.hyperparameters.items() if k not in _NOISE_SITES}
    values |= {k: v for k, v in old.posterior.hyperparameters.items() if k in _NOISE_SITES}
    posterior = new.posterior._replace(noise=np.array(old.posterior.noise), hyperparameters=values)
    return replace(new, model=model, posterior=posterior)
