"""The models of Daumé (2009), under the paper's own priors."""

from typing import Any

from taskgrove._core import InputError, listing
from taskgrove.models._editing.swapping import with_priors
from taskgrove.models._priors import (
    HALF_NORMAL,
    Barnard,
    InverseWishart,
    PositivePrior,
    for_numpyro,
)
from taskgrove.models._zoo import model_named

# Besides an inverse-Wishart Λ, a root of covariance Λ, and one noise for all tasks.
_OWN_FIELDS: dict[str, dict[str, Any]] = {
    "weight-diffusion": {"tree_share": 1.0},
    "scale-diffusion": {"weight_correlation": Barnard(), "level_spread": 0.0},
    "yu": {},
}


def from_paper(
    name: str = "weight-diffusion", sigma: PositivePrior | None = None, **fields: Any
) -> Any:
    """Make one of the paper's models with the paper's priors, for `em` or `nuts`.

    Λ is inverse-Wishart(D + 1, σ² I), the root has the covariance Λ, the tree carries all of how
    tasks differ, and they have one noise.

    Args:
        name: "weight-diffusion", "scale-diffusion" or "yu".
        sigma: σ, as a number or a distribution. The paper chooses it on held-out rows, and here it
            is by default learned under HalfNormal(1).
        **fields: Any more of the model's fields, such as `correlation=None` for the variant Diag.

    Returns:
        The model.

    Examples:
        >>> import taskgrove as tg
        >>> model = tg.models.from_paper("weight-diffusion", sigma=0.5)
        >>> model.covariance, model.root_scale, model.tree_share
        (InverseWishart(df=None, scale=0.5), 1.0, 1.0)
    """
    if not isinstance(name, str) or name not in _OWN_FIELDS:
        raise InputError(f"The paper gives priors for {listing(_OWN_FIELDS)}, not for {name!r}.")
    covariance = InverseWishart(scale=for_numpyro(HALF_NORMAL) if sigma is None else sigma)
    shared = {"covariance": covariance, "root_scale": 1.0, "noise_spread": 0.0}
    return with_priors(model_named(name), shared | _OWN_FIELDS[name] | fields)
