"""`TuneSearcher`: skerry's search as a search algorithm of Ray Tune."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from skerry.api.builder import parse_space
from skerry.api.config import validate_options
from skerry.api.objective_parsing import parse_objectives
from skerry.integrations import require_package
from skerry.integrations.trial_search import Genome, TrialSearch, derive_seed
from skerry.shared.errors import InputError
from skerry.shared.validation import error_context, format_value

with require_package("TuneSearcher", "ray[tune]"):
    from ray.tune.result import DEFAULT_METRIC
    from ray.tune.search import Searcher

    from skerry.integrations.tune_space import convert_domains, create_config, read_genome


class TuneSearcher(Searcher):  # type: ignore[misc]
    """A Ray Tune searcher that searches as `minimize` does. It never starts Ray.

    It searches the domains in `param_space`, and the parameters in `space`. A trial's last result
    is its fitness, and a trial with an error is a failure.

    Args:
        space: A dict of skerry parameters, which may have `active_if`. They are added to each
            trial's config.
        metric: The name of the objective, or a list of several. The default is that of
            `TuneConfig`, which Tune passes on only with a `param_space`.
        mode: "min" or "max", or a list with one for each metric. It has the same default.
        points_to_evaluate: The configs of the first trials.
        constraints: Limits on reported values, as for `minimize`.
        evaluations: The planned number of trials. The default is `num_samples`.
        seed: With one trial at a time, the same seed gives the same trials.
        noisy: Whether the same config can give different results.
        algorithm: As for `Optimizer`.

    Raises:
        InputError: If an argument is invalid.

    Example:
        >>> config = tune.TuneConfig(search_alg=sk.TuneSearcher(metric="loss", mode="min"))
        >>> tune.Tuner(train, param_space={"x": tune.uniform(0, 1)}, tune_config=config).fit()
    """

    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        metric: str | list[str] | None = None,
        mode: str | list[str] | None = None,
        *,
        points_to_evaluate: Sequence[Mapping[str, Any]] = (),
        constraints: Mapping[str, Any] | None = None,
        evaluations: int | None = None,
        seed: int | None = None,
        noisy: bool = False,
        algorithm: Any = None,
    ) -> None:
        super().__init__()
        self._metric, self._mode = metric, mode
        self._space = dict(space or {})
        if space:
            parse_space(space)
        self._options: dict[str, Any] = {
            "constraints": constraints,
            "evaluations": evaluations,
            "noisy": noisy,
            "algorithm": algorithm,
        }
        validate_options(self._options | {"seed": seed})
        self._seed = derive_seed(seed)
        self._param_space: dict[str, Any] = {}
        self._queued_configs = list(points_to_evaluate)
        self._prior_results: list[tuple[Mapping[str, Any], object]] = []
        """From `add_evaluated_point`, which may precede `set_search_properties`."""
        self._last_results: dict[str, dict[str, float] | None] = {}
        self._search: TrialSearch | None = None

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        """Adopt the settings of `Tuner`. Return False if a started search has other domains."""
        with error_context("param_space"):
            parameters = convert_domains(config)
        if self._search and repr(parameters) != repr(convert_domains(self._param_space)):
            return False
        self._param_space = config
        self._metric, self._mode = self._metric or metric, self._mode or mode
        if self._metric is None and isinstance(self._mode, str):
            self._metric = DEFAULT_METRIC
        if not self._options["evaluations"] and 0 < spec.get("num_samples", 0) < sys.maxsize:
            self._options["evaluations"] = spec["num_samples"]
        return True

    def set_max_concurrency(self, max_concurrent: int) -> bool:
        """Plan for this many simultaneous trials. Return False, so that Tune enforces the limit."""
        self._options["concurrency"] = max_concurrent
        return False

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """Return a config; or None to wait for running trials; or `FINISHED` if none is left."""
        search = self._get_search()
        if self._queued_configs:
            with error_context("points_to_evaluate"):
                search.add_pending(trial_id, self._read_genome(self._queued_configs.pop(0)))
        elif search.ask(trial_id) is None:
            return None if search.pending else str(self.FINISHED)
        genome = search.pending[trial_id]
        values = {name: genome[name] for name in self._space if name in genome}
        seed = derive_seed(self._seed, len(search.results) + len(search.pending))
        return create_config(self._param_space | values, genome, seed) | values

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Record an intermediate result, which counts if Tune stops the trial while paused."""
        if fitness := self._read_fitness(result):
            self._last_results[trial_id] = fitness

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        """Tell the search a trial's result."""
        search = self._get_search()
        last_fitness = self._last_results.pop(trial_id, None)
        if trial_id not in search.pending and trial_id not in search.results:
            return  # Tune gives a restarted trial a new ID
        fitness = None if error else self._read_fitness(result or {}) or last_fitness
        if fitness or error or result:
            search.tell(trial_id, fitness)
        elif trial_id in search.pending:  # it was stopped before it started
            search.cancel(trial_id)

    def add_evaluated_point(
        self,
        parameters: dict[str, Any],
        value: float | list[float],
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """Add the result of a config that was evaluated elsewhere. A pruned one is ignored."""
        if not pruned:
            self._prior_results.append((parameters, None if error else value))

    def save(self, checkpoint_path: str) -> None:
        """Write the settings, the results and the running trials to a file."""
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(vars(self)))

    def restore(self, checkpoint_path: str) -> None:
        """Continue from a file that `save` wrote."""
        self.__dict__.update(cloudpickle.loads(Path(checkpoint_path).read_bytes()))

    def _get_search(self) -> TrialSearch:
        if self._search is None:
            space = convert_domains(self._param_space) | self._space
            if not space:
                raise InputError("space: expected parameters here or domains in param_space")
            self._search = TrialSearch(space, self._get_objectives(), self._seed, **self._options)
        while self._prior_results:
            config, fitness = self._prior_results.pop(0)
            trial_id = len(self._search.results)  # Tune's IDs are strings
            with error_context("add_evaluated_point"):
                self._search.add_pending(trial_id, self._read_genome(config))
                self._search.tell(trial_id, fitness)
        return self._search

    def _get_objectives(self) -> dict[str, Any]:
        metrics = self._metric if isinstance(self._metric, list) else [self._metric]
        modes = self._mode if isinstance(self._mode, list) else [self._mode]
        if not all(metrics) or len(metrics) != len(modes) or not {*modes} <= {"min", "max"}:
            raise InputError(
                'metric and mode: expected "min" or "max" for each metric, '
                f"got {format_value(self._metric)} and {format_value(self._mode)}"
            )
        return dict(zip(map(str, metrics), modes, strict=True))

    def _read_genome(self, config: Mapping[str, Any]) -> Genome:
        values = {name: config[name] for name in self._space if name in config}
        return read_genome(self._param_space, config) | values

    def _read_fitness(self, result: Mapping[str, Any]) -> dict[str, float] | None:
        """Return the objectives and the limited values, or None if one is not a number."""
        fitness = {}
        for name in parse_objectives(
            self._get_objectives(), self._options["constraints"]
        ).value_names:
            try:
                fitness[name] = float(result[name])
            except (KeyError, TypeError, ValueError):
                return None
        return fitness
