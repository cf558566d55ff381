"""One column at a time: finding it by name, and reading its labels, numbers, dates and gaps."""

from taskgrove.datasets._columns.codes import HELD_BARE_NA, NO_CODES, Codes, are_among
from taskgrove.datasets._columns.columns import (
    FIRST_SEEN,
    Column,
    declared_order,
    describe,
    feature_names,
    gaps,
    level_order,
    numbers,
    parsed_numbers,
    rows_named,
    warn_of_an_id,
    warn_of_distinct_levels,
    warn_of_whole_numbers,
)
from taskgrove.datasets._columns.dates import is_date
from taskgrove.datasets._columns.frames import (
    as_pandas,
    check_alignment,
    find_gaps,
    gap_sentence,
    matrix_frame,
    places_of_names,
    select,
    vector,
)
from taskgrove.datasets._columns.headers import (
    HEAD,
    Cells,
    header_number,
    respell,
    share_found,
    spellings,
    under_header,
)
from taskgrove.datasets._columns.labels import (
    as_levels,
    codes_among,
    distinct_values,
    factorise,
    in_order,
    is_plain_whole,
    label,
    plain_spelling,
    positions,
    to_spell,
    warn_of_lookalikes,
    warn_of_rounded_ids,
)
from taskgrove.datasets._columns.limits import (
    MOST_BYTES,
    MOST_WEIGHTS,
    check_size,
    estimated_bytes,
    too_many_levels,
    too_wide,
)
from taskgrove.datasets._columns.missing import (
    check_missing,
    check_unlabelled,
    judge_gaps,
    no_labels,
    usable_rows,
)
from taskgrove.datasets._columns.numerals import (
    BARE_NA,
    EITHER_MARK,
    NO_NUMBER,
    Notation,
    are_bare_na,
    find_notation,
    is_number,
    parse,
    typed,
)
from taskgrove.datasets._columns.outliers import Extremes, extremes_of, outlier_warnings
from taskgrove.datasets._columns.plain import (
    AnyFrame,
    AnySeries,
    PlainFrame,
    PlainSeries,
    in_pandas,
    names_of,
)
