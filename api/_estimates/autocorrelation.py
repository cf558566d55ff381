"""ρ, the correlation that ar() gives the residuals of rows which are one step apart."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from taskgrove._core import InputError
from taskgrove._state import Record
from taskgrove.inference._base import flat
from taskgrove.models._priors import as_prior, is_learned, prior_of

_LEVELS = np.array([0.05, 0.95])


def _spread(record: Record, rho: float) -> tuple[float, np.ndarray]:
    """Return ρ's sd and its interval. EM's is Normal on the scale on which ρ has no bounds."""
    posterior = record.posterior
    if posterior.chains is not None:
        draws = flat(posterior.chains.values["autocorrelation"])
        return float(draws.std()), np.quantile(draws, _LEVELS)
    prior = prior_of(record.fitted_priors, "autocorrelation")
    if isinstance(prior, float):
        return 0.0, np.full(2, rho)
    if posterior.response is None:
        return np.nan, np.full(2, np.nan)
    sd = float(np.linalg.norm(posterior.response.slopes.autocorrelation))
    low, high = as_prior(prior).support if is_learned(prior) else (-1, 1)
    share = (rho - low) / (high - low)
    reach = ndtri(_LEVELS) * sd / ((high - low) * share * (1 - share))
    return sd, low + (high - low) * expit(logit(share) + reach)


def autocorrelation_of(record: Record) -> pd.Series:
    """Return ρ's `mean`, `sd`, `lower` and `upper`, under a name that says how long a step is."""
    term = record.schema.structure.autoregression
    if term is None:
        raise InputError(
            "This fit's residuals are independent. To correlate them in time, add ar(time, group) "
            "to its formula."
        )
    rho = float(record.posterior.hyperparameters["autocorrelation"])
    sd, ends = _spread(record, rho)
    return pd.Series([rho, sd, *ends], ["mean", "sd", "lower", "upper"], name=term.step_in_words)


def on_autocorrelation(record: Record) -> list[str]:
    """Give ρ and its interval in a sentence, if there is an ar()."""
    if record.schema.structure.autoregression is None:
        return []
    found = autocorrelation_of(record)
    rho, sd, lower, upper = found
    doubt = f"90% interval {lower:z.3f} to {upper:z.3f}" if sd else "as it was fixed"
    return [f"Autocorrelation: {rho:z.3f} ({doubt}), between the residuals of {found.name}"]
