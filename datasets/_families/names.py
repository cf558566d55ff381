"""The table of families, by the names that `likelihood=` takes."""

import re
from functools import lru_cache

from taskgrove._core import InputError, listing, suggestion
from taskgrove.datasets._families.beta import Beta
from taskgrove.datasets._families.beta_binomial import BetaBinomial
from taskgrove.datasets._families.binary import Logistic
from taskgrove.datasets._families.binomial import Binomial
from taskgrove.datasets._families.gamma import Gamma
from taskgrove.datasets._families.gaussian import Normal
from taskgrove.datasets._families.lognormal import LogNormal
from taskgrove.datasets._families.negative_binomial import NegativeBinomial
from taskgrove.datasets._families.negative_binomial_1 import NegativeBinomial1
from taskgrove.datasets._families.ordinal import Ordinal
from taskgrove.datasets._families.poisson import Poisson
from taskgrove.datasets._families.student_t import StudentT
from taskgrove.datasets._families.tweedie import Tweedie
from taskgrove.datasets._families.weibull import Weibull
from taskgrove.datasets._glm import CENSORED, ContinuousFamily, Family, Link, censored
from taskgrove.datasets._joint import Categorical

_ALL = (
    Normal(),
    Logistic(),
    Poisson(),
    NegativeBinomial(),
    Binomial(),
    StudentT(),
    Ordinal(),
    Gamma(),
    LogNormal(),
    Weibull(),
    Beta(),
    Tweedie(),
    BetaBinomial(),
    NegativeBinomial1(),
    Categorical(),
)
FAMILIES: dict[str, Family] = {family.name: family for family in _ALL}
# The names in R's stats, glmmTMB, MASS, mgcv and brms, and in bambi, as `_letters` leaves them.
_OTHER_NAMES = {
    "normal": "gaussian",
    "bernoulli": "logistic",
    "probit": "logistic(probit)",
    "nbinom2": "negative-binomial",
    "negbinomial": "negative-binomial",
    "nb": "negative-binomial",
    "nbinom1": "negative-binomial-1",
    "t": "student-t",
    "student": "student-t",
    "tfamily": "student-t",
    "cumulative": "ordinal",
    "betafamily": "beta",
    "betar": "beta",
    "tw": "tweedie",
    "multinomial": "categorical",
    "multinom": "categorical",
}
_CALL = re.compile(r"""([\w .-]+?)\s*(?:\(\s*(?:link\s*=\s*)?(["']?)(\w*)\2\s*\))?""")


def _letters(name: str) -> str:
    return re.sub(r"[ ._-]", "", name.lower())


def links_of(family: Family) -> dict[str, Link]:
    """Return the links that a family takes, by name, with its usual one first."""
    return {link.name: link for link in (type(family).link, *family.other_links)}


def with_link(family: Family, link: object, subject: str | None = None) -> Family:
    """Give a family the link of this name. `subject` begins the message if it has none such."""
    links = links_of(family)
    if isinstance(link, str) and link in links:
        return family.given(link=links[link])
    served = [name for name, each in FAMILIES.items() if str(link) in links_of(each)]
    known = dict.fromkeys(name for each in FAMILIES.values() for name in links_of(each))
    remedy = f"No likelihood here has that link. {suggestion(str(link), known)}"
    if served:
        remedy = f"That link goes with {listing(served, 12)}."
    subject = subject or f"The likelihood {family.name!r}"
    raise InputError(
        f"{subject} takes the link {' or '.join(map(repr, links))}, not {link!r}. {remedy}"
    )


def continuous_families() -> list[str]:
    """Name the families that have a density everywhere, and so have tails to be censored."""
    return [name for name, each in FAMILIES.items() if isinstance(each, ContinuousFamily)]


def with_censoring(family: Family) -> Family:
    """Let a family take rows that are censored."""
    if not isinstance(family, ContinuousFamily):
        served = continuous_families()
        raise InputError(
            f"Censoring goes with the likelihoods {listing(served, 12)}, not {family.name!r}."
        )
    return censored(family)


def name_and_link(spelling: object) -> tuple[str, str | None]:
    """Read a likelihood as it is spelled here, in R or in bambi: `binomial(link="probit")`."""
    if isinstance(spelling, str) and spelling in FAMILIES:
        return spelling, None
    call = _CALL.fullmatch(spelling.strip()) if isinstance(spelling, str) else None
    names = {_letters(name): name for name in FAMILIES} | _OTHER_NAMES
    if call is None or _letters(call[1]) not in names:
        raise InputError(
            f"There is no likelihood {spelling!r}. {suggestion(str(spelling), FAMILIES)}"
        )
    name, _, implied = names[_letters(call[1])].rstrip(")").partition("(")
    return name, call[3] or implied or None


@lru_cache(maxsize=64)
def _spelled(spelling: str) -> Family:
    if spelling.startswith(CENSORED):
        return with_censoring(family_named(spelling.removeprefix(CENSORED)))
    name, link = name_and_link(spelling)
    return FAMILIES[name] if link is None else with_link(FAMILIES[name], link)


def family_named(spelling: object) -> Family:
    """Return the family of this name, or of any spelling that `name_and_link` reads."""
    if not isinstance(spelling, str):
        return FAMILIES[name_and_link(spelling)[0]]  # which refuses it
    return FAMILIES.get(spelling) or _spelled(spelling)
