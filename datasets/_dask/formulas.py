"""A formula on rows that stay on Dask. Each partition's columns are made as it is read."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from taskgrove.datasets._columns import Codes
from taskgrove.datasets._dask.decisions import check_gaps
from taskgrove.datasets._dask.partitions import Partitions, with_only
from taskgrove.datasets._dask.survey import NO_TASK, NUMERIC, Derivation, Request, Survey, survey
from taskgrove.datasets._dask.table import DaskTable, check_served_on_dask, needs_memory
from taskgrove.datasets._dask.transforms import DaskTransforms, Source
from taskgrove.datasets._encoding import Roles
from taskgrove.datasets._formulas import columns_read, planned, target_inputs, with_columns
from taskgrove.datasets._grammar import ParsedFormula, pointing_at


def _partitions(
    terms: ParsedFormula, data: Any, options: dict[str, Any]
) -> tuple[ParsedFormula, pd.Index, Partitions]:
    """Read the formula beside the table's columns, and keep only those that it uses."""
    if not isinstance(data, Path):
        terms, empty = with_columns(terms, pd.DataFrame(columns=data.columns), options)
        labels, others = columns_read(terms, options)
        return terms, empty.columns, Partitions.of(with_only(data, [*labels, *others]))
    from taskgrove.datasets._dask.parquet_folders import folder_partitions  # slow

    _, columns = folder_partitions(data, *columns_read(terms, options), rest=True)
    terms, empty = with_columns(terms, pd.DataFrame(columns=columns), options)
    partitions, _ = folder_partitions(data, *columns_read(terms, options), rest=False)
    return terms, empty.columns, partitions


def _surveyed(
    terms: ParsedFormula, partitions: Partitions, options: dict[str, Any]
) -> tuple[Survey, Request]:
    """Look for gaps and codes for missing in the table's own columns, before any transform."""
    labels, others = columns_read(terms, options)
    target = target_inputs(terms)[0]
    roles = Roles(
        target,
        NO_TASK,
        tuple(name for name in others if name != target),
        missing=options["missing"],
        groupings=tuple(name for name in labels if name != target),
        na=Codes.of(options.get("na")),
    )
    found, request = survey(partitions, Request(roles, every_column=False))
    check_gaps(found, request.roles)
    return found, request


def formula_on_dask(terms: ParsedFormula, data: Any, options: dict[str, Any]) -> DaskTable:
    """Read a Dask frame, or a folder of Parquet files, as `formula_table` reads a frame."""
    if terms.autoregression is not None:
        raise needs_memory(str(terms.autoregression.node), "Leave it out. ")
    with pointing_at(terms.text):
        terms, columns, partitions = _partitions(terms, data, options)
        found, inputs = _surveyed(terms, partitions, options)
        names = [name for name in inputs.names if name != NO_TASK]
        numbers = [name for name in names if found.columns[name].kinds.keys() <= NUMERIC]
        source = Source(partitions, inputs, found.kept)
        of = DaskTransforms(source, names, numbers)
        of_labelled = partial(DaskTransforms, source._replace(only_labelled=True), names, numbers)
        are_all_labelled = inputs.roles.missing != "unlabelled"
        plan = planned(
            terms, of, (lambda: of) if are_all_labelled else of_labelled, columns, options
        )
    check_served_on_dask(plan.roles)
    request = Request(plan.roles, every_column=False, derivation=Derivation(inputs, plan.derived))
    return DaskTable(partitions, request, partial(plan.described, codes=inputs.roles.na))
