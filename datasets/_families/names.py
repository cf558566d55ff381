"""The table of families, by the names that `likelihood=` takes."""

from taskgrove._core import InputError, suggestion
from taskgrove.datasets._families.binary import Logistic
from taskgrove.datasets._families.binomial import Binomial
from taskgrove.datasets._families.family import Family
from taskgrove.datasets._families.gaussian import Normal
from taskgrove.datasets._families.negative_binomial import NegativeBinomial
from taskgrove.datasets._families.ordinal import Ordinal
from taskgrove.datasets._families.poisson import Poisson
from taskgrove.datasets._families.student_t import StudentT

_ALL = Normal(), Logistic(), Poisson(), NegativeBinomial(), Binomial(), StudentT(), Ordinal()
FAMILIES: dict[str, Family] = {family.name: family for family in _ALL}


def family_named(name: object) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"There is no likelihood {name!r}. {suggestion(str(name), FAMILIES)}")
    return FAMILIES[name]
