"""From a record to its report: the further fits, the sentences and the pictures."""

from taskgrove._report.answers import on_groups, on_sharing_in
from taskgrove._report.checking import start_checking
from taskgrove._report.feature_pictures import differences_picture, means_picture, slopes_picture
from taskgrove._report.feature_sentences import on_effects
from taskgrove._report.pages import checks_for, notebook_html, own_parts, report_html
from taskgrove._report.pictures import (
    alike_picture,
    calibration_picture,
    caterpillar_picture,
    convergence_picture,
    curve_picture,
    effects_picture,
    gains_picture,
    heat_map_picture,
    leading_weights,
    levels_picture,
    likelihood_picture,
    line_picture,
    losses_picture,
    prior_predictive_picture,
    quantiles_picture,
    residuals_picture,
    sensitivity_picture,
    shrinkage_picture,
    similarity_picture,
    split_picture,
    targets_picture,
    tree_figure,
    tree_picture,
    weight_named,
    weights_picture,
)
from taskgrove._report.survival import survival_picture
