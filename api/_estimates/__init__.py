"""A fit's effects, variances and priors, as tables in the user's units."""

from taskgrove._estimates.autocorrelation import autocorrelation_of, on_autocorrelation
from taskgrove._estimates.by_task import (
    alike_table,
    similarity_table,
    task_noises,
    weight_means,
    weight_sds,
)
from taskgrove._estimates.components import (
    Components,
    component_draws,
    component_table,
    components_of,
    correlation_pairs,
    correlation_table,
    ends_of,
)
from taskgrove._estimates.draws import effect_draws
from taskgrove._estimates.effects import (
    PROBABILITY,
    Contrasts,
    checked_probability,
    contrast_of,
    effect_table,
    ranked_tasks,
    shown_freedom,
    task_effect_table,
    terms_by_task,
)
from taskgrove._estimates.meanings import Meaning, Meanings, stepped_weights, steps_of
from taskgrove._estimates.parts import (
    beside_every_part,
    of_every_part,
    of_one_predictor,
    of_the_mean,
    on_parts,
    part_named,
    title_of_part,
    whole_contrasts,
)
from taskgrove._estimates.priors import meaning_of, priors_in_units
from taskgrove._estimates.ratios import ratios_of
from taskgrove._estimates.terms import level_table, levels_by_term
from taskgrove._estimates.variation import noise_with_interval, parameter_table, variation_table
