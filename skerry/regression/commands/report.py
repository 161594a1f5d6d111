"""The output of `skerry fit`, as text and as JSON, with scores on the held-out rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skerry.regression.categories import MISSING_LABEL, CategoryTable, create_lookups, format_label
from skerry.regression.commands.dataset import Dataset
from skerry.regression.commands.escaping import escape_text
from skerry.regression.fitting import RegressionResult
from skerry.regression.formula import Formula, LogOddsFormula, evaluate_formula
from skerry.regression.postprocessing.metrics import compute_accuracy, compute_r2
from skerry.results.formatting import format_labeled_lines, format_table
from skerry.shared.importing import disable_gc
from skerry.shared.population import Array
from skerry.tables.data_rows import format_rows
from skerry.tables.missing_codes import format_codes

MAX_FORMULA_WIDTH = 70
"""In the table of the front, a longer formula is truncated."""
_ELLIPSIS = " ..."


@dataclass(frozen=True)
class FitReport:
    """A fit of `dataset` without the rows of the mask `is_held_out`, (n_rows,).

    The mask `is_holdout_outlier` has those of them that are far from the selected formula.
    """

    dataset: Dataset
    is_held_out: Array
    is_holdout_outlier: Array
    result: RegressionResult

    @property
    def score_name(self) -> str:
        return "accuracy" if self.dataset.classes else "R²"

    @cached_property
    def holdout_score_by_size(self) -> dict[int, float | None]:
        return self._compute_scores(self.is_held_out)

    @cached_property
    def inlier_score_by_size(self) -> dict[int, float | None]:
        """The scores on the held-out rows other than the outliers."""
        if not self.is_holdout_outlier.any():
            return self.holdout_score_by_size
        return self._compute_scores(self.is_held_out & ~self.is_holdout_outlier)

    @property
    def holdout_curves(self) -> dict[str, dict[int, float | None]]:
        """The held-out scores to display for the front, by title and then by size."""
        curves = {"held out": self.holdout_score_by_size}
        if self.is_holdout_outlier.any():
            curves["inliers"] = self.inlier_score_by_size
        return curves

    def _compute_scores(self, rows: Array) -> dict[int, float | None]:
        """Score the mask `rows`. None for fewer than 2 rows, or a prediction that is not finite."""
        front = self.result.model.front
        scores: dict[int, float | None] = dict.fromkeys(formula.size for formula in front)
        dataset = self.dataset
        if rows.sum() < 2:
            return scores
        columns = dataset.select_inputs(rows)
        user_functions = self.result.model.user_functions
        compute_score = compute_accuracy if dataset.classes else compute_r2
        for formula in front:
            prediction = evaluate_formula(
                formula.formula, columns, user_functions, int(rows.sum()), formula.category_tables
            )
            score = compute_score(dataset.target[rows], prediction, dataset.weights[rows])
            if math.isfinite(score) and np.isfinite(prediction).all():
                scores[formula.size] = score
        return scores

    def _get_row_numbers(self, rows: Array) -> Array:
        """Convert a mask or indices of the dataset's rows to their numbers in the table, from 1."""
        excluded = self.dataset.excluded_rows
        numbers = np.delete(1 + np.arange(len(self.is_held_out) + len(excluded)), excluded - 1)
        row_numbers: Array = numbers[rows]
        return row_numbers

    def to_dict(self) -> dict[str, object]:
        """Return the output of `--json`."""
        with disable_gc():
            from skerry.regression.sympy_conversion import convert_to_latex  # imports sympy

        dataset, model = self.dataset, self.result.model
        selected = model.get_formula()
        functions = {**model.user_functions, **create_lookups(selected.category_tables)}
        return self._describe_formula(selected) | {
            "latex": convert_to_latex(selected.formula, functions),
            "categorical": [dataset.input_names[index] for index in dataset.categories],
            "target": dataset.target_name,
            **({"classes": dataset.classes} if dataset.classes else {}),
            "rows": len(dataset.target),
            "held_out_rows": int(self.is_held_out.sum()),
            "left_out": {
                "rows": dataset.excluded_rows.tolist(),
                "columns": dataset.excluded_columns,
            },
            "summary_rows": dataset.summary_rows.tolist(),
            "noise": self.result.noise,
            "outliers": self._get_row_numbers(self.result.outlier_rows).tolist(),
            "held_out_outliers": self._get_row_numbers(self.is_holdout_outlier).tolist(),
            "missing": dataset.missing_codes,
            "front": [self._describe_formula(formula) for formula in model.front],
            "evaluations": self.result.evaluation_count,
            "generations": self.result.generation_count,
            "seed": self.result.seed,
        }

    def __str__(self) -> str:
        model = self.result.model
        row_count, holdout_count = len(self.is_held_out), int(self.is_held_out.sum())
        if holdout_count:
            score = _format_score(self.holdout_score_by_size[model.size])
            holdout_text = f"{score}, on {holdout_count:,} of {row_count:,} rows"
        else:
            holdout_text = f"none; all {row_count:,} rows were fitted"
        formula = model.get_formula()
        summary = {
            "target": escape_text(self.dataset.target_name),
            "formula": formula.formula,
            **({"with units": formula.formula_with_units} if formula.formula_with_units else {}),
            f"held-out {self.score_name}": holdout_text,
            **self._describe_holdout_outliers(),
            "seed": str(self.result.seed),
        }
        if self.dataset.classes:
            first, second = map(repr, self.dataset.classes)
            summary["classes"] = f"the formula is the log-odds of {second} against {first}"
        if categories := self.dataset.categories:
            summary["categorical"] = ", ".join(
                f"{escape_text(self.dataset.input_names[index])} ({len(labels)} categories)"
                for index, labels in categories.items()
            )
        if self.result.noise == "relative":
            summary["noise"] = "relative; large values have lower weights"
        if len(outliers := self._get_row_numbers(self.result.outlier_rows)):
            summary["outliers"] = f"{len(outliers):,} left out: {format_rows(outliers)}"
        score_title = "accuracy" if self.dataset.classes else "R² fitted"
        titles = ["loss", score_title, *self.holdout_curves]
        header = f"  size  {_join_cells(titles)}  formula"
        front_lines = [self._format_front_line(entry) for entry in model.front]
        summary_text = format_labeled_lines(summary | _describe_exclusions(self.dataset))
        tables = map(_format_category_table, formula.category_tables)
        return "\n\n".join(["\n".join([header, *front_lines]), summary_text, *tables])

    def _describe_holdout_outliers(self) -> dict[str, str]:
        outliers = self._get_row_numbers(self.is_holdout_outlier)
        if not len(outliers):
            return {}
        score = _format_score(self.inlier_score_by_size[self.result.model.size])
        inlier_count = self.is_held_out.sum() - len(outliers)
        return {
            "held-out outliers": f"{len(outliers):,} far from the formula: {format_rows(outliers)}",
            "held-out inliers": f"R² {score}, on the other {inlier_count:,} rows",
        }

    def _describe_formula(self, formula: Formula) -> dict[str, object]:
        inlier_fields = {"inlier_r2": self.inlier_score_by_size[formula.size]}
        score_key = "accuracy" if self.dataset.classes else "r2"
        return {
            "size": formula.size,
            "loss": formula.loss,
            score_key: self.holdout_score_by_size[formula.size],
            **({} if self.dataset.classes else inlier_fields),
            "formula": formula.formula,
            "formula_with_units": formula.formula_with_units,
            f"fitted_{score_key}": get_training_score(formula),
            "constants": {
                table.column: {
                    name: dict(zip(table.categories, values, strict=True))
                    for name, values in table.constants.items()
                }
                for table in formula.category_tables
            },
        }

    def _format_front_line(self, formula: Formula) -> str:
        text = formula.formula
        if len(text) > MAX_FORMULA_WIDTH:
            text = text[: MAX_FORMULA_WIDTH - len(_ELLIPSIS)] + _ELLIPSIS
        marker = "*" if formula.size == self.result.model.size else " "
        holdout_scores = [scores[formula.size] for scores in self.holdout_curves.values()]
        scores = map(_format_score, [get_training_score(formula), *holdout_scores])
        cells = _join_cells([f"{formula.loss:.4g}", *scores])
        return f"{marker}{formula.size:>5}  {cells}  {text}"


