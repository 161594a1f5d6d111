"""The elites of a quality-diversity run."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from skerry.results.decoding import Decoder, list_parameter_names
from skerry.results.heat_map import HeatMap, plot_heat_map, project_archive
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.errors import InputError
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.packages import require_extra
from skerry.shared.pickling import PortablePickle
from skerry.shared.population import Array
from skerry.shared.validation import format_value, make_unknown_name_error

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Archive(PortablePickle):
    """The best feasible genome of each cell that a `MAPElites` run has reached, best first.

    `len(archive)` is the number of these elites. Do not construct it directly.

    Attributes:
        axes (dict[str, tuple[float, float, int]]): The low, high and bin count of each descriptor.
        cell_count (int): The number of cells, filled or not.
        coverage (float): The fraction of the cells that have an elite.
        fitness (numpy.ndarray): The fitness of each elite, (elite_count,) float64.
        baseline (float): The default baseline of the QD score: 0 if the fitness is maximized and
            no elite's is negative, and otherwise the fitness of the worst elite.
    """

    def __init__(
        self, elites: EliteArchive, decoder: Decoder, objective_spec: ObjectiveSpec
    ) -> None:
        self._elites = elites
        self._decoder = decoder
        self._objective_name = objective_spec.first_objective_name
        self._sign = objective_spec.first_objective_sign
        self._order = np.lexsort((elites.cells, elites.objectives))
        self.axes = dict(elites.grid.axes)
        self.cell_count = elites.grid.cell_count
        self.coverage = len(elites) / self.cell_count
        self.fitness: Array = self._sign * elites.objectives[self._order]
        worst = self.fitness.item(-1) if len(elites) else 0.0
        self.baseline = min(worst, 0.0) if self._sign < 0 else worst

    def __len__(self) -> int:
        return len(self._order)

    def __repr__(self) -> str:
        text = f"{len(self):,} of {self.cell_count:,} cells ({self.coverage:.1%})"
        if not len(self):
            return text
        return (
            f"{text}\n{self._objective_name} from {self.fitness[-1]:.6g} to {self.fitness[0]:.6g}"
            f"\nQD score {self.compute_qd_score():.6g}, from a baseline of {self.baseline:.6g}"
        )

    @cached_property
    def genomes(self) -> Array:
        """The decoded genomes: (elite_count, gene_count), or else (elite_count,) objects."""
        return self._decoder.decode(self._elites.take_population(self._order).genomes)

    @cached_property
    def descriptors(self) -> Array:
        """The descriptors as they were returned, (elite_count, descriptor_count) float64."""
        return self._elites.take_result(self._order).read_outputs(self._elites.grid.names)

    @cached_property
    def bins(self) -> Array:
        """Each elite's bin index along each descriptor, (elite_count, descriptor_count) int."""
        cells = self._elites.cells[self._order]
        return np.column_stack(np.unravel_index(cells, self._elites.grid.shape))

    def compute_qd_score(self, baseline: float | None = None) -> float:
        """Sum the margins by which the elites are better than `baseline`.

        Args:
            baseline: The fitness that is worth as much as an empty cell, as is any worse one. The
                default is the attribute `baseline`. To compare runs, pass the same value for each.

        Returns:
            The quality-diversity score. Larger is better, for a minimized fitness too.

        Raises:
            InputError: `baseline` is not a finite number.
        """
        baseline = self.baseline if baseline is None else baseline
        if not (isinstance(baseline, int | float | np.number) and np.isfinite(float(baseline))):
            raise InputError(f"baseline: expected a finite number, got {format_value(baseline)}")
        with np.errstate(over="ignore"):
            return float(np.maximum(self._sign * (baseline - self.fitness), 0).sum())

    def to_dataframe(self) -> "pd.DataFrame":
        """Convert the archive to a pandas DataFrame. This requires the extra `tables`.

        Returns:
            One row per elite, with the genome's columns as in `export`, the objective, and one
            column per descriptor.

        Raises:
            SkerryError: The extra `tables` is not installed.
        """
        require_extra("tables")
        import pandas as pd

        from skerry.results.tables import join_columns, tabulate_genomes

        genomes = tabulate_genomes(self.genomes, list_parameter_names(self._decoder))
        fitness = pd.DataFrame({self._objective_name: self.fitness})
        descriptors = pd.DataFrame(self.descriptors, columns=list(self.axes))
        return join_columns([genomes, fitness, descriptors])

    def compute_heat_map(
        self, descriptors: Sequence[str] | None = None, max_bin_count: int | None = None
    ) -> HeatMap:
        """Find the best fitness in each bin of one or two descriptors, over all the others.

        Args:
            descriptors: One or two names. The default is the first two.
            max_bin_count: If a descriptor has more bins, adjacent ones are merged.

        Returns:
            The names, the edges of their bins, and the fitness values.

        Raises:
            InputError: `descriptors` is not one or two of the run's descriptors.
        """
        if isinstance(descriptors, str):
            descriptors = [descriptors]
        if not isinstance(descriptors, Iterable | None):
            raise InputError(
                f"descriptors: expected a list of names, got {format_value(descriptors)}"
            )
        names = list(self.axes)[:2] if descriptors is None else list(descriptors)
        for name in names:
            if name not in self.axes:
                raise make_unknown_name_error("descriptor", name, self.axes)
        if not 1 <= len(names) == len(set(names)) <= 2:
            raise InputError(f"descriptors: expected one or two distinct names, got {names}")
        return project_archive(self._elites, names, self._sign, max_bin_count)

    def plot(self, descriptors: Sequence[str] | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the result of `compute_heat_map` with matplotlib. Empty cells are blank.

        Args:
            descriptors: The names for the x and y axes, or one name. The default is the first two.
            ax: The axes to draw on. By default, a new figure is created.

        Returns:
            The axes.

        Raises:
            InputError: `descriptors` is not one or two of the run's descriptors.
        """
        heat_map = self.compute_heat_map(descriptors, max_bin_count=2000)
        return plot_heat_map(heat_map, self._objective_name, self._sign, ax)

    def get_instance_data(self) -> Any:
        """Return what a store's fingerprint digests if a fitness function captures this object."""
        return self._elites.to_stored()
