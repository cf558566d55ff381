"""Gaussian message passing on a tree: evidence, marginals and joint draws, in O(K D³).

Along an edge of length t the weights move by N(0, t Λ). Everything here works in coordinates
whitened by Λ, where that is N(0, t I), and in information form, because a task may have no rows.
"""

from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Array, EitherArray, Float, jax, jnp
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.models._trees import Edges, step_sds


class Site(NamedTuple):
    """A Gaussian factor exp(shift·w - w·precision·w / 2). The precision may be singular."""

    precision: Float[EitherArray, "... D D"]
    shift: Float[EitherArray, "... D"]

    @classmethod
    def zeros(cls, count: int, size: int) -> "Site":
        """Return the sites of so many tasks that have no rows."""
        return cls(np.zeros((count, size, size)), np.zeros((count, size)))

    @property
    def row_precision(self) -> Float[np.ndarray, " K"]:
        """Each task's sum of its rows' precisions, which is the intercept's, since its x is 1."""
        return np.asarray(self.precision)[:, INTERCEPT, INTERCEPT]


class Gaussian(NamedTuple):
    mean: Float[EitherArray, "... D"]
    covariance: Float[EitherArray, "... D D"]


class Conditional(NamedTuple):
    """node | parent ~ N(factor' (factor · parent + offset), length · factor' factor)."""

    factor: Float[Array, "... D D"]
    offset: Float[Array, "... D"]
    length: Float[Array, "..."]


class Messages(NamedTuple):
    """What the upward pass leaves behind. Inner nodes are numbered from 0, with the root last."""

    log_evidence: Float[Array, ""]
    leaves: Conditional
    inner: Conditional
    root: Conditional
    standard_root: Conditional  # of z, where the root is root_factor · z
    lifted: Site  # what each edge brought to its parent
    leaf_parents: Array
    inner_parents: Array


def sandwiched(matrices: EitherArray, factor: Float[EitherArray, "... D D"]) -> EitherArray:
    """Return F' M F for each symmetric M. A stack of C factors has a stack of K matrices for each.

    NumPy is slow at many tiny products, so the matrices are put one under another.
    """
    if not isinstance(matrices, np.ndarray) or matrices.ndim < 3:
        return factor.T @ matrices @ factor
    count, size = matrices.shape[-3:-1]
    half = matrices.reshape(*matrices.shape[:-3], count * size, size) @ factor
    shape = *half.shape[:-2], count, size, size
    return (half.reshape(shape).mT.reshape(half.shape) @ factor).reshape(shape)


def whiten(sites: Site, factor: Float[EitherArray, "D D"]) -> Site:
    """The same sites, as factors on u, where w = factor · u."""
    return Site(sandwiched(sites.precision, factor), sites.shift @ factor)


def colour(gaussian: Gaussian, factor: Float[EitherArray, "D D"]) -> Gaussian:
    """The distribution of w = factor · u."""
    return Gaussian(gaussian.mean @ factor.T, sandwiched(gaussian.covariance, factor.T))


def _absorb(site: Site, length: Array) -> tuple[Conditional, Array]:
    """Multiply a site by an edge's N(parent, t I). With M = I + t J:

    log evidence = -log det(M) / 2 + t h·M⁻¹h / 2
    """
    identity = jnp.eye(site.shift.shape[-1])
    lower = jnp.linalg.cholesky(identity + length * site.precision)
    factor = jax.scipy.linalg.solve_triangular(lower, identity, lower=True)
    # h goes through the two factors in turn: through M⁻¹ whole, a noiseless site loses its digits.
    half = factor @ site.shift
    log_evidence = length * half @ half / 2 - jnp.log(jnp.diagonal(lower)).sum()
    return Conditional(factor, half, length), log_evidence


def _lift(site: Site, length: Array) -> tuple[Site, Conditional, Array]:
    """Send a site up an edge: J_up = M⁻¹ J and h_up = M⁻¹ h."""
    (factor, half, _), log_evidence = _absorb(site, length)
    message = Site(factor.T @ (factor @ site.precision), half @ factor)
    return message, Conditional(factor, length * half, length), log_evidence


