"""Which routine fits which model."""

from functools import singledispatch

from taskgrove._core.errors import InputError, listing, quoted
from taskgrove.datasets._encoding.limits import estimated_bytes
from taskgrove.inference._base.job import Job, check_memory
from taskgrove.inference._base.methods import EM, NUTS, Method, method_name
from taskgrove.inference._base.posterior import Posterior
from taskgrove.inference._em.bickel import bickel_em
from taskgrove.inference._em.mixtures import mixture_em
from taskgrove.inference._em.scales import scales_em
from taskgrove.inference._em.weights import weights_em
from taskgrove.inference._mcmc.nuts import run_nuts
from taskgrove.inference._paper.tuning import paper_em
from taskgrove.inference._runtime.precision import numerics
from taskgrove.models import Bickel, ScaleDiffusion
from taskgrove.models._inputs.summaries import summarise_inputs, tell_tasks_apart
from taskgrove.models._priors.values import text_priors
from taskgrove.models._zoo.base import MATRIX_FIELDS, Model
from taskgrove.models._zoo.diffusing import Diffusing
from taskgrove.models._zoo.names import MODELS, Story, name_of, zoo_name
from taskgrove.models._zoo.stick_breaking import StickBreaking

# The trees' consensus takes memory in the square of the tasks.
MOST_LEAVES = 10_000
_PAPER_METHODS = {"weight-diffusion": ("laplace-em", "hard-em"), "scale-diffusion": ("hard-em",)}


@singledispatch
def _run_em(model: Model, method: EM, job: Job) -> Posterior:
    """The stories that are not registered differ only in their tree and hyperparameters."""
    return weights_em(model, method, job)


_run_em.register(ScaleDiffusion, scales_em)
_run_em.register(StickBreaking, mixture_em)
_run_em.register(Bickel, bickel_em)


def methods_for(model: Story) -> tuple[str, ...]:
    name = zoo_name(model)
    if name is None:
        return ("nuts",)
    return ("em",) if name == "bickel" else ("em", "nuts", *_PAPER_METHODS.get(name, ()))


def check_pairing(model: Story, method: Method) -> None:
    if isinstance(model, type) or not callable(model):
        raise InputError(
            f"{model!r} is not a model. Give an instance of a class in taskgrove.models, a "
            f"NumPyro model of your own, or one of the names {listing(MODELS, 12)}."
        )
    name = method_name(method)
    if name in methods_for(model):
        return
    served = [each for each, story in MODELS.items() if name in methods_for(story())]
    reason = f"The method {name!r} does not fit {quoted(name_of(model))}."
    if parents := [c for c in MODELS.values() if isinstance(model, c) and not zoo_name(model)]:
        reason = (
            f"{name_of(model)} overrides the story of {parents[0].__name__}, which {name} fits."
        )
    raise InputError(
        f"{reason} For this model use {listing(methods_for(model))}. "
        f"The method {name!r} serves {listing(served, 12)}."
    )


def run(model: Story, method: Method, job: Job) -> Posterior:
    check_pairing(model, method)
    if isinstance(model, Model):
        _check_model(model, method, job)
    with numerics():
        if isinstance(method, NUTS):
            return run_nuts(model, method, job)
        assert isinstance(model, Model)
        if isinstance(method, EM):
            return _run_em(model, method, job)
        assert isinstance(model, Diffusing)
        return paper_em(model, method, job)


def check_priors(model: Story) -> None:
    for name, text in text_priors(model).items() if isinstance(model, Model) else ():
        raise InputError(
            f"The prior on {name} was saved only as text ({text}). To fit this model again, give "
            f"the prior anew, as in fit.refit({name}=...)."
        )


def _check_model(model: Model, method: Method, job: Job) -> None:
    check_priors(model)
    problem, trees = job.problem, 0
    if isinstance(method, EM):
        for name in MATRIX_FIELDS:
            if (getattr(getattr(model, name, None), "eta", None) or 1) < 1:
                raise InputError(
                    "LKJ with eta below 1 has no mode, which EM needs. Use 1 or more, or 'nuts'."
                )
        trees = method.trees * isinstance(model, StickBreaking | ScaleDiffusion)
    if isinstance(model, Diffusing) and model._known_edges(problem.num_tasks) is None:
        trees = getattr(method, "trees", 1)
        if problem.num_tasks > MOST_LEAVES:
            raise InputError(
                f"{problem.num_tasks:,} tasks are too many to learn a tree: the limit is "
                f"{MOST_LEAVES:,}. Check that the task column {quoted(job.task_column)} is not an "
                "ID, or use the model 'yu'."
            )
        X, task, _, count, _ = job.every_row
        if model.inputs and not tell_tasks_apart(summarise_inputs(X, task, count)):
            outcome = (
                "the tree is a star" if model.inputs == "tree" else "they do not guide the tree"
            )
            job.warn(f"The tasks' inputs differ no more than by chance, so {outcome}.")
    elif getattr(model, "tree", None) is not None:
        trees = max(trees, 1)
    needed = estimated_bytes(len(problem.y), problem.num_tasks, job.size, trees)
    advice = "Use fewer trees, tasks or features, or a model that needs less, such as 'yu'."
    check_memory(needed, advice if trees else "Use fewer tasks or features.")
