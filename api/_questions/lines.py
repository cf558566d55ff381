"""The curve of a feature in which a search found none, which is its line."""

import pandas as pd

from taskgrove._answers import line_table
from taskgrove._questions.inquiry import Inquiry
from taskgrove.datasets._encoding import Search


def line_of(inquiry: Inquiry, feature: object, prob: float) -> pd.DataFrame | None:
    """Tabulate it as a curve is, or return None unless it is such a feature."""
    record, name = inquiry.record, str(feature)
    structure = record.schema.structure
    numbers = [column.name for column in record.schema.columns if column.levels is None]
    if structure.search is Search.OFF or name in structure.smooth or name not in numbers:
        return None
    values = inquiry.inputs[name].values
    return line_table(record, name, (min(values), max(values)), prob)
