"""One interface for getting trees, once step 1 of `em` has found the hyperparameters."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn, Protocol, TypeAlias

import jax
import numpy as np
from jaxtyping import Bool, Float

from taskgrove.inference._base import EM, Job, OnTrees
from taskgrove.inference._gaussian import Diffusion
from taskgrove.inference._tree_search.ensemble import grow
from taskgrove.inference._tree_search.known import tree_and_inputs
from taskgrove.models._inputs import Inputs
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Model

# Plausible values of each weight's scale, as multiples of the mode: so many, from these numbers.
ScaleRatios: TypeAlias = Callable[[int, np.random.Generator], Float[np.ndarray, "C D"]]


class Forest(NamedTuple):
    joint: OnTrees
    learned: int  # how many of its trees, from the first, are a sample. With none, it has one tree


class TreeSource(Protocol):
    @property
    def known(self) -> Edges | None:
        """The tree, if there is none to learn. Otherwise step 1 runs on the star."""
        ...

    @property
    def inputs(self) -> Inputs | None:
        """Any that guide the trees."""
        ...

    def forest(self, diffusion: Diffusion, scale_ratios: ScaleRatios) -> Forest: ...

    def of_tasks(self, kept: Bool[np.ndarray, " K"]) -> "TreeSource":
        """The same source, for some of the tasks."""
        ...


class KnownTree(NamedTuple):
    known: Edges
    inputs: None = None

    def forest(self, diffusion: Diffusion, scale_ratios: ScaleRatios) -> Forest:
        return Forest(OnTrees.single(diffusion, self.known), learned=0)

    def of_tasks(self, kept: np.ndarray) -> NoReturn:
        raise NotImplementedError("No task is taken out of a known tree.")


class GreedyEnsemble(NamedTuple):
    inputs: Inputs | None
    method: EM
    job: Job
    known: None = None

    def forest(self, diffusion: Diffusion, scale_ratios: ScaleRatios) -> Forest:
        joint = grow(diffusion, self.inputs, scale_ratios, self.method, self.job)
        return Forest(joint, learned=self.method.trees)

    def of_tasks(self, kept: np.ndarray) -> "GreedyEnsemble":
        if self.inputs is None:
            return self
        leaves = jax.tree.map(lambda part: part[kept], self.inputs.leaves)
        return self._replace(inputs=self.inputs._replace(leaves=leaves))


def tree_source(model: Model, method: EM, job: Job) -> TreeSource:
    known, inputs = tree_and_inputs(model, job.every_row)
    return GreedyEnsemble(inputs, method, job) if known is None else KnownTree(known)