def get_training_score(formula: Formula) -> float:
    return formula.accuracy if isinstance(formula, LogOddsFormula) else formula.r2


def _format_category_table(table: CategoryTable) -> str:
    """Format a row for each category, with every digit of its constants."""
    rows = [[escape_text(table.column), *table.constants]]
    for label, *values in zip(table.categories, *table.constants.values(), strict=True):
        name = format_label(label) if label == MISSING_LABEL else escape_text(label)
        rows.append([name, *(repr(value).removesuffix(".0") for value in values)])
    return format_table(rows)


def _describe_exclusions(dataset: Dataset) -> dict[str, str]:
    """Return the summary's fields for the columns, rows and values that were not fitted."""
    fields = {}
    if dataset.excluded_columns:
        fields["columns left out"] = ", ".join(
            f"{escape_text(name)} ({reason})" for name, reason in dataset.excluded_columns.items()
        )
    summary_rows = dataset.summary_rows
    incomplete_rows = np.setdiff1d(dataset.excluded_rows, summary_rows)
    if len(incomplete_rows):
        fields["rows left out"] = (
            f"{len(incomplete_rows):,} with missing values: {format_rows(incomplete_rows)}"
        )
    if len(summary_rows):
        fields["summary rows"] = f"{len(summary_rows):,} left out: {format_rows(summary_rows)}"
    if dataset.missing_codes:
        fields["taken as missing"] = format_codes(dataset.missing_codes)
    return fields


def _join_cells(cells: list[str]) -> str:
    return "  ".join(f"{cell:>10}" for cell in cells)


def _format_score(score: float | None) -> str:
    if score is None:
        return "-"
    return f"{score:.6f}" if score > -10 else f"{score:.3g}"
