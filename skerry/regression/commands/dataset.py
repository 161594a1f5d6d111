"""The rows and columns of a table that can be fitted, and a record of the excluded ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from skerry.regression.categories import drop_unweighted_categories
from skerry.regression.commands.categorical_columns import (
    check_categories,
    find_exclusion_reason,
    is_categorical_by_type,
    read_categories,
)
from skerry.regression.commands.class_column import read_classes
from skerry.regression.data.training_data import hash_rows
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.tables.data_rows import classify_rows
from skerry.tables.missing_codes import (
    describe_suspected_codes,
    find_suspected_codes,
    mask_codes,
)
from skerry.tables.table import Table

MIN_ROWS_FOR_HOLDOUT = 12
"""With fewer distinct rows, none are held out."""


@dataclass(frozen=True)
class Dataset:
    """The complete rows of a table, as numbers.

    Attributes:
        input_names: The name of each column of `inputs`.
        inputs: (n_rows, n_columns).
        categories: The labels of each categorical column of `inputs`, which holds their indices.
        target_name: The name of the target column.
        target: (n_rows,).
        classes: The labels of a target of 0 and 1, or none if the target is numeric.
        weights: (n_rows,).
        missing_codes: The numbers that mark a missing value.
        valid_codes: The values that resemble such codes, and that the user declared valid.
        excluded_rows: The numbers, from 1, of the table's excluded rows.
        summary_rows: Those of `excluded_rows` that summarize other rows.
        excluded_columns: The reason for each excluded column.
        units: The text of each unit that was given, by column name.
    """

    input_names: list[str]
    inputs: Array
    categories: dict[int, tuple[str, ...]]
    target_name: str
    target: Array
    classes: tuple[str, ...]
    weights: Array
    missing_codes: list[float]
    valid_codes: list[float]
    excluded_rows: Array
    summary_rows: Array
    excluded_columns: dict[str, str]
    units: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_table(
        cls,
        table: Table,
        target_column: str,
        *,
        has_classes: bool = False,
        weight_column: str | None = None,
        ignored_columns: Sequence[str] = (),
        categorical_columns: Sequence[str] = (),
        missing_codes: list[float] | None = None,
        summary_rows: Sequence[range] | None = None,
    ) -> Self:
        """Select the usable rows and columns. Columns are specified by name, or by number from 1.

        Args:
            table: The source.
            target_column: The column to predict.
            has_classes: Whether that column holds two classes.
            weight_column: The column of row weights. By default, all weights are 1.
            ignored_columns: The columns to exclude from the inputs.
            categorical_columns: The columns that are categorical, whatever they hold.
            missing_codes: If None, a value that may be a missing-value code raises InputError.
            summary_rows: Ranges of row indices. If None, summary rows are detected.
        """
        target_name = table.find_column(target_column)
        weight_name = table.find_column(weight_column) if weight_column else None
        if weight_name == target_name:
            raise InputError(f"column {target_name!r} cannot be both the target and the weights")
        required_names = [target_name, weight_name] if weight_name else [target_name]
        candidate_names, excluded_columns = _select_input_columns(
            table, required_names, ignored_columns
        )
        declared_names = _find_declared_names(table, categorical_columns, required_names)
        numeric_names = [
            name
            for name in candidate_names
            if name not in declared_names and not is_categorical_by_type(table, name)
        ]
        codes = missing_codes or []
        rows = classify_rows(table, codes, summary_rows)
        is_data = rows.is_data
        columns: dict[str, Array] = {}
        classes: tuple[str, ...] = ()
        if has_classes:
            columns[target_name], classes = read_classes(table, target_name, is_data, codes)
        elif target_name not in table.numeric_columns:
            raise InputError(
                f"column {target_name!r}: expected numbers, but it holds text. "
                "If it holds two classes, add --loss log_loss"
            )
        columns |= {
            name: mask_codes(table.get_numeric_column(name, is_data), codes)
            for name in (*required_names, *numeric_names)
            if name not in columns
        }

        has_target = is_data & ~np.isnan([columns[name] for name in required_names]).any(axis=0)
        is_used = has_target.copy()
        for name in numeric_names:
            is_filled = ~np.isnan(columns[name])
            if 2 * (is_filled & has_target).sum() < has_target.sum():
                excluded_columns[name] = "mostly missing"  # it would exclude most rows
            else:
                is_used &= is_filled
        row_count = is_used.sum()
        if row_count < 2:
            raise InputError(f"expected at least 2 rows with no missing value, got {row_count}")
        for name in candidate_names:
            is_text = name not in table.numeric_columns and name not in declared_names
            if is_text and (reason := find_exclusion_reason(table, name, is_used)):
                excluded_columns[name] = reason
        input_names = [name for name in candidate_names if name not in excluded_columns]
        if not input_names:
            raise InputError("expected a column of numbers or categories besides the target")
        if message := rows.describe_ambiguity(is_used):
            raise InputError(message)
        suspects = find_suspected_codes(
            (name, columns[name][is_used])
            for name in (target_name, *input_names)
            if name in columns
        )
        if suspects and missing_codes is None:
            raise InputError(describe_suspected_codes(suspects, []))

        weights = columns[weight_name][is_used] if weight_name else np.ones(row_count)
        inputs = np.empty((row_count, len(input_names)), order="F")
        categories = {}
        for index, name in enumerate(input_names):
            if name in columns:
                inputs[:, index] = columns[name][is_used]
            else:
                inputs[:, index], labels = read_categories(table, name, is_used)
                check_categories(name, labels)
                categories[index] = tuple(
                    drop_unweighted_categories(inputs, weights, index, labels)
                )
        return cls(
            input_names=input_names,
            inputs=inputs,
            categories=categories,
            target_name=target_name,
            target=columns[target_name][is_used],
            classes=classes,
            weights=weights,
            missing_codes=codes,
            valid_codes=list(suspects),
            excluded_rows=np.flatnonzero(~is_used) + 1,
            summary_rows=np.flatnonzero(rows.is_summary) + 1,
            excluded_columns=excluded_columns,
        )

    def select_inputs(self, rows: Array) -> dict[str, Array]:
        """Return each input column by name, restricted to `rows`, a mask or indices."""
        return dict(zip(self.input_names, self.inputs[rows].T, strict=True))

    def select_holdout_rows(self, fraction: float, seed: int) -> Array:
        """Return a random mask, (n_rows,). Duplicate rows stay together, to prevent leakage.

        A category or a class is not held out as a whole, because a formula could not predict it.
        """
        weighted_rows = np.flatnonzero(self.weights)
        hashes = hash_rows(self.inputs, self.target)[weighted_rows]
        distinct_hashes, groups = np.unique(hashes, return_inverse=True)
        group_count = len(distinct_hashes)
        is_held_out = np.zeros(len(self.target), bool)
        if fraction > 0 and group_count >= MIN_ROWS_FOR_HOLDOUT:
            ranks = np.random.default_rng(seed).permutation(group_count)
            is_held_out[weighted_rows] = ranks[groups] < max(2, fraction * group_count)
        code_columns = [self.inputs[:, index] for index in self.categories]
        for column in [*code_columns, self.target] if self.classes else code_columns:
            codes = column[weighted_rows].astype(int)
            fitted_counts = np.bincount(codes, ~is_held_out[weighted_rows])
            is_held_out[weighted_rows] &= fitted_counts[codes] > 0
        return is_held_out if is_held_out.sum() > 1 else np.zeros_like(is_held_out)


def _find_declared_names(
    table: Table, categorical_columns: Sequence[str], required_names: Sequence[str]
) -> list[str]:
    names = list(map(table.find_column, categorical_columns))
    for name in names:
        if name in required_names:
            raise InputError(
                f"categorical: expected an input column, got the target or the weights, {name!r}"
            )
    return names


def _select_input_columns(
    table: Table, required_names: Sequence[str], ignored_columns: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """Return the names of the possible inputs, and the reason for each excluded column."""
    ignored_names = map(table.find_column, ignored_columns)
    excluded = {name: "ignored" for name in ignored_names if name not in required_names}
    names = []
    for index, name in enumerate(table.names):
        if not name and table.frame.iloc[:, index].notna().any():
            excluded[f"column {index + 1}"] = "no name"
        elif name and name not in required_names and name not in excluded:
            names.append(name)
    return names, excluded
