"""`Tree`: a rooted tree whose leaves are tasks."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from taskgrove._core.errors import InputError, listing
from taskgrove.datasets._encoding.labels import in_order, label
from taskgrove.models._trees import newick as _newick
from taskgrove.models._trees import shape as _shape
from taskgrove.models._trees.edges import Edges

# A binary tree must split even tasks with no structure, so a clade has to clear all three.
_GROUP_SUPPORT = 0.8
_GROUP_SIZE = 3
_GROUP_GAP = 3.0
_BRANCH_SUPPORT = 0.1


class Tree:
    """A rooted tree with a task at each leaf, a length on each edge and support for each clade.

    Get one from `fit.tree`, `Tree.from_newick` or `Tree.from_merges`.
    """

    _labels: tuple[str, ...]
    _edges: Edges
    _support: np.ndarray  # of each inner node; NaN where none was given

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("Use Tree.from_newick or Tree.from_merges.")

    @classmethod
    def _of(cls, labels: Sequence[str], edges: Edges, support: np.ndarray) -> Self:
        self = object.__new__(cls)
        self._labels, self._support = tuple(labels), support
        self._edges = Edges(np.asarray(edges.parents), np.asarray(edges.lengths))
        return self

    @classmethod
    def from_newick(cls, text: str) -> Self:
        """Read Newick text, such as `((a:0.2,b:0.2):0.8,c:1);`.

        Give every edge a length, or none: then levels are evenly spaced, and `rescaled`. A number
        after a clade is its support, as a share or a percentage. It may stand in a comment, such
        as `[95]` or `[&posterior=0.95]`, and of several, as in `80/95`, the lowest counts.
        """
        if not isinstance(text, str):
            raise InputError(f"Expected Newick text, not {type(text).__name__}.")
        return cls._from_nodes(_newick.parse(text))

    @classmethod
    def from_merges(cls, merges: Any, labels: Iterable[object]) -> Self:
        """Label a draw from `Coalescent`, or a linkage matrix from SciPy."""
        nodes = [_newick.Node(label(name)) for name in labels]
        leaves, rows = len(nodes), np.asarray(merges, float)
        if rows.ndim != 2 or len(rows) != leaves - 1 or rows.shape[1] < 3 or leaves < 2:
            raise InputError(f"{leaves} labels need merges of shape ({leaves - 1}, 3).")
        heights = np.append(np.zeros(leaves), rows[:, 2])
        for step, row in enumerate(rows):
            parent = _newick.Node()
            for child in row[:2]:
                free = child in range(len(nodes)) and nodes[int(child)].length is None
                if not free or not heights[int(child)] <= row[2] < np.inf:
                    raise InputError(f"Merge {step} cannot take node {child:g} at that height.")
                nodes[int(child)].length = float(row[2] - heights[int(child)])
                parent.children.append(nodes[int(child)])
            nodes.append(parent)
        return cls._from_nodes(nodes)

    @classmethod
    def _from_nodes(cls, nodes: list[_newick.Node]) -> Self:
        names = Counter(label(node.name) for node in nodes if not node.children)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise InputError(f"The tree has more than one leaf called {listing(repeated)}.")
        leaves = {label(node.name): node for node in nodes if not node.children}
        labels, inner = in_order(leaves), [node for node in nodes if node.children]
        ordered = [*(leaves[name] for name in labels), *inner]
        above = {c: len(labels) + i for i, node in enumerate(inner) for c in node.children}
        parents = np.array([above[node] for node in ordered[:-1]])
        lengths = np.array([node.length for node in ordered[:-1]], float)
        support = _newick.read_support(inner)

        if np.isnan(lengths).all():
            levels = _shape.heights(Edges(parents, np.ones(len(parents))))
            return cls._of(
                labels, Edges(parents, levels[parents] - levels[:-1]), support
            ).rescaled()
        if np.isnan(lengths).any():
            bare = [node.name or "a clade" for node in ordered[:-1] if node.length is None]
            raise InputError(f"Give every edge a length, or none. Without one: {listing(bare)}.")
        return cls._of(labels, Edges(parents, lengths), support)

    @property
    def labels(self) -> tuple[str, ...]:
        """The tasks at the leaves, as text, in order."""
        return self._labels

    def rescaled(self) -> Self:
        """The same tree with a mean merge height of 1, which is what the default priors expect."""
        height = _shape.mean_merge_height(self._edges) or 1.0
        edges = self._edges._replace(lengths=self._edges.lengths / height)
        return self._of(self._labels, edges, self._support)

    def to_newick(self) -> str:
        """Newick text with lengths, and each clade's support as its name."""
        nodes = [_newick.Node(name) for name in self._labels]
        nodes += [_newick.Node(None if np.isnan(s) else repr(float(s))) for s in self._support]
        nodes[-1].name = None
        for index in np.argsort(_shape.spans(self._edges)[0][:-1], kind="stable"):
            nodes[index].length = float(self._edges.lengths[index])
            nodes[self._edges.parents[index]].children.append(nodes[index])
        return _newick.write(nodes)

    def clades(self) -> dict[frozenset[str], float]:
        """The tasks under each inner node but the root, with their support.

        Support is the share of a fit's trees that hold the clade. Under `nuts` that is its
        posterior probability; under `em` it measures stability. In a tree without any, it is 1.
        """
        support = np.nan_to_num(self._support, nan=1.0)
        return {clade: float(support[i]) for i, clade in enumerate(self._members()[:-1])}

    def groups(self) -> list[frozenset[str]]:
        """The clades that stand out, largest first. One may lie inside another.

        A group has support of 0.8 or more, three tasks or more, and a parent at least three times
        as high as itself.
        """
        return self._groups(_GROUP_SUPPORT, _GROUP_GAP)

    def _groups(self, support: float, gap: float) -> list[frozenset[str]]:
        heights, leaves = _shape.heights(self._edges), len(self._labels)
        found = [
            clade
            for node, clade in enumerate(self._members()[:-1], leaves)
            if not self._support[node - leaves] < support
            and len(clade) >= _GROUP_SIZE
            and 0 < heights[self._edges.parents[node]] >= gap * heights[node]
        ]
        return sorted(found, key=lambda clade: (-len(clade), min(clade)))

    @property
    def _has_support(self) -> bool:
        return not np.isnan(self._support[:-1]).all()

    def _shown_groups(self) -> tuple[list[frozenset[str]], bool]:
        """The groups or else the main branches, and whether they are firm groups."""
        groups = self.groups()
        return groups or self._branches(), bool(groups)

    def _branches(self) -> list[frozenset[str]]:
        """The largest clades that merge lower than the average pair does, from top to bottom.

        They describe a tree that has no groups, and are no more than a hint.
        """
        heights, leaves = _shape.heights(self._edges), len(self._labels)
        low = heights < (1 - 1e-9) * _shape.mean_merge_height(self._edges)
        members, (start, _) = self._members(), _shape.spans(self._edges)
        tops = np.flatnonzero(low[:-1] & ~low[self._edges.parents])
        inner = [node - leaves for node in tops[np.argsort(start[tops])] if node >= leaves]
        return [members[node] for node in inner if not self._support[node] < _BRANCH_SUPPORT]

    def _spelled_as(self, tasks: Iterable[str]) -> Self:
        """The same tree, with the tasks' spelling where a leaf has underscores for spaces.

        A leaf that has exactly a task's name keeps it, and the leaves keep their order.
        """
        wanted = set(tasks)
        unmatched = {_underscored(task): task for task in sorted(wanted - set(self._labels))}
        names = [
            leaf if leaf in wanted else unmatched.pop(_underscored(leaf), leaf)
            for leaf in self._labels
        ]
        if tuple(names) == self._labels:
            return self
        if not any("_" in task for task in wanted):
            # Then a leaf with no rows will also be asked for by a name with spaces.
            spaced = [label(name.replace("_", " ")) or name for name in names]
            names = spaced if len(set(spaced)) == len(names) else names
        return self._of(names, self._edges, self._support)

    def _pruned(self, kept: Iterable[str]) -> Self:
        """The tree of these leaves alone, with the paths between them as they were."""
        wanted, leaves = set(kept), len(self._labels)
        nodes = [_newick.Node(name) for name in self._spelled_as(wanted).labels]
        nodes += [_newick.Node() for _ in self._support]
        for index, (parent, length) in enumerate(zip(*self._edges, strict=True)):
            if nodes[index].children or nodes[index].name in wanted:
                nodes[index].length = float(length)
                nodes[parent].children.append(nodes[index])
        alive = [node for node in nodes[:leaves] if node.name in wanted]
        return self._from_nodes(alive + [node for node in nodes[leaves:] if node.children])

    def _leaf_order(self) -> np.ndarray:
        """The leaves, as they are drawn from top to bottom."""
        return np.argsort(_shape.spans(self._edges)[0][: len(self._labels)])

    def _members(self) -> list[frozenset[str]]:
        start, stop = _shape.spans(self._edges)
        leaves = len(self._labels)
        names = [self._labels[leaf] for leaf in np.argsort(start[:leaves])]
        return [frozenset(names[a:b]) for a, b in zip(start[leaves:], stop[leaves:], strict=True)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self.to_newick() == other.to_newick()

    def __hash__(self) -> int:
        return hash(self.to_newick())

    def __repr__(self) -> str:
        return f"<Tree: {len(self._labels):,} tasks, groups: {len(self.groups())}>"


def _underscored(name: str) -> str:
    return re.sub(r"\s", "_", name)
