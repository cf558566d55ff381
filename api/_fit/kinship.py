"""The properties of `Fit` that say which tasks go together."""

from functools import cached_property

import pandas as pd

from taskgrove._answers import labelled_splits
from taskgrove._estimates import (
    alike_table,
    similarity_table,
)
from taskgrove._state import (
    Record,
    unrelated_tasks,
)
from taskgrove.models._trees import Tree, tree_of
from taskgrove.models._zoo import given_tree, known_tree


class Kinship:
    """The part of `Fit` that sets the tasks beside each other."""

    _record: Record

    @cached_property
    def tree(self) -> Tree | None:
        """The consensus of the learned trees, or the one given. None for a model without a tree."""
        record = self._record
        if not record.has_tree:
            return None
        is_given = record.dendrogram is given_tree(record.model)
        return known_tree(record.model) if is_given else tree_of(record.dendrogram)

    @property
    def similarity(self) -> pd.DataFrame:
        """How alike the tasks are, as a frame of tasks by tasks.

        It is the prior correlation of their departures from the root, averaged over the trees, and
        is steadier than any one tree. For a mixture, it is how often two share an atom.

        Raises:
            InputError: If there are more than 10,000 tasks.
        """
        return similarity_table(self._record)

    @property
    def alike(self) -> pd.DataFrame:
        """Tasks by tasks: the probability that two are alike.

        On a tree, they are alike if they are under half as far apart as the average pair. In a
        mixture, they are alike if they share an atom.
        """
        return alike_table(self._record)

    @property
    def groups(self) -> list[frozenset[str]]:
        """The sets of tasks that go together, largest first. It is empty if there are none.

        They are the clusters of `alike`, by average linkage, that hold together with a probability
        of 0.7, or 0.95 for a pair. No task is in two groups. Where there is no such cluster, they
        are the first of `splits`, which is no clade and has no probability.
        """
        tasks = self._record.schema.tasks
        return [frozenset(tasks[k] for k in group) for group in self._record.groups]

    @property
    def splits(self) -> dict[str, list[frozenset[str]]]:
        """The terms on which tasks are of separate kinds, each with its sets of tasks.

        The clearest split comes first, and within it the largest set. A task of no clear kind is
        in no set. The intercept is taken at the average row, and a level of a factor against the
        mean of its other levels.

        Raises:
            InputError: If the fit has no tasks, or its model does not keep their own rows apart.

        Examples:
            >>> import taskgrove as tg
            >>> fit = tg.fit(tg.datasets.load("bikeshare", tasks=[0, 1, 2, 6, 7, 8]), "yu")
            >>> [sorted(group) for group in fit.splits["workingday"]]
            [['0', '1', '2'], ['6', '7', '8']]
        """
        return labelled_splits(self._record)

    @cached_property
    def unrelated(self) -> tuple[str, ...] | None:
        """The tasks whose slopes clearly have nothing in common with any other's.

        None where that is not checked: under "nuts", for a model that does not let tasks' weights
        vary around shared ones, and with fewer than four tasks or no features.
        """
        return unrelated_tasks(self._record)
