"""Conversion of a store's export to a `Table`."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd

from skerry.coordinator.selection.non_dominated import are_non_dominated
from skerry.results.decoding import list_parameter_names
from skerry.results.result import Result
from skerry.results.tables import (
    MAX_GENE_COLUMNS,
    make_names_unique,
    tabulate_extras,
    tabulate_genomes,
)
from skerry.service.analysis.answers import load_result, tabulate_top
from skerry.service.analysis.causes import number_failure_groups
from skerry.service.analysis.columns import Column, create_columns
from skerry.service.analysis.queries import MetadataRole, Role
from skerry.service.analysis.store_cache import StoreVersion
from skerry.service.analysis.table import Table, find_failures
from skerry.shared.errors import StoreError
from skerry.storage import dataframes
from skerry.storage.checkpoint import read_last_checkpoint
from skerry.storage.export import has_most_evaluations
from skerry.storage.reader import StoredRun, open_store
from skerry.storage.subclasses import read_description

MAX_CELL_COUNT = 25_000_000
MAX_STORE_BYTES = 1_000_000_000
_METADATA_COLUMN_COUNT = 15
_RETAINED_NOTICE = (
    "Most evaluations of this run were too fast to be stored. These views show those that its "
    "result retains, and the stored failures and slow evaluations."
)
_METADATA_ROLES: dict[str, Role] = {role: role for role in get_args(MetadataRole)}


class _Parts(NamedTuple):
    """The groups of an export's columns, each with the same rows."""

    parameters: pd.DataFrame
    objectives: pd.DataFrame
    metadata: pd.DataFrame
    """With the names that the export's documentation gives, even if a parameter has them too."""
    extras: pd.DataFrame


def read_table(version: StoreVersion) -> Table:
    """Read the export or, if most evaluations were not stored, those that the result retains."""
    with open_store(version.path) as run:
        _check_size(run)
        rows = dataframes.read_evaluation_rows(run.database)
        checkpoint = read_last_checkpoint(run.database)
        description = read_description(run.database)
    parts = _decode_rows(rows, run)
    is_complete = checkpoint is None or has_most_evaluations(checkpoint, row_count=len(rows))
    del rows
    if not is_complete and (result := load_result(version)):
        parts = _add_retained_evaluations(parts, result, run)
    columns = _create_columns(parts, run, description.get("parameters", {}))
    index_name = "evaluation" if is_complete else "row"
    columns = _rename_duplicates([*columns, *_derive_columns(columns, index_name)])
    return Table(columns, notice=None if is_complete else _RETAINED_NOTICE)


def _check_size(run: StoredRun) -> None:
    path = run.database.path
    gene_count = min(run.decoder.empty_genomes.shape[1], MAX_GENE_COLUMNS)
    row_count = run.database.read_last_evaluation_id()
    max_row_count = MAX_CELL_COUNT // (gene_count + _METADATA_COLUMN_COUNT)
    if row_count > max_row_count or path.stat().st_size > MAX_STORE_BYTES:
        raise StoreError(
            f"{path}: store: expected at most {max_row_count:,} evaluations and "
            f"{MAX_STORE_BYTES / 1e6:,.0f} MB for these views, got {row_count:,} and "
            f"{path.stat().st_size / 1e6:,.0f} MB. Download the evaluations instead"
        )


def _count_parameter_columns(frame: pd.DataFrame, run: StoredRun) -> int:
    genomes = run.decoder.decode(run.decoder.empty_genomes)
    column_count: int = tabulate_genomes(genomes, list_parameter_names(run.decoder)).shape[1]
    return column_count or int(frame.columns[0] == "genome")


def _split_frame(frame: pd.DataFrame, run: StoredRun) -> list[pd.DataFrame]:
    """Return the parameters, the objectives and the remaining columns."""
    objective_names = list(run.objective_spec.objectives)
    start = _count_parameter_columns(frame, run)
    end = start + len(objective_names)
    objectives = frame.iloc[:, start:end].set_axis(objective_names, axis=1)
    return [frame.iloc[:, :start], objectives, frame.iloc[:, end:]]


