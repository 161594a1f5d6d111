"""The Pareto front of a multi-objective run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skerry.results.plots import plot_front
from skerry.results.summary import format_front, format_front_table
from skerry.shared.errors import InputError
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.packages import require_extra
from skerry.shared.pickling import PortablePickle
from skerry.shared.population import Array
from skerry.shared.validation import format_value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class ParetoPoint(NamedTuple):
    """One non-dominated solution of a `Front`.

    Attributes:
        genome: The decoded genome, as the fitness function receives it.
        fitness (dict[str, float]): The value of each objective, by name.
    """

    genome: Any
    fitness: dict[str, float]


@dataclass(frozen=True, eq=False)
class Front(PortablePickle):
    """The non-dominated solutions of a multi-objective run, sorted by the first objective.

    `len(front)` is the number of solutions. Indexing and iteration give `ParetoPoint` tuples:
    `for genome, fitness in result.front`. Printing it shows a table of up to 20 solutions.

    Attributes:
        genomes (numpy.ndarray): The decoded genomes. The shape is (point_count, gene_count) for
            an array space, and (point_count,) with dtype object for dicts, programs and custom
            genomes.
        fitness (numpy.ndarray): The objective values, (point_count, objective_count) float64.
            The columns are in the order of the run's `objectives`.
        feasible (bool): Whether the solutions satisfy the constraints. If False, no genome did,
            and these have the smallest violation.
        objective_spec (ObjectiveSpec): The objectives' names and directions.
        parameter_names (tuple[str, ...]): The keys of a dict space; empty for any other space.
    """

    genomes: Array
    fitness: Array
    feasible: bool
    objective_spec: ObjectiveSpec
    parameter_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.fitness)

    def __getitem__(self, index: int) -> ParetoPoint:
        values = self.fitness[index].tolist()
        fitness = dict(zip(self.objective_spec.objectives, values, strict=True))
        return ParetoPoint(genome=self.genomes[index], fitness=fitness)

    def __iter__(self) -> Iterator[ParetoPoint]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        ranges = format_front(self.fitness, list(self.objective_spec.objectives))
        return f"{ranges}\n{format_front_table(self)}"

    def to_dataframe(self) -> "pd.DataFrame":
        """Convert the front to a pandas DataFrame. This requires the extra `tables`.

        Returns:
            One row per solution, with the genome's columns as in `export`, one column per
            objective, and `feasible`.

        Raises:
            SkerryError: The extra `tables` is not installed.
        """
        require_extra("tables")
        import pandas as pd

        from skerry.results.tables import join_columns, tabulate_genomes

        objectives = pd.DataFrame(self.fitness, columns=list(self.objective_spec.objectives))
        feasible = pd.DataFrame({"feasible": self.feasible}, index=objectives.index)
        genomes = tabulate_genomes(self.genomes, self.parameter_names)
        return join_columns([genomes, objectives, feasible])

    def hypervolume(self, reference: Sequence[float] | Mapping[str, float]) -> float:
        """Compute the volume of objective space that the front dominates, up to `reference`.

        Args:
            reference: A point that is worse than the front in every objective: one number per
                objective, either in their order or as a mapping by name.

        Returns:
            The hypervolume indicator; larger is better. It is 0.0 for an infeasible front.

        Raises:
            InputError: `reference` does not have exactly one number per objective.
        """
        import moocore  # slow to import

        names = list(self.objective_spec.objectives)
        if isinstance(reference, Mapping):
            point = np.asarray([reference.get(name) for name in names])
        else:
            point = np.asarray(reference)
        if point.shape != (len(names),) or point.dtype.kind not in "iuf":
            raise InputError(
                f"reference: expected a number for each of {names}, got {format_value(reference)}"
            )
        if not self.feasible:
            return 0.0
        signs = self.objective_spec.signs
        return float(moocore.hypervolume(self.fitness * signs, point * signs))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the front with matplotlib.

        Two objectives give a scatter plot, and a third is shown as color. More than three give
        a parallel coordinates plot.

        Args:
            ax: The axes to draw on. By default, a new figure is created.

        Returns:
            The axes.
        """
        return plot_front(self.fitness, list(self.objective_spec.objectives), ax)
