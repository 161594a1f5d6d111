"""The interface between `skerry solve` and the built-in problems."""

import json
import textwrap
from abc import ABC, abstractmethod
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, Self

from skerry.results.formatting import format_labeled_lines
from skerry.results.result import Result

_BUDGET_OPTIONS = frozenset({"generations", "evaluations", "seconds"})
_LINE_WIDTH = 80


class Solver(ABC):
    """Solves the problem instance in one file, and reports the solution in the problem's terms.

    Attributes:
        objective_name: The name of the run's only objective.
    """

    objective_name: ClassVar[str]

    @classmethod
    @abstractmethod
    def from_launch(cls, file: Path, options: dict[str, Any]) -> Self:
        """Read `file`. The keys of `options` are stored in "launch", and must not change."""

    @abstractmethod
    def evolve(self, **options: Any) -> Result:
        """Run the search. `options` are keywords of `skerry.evolve`."""

    @abstractmethod
    def describe_solution(self, result: Result) -> tuple[dict[str, object], dict[str, str]]:
        """Return the best solution as JSON fields, and as lines of text by label."""

    def format_result(self, result: Result, as_json: bool) -> str:
        """Format the result, with the solution in place of the best fitness and genome."""
        fields, lines = self.describe_solution(result)
        if as_json:
            return json.dumps(fields | result.to_dict())
        summary = result.format_summary_fields()
        del summary[f"best {self.objective_name}"], summary["best genome"]
        return format_labeled_lines(lines | summary)


def apply_default_termination(
    options: dict[str, Any], max_stall_generations: int
) -> dict[str, Any]:
    """Return `options`, with a default for `patience` unless they set a budget."""
    if _BUDGET_OPTIONS & options.keys():
        return options
    return {"patience": max_stall_generations} | options


def format_integers(numbers: list[int]) -> str:
    return textwrap.fill(" ".join(map(str, numbers)), _LINE_WIDTH) or "none"


def to_int_or_float(value: Decimal | float) -> float:
    """Return an int if `value` has no fractional part, so that it prints without one."""
    return int(value) if value == int(value) else float(value)
