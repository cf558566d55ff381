"""The questions after a fit: marginal means, differences, slopes, tests of terms, R² and ranks."""

from taskgrove._questions.averages import Averager
from taskgrove._questions.cells import cells_of, settings_of, shown, typical_rows
from taskgrove._questions.explained import outline_of, r_squared
from taskgrove._questions.inputs import columns_read, predictor_steps
from taskgrove._questions.inquiry import Inquiry, WeightedRows
from taskgrove._questions.levels import task_levels
from taskgrove._questions.lines import line_of
from taskgrove._questions.of_parts import averager_for
from taskgrove._questions.ranking import columns_by_term, heaviest_columns, ranked_columns
from taskgrove._questions.scales import Scale, inverse_of, one_class, scale_named, upper_ratings
from taskgrove._questions.tables import (
    MOST_AVERAGED,
    MOST_LEVELS,
    Answer,
    Question,
    differences,
    has_slope,
    means,
    slopes,
    stacked_means,
    table_of,
)
from taskgrove._questions.wald import term_tests
