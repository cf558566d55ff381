"""The generative models, one a file, with what they share and the table of their names."""

from taskgrove.models._zoo.base import (
    Hyperparameters,
    Model,
    active_specs,
    changed,
    hyperparameters_of,
    hyperpriors_of,
    known_edges,
    replaced_fields,
    with_fields,
)
from taskgrove.models._zoo.bickel import Bickel, ridge_of
from taskgrove.models._zoo.diffusing import (
    Bound,
    Diffusing,
    draw_tree_share,
    lkj_strength,
    shared_edges,
    tree_share_prior,
    usual_priors,
)
from taskgrove.models._zoo.dirichlet_mixture import DirichletMixture
from taskgrove.models._zoo.feda import FEDA
from taskgrove.models._zoo.independent import Independent
from taskgrove.models._zoo.linear_multitask import LinearMultitask
from taskgrove.models._zoo.matrix_stick_breaking import MatrixStickBreaking
from taskgrove.models._zoo.names import (
    AUXILIARY,
    MODELS,
    AnyModel,
    TextModel,
    as_model,
    given_tree,
    is_built_in,
    known_tree,
    model_named,
    name_of,
    reads_inputs,
    traits_of,
)
from taskgrove.models._zoo.pooled import Pooled
from taskgrove.models._zoo.scale_diffusion import ScaleDiffusion
from taskgrove.models._zoo.shared_block import (
    all_weights,
    block_priors,
    correlated,
    correlation_names,
    correlation_priors,
    factors_of_bars,
    level_covariance,
    varying_size,
)
from taskgrove.models._zoo.stick_breaking import (
    atom_count,
    model_with_assignments,
    one_tasks_weights,
)
from taskgrove.models._zoo.weight_diffusion import WeightDiffusion
