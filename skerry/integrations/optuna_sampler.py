"""`OptunaSampler`: skerry's search as the sampler of an Optuna study."""

import threading
from typing import Any, NamedTuple

import numpy as np

from skerry.api.config import validate_options
from skerry.api.signatures import Objectives
from skerry.integrations import require_package
from skerry.integrations.trial_search import Genome, TrialSearch, derive_seed

with require_package("OptunaSampler", "optuna"):
    from optuna.distributions import BaseDistribution
    from optuna.samplers import BaseSampler
    from optuna.study import Study, StudyDirection
    from optuna.trial import FrozenTrial, TrialState

    from skerry.integrations.optuna_space import StudySpace, clip_value, infer_space, sample_value

_FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
_ENQUEUED_PARAMETERS_KEY = "fixed_params"


class OptunaSampler(BaseSampler):
    """An Optuna sampler that searches as `minimize` does.

    It infers the space, with its conditions, from the finished trials, and samples a parameter
    that none of them has at random. It supports several objectives, `Trial.set_constraint`,
    pruners, enqueued trials, `n_jobs`, and studies that are reloaded or shared by processes.

    Args:
        evaluations: The planned number of trials, for which the search is tuned. It limits nothing.
        seed: With one trial at a time, the same seed gives the same trials. Give each process of
            a shared study its own seed, or none.
        concurrency: The planned number of simultaneous trials, such as `n_jobs`.
        noisy: Whether the same parameters can give different values.
        algorithm: As for `Optimizer`.

    Raises:
        InputError: If an argument is invalid.

    Example:
        >>> study = optuna.create_study(sampler=sk.OptunaSampler(evaluations=50, seed=1))
        >>> study.optimize(objective, n_trials=50)
    """

    def __init__(
        self,
        *,
        evaluations: int = 200,
        seed: int | None = None,
        concurrency: int = 1,
        noisy: bool = False,
        algorithm: Any = None,
    ) -> None:
        self._options = {
            "evaluations": evaluations,
            "concurrency": concurrency,
            "noisy": noisy,
            "algorithm": algorithm,
        }
        validate_options(self._options | {"seed": seed})
        self._seed = derive_seed(seed)
        self._lock = threading.Lock()
        self._search: _StudySearch | None = None

    def __getstate__(self) -> dict[str, object]:
        """Omit the search, which is recreated from the study's trials."""
        return vars(self) | {"_lock": None, "_search": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Return no parameters: `sample_independent` reads each from the trial's one genome."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Return no values."""
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Return one parameter's value. The first call for a trial selects its whole genome."""
        with self._lock:
            if not (self._search and self._search.is_for_trial(study, trial)):
                self._search = _StudySearch(study, self._seed, self._options)
            value = self._search.suggest_value(study, trial, param_name, param_distribution)
        return param_distribution.to_external_repr(value)


class _Suggestion(NamedTuple):
    """The genome of a running trial, and the generator for the parameters that it lacks."""

    genome: Genome
    rng: np.random.Generator


class _StudySearch:
    """The search of one study. The study's trials are the authoritative record of its results."""

    def __init__(self, study: Study, seed: int, options: dict[str, Any]) -> None:
        self._study_name = study.study_name
        self._objectives: Objectives = {
            f"objective {index}": "max" if direction == StudyDirection.MAXIMIZE else "min"
            for index, direction in enumerate(study.directions)
        }
        self._seed = seed
        self._options = options
        self._finished: dict[int, FrozenTrial] = {}
        self._suggestions: dict[int, _Suggestion] = {}
        self._space = StudySpace({}, {})
        self._constraint_keys: list[str] = []
        self._search: TrialSearch | None = None

    def is_for_trial(self, study: Study, trial: FrozenTrial) -> bool:
        """Return False for another study, even if it has the same name."""
        return study.study_name == self._study_name and trial.number not in self._finished

    def suggest_value(
        self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution
    ) -> Any:
        """Return a value in `distribution`, or the index of a category."""
        if trial.number not in self._suggestions:
            self._read_trials(study, trial.number)
            genome = self._search.ask(trial.number) if self._search else None
            rng = np.random.default_rng([self._seed, trial.number])
            self._suggestions[trial.number] = _Suggestion(genome or {}, rng)
        suggestion = self._suggestions[trial.number]
        if name not in suggestion.genome:
            return sample_value(distribution, suggestion.rng)
        if distribution == self._space.distributions.get(name):
            return suggestion.genome[name]
        return clip_value(distribution, suggestion.genome[name])

    def _read_trials(self, study: Study, next_number: int) -> None:
        """Tell the search the newly finished trials, or replace it if they change the problem."""
        # `HyperbandPruner` passes a subclass whose `get_trials` returns one bracket.
        trials = Study.get_trials(study, deepcopy=False, states=_FINISHED_STATES)
        new_trials = [trial for trial in trials if trial.number not in self._finished]
        self._finished |= {trial.number: trial for trial in new_trials}
        space = self._space
        if not all(map(space.explains_trial, new_trials)):
            space = infer_space(trials)
        keys = sorted({*self._constraint_keys, *(k for t in new_trials for k in t.constraints)})
        if space.distributions and (space, keys) != (self._space, self._constraint_keys):
            self._space, self._constraint_keys, new_trials = space, keys, trials
            self._search = TrialSearch(
                space.create_parameters(),
                self._objectives,
                derive_seed(self._seed, next_number),
                constraints={f"constraint {key}": {"max": 0} for key in keys} or None,
                **self._options,
            )
        for trial in new_trials:
            self._suggestions.pop(trial.number, None)
            if self._search:
                self._tell_trial(self._search, trial)

    def _tell_trial(self, search: TrialSearch, trial: FrozenTrial) -> None:
        # A clipped value is a function of the genome, but an enqueued one is not.
        if trial.number in search.pending and trial.system_attrs.get(_ENQUEUED_PARAMETERS_KEY):
            search.cancel(trial.number)
        if trial.number not in search.pending:
            rng = np.random.default_rng([self._seed, trial.number, 1])
            genome = self._space.create_genome(trial, rng) if trial.params else None
            if genome is None:
                return
            search.add_pending(trial.number, genome)
        search.tell(trial.number, self._compute_fitness(trial))

    def _compute_fitness(self, trial: FrozenTrial) -> dict[str, float] | None:
        # A pruned trial is a failure too, because its last report is not comparable with a final
        # value. The model of failures then learns which genomes get pruned.
        if trial.state != TrialState.COMPLETE:
            return None
        fitness = dict(zip(self._objectives, trial.values, strict=True))
        constraints = trial.constraints  # Optuna counts a missing constraint as satisfied
        return fitness | {
            f"constraint {key}": constraints.get(key, 0.0) for key in self._constraint_keys
        }
