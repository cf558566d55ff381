"""The term that a formula's ar(time, group) asks for, and the recipes of its columns."""

from taskgrove.datasets._encoding import Step
from taskgrove.datasets._formulas.matrices import labels_of
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._grammar import ParsedFormula
from taskgrove.datasets._series import Autoregression


def series_of(
    terms: ParsedFormula, of: Transforms, task: str
) -> tuple[Autoregression | None, list[tuple[str, Step]]]:
    """Return any such term. A time that is one column stays as it is, since it may hold dates."""
    if terms.autoregression is None:
        return None, []
    time, group, node = terms.autoregression
    time_column = Autoregression.column_for(str(time))
    recipes = [(time_column, Step.column(time.value) if time.kind == "name" else of.numbers(time))]
    if group is None or (terms.random and group.keys() == terms.random[0].labels.keys()):
        return Autoregression(str(node), time_column, task), recipes
    group_column = Autoregression.column_for(":".join(group))
    recipes.append((group_column, labels_of(group, of)))
    return Autoregression(str(node), time_column, group_column), recipes
