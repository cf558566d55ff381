"""Which terms a formula could still be given."""

from collections import Counter
from collections.abc import Sequence

from taskgrove.datasets._encoding import Schema


def open_to(schema: Schema, features: Sequence[str], by_task: bool) -> bool:
    """Say whether a term in these features is worth looking for beside those that a table has.

    Under a formula, each must be a term by itself, and two must not be crossed already. A column
    that several such terms read, as x + I(x^2) do, has its curve.
    """
    smooths = schema.structure.smooths
    if len(features) == 1 and any(
        x.variables == tuple(features) and x.is_by_task == by_task for x in smooths
    ):
        return False
    formula = schema.formula
    if formula is None:
        return True
    reads = {name: frozenset(step.columns()) for name, step in formula.recipes}
    alone = {own[0] for name, own in formula.terms or () if len(own) == 1 and ":" not in name}
    if not alone.issuperset(features):
        return False
    wanted = frozenset().union(*(reads[name] for name in features))
    readers = Counter(reads[column.name] for column in schema.columns)
    if len(features) == 1:
        return by_task or readers[wanted] == 1
    return len(wanted) > 1 and not readers[wanted]
