"""A fit's training rows, which a saved fit lacks and may be given again."""

import numpy as np

from taskgrove._core.errors import InputError
from taskgrove._state.record import Record
from taskgrove.datasets import Tasks
from taskgrove.datasets._dask.table import PartitionedTasks
from taskgrove.datasets._encoding.labels import positions
from taskgrove.datasets._encoding.scaling import Problem, Scaling, standardise


def needs_rows(purpose: str) -> InputError:
    return InputError(
        f"{purpose} needs the training rows, and a saved fit holds none. Pass them as data=."
    )


def training_problem(record: Record, data: Tasks) -> Problem:
    """The rows as the fit saw them."""
    problem, scaling = standardise(data)
    places = _places(record, data, scaling, np.bincount(problem.task, minlength=len(data.tasks)))
    return problem._replace(task=places[problem.task], num_tasks=len(record.schema.tasks))


def check_training(record: Record, data: Tasks) -> None:
    if isinstance(data, PartitionedTasks):
        _places(record, data, data._reader.scaling, data._row_counts)
    else:
        training_problem(record, data)


def _places(record: Record, data: Tasks, scaling: Scaling, rows: np.ndarray) -> np.ndarray:
    """Of the table's tasks among the fit's. Other rows are refused: every figure would be wrong."""
    schema, given = record.schema, data._schema
    places = positions(given.tasks, schema.tasks)
    counts = np.bincount(np.maximum(places, 0), rows, len(schema.tasks))
    # Only a known tree has tasks that the table lacks. Any other would be one with no labels.
    lacks_a_task = len(places) < len(schema.tasks) and not getattr(record.model, "tree", None)
    if (given.target, given.weight_names) != (schema.target, schema.weight_names):
        difference = "its target or its features differ"
    elif (places < 0).any() or tuple(counts) != record.row_counts or lacks_a_task:
        difference = "its tasks or their numbers of rows differ"
    elif not _same_scaling(scaling, record.scaling):
        difference = "its values differ"
    else:
        return places
    raise InputError(f"data= must be the table that this fit was trained on, but {difference}.")


def _same_scaling(found: Scaling, known: Scaling) -> bool:
    units = np.hstack([known.unit, known.unit, known.target_unit, known.target_unit])
    first, second = np.hstack(found), np.hstack(known)
    return bool(np.all(np.abs(first - second) <= 1e-7 * units + 1e-12 * np.abs(second)))
