"""`skerry predict`: a saved formula, applied to the data rows of a table."""

import csv
import io
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from skerry.regression.commands.categorical_columns import read_known_codes
from skerry.regression.commands.escaping import escape_text
from skerry.regression.commands.function_flags import load_functions
from skerry.regression.commands.model_file import read_model
from skerry.regression.formula import compute_probabilities, evaluate_formula, find_formula_names
from skerry.regression.functions.function_set import FunctionSet
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.validation import error_context
from skerry.tables.data_rows import classify_rows, format_rows, parse_summary_rows
from skerry.tables.missing_codes import (
    describe_suspected_codes,
    find_suspected_codes,
    mask_codes,
    parse_missing_codes,
)
from skerry.tables.reader import read_table

_logger = logging.getLogger("skerry")


@dataclass(frozen=True)
class Predictions:
    """The output of `skerry predict`.

    Attributes:
        values: (n_rows,) the formula's values, with NaN for a row that has no prediction.
        classes: Two labels if `values` are the log-odds of the second, and otherwise none.
    """

    values: Array
    classes: tuple[str, ...]

    def to_dict(self) -> dict[str, Sequence[float | str | None]]:
        """Return the output of `--json`, with None for a row that has no prediction."""
        values = [value if math.isfinite(value) else None for value in self.values.tolist()]
        if not self.classes:
            return {"predictions": values}
        probabilities = zip(values, compute_probabilities(self.values).tolist(), strict=True)
        return {
            "classes": self.classes,
            "predictions": [None if value is None else self.classes[value > 0] for value in values],
            "probabilities": [None if value is None else item for value, item in probabilities],
        }

    def __str__(self) -> str:
        classes = tuple(map(escape_text, self.classes))
        output = replace(self, classes=classes).to_dict()
        columns = {"prediction": output["predictions"]}
        if classes:
            columns[f"probability of {classes[1]}"] = output["probabilities"]
        cells = (
            ["NaN" if cell is None else cell for cell in column] for column in columns.values()
        )
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*cells, strict=True))
        return text.getvalue().removesuffix("\n")


def predict_table(
    model_path: Path,
    table_path: Path,
    *,
    size: int | None = None,
    functions: str | None = None,
    header: bool | None = None,
    comments: bool | None = None,
    missing: str | None = None,
    summary_rows: str | None = None,
) -> Predictions:
    """Return a prediction, or NaN, for each row. Each keyword is the flag of the same name."""
    flag_codes = parse_missing_codes(missing)
    summary_ranges = parse_summary_rows(summary_rows)
    user_functions = FunctionSet.parse(load_functions(functions)).user_functions_by_name
    saved = read_model(model_path, user_functions)
    missing_codes = saved.missing_codes if flag_codes is None else flag_codes
    formula = saved.model.get_formula(size)
    text, category_tables = formula.formula, formula.category_tables
    input_names, function_names = find_formula_names(text)
    for name in function_names:
        if name not in user_functions and not any(name in t.constants for t in category_tables):
            escaped = escape_text(name)
            raise InputError(f"the formula calls {escaped}; add --functions FILE.py:{escaped}")

    with error_context(table_path):
        table = read_table(table_path, has_header=header, has_comments=comments)
        column_names = {name: table.find_column(name, allow_number=False) for name in input_names}
        rows = classify_rows(table, missing_codes, summary_ranges)
        tables_by_column = {entry.column: entry for entry in category_tables}
        columns = {
            name: mask_codes(table.get_numeric_column(column_name, rows.is_data), missing_codes)
            for name, column_name in column_names.items()
            if name not in tables_by_column
        }
        numeric_names = list(columns)
        is_used = rows.is_data
        for values in columns.values():
            is_used &= ~np.isnan(values)
        for name, entry in tables_by_column.items():
            columns[name] = read_known_codes(table, column_names[name], is_used, entry)
            is_used &= ~np.isnan(columns[name])
        columns = {name: values[is_used] for name, values in columns.items()}
        if flag_codes is None:
            numeric_columns = {name: columns[name] for name in numeric_names}
            _check_suspected_codes(numeric_columns, missing_codes, saved.valid_codes)

    predictions = np.full(len(is_used), np.nan)
    predictions[is_used] = evaluate_formula(
        text, columns, user_functions, int(is_used.sum()), category_tables
    )
    # A prediction for an ambiguous row does not affect the others, so it is not an error.
    if message := rows.describe_ambiguity(is_used):
        _logger.warning("%s: %s", table_path, message)
    _warn_of_rows(rows.is_summary, "summarize other rows")
    _warn_of_rows(~is_used & ~rows.is_summary, "have a missing value")
    _warn_of_rows(is_used & ~np.isfinite(predictions), "lie where the formula is not finite")
    return Predictions(predictions, saved.classes)


def _check_suspected_codes(
    columns: Mapping[str, Array],
    missing_codes: Sequence[float],
    valid_codes: Sequence[float] | None,
) -> None:
    suspects = find_suspected_codes(columns.items())
    suspects = {code: name for code, name in suspects.items() if code not in (valid_codes or ())}
    if not suspects:
        return
    message = describe_suspected_codes(suspects, missing_codes)
    if valid_codes is not None:
        raise InputError(message)
    _logger.warning("%s", message)  # the model file does not record which codes were valid


def _warn_of_rows(mask: Array, cause: str) -> None:
    if mask.any():
        rows = format_rows(np.flatnonzero(mask) + 1)
        _logger.warning("skerry: no prediction for rows that %s: %s", cause, rows)
