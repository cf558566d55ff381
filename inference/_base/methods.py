"""The routines' settings, and the table of their names."""

from dataclasses import dataclass
from typing import TypeAlias

from taskgrove._core import InputError, listing, whole_number
from taskgrove.models._priors import checked_number


def _check_counts(method: object, **least: int) -> None:
    for name in least:
        object.__setattr__(method, name, whole_number(getattr(method, name), name, least[name]))


def _check_share(method: object, name: str) -> None:
    value = checked_number(name, getattr(method, name))
    if value >= 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value:g}.")
    object.__setattr__(method, name, value)


@dataclass(frozen=True, kw_only=True)
class EM:
    """Hyperparameters at their mode, and the weights averaged over a sample of trees.

    Args:
        trees: How many trees to average over, where the model learns its tree. For a mixture, how
            many sets of assignments to draw.
        rounds: How often each greedy tree is regrown from a draw of the weights. For a mixture, how
            many sweeps go by between checks of convergence.
        max_iterations: The most rounds of the search for the hyperparameters.
        tree_search: "sample" draws trees from their posterior. "greedy" grows an ensemble of
            Greedy-Rate1 trees, with one star for each eight, as is always done for
            "scale-diffusion" and under `inputs=`.
        sweeps: The length of each of the tree sampler's two chains. The default is 24 to 200, by
            the numbers of tasks and weights.
    """

    trees: int = 64
    rounds: int = 8
    max_iterations: int = 200
    tree_search: str = "sample"
    sweeps: int | None = None

    def __post_init__(self) -> None:
        _check_counts(self, trees=1, rounds=1, max_iterations=1)
        if self.sweeps is not None:
            _check_counts(self, sweeps=1)
        if self.tree_search not in ("sample", "greedy"):
            raise InputError(f"tree_search takes 'sample' or 'greedy', not {self.tree_search!r}.")


@dataclass(frozen=True, kw_only=True)
class PaperEM:
    iterations: int = 20
    held_out: float = 0.1

    def __post_init__(self) -> None:
        _check_counts(self, iterations=1)
        _check_share(self, "held_out")


class LaplaceEM(PaperEM):
    """The paper's routine: Laplace's approximation, and one Greedy-Rate1 tree on Gaussian leaves.

    Args:
        iterations: How many to run from the independent fits.
        held_out: The share of the rows that chooses the iteration, σ and ρ.
    """


class HardEM(PaperEM):
    """The paper's routine with point masses at the modes, and one Greedy-Rate1 tree on them.

    Args:
        iterations: How many to run from the independent fits.
        held_out: The share of the rows that chooses the iteration, σ and ρ.
    """


@dataclass(frozen=True, kw_only=True)
class NUTS:
    """NumPyro's NUTS, with Metropolis moves for a latent tree or for assignments.

    Args:
        chains: How many chains to run, in turn.
        warmup: The steps of each chain that tune it, and are dropped.
        draws: The steps of each chain that are kept.
        target_accept: Nearer 1, the steps are shorter, and fewer diverge.
        max_tree_depth: A trajectory stops at 2 to this power steps.
    """

    chains: int = 4
    warmup: int = 500
    draws: int = 1000
    target_accept: float = 0.9
    max_tree_depth: int = 10

    def __post_init__(self) -> None:
        _check_counts(self, chains=1, warmup=1, draws=10, max_tree_depth=1)
        _check_share(self, "target_accept")


Method: TypeAlias = EM | LaplaceEM | HardEM | NUTS

METHODS: dict[str, type[Method]] = {
    "em": EM,
    "nuts": NUTS,
    "laplace-em": LaplaceEM,
    "hard-em": HardEM,
}


def checked_method(method: object) -> Method:
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]()
    if isinstance(method, EM | LaplaceEM | HardEM | NUTS):
        return method
    raise InputError(
        f"There is no method {method!r}. Use one of {listing(METHODS)}, or an instance of "
        "EM, NUTS, LaplaceEM or HardEM from taskgrove.inference."
    )


def method_name(method: Method) -> str:
    return next(name for name, cls in METHODS.items() if isinstance(method, cls))
