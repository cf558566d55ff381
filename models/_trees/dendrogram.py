"""A labelled tree with support, as the package reads it. Users hold it as a `Tree`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from taskgrove._core import InputError, listing
from taskgrove.datasets._columns import in_order, label
from taskgrove.models._trees import newick as _newick
from taskgrove.models._trees import shape as _shape
from taskgrove.models._trees.edges import Edges


@dataclass(frozen=True, eq=False)
class Dendrogram:
    labels: tuple[str, ...]
    edges: Edges
    support: np.ndarray  # of each inner node; NaN where none was given

    @classmethod
    def of(cls, labels: Sequence[str], edges: Edges, support: np.ndarray) -> Self:
        return cls(tuple(labels), Edges(*map(np.asarray, edges)), support)

    @classmethod
    def from_nodes(cls, nodes: list[_newick.Node]) -> Self:
        names = Counter(label(node.name) for node in nodes if not node.children)
        repeated = [name for name, count in names.items() if count > 1]
        if repeated:
            raise InputError(f"The tree has more than one leaf called {listing(repeated)}.")
        leaves = {label(node.name): node for node in nodes if not node.children}
        labels = in_order(leaves)
        inner = [node for node in nodes if node.children]
        ordered = [*(leaves[name] for name in labels), *inner]
        above = {c: len(labels) + i for i, node in enumerate(inner) for c in node.children}
        parents = np.array([above[node] for node in ordered[:-1]])
        lengths = np.array([node.length for node in ordered[:-1]], float)
        support = _newick.read_support(inner)

        if np.isnan(lengths).all():
            levels = _shape.heights(Edges(parents, np.ones(len(parents))))
            return cls.of(labels, Edges(parents, levels[parents] - levels[:-1]), support).rescaled()
        if np.isnan(lengths).any():
            bare = [node.name or "a clade" for node in ordered[:-1] if node.length is None]
            raise InputError(f"Give every edge a length, or none. Without one: {listing(bare)}.")
        return cls.of(labels, Edges(parents, lengths), support)

    def rescaled(self) -> Self:
        height = _shape.mean_merge_height(self.edges) or 1.0
        edges = self.edges._replace(lengths=self.edges.lengths / height)
        return self.of(self.labels, edges, self.support)

    def to_newick(self) -> str:
        nodes = [_newick.Node(name) for name in self.labels]
        nodes += [_newick.Node(None if np.isnan(s) else repr(float(s))) for s in self.support]
        nodes[-1].name = None
        for index in np.argsort(_shape.spans(self.edges)[0][:-1], kind="stable"):
            nodes[index].length = float(self.edges.lengths[index])
            nodes[self.edges.parents[index]].children.append(nodes[index])
        return _newick.write(nodes)

    def clades(self) -> dict[frozenset[str], float]:
        support = np.nan_to_num(self.support, nan=1.0)
        return {clade: float(support[i]) for i, clade in enumerate(self.members()[:-1])}

    def spelled_as(self, tasks: Iterable[str]) -> Self:
        """The same tree, with the tasks' spelling where a leaf has underscores for spaces.

        A leaf that has exactly a task's name keeps it, and the leaves keep their order.
        """
        wanted = set(tasks)
        unmatched = {_underscored(task): task for task in sorted(wanted - set(self.labels))}
        names = [
            leaf if leaf in wanted else unmatched.pop(_underscored(leaf), leaf)
            for leaf in self.labels
        ]
        if tuple(names) == self.labels:
            return self
        if not any("_" in task for task in wanted):
            # Then a leaf with no rows will also be asked for by a name with spaces.
            spaced = [label(name.replace("_", " ")) or name for name in names]
            names = spaced if len(set(spaced)) == len(names) else names
        return self.of(names, self.edges, self.support)

    def pruned(self, kept: Iterable[str]) -> Self:
        """The tree of these leaves alone, with the paths between them as they were."""
        wanted = set(kept)
        leaves = len(self.labels)
        nodes = [_newick.Node(name) for name in self.spelled_as(wanted).labels]
        nodes += [_newick.Node() for _ in self.support]
        for index, (parent, length) in enumerate(zip(*self.edges, strict=True)):
            if nodes[index].children or nodes[index].name in wanted:
                nodes[index].length = float(length)
                nodes[parent].children.append(nodes[index])
        alive = [node for node in nodes[:leaves] if node.name in wanted]
        return self.from_nodes(alive + [node for node in nodes[leaves:] if node.children])

    def leaf_order(self) -> np.ndarray:
        """The leaves, as they are drawn from top to bottom."""
        return np.argsort(_shape.spans(self.edges)[0][: len(self.labels)])

    def members(self) -> list[frozenset[str]]:
        start, stop = _shape.spans(self.edges)
        leaves = len(self.labels)
        names = [self.labels[leaf] for leaf in np.argsort(start[:leaves])]
        return [frozenset(names[a:b]) for a, b in zip(start[leaves:], stop[leaves:], strict=True)]


def _underscored(name: str) -> str:
    return re.sub(r"\s", "_", name)
