"""What a field's spec brings with it, wherever the field is read."""

from dataclasses import dataclass, fields

import jax
import pytest

import taskgrove as tg
from taskgrove._explore.controls import controls
from taskgrove.datasets._families.gaussian import Normal
from taskgrove.inference._base import bound
from taskgrove.models import LinearMultitask
from taskgrove.models._editing.swapping import adjustable, loosened
from taskgrove.models._priors.kinds import POSITIVE
from taskgrove.models._priors.specs import HALF_NORMAL, Spec, specs_of
from taskgrove.models._zoo.names import MODELS


@dataclass(frozen=True, kw_only=True)
class Extended(LinearMultitask):
    scale: float = 0.3
    stretch: float = Spec(POSITIVE, "how far it stretches").field(HALF_NORMAL)


@pytest.mark.parametrize("name", MODELS)
def test_every_field_of_the_zoo_has_a_spec(name):
    model = MODELS[name]()
    specs = specs_of(model)
    assert specs.keys() == {each.name for each in fields(model)}


def test_a_new_field_is_checked_traced_shown_and_loosened():
    model, likelihood = Extended(), Normal()
    with pytest.raises(tg.InputError, match="stretch must be a number above 0"):
        Extended(stretch=-1)
    one, two = (bound(Extended(stretch=each), 3, 6, None, None) for each in (1.0, 2.0))
    assert jax.tree.structure(one) == jax.tree.structure(two)
    assert controls(model, 3, likelihood)[-1]["meaning"] == "How far it stretches"
    assert "stretch" in adjustable(model, likelihood, 3)
    assert loosened(model, ["stretch"], 4, 3, 6).stretch.scale == 4


def test_a_subclass_that_changes_a_default_keeps_the_fields_check():
    with pytest.raises(tg.InputError, match="scale must be a number above 0"):
        Extended(scale=0)
