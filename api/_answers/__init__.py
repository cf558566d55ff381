"""What a fit says, in the user's labels and units: its groups, its effects, and words for them."""

from taskgrove._answers.autocorrelation import autocorrelation_of
from taskgrove._answers.by_task import (
    alike_table,
    similarity_table,
    task_noises,
    weight_means,
    weight_sds,
)
from taskgrove._answers.components import (
    component_draws,
    component_table,
    correlation_pairs,
    correlation_table,
)
from taskgrove._answers.curves import (
    bend_table,
    bent_features,
    curve_families,
    curve_lines,
    curve_table,
    smooths_named,
)
from taskgrove._answers.draws import effect_draws
from taskgrove._answers.effects import (
    Contrasts,
    checked_probability,
    contrast_of,
    effect_table,
    ranked_tasks,
    shown_freedom,
    task_effect_table,
    terms_by_task,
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
from taskgrove._answers.meanings import Meanings, stepped_weights, steps_of
from taskgrove._answers.parts import (
    beside_every_part,
    of_every_part,
    of_one_predictor,
    of_the_mean,
    on_parts,
    part_named,
    title_of_part,
    whole_contrasts,
)
from taskgrove._answers.priors import meaning_of, priors_in_units
from taskgrove._answers.ratios import ratios_of
from taskgrove._answers.sentences import leading_terms, on_target, on_variation
from taskgrove._answers.settings import line_table
from taskgrove._answers.splits import labelled_splits, on_splits, split_table, split_term_by_task
from taskgrove._answers.summary import group_lines, prior_lines, summary_of
from taskgrove._answers.terms import level_table, levels_by_term
from taskgrove._answers.variation import parameter_table, variation_table
