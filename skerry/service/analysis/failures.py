"""The groups of failed evaluations, and the parameter values that distinguish each group."""

import numpy as np

from skerry.service.analysis import queries
from skerry.service.analysis.causes import summarize_cause
from skerry.service.analysis.columns import Column, abbreviate_text
from skerry.service.analysis.table import Table
from skerry.shared.population import Array
from skerry.storage.metrics import MAX_TEXT_LENGTH

_MAX_GROUP_COUNT = 20
_MAX_PARAMETER_COUNT = 8
_MAX_VALUE_COUNT = 8
_MAX_VALUE_LENGTH = 80
_MAX_COVERAGE_SAMPLE_COUNT = 10_000


def list_failure_groups(table: Table, _: queries.FailuresQuery) -> queries.Failures:
    failed_rows = np.flatnonzero(table.is_failed)
    if not len(failed_rows):
        return queries.Failures(groups=[], group_count=0, failure_count=0)
    group_ids = table.list_columns("failure_group")[0].values[failed_rows].astype(int)
    ids, counts = np.unique(group_ids, return_counts=True)
    largest_ids = ids[np.argsort(-counts, kind="stable")[:_MAX_GROUP_COUNT]]
    sample_count = min(table.row_count, _MAX_COVERAGE_SAMPLE_COUNT)
    sampled_rows = np.random.default_rng(0).choice(table.row_count, sample_count, replace=False)
    groups = [
        _describe_group(table, group_id, failed_rows[group_ids == group_id], sampled_rows)
        for group_id in largest_ids.tolist()
    ]
    return queries.Failures(groups=groups, group_count=len(ids), failure_count=len(failed_rows))


def _describe_group(
    table: Table, group_id: int, rows: Array, sampled_rows: Array
) -> queries.FailureGroup:
    (status,) = table.list_columns("status")[0].get_cells(rows[:1])
    cause = str(table.list_columns("cause")[0].get_cells(rows[:1])[0] or "")
    ranges = [
        _describe_range(column, rows, sampled_rows)
        for column in table.list_columns("parameter")
        if np.isfinite(column.values[rows]).all()  # otherwise, the group does not depend on it
    ]
    return queries.FailureGroup(
        id=group_id,
        status=str(status),
        count=len(rows),
        summary=summarize_cause(cause),
        cause=cause[-MAX_TEXT_LENGTH:],
        parameters=sorted(ranges, key=lambda item: item.coverage)[:_MAX_PARAMETER_COUNT],
    )


def _describe_range(column: Column, rows: Array, sampled_rows: Array) -> queries.ParameterRange:
    values, sample = column.values[rows], column.values[sampled_rows]
    if not column.is_categorical:
        low, high = values.min(), values.max()
        coverage = float(np.mean((low <= sample) & (sample <= high)))
        return queries.ParameterRange(name=column.name, low=low, high=high, coverage=coverage)
    codes, counts = np.unique(values.astype(int), return_counts=True)
    frequent_codes = codes[np.argsort(-counts, kind="stable")[:_MAX_VALUE_COUNT]]
    labels = [abbreviate_text(column.labels[code], _MAX_VALUE_LENGTH) for code in frequent_codes]
    if len(codes) > len(labels):
        labels.append(f"and {len(codes) - len(labels):,} more")
    coverage = float(np.isin(sample, codes).mean())
    return queries.ParameterRange(name=column.name, values=labels, coverage=coverage)
