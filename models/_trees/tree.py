"""`Tree`: a rooted tree whose leaves are tasks."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from taskgrove._core import InputError
from taskgrove.datasets._columns import label
from taskgrove.models._trees import newick as _newick
from taskgrove.models._trees.dendrogram import Dendrogram


class Tree:
    """A rooted tree with a task at each leaf, a length on each edge and support for each clade.

    Get one from `fit.tree`, `Tree.from_newick` or `Tree.from_merges`.
    """

    _dendrogram: Dendrogram

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("Use Tree.from_newick or Tree.from_merges.")

    @classmethod
    def _holding(cls, dendrogram: Dendrogram) -> Self:
        self = object.__new__(cls)
        self._dendrogram = dendrogram
        return self

    @classmethod
    def from_newick(cls, text: str) -> Self:
        """Read Newick text, such as `((a:0.2,b:0.2):0.8,c:1);`.

        Give every edge a length, or none: then levels are evenly spaced, and `rescaled`. A number
        after a clade is its support, as a share or a percentage. It may stand in a comment, such
        as `[95]` or `[&posterior=0.95]`, and of several, as in `80/95`, the lowest counts.

        Args:
            text: The tree, with a task's label at each leaf.

        Returns:
            The tree, which a model takes as `tree=`.

        Examples:
            >>> import taskgrove as tg
            >>> tree = tg.Tree.from_newick("((a:0.2,b:0.2)95:0.8,c:1);")
            >>> tree.labels
            ('a', 'b', 'c')
            >>> [(sorted(clade), support) for clade, support in tree.clades().items()]
            [(['a', 'b'], 0.95)]
        """
        if not isinstance(text, str):
            raise InputError(f"Expected Newick text, not {type(text).__name__}.")
        return cls._holding(Dendrogram.from_nodes(_newick.parse(text)))

    @classmethod
    def from_merges(cls, merges: Any, labels: Iterable[object]) -> Self:
        """Label a draw from `Coalescent`, or a linkage matrix from SciPy.

        Args:
            merges: A row (left, right, height) for each merge. Row i makes node `leaves + i`, and
                any further columns are ignored.
            labels: The tasks at the leaves, which are nodes 0, 1 and so on.

        Returns:
            The binary tree of those merges.
        """
        nodes = [_newick.Node(label(name)) for name in labels]
        leaves = len(nodes)
        rows = np.asarray(merges, float)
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
        return cls._holding(Dendrogram.from_nodes(nodes))

    @property
    def labels(self) -> tuple[str, ...]:
        """The tasks at the leaves, as text, in order."""
        return self._dendrogram.labels

    def rescaled(self) -> Self:
        """Rescale to a mean merge height of 1, which is what the default priors expect.

        Returns:
            A new tree, of the same shape.
        """
        return self._holding(self._dendrogram.rescaled())

    def to_newick(self) -> str:
        """Write the tree as Newick text.

        Returns:
            The text, with lengths, and each clade's support as its name.
        """
        return self._dendrogram.to_newick()

    def clades(self) -> dict[frozenset[str], float]:
        """The tasks under each inner node but the root, with their support.

        Support is the share of a fit's trees that hold the clade. Under `nuts` that is its
        posterior probability; under `em` it measures stability. In a tree without any, it is 1.

        Returns:
            Each clade's support, by the set of its tasks' labels.
        """
        return self._dendrogram.clades()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self.to_newick() == other.to_newick()

    def __hash__(self) -> int:
        return hash(self.to_newick())

    def __repr__(self) -> str:
        return f"<Tree: {len(self.labels):,} tasks>"


def dendrogram_of(tree: Tree) -> Dendrogram:
    return tree._dendrogram  # noqa: SLF001


def tree_of(dendrogram: Dendrogram) -> Tree:
    return Tree._holding(dendrogram)  # noqa: SLF001
