"""What a fit says, in the user's labels and units: its groups, its effects, and words for them."""

from taskgrove._answers.groups import (
    can_list_groups,
    caveats_on_groups,
    certainty_of,
    described_groups,
    marked_groups,
    on_a_group,
    on_lack_of_groups,
)
from taskgrove._answers.terms import (
    bend_table,
    bent_features,
    curve_table,
    grouping_sds,
    level_table,
    shared_table,
)

__all__ = [
    "bend_table",
    "bent_features",
    "can_list_groups",
    "caveats_on_groups",
    "certainty_of",
    "curve_table",
    "described_groups",
    "grouping_sds",
    "level_table",
    "marked_groups",
    "on_a_group",
    "on_lack_of_groups",
    "shared_table",
]
