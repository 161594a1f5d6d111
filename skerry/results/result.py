"""The result of a run, with decoded genomes and with fitness values in the user's sign."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from skerry.coordinator.engine.observers import RunSummary
from skerry.results.archive import Archive
from skerry.results.decoding import Decoder, get_fidelity, get_space
from skerry.results.formatting import format_labeled_lines
from skerry.results.front import Front
from skerry.results.history import History, decode_history
from skerry.results.json_values import result_to_jsonable
from skerry.results.plots import plot_history
from skerry.results.solutions import (
    BestSolution,
    FinalPopulation,
    decode_best,
    decode_front,
    decode_population,
    find_violations,
    has_feasible_genome,
)
from skerry.results.summary import format_result_fields
from skerry.results.timeline import plot_timeline
from skerry.shared.elite_archive import merge_archives
from skerry.shared.errors import InputError, SkerryError
from skerry.shared.fidelity import Fidelity
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.packages import require_extra
from skerry.shared.pickling import PortablePickle, make_portable
from skerry.shared.population import STATUS_NAMES, Array
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.validation import format_value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from skerry.results.analysis import Analysis


class Result(PortablePickle):
    """The result of a finished run, or the intermediate result of a run in progress.

    `minimize`, `maximize`, `evolve` and `load` return a result, and callbacks receive one. Do not
    construct it directly. Printing it shows a summary, and it can be pickled, lambdas included.

    The solutions are in the properties `best` (one objective), `front` (several objectives) and
    `population`, and the convergence history is in `history`. Each is computed on first access.
    `get_top`, `get_importances` and the plots of parameters use the
    [retained evaluations](../results.md#retained-evaluations).

    Attributes:
        seed (int): The seed that reproduces the run, together with `concurrency`.
        concurrency (int): The number of simultaneous evaluations for which the search was planned.
        evaluations (int): The number of evaluations, including failures and cache hits. With
            `fidelity`, it is their cost in full evaluations, rounded up.
        pruned (int): The number of evaluations that succeeded below the full fidelity.
        reused (int): The number of evaluations that were hits in the evaluation cache.
        generations (int): The number of completed generations, not counting the initial
            population, which is generation 0.
        failures (int): The number of failed evaluations.
        failure_counts (dict[str, int]): That number by status, such as "raised" or "crashed".
            Statuses that did not occur are omitted.
        failure (str | None): The traceback or error message of one failed evaluation; None if
            none failed.
        utilisation (float | None): The fraction of their time that Ray workers were busy; None
            if the run used none.
        stopped (str | None): Why the run stopped: the keyword of the termination criterion
            ("target", "evaluations", "generations", "patience" or "seconds"), "callback",
            "exhausted" (every genome of the space was evaluated), "interrupted", "error", or
            "unfinished" (a stored run that was killed, or an `Optimizer`'s store). None while
            it is running.
        seconds (float): The elapsed wall-clock time.
        has_solution (bool): Whether there is a best genome yet, which `best` and `front` require.
        feasible (bool): Whether any genome has satisfied the constraints.
    """

    _encoded_mean: Array | None = None

    def __init__(
        self,
        summary: RunSummary,
        decoder: Decoder,
        objective_spec: ObjectiveSpec,
        seed: int,
        concurrency: int,
        means: Sequence[Array] = (),
    ) -> None:
        self._summary = summary
        self._encoded_mean = means[0] if means else None
        self._decoder = decoder
        self._objective_spec = objective_spec
        stats = summary.stats
        self.seed = seed
        self.concurrency = concurrency
        self.evaluations = stats.evaluation_count
        self.pruned = summary.pruned_count
        self.reused = summary.cache_hit_count
        self.generations = max(stats.generation, 0)
        self.failures = stats.failure_count
        status_counts = zip(STATUS_NAMES, stats.failures_by_status, strict=True)
        self.failure_counts = {status: count for status, count in status_counts if count}
        self.utilisation = summary.utilization
        self.failure = summary.failure_cause
        self.stopped = summary.stop_reason
        self.seconds = summary.elapsed_seconds
        self.has_solution = stats.best_genome is not None
        self.feasible = has_feasible_genome(stats)

    @cached_property
    def best(self) -> BestSolution:
        """The best genome that was evaluated during the run, with its fitness.

        Raises:
            AttributeError: The run has several objectives. Use `front`.
        """
        if self._objective_spec.is_multi_objective:
            raise AttributeError("a multi-objective result has no `best`; see `front`")
        return decode_best(self._summary.stats, self._decoder, self._objective_spec)

    @cached_property
    def mean(self) -> Any:
        """The mean of the search distribution, decoded as `best.genome` is.

        It is None unless the algorithm is `EvolutionStrategy` or `CMAES`. With a noisy fitness, it
        is usually better than any sample. With islands, it is that of the island whose last
        generation has the best median. A restart of `CMAES` begins at a new mean.
        """
        space = get_space(self._decoder)
        if self._encoded_mean is None or not isinstance(space, NumericSpace):
            return None
        return self._decoder.decode(space.clip_genomes(self._encoded_mean[None]))[0]

    @cached_property
    def front(self) -> Front:
        """The non-dominated genomes of the last generation and of the islands' archives.

        Raises:
            AttributeError: The run has one objective. Use `best`.
        """
        if not self._objective_spec.is_multi_objective:
            raise AttributeError("a single-objective result has no `front`; see `best`")
        return decode_front(self._summary, self._decoder, self._objective_spec)

    @cached_property
    def archive(self) -> Archive:
        """The best genome of each cell of a `MAPElites` run, over all islands.

        Raises:
            AttributeError: The run has another algorithm.
        """
        if not self._objective_spec.grid:
            raise AttributeError("only a result of MAPElites has an `archive`")
        elites = merge_archives(self._summary.elite_archives)
        return Archive(elites, self._decoder, self._objective_spec)

    @cached_property
    def population(self) -> FinalPopulation:
        """The last generation of all islands, sorted from best to worst.

        If workers [rebuild the genomes](../neuroevolution.md#large-genomes), it is limited to the
        best 200 MB.
        """
        return decode_population(self._summary.populations, self._decoder, self._objective_spec)

    @cached_property
    def history(self) -> History:
        """Statistics of the first objective: one row per generation, downsampled for long runs."""
        return decode_history(self._summary.history, self._objective_spec.first_objective_sign)

    @property
    def fidelity(self) -> Fidelity | None:
        """The run's keyword `fidelity`, or None if it has no early stopping."""
        return get_fidelity(self._decoder)

    def get_top(self, count: int = 10) -> "pd.DataFrame":
        """Tabulate the best distinct genomes. This requires the extra `tables`.

        Feasible genomes come first, and failed or pruned evaluations are left out. With one
        objective, the first row is `best`. With several, the rows are sorted by non-dominated
        front, and then by the first objective.

        Args:
            count: The maximum number of rows.

        Returns:
            One row per genome, with its columns as in `export`, one column per objective,
            `feasible`, and the extra values. For a noisy fitness, an objective is the mean of
            `sample_count` evaluations.

        Raises:
            InputError: `count` is not a positive integer.
            SkerryError: The extra `tables` is not installed.
        """
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"count: expected an integer of at least 1, got {format_value(count)}")
        return self._analysis.get_top(count)

    def get_importances(self) -> "pd.DataFrame":
        """Estimate each parameter's share of the variation in each objective.

        A share is a total-effect Sobol index, which includes the parameter's interactions, divided
        by the sum of all. It applies to the whole range that the run has explored, with each
        parameter on its own scale. This requires the extra `tables`.

        Returns:
            One row per parameter or array element, by descending mean share, and one column per
            objective. A column sums to 1; it is 0 for a constant objective, and NaN with fewer
            than 3 evaluations. `attrs["r_squared"]` has the leave-one-out fit of each objective's
            model, and a warning is logged if that is below 0.5.

        Raises:
            SkerryError: The genomes are permutations, programs or custom values, or have over
                1,000 genes; or the extra `tables` is not installed.
        """
        return self._analysis.get_importances()

    def get_learning_curves(self) -> "pd.DataFrame":
        """Tabulate each genome's objectives by fidelity. This requires the extra `tables`.

        A generator gives a row for each step, or for 1,000 evenly spaced ones. Any other fitness
        function gives a row for each evaluation. Failed evaluations are left out.

        Returns:
            The genome's columns as in `export`, one column per objective, `fidelity`, `curve` (an
            index for each genome, in the order of evaluation), and `pruned` (whether the genome
            has no value at the full fidelity).

        Raises:
            SkerryError: The run has no `fidelity`, or the extra `tables` is not installed.
        """
        if self.fidelity is None:
            raise SkerryError("learning curves: expected a run with fidelity, got one without")
        require_extra("tables")
        from skerry.results.learning_curves import tabulate_learning_curves  # imports pandas

        records = self._summary.records
        return tabulate_learning_curves(records, self._decoder, self._objective_spec, self.fidelity)

    def plot_importances(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the first 20 rows of `get_importances` as bars.

        Args:
            ax: The axes to draw on. By default, a new figure is created.

        Returns:
            The axes.
        """
        return self._analysis.plot_importances(ax)

    def plot_parameter(
        self, name: str, objective: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot an objective against one parameter. This requires the extra `tables`.

        Args:
            name: A row label of `get_importances`, such as "rate", "weights[2]" or "x0".
            objective: The objective's name. The default is the first.
            ax: The axes to draw on. By default, a new figure is created.

        Returns:
            The axes.

        Raises:
            InputError: There is no such parameter or objective.
        """
        return self._analysis.plot_parameter(name, objective, ax)

    def plot_parallel_coordinates(
        self,
        parameters: Sequence[str] | None = None,
        objective: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot up to 1,000 evaluations as lines across their parameters and objectives.

        This requires the extra `tables`.

        Args:
            parameters: The names of the axes. The default is all, or the 8 most important.
            objective: The objective whose rank is the color. The default is the first.
            ax: The axes to draw on. By default, a new figure is created.

        Returns:
            The axes.

        Raises:
            InputError: There is no such parameter or objective.
        """
        return self._analysis.plot_parallel_coordinates(parameters, objective, ax)

    def plot_timeline(self, ax: "Axes | None" = None) -> "Axes":
        """Plot each timed evaluation as a bar in its worker's row, colored by its status.

        Args:
            ax: The axes to draw on. By default, a new figure is created.

        Returns:
            The axes.

        Raises:
            SkerryError: No evaluation was timed, as with an `Optimizer`.
        """
        return plot_timeline(self._summary, self.fidelity, ax)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the history with matplotlib, or else the front or the archive if the run has one.

        Args:
            ax: The axes to draw on. By default, a new figure is created.

        Returns:
            The axes.
        """
        if self._objective_spec.is_multi_objective:
            return self.front.plot(ax)
        if self._objective_spec.grid:
            return self.archive.plot(ax=ax)
        return plot_history(self.history, self._objective_spec.first_objective_name, ax)

    def to_dataframe(self) -> "pd.DataFrame":
        """Convert the history to a pandas DataFrame. This requires the extra `tables`.

        Returns:
            One row per row of `history`, with the columns `generation`, `evaluations`, `best`,
            `mean`, `median` and `worst`.

        Raises:
            SkerryError: The extra `tables` is not installed.
        """
        require_extra("tables")
        import pandas as pd

        return pd.DataFrame(self.history)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result, without its population, to the dict that `--json` prints.

        Returns:
            A dict that strict JSON can hold, with None for NaN and infinity. Its keys are `best`
            (or `front` with several objectives), `evaluations`, `reused`, `generations`,
            `failures`, `failure_counts`, `failure`, `stopped`, `seed`, `concurrency`, `seconds`,
            `utilisation`, `history` and, in a run with `fidelity`, `pruned`. `MAPElites` adds
            `archive`, and `EvolutionStrategy` and `CMAES` add `mean`.
        """
        return result_to_jsonable(self, self._objective_spec)

    def format_summary_fields(self) -> dict[str, str]:
        """Format the summary that printing the result shows.

        Returns:
            The text for each label, in display order.
        """
        summary, objective_spec = self._summary, self._objective_spec
        violations = find_violations(summary.stats, objective_spec)
        return format_result_fields(self, objective_spec, violations, summary.has_barriers)

    def get_instance_data(self) -> object:
        """Return what a store's fingerprint digests if a fitness function captures this object."""
        stats = self._summary.stats
        arrays = [(island.genomes, island.scores) for island in self._summary.populations]
        return stats.best_genome, list(stats.best_score), arrays

    def __repr__(self) -> str:
        return format_labeled_lines(self.format_summary_fields())

    def __getstate__(self) -> dict[str, object]:
        # The analysis holds DataFrames, which would make pandas a requirement for unpickling.
        return make_portable(
            {name: value for name, value in vars(self).items() if name != "_analysis"}
        )

    @cached_property
    def _analysis(self) -> "Analysis":
        require_extra("tables")
        from skerry.results.analysis import Analysis  # imports pandas and SciPy

        return Analysis(self._summary, self._decoder, self._objective_spec)
