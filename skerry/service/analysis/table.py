"""A run's evaluations in memory."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from skerry.service.analysis.columns import Column
from skerry.service.analysis.queries import Role
from skerry.shared.errors import InputError
from skerry.shared.fidelity import PRUNED_STATUS_NAME
from skerry.shared.population import Array
from skerry.shared.validation import format_value


class Table:
    """The columns of a run's evaluations. It is never modified, so threads can share it.

    Attributes:
        notice: Which evaluations the table lacks, or None if it has all.
        is_complete: (row_count,) mask of the evaluations that neither failed nor were pruned.
        is_failed: (row_count,) mask of the failures.
        is_feasible: (row_count,) mask of the complete evaluations that satisfy the constraints.
    """

    def __init__(self, columns: Sequence[Column], notice: str | None) -> None:
        self.columns = columns
        self.notice = notice
        self.row_count = len(columns[0].values)
        (status,) = self.list_columns("status")
        self.is_complete = status.match_label("ok")
        self.is_failed = find_failures(status)
        self.is_feasible = self.is_complete & self.get_flags("feasible", default=True)

    @cached_property
    def ranked_rows(self) -> Array:
        """The front, then the feasible, infeasible, pruned and failed rows, each by fitness."""
        objective = self.list_columns("objective")[0]
        keys = [objective.get_minimized_values(), ~self.get_flags("pareto"), ~self.is_feasible]
        return np.lexsort([*keys, ~self.is_complete, self.is_failed])

    def list_columns(self, role: Role) -> list[Column]:
        return [column for column in self.columns if column.role == role]

    def get_column(self, name: str, field: str) -> Column:
        """Return the column `name`, which is the value of the query parameter `field`."""
        for column in self.columns:
            if column.name == name:
                return column
        raise InputError(f"{field}: expected the name of a column, got {format_value(name)}")

    def get_flags(self, role: Role, default: bool = False) -> Array:
        """Return a boolean column as a (row_count,) mask, or `default` if there is none."""
        columns = self.list_columns(role)
        flags: Array = columns[0].values == 1 if columns else np.full(self.row_count, default)
        return flags

    def measure_bytes(self) -> int:
        return sum(column.measure_bytes() for column in self.columns)


def find_failures(status: Column) -> Array:
    is_failed: Array = ~(status.match_label("ok") | status.match_label(PRUNED_STATUS_NAME))
    return is_failed