def _decode_rows(rows: pd.DataFrame, run: StoredRun) -> _Parts:
    # Decoded separately, so that an extra value cannot be taken for metadata of the same name.
    frame = dataframes.build_evaluation_table(rows.assign(extras=None), run, keeps_arrays=True)
    parameters, objectives, metadata = _split_frame(frame, run)
    metadata = metadata.rename(columns=lambda name: name.rstrip("_"))
    return _Parts(parameters, objectives, metadata, tabulate_extras(rows["extras"]))


def _add_retained_evaluations(stored: _Parts, result: Result, run: StoredRun) -> _Parts:
    """Return the result's distinct genomes, and the stored rows that are timed or unsuccessful."""
    parameters, objectives, others = _split_frame(tabulate_top(result, sys.maxsize), run)
    metadata = pd.DataFrame({"status": "ok", "feasible": others.iloc[:, 0]})
    retained = _Parts(parameters, objectives, metadata, extras=others.iloc[:, 1:])
    is_kept = stored.metadata["seconds"].notna() | (stored.metadata["status"] != "ok")
    frames = [
        pd.concat([stored_frame[is_kept], frame] if is_kept.any() else [frame], ignore_index=True)
        for stored_frame, frame in zip(stored, retained, strict=True)
    ]
    values = {column.name: column.values for column in create_columns(frames[0], "parameter")}
    is_duplicate = pd.DataFrame(values).duplicated() & (frames[0].index >= is_kept.sum())
    parts = _Parts(*(frame[~is_duplicate] for frame in frames))

    metadata = parts.metadata.reindex(columns=stored.metadata.columns)
    if run.objective_spec.is_multi_objective:
        is_feasible = (metadata["status"] == "ok") & metadata.get("feasible", True)
        metadata["pareto"] = False
        if is_feasible.any():
            minimized = parts.objectives[is_feasible].to_numpy() * run.objective_spec.signs
            metadata.loc[is_feasible, "pareto"] = are_non_dominated(minimized)
    return parts._replace(metadata=metadata)


def _create_columns(
    parts: _Parts, run: StoredRun, descriptions: Mapping[str, Mapping[str, object]]
) -> list[Column]:
    columns = []
    for column in create_columns(parts.parameters, "parameter"):
        is_log_scaled = bool(descriptions.get(column.name, {}).get("log"))
        column = column.sort_labels(run.decoder.choices.get(column.name, ()))
        columns.append(dataclasses.replace(column, is_log_scaled=is_log_scaled))
    for column in create_columns(parts.objectives, "objective"):
        direction = run.objective_spec.objectives[column.name]
        columns.append(dataclasses.replace(column, direction=direction))
    for column in create_columns(parts.metadata, "metadata"):
        role = _METADATA_ROLES.get(column.name, "metadata")
        columns.append(dataclasses.replace(column, role=role))
    return [*columns, *create_columns(parts.extras, "extra")]


def _derive_columns(columns: Sequence[Column], index_name: str) -> Iterator[Column]:
    """Yield the columns that the export lacks: the row index, and the group of each failure."""
    columns_by_role = {column.role: column for column in columns}
    status = columns_by_role["status"]
    yield Column(index_name, "index", "number", np.arange(len(status.values), dtype=float))
    is_failed = find_failures(status)
    if is_failed.any():
        numbers = number_failure_groups(status, columns_by_role["cause"], is_failed)
        yield Column("failure group", "failure_group", "number", numbers)


def _rename_duplicates(columns: Sequence[Column]) -> list[Column]:
    """Give the columns the unique names that the export would."""
    names = make_names_unique(column.name for column in columns)
    return [
        dataclasses.replace(column, name=name) for column, name in zip(columns, names, strict=True)
    ]