def upward(sites: Site, edges: Edges, root_factor: Float[Array, "D D"]) -> Messages:
    """Pass the leaves' sites up to a root whose prior is N(0, root_factor · root_factor')."""
    count = len(sites.shift)
    parents = jnp.asarray(edges.parents) - count
    lengths = jnp.asarray(edges.lengths)
    inner_count = len(parents) - count

    messages, leaves, leaf_evidence = jax.vmap(_lift)(sites, lengths[:count])
    totals = jax.tree.map(
        lambda part: jax.ops.segment_sum(part, parents[:count], inner_count + 1), messages
    )

    def pass_up(totals: Site, node: Array) -> tuple[Site, Any]:
        message, conditional, evidence = _lift(_at(totals, node), lengths[count + node])
        parent = parents[count + node]
        totals = jax.tree.map(lambda total, part: total.at[parent].add(part), totals, message)
        return totals, (message, conditional, evidence)

    totals, (lifted, inner, inner_evidence) = jax.lax.scan(pass_up, totals, jnp.arange(inner_count))
    root, root_evidence = condition(_at(totals, -1), root_factor)
    return Messages(
        leaf_evidence.sum() + inner_evidence.sum() + root_evidence,
        leaves,
        inner,
        root._replace(factor=root.factor @ root_factor.T),
        root,
        jax.tree.map(lambda *parts: jnp.concatenate(parts), messages, lifted),
        parents[:count],
        parents[count:],
    )


def _at(stack: Site, index: Array | int) -> Site:
    return Site(stack.precision[index], stack.shift[index])


def _marginal(node: Conditional, parent: Gaussian) -> Gaussian:
    gain = node.factor.T @ node.factor
    return Gaussian(
        (node.factor @ parent.mean + node.offset) @ node.factor,
        gain @ parent.covariance @ gain + node.length * gain,
    )


def root_marginal(messages: Messages) -> Gaussian:
    root = messages.root
    return Gaussian(root.offset @ root.factor, root.factor.T @ root.factor)


def marginals(messages: Messages) -> Gaussian:
    """Each leaf's posterior."""
    size = len(messages.inner_parents) + 1
    nodes = jax.tree.map(lambda part: part[None].repeat(size, 0), root_marginal(messages))

    def step(nodes: Gaussian, row: tuple[Array, Array, Conditional]) -> tuple[Gaussian, None]:
        node, parent, conditional = row
        found = _marginal(conditional, jax.tree.map(lambda part: part[parent], nodes))
        return jax.tree.map(lambda stack, part: stack.at[node].set(part), nodes, found), None

    rows = (jnp.arange(size - 1), messages.inner_parents, messages.inner)
    nodes, _ = jax.lax.scan(step, nodes, rows, reverse=True)
    parents = jax.tree.map(lambda part: part[messages.leaf_parents], nodes)
    return jax.vmap(_marginal)(messages.leaves, parents)


def _draw(node: Conditional, parent: Array, noise: Array) -> Array:
    return (node.factor @ parent + node.offset + step_sds(node.length) * noise) @ node.factor


def draw_nodes(messages: Messages, noise: Float[Array, "E+1 D"]) -> Float[Array, "E+1 D"]:
    """A joint draw of all the nodes, from one standard normal vector for each."""
    count = len(messages.leaf_parents)
    size = len(messages.inner_parents) + 1
    root = _draw(messages.root, jnp.zeros_like(noise[-1]), noise[-1])

    def step(nodes: Array, row: tuple[Array, Array, Conditional]) -> tuple[Array, None]:
        node, parent, conditional = row
        return nodes.at[node].set(_draw(conditional, nodes[parent], noise[count + node])), None

    rows = (jnp.arange(size - 1), messages.inner_parents, messages.inner)
    nodes, _ = jax.lax.scan(step, jnp.tile(root, (size, 1)), rows, reverse=True)
    leaves = jax.vmap(_draw)(messages.leaves, nodes[messages.leaf_parents], noise[:count])
    return jnp.concatenate([leaves, nodes])


def condition(site: Site, factor: Float[Array, "D D"]) -> tuple[Conditional, Array]:
    """The posterior of z ~ N(0, I), given one site on factor · z, and the log evidence."""
    return _absorb(whiten(site, factor), jnp.ones(()))
