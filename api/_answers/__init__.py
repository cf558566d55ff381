"""What a fit says, in the user's labels and units: its groups, its effects, and words for them."""

from taskgrove._answers.curves import (
    bend_table,
    bent_features,
    curve_families,
    curve_lines,
    curve_table,
    smooths_named,
)
from taskgrove._answers.found import by_evidence, claim_of, found_lines, found_table, spelling_of
from taskgrove._answers.groups import (
    caveats_on_groups,
    certainty_of,
    described_groups,
    marked_groups,
    on_a_group,
    on_lack_of_groups,
)
from taskgrove._answers.sentences import leading_terms, on_target, on_variation
from taskgrove._answers.settings import line_table
from taskgrove._answers.splits import labelled_splits, on_splits, split_table, split_term_by_task
from taskgrove._answers.summary import group_lines, prior_lines, summary_of
