"""The posterior on a star, where the tasks meet only at the root, and are solved side by side."""

from taskgrove.inference._star.posterior import StarPosterior
from taskgrove.inference._star.sites import StarSites
from taskgrove.inference._star.wide import WideStar
