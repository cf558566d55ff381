"""The method `em`, with a routine for each kind of model."""

from taskgrove.inference._em.bickel import bickel_em
from taskgrove.inference._em.expectation import new_leaf
from taskgrove.inference._em.laplace import LaplaceDraws, laplace_draws_of_all
from taskgrove.inference._em.likelihood_parameters import with_likelihood_parameters
from taskgrove.inference._em.mixtures import mixture_em
from taskgrove.inference._em.relatedness import unrelated
from taskgrove.inference._em.scales import scales_em
from taskgrove.inference._em.weights import weights_em
