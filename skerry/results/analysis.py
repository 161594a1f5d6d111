"""The tables and plots that a result derives from its retained evaluations."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from skerry.coordinator.engine.observers import RunSummary
from skerry.coordinator.selection import ranking
from skerry.results import parameter_plots, tables
from skerry.results.decoding import Decoder, decode_fitness, get_fidelity, list_parameter_names
from skerry.results.evaluations import collect_evaluations, collect_pruned_evaluations
from skerry.results.importances import R_SQUARED_ATTRIBUTE, compute_importances
from skerry.results.variables import Variable, list_variables
from skerry.shared.errors import InputError
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.validation import format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_R_SQUARED = 0.5
"""Below this, the importances of an objective come with a warning."""
_MAX_DEFAULT_AXIS_COUNT = 8
_MAX_LINE_COUNT = 1000

_logger = logging.getLogger("skerry")


class Analysis:
    """Implements the methods of `Result` with the same names."""

    def __init__(self, summary: RunSummary, decoder: Decoder, spec: ObjectiveSpec) -> None:
        self._summary = summary
        self._decoder = decoder
        self._spec = spec
        self._is_random = summary.is_random
        self._evaluations = collect_evaluations(summary, decoder)
        population = self._evaluations.population
        self._is_feasible = ranking.are_feasible(population.scores)
        fitness = decode_fitness(population.scores, spec)
        self._objectives = pd.DataFrame(fitness, columns=list(spec.objectives))

    def get_top(self, count: int, keeps_arrays: bool = False) -> pd.DataFrame:
        evaluations = self._evaluations
        rows = evaluations.select_best_rows(count)
        genomes = self._decoder.decode(evaluations.population.genomes[rows])
        metadata = {"feasible": self._is_feasible[rows]}
        if self._is_random:
            metadata["sample_count"] = evaluations.sample_counts[rows]
        return tables.join_columns(
            [
                tables.tabulate_genomes(genomes, list_parameter_names(self._decoder), keeps_arrays),
                self._objectives.iloc[rows].reset_index(drop=True),
                pd.DataFrame(metadata),
                tables.tabulate_extras(pd.Series([evaluations.extras[row] for row in rows])),
            ]
        )

    def get_importances(self) -> pd.DataFrame:
        for name, r_squared in self._importances.attrs[R_SQUARED_ATTRIBUTE].items():
            if r_squared < _MIN_R_SQUARED:
                _logger.warning(
                    "The importances for %r are unreliable: their model explains %.0f%% of the "
                    "variance. The run has too few evaluations, or too much noise.",
                    name,
                    100 * max(r_squared, 0),
                )
        return self._importances.copy()

    def plot_importances(self, ax: "Axes | None") -> "Axes":
        return parameter_plots.plot_importances(self.get_importances(), ax)

    def plot_parameter(self, name: str, objective: str | None, ax: "Axes | None") -> "Axes":
        variable, values = self._find_variable("name", name), self._find_objective(objective)
        best_row = None if self._spec.is_multi_objective else 0
        return parameter_plots.plot_parameter(variable, values, self._is_feasible, best_row, ax)

    def plot_parallel_coordinates(
        self, parameters: Sequence[str] | None, objective: str | None, ax: "Axes | None"
    ) -> "Axes":
        if isinstance(parameters, str):
            raise InputError(f"parameters: expected a list of names, got {parameters!r}")
        colored = self._find_objective(objective)
        if parameters is None:
            parameters = list(self._variables)
            if len(parameters) > _MAX_DEFAULT_AXIS_COUNT:
                parameters = list(self._importances.index[:_MAX_DEFAULT_AXIS_COUNT])
        variables = [self._find_variable("parameters", name) for name in parameters]
        variables += [self._find_objective(name) for name in self._spec.objectives]
        sign = self._spec.signs[list(self._spec.objectives).index(colored.name)]
        rows = np.lexsort([sign * colored.values, ~self._is_feasible])
        rows = rows[np.isfinite(colored.values[rows])]
        if len(rows) > _MAX_LINE_COUNT:
            rows = rows[np.linspace(0, len(rows) - 1, _MAX_LINE_COUNT).astype(int)]
        variables = [variable._replace(values=variable.values[rows]) for variable in variables]
        return parameter_plots.plot_parallel_coordinates(
            variables, colored.name, self._is_feasible[rows], ax
        )

    @cached_property
    def _variables(self) -> dict[str, Variable]:
        genomes = self._evaluations.population.genomes
        return {variable.name: variable for variable in list_variables(self._decoder, genomes)}

    @cached_property
    def _importances(self) -> pd.DataFrame:
        variables, objectives = list(self._variables.values()), self._objectives
        fidelity = get_fidelity(self._decoder)
        pruned = collect_pruned_evaluations(self._summary, fidelity) if fidelity else None
        if pruned is not None and len(pruned) > len(objectives):  # the others are only the best
            variables = list_variables(self._decoder, pruned.genomes)
            fitness = decode_fitness(pruned.scores, self._spec)
            objectives = pd.DataFrame(fitness, columns=objectives.columns)
        return compute_importances(
            pd.DataFrame({variable.name: variable.values for variable in variables}),
            objectives,
            log_scaled={variable.name for variable in variables if variable.is_log},
            categorical={variable.name for variable in variables if variable.is_categorical},
        )

    def _find_variable(self, argument: str, name: str) -> Variable:
        if not (isinstance(name, str) and name in self._variables):
            raise InputError(
                f"{argument}: expected one of {format_value(list(self._variables))}, "
                f"got {format_value(name)}"
            )
        return self._variables[name]

    def _find_objective(self, name: str | None) -> Variable:
        names = list(self._spec.objectives)
        if name is None:
            name = names[0]
        if name not in names:
            raise InputError(f"objective: expected one of {names}, got {format_value(name)}")
        return Variable(name, self._objectives[name].to_numpy())
