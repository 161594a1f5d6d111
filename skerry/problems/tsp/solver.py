"""The TSP solver: it runs EAX on a TSPLIB file, and saves the best tour."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from skerry.api.optimize import launch_evolution
from skerry.problems.solver import (
    Solver,
    apply_default_termination,
    format_integers,
    to_int_or_float,
)
from skerry.problems.tsp.output import plot_tour, write_tour
from skerry.problems.tsp.problem import Tours
from skerry.problems.tsp.reader import read_tsplib
from skerry.results.result import Result
from skerry.shared.output_paths import validate_output_paths
from skerry.shared.population import Array


class TSPSolver(Solver):
    """The solver behind `skerry solve tsp`.

    Args:
        file: The TSPLIB file.
        tour: The path of the tour file to write. The default is a new file in the working
            directory, named after `file`.
        picture: The path of the plot to write, with the same default.
    """

    objective_name = "length"

    def __init__(self, file: Path, tour: str | None = None, picture: str | None = None) -> None:
        validate_output_paths(
            file,
            image_flag="picture",
            tour=Path(tour) if tour else None,
            picture=Path(picture) if picture else None,
        )
        self._instance = read_tsplib(file)
        self._problem = Tours(self._instance.distances)
        self._input_stem = file.stem
        self._tour_path = tour
        self._picture_path = picture

    @classmethod
    def from_launch(cls, file: Path, options: dict[str, Any]) -> Self:
        return cls(file, tour=options.get("tour"), picture=options.get("picture"))

    def evolve(self, **options: Any) -> Result:
        problem = self._problem
        max_stall_generations = 200 + problem.space.size // 5
        options = apply_default_termination(options, max_stall_generations)
        return launch_evolution(
            problem, problem.space, objectives={self.objective_name: "min"}, **options
        )

    def describe_solution(self, result: Result) -> tuple[dict[str, object], dict[str, str]]:
        """Describe the best tour, starting from city 1, and write its tour file and plot."""
        genome = result.best.genome
        tour = np.roll(genome, -int(genome.argmin()))
        city_numbers = (tour + 1).tolist()
        length = to_int_or_float(result.best.fitness)
        lines = {"tour": format_integers(city_numbers), "length": str(length)}
        try:
            lines["saved as"] = ", ".join(self._save_tour(tour, length))
        except OSError as error:  # the solution must still be printed
            lines["not saved"] = f"{error.filename}: {error.strerror}"
        return {"length": length, "tour": city_numbers}, lines

    def _save_tour(self, tour: Array, length: float) -> list[str]:
        """Write the tour file and the plot, and return their paths."""
        stem = _find_unused_stem(self._input_stem)
        tour_path = self._tour_path or f"{stem}.tour"
        picture_path = self._picture_path or f"{stem}.png"
        write_tour(self._instance, tour, length, tour_path)
        plot_tour(self._instance, tour, length, picture_path)
        return [tour_path, picture_path]


def _find_unused_stem(base_stem: str) -> str:
    """Return the first of NAME, NAME-2, NAME-3 and so on that has no tour file and no plot."""
    stem, number = base_stem, 1
    while Path(f"{stem}.tour").exists() or Path(f"{stem}.png").exists():
        number += 1
        stem = f"{base_stem}-{number}"
    return stem
