"""`RunConfig`, the single declaration of a run's keywords.

Validation, the signatures of `minimize`, `maximize` and `evolve`, the command line's flags, the
keys of a spec, the service's request models and the resume fingerprint all derive from its fields.
To add a keyword, add a field and describe it in the class docstring. The arguments of `_keyword`
select its flag, its HTTP field and its fingerprint key.

`skerry --help` imports this module, so it must not import pydantic, numpy or the engine. Its
annotations are evaluated on first use, in the namespace of `config_types`.
"""

from __future__ import annotations

import copy
import dataclasses
import enum
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from skerry.workers.pools.ray.jobs import find_job_address

if TYPE_CHECKING:
    from skerry.api.config_types import (
        Algorithms,
        Callback,
        ClusterAddress,
        Constraints,
        FidelityRange,
        FilePaths,
        IslandLayout,
        PriorSources,
        ResourceRequest,
        StorePath,
        WorkerCount,
    )
    from skerry.shared.fidelity import Fidelity
    from skerry.shared.validation import (
        FiniteFloat,
        NonNegativeInt,
        PositiveFloat,
        PositiveInt,
        StrictBool,
    )

_Value = TypeVar("_Value")


class FlagGroup(enum.Enum):
    """The sections of a command's help, in display order."""

    TERMINATION = "Termination (the first criterion that is met ends the run)"
    SEARCH = "Search"
    WORKERS = "Workers"
    STORE = "Store"
    OUTPUT = "Output"


@dataclass(frozen=True)
class Flag:
    """The command-line form of a keyword.

    Attributes:
        value_type: The type to which the command line converts the argument.
        group: The section of the help.
        help: The text in the help.
        is_negatable: Whether a boolean flag also has a `--no-` form.
    """

    value_type: type
    group: FlagGroup
    help: str
    is_negatable: bool = True


@dataclass(frozen=True)
class Keyword:
    """The metadata of one field of `RunConfig`.

    Attributes:
        default: The value if the keyword is omitted or None.
        flag: Its command-line form, or None if it has no flag.
        fingerprint_key: Its key in a store's configuration fingerprint, if it is fixed on resume.
            The key is part of the store format, and must never change.
        is_per_call: Whether it applies to one call only, so that `skerry resume` omits it.
        in_service: Whether the service accepts it in an HTTP request.
        request_type: The annotation for an HTTP request, if that accepts only part of the type.
        in_optimizer: Whether `Optimizer` accepts it.
    """

    default: object
    flag: Flag | None
    fingerprint_key: str | None
    is_per_call: bool
    in_service: bool
    request_type: str | None
    in_optimizer: bool

    @property
    def is_fixed_on_resume(self) -> bool:
        return self.fingerprint_key is not None


def _keyword(
    default: _Value,
    flag: Flag | None = None,
    *,
    fingerprint_key: str | None = None,
    is_per_call: bool = False,
    in_service: bool = False,
    request_type: str | None = None,
    in_optimizer: bool = False,
) -> _Value:
    """Declare a field of `RunConfig`, like `dataclasses.field`. `Keyword` describes the rest."""
    keyword = Keyword(
        default=default,
        flag=flag,
        fingerprint_key=fingerprint_key,
        is_per_call=is_per_call,
        in_service=in_service,
        request_type=request_type,
        in_optimizer=in_optimizer,
    )
    return dataclasses.field(default=default, metadata={"keyword": keyword})


@dataclass(frozen=True, kw_only=True, eq=False)
class RunConfig:
    """Configure a run of `minimize`, `maximize` or `evolve`.

    Passing None is the same as omitting a keyword. A run ends at the first termination criterion
    that is met. `minimize` describes the defaults.

    Args:
        algorithm: An algorithm such as `GA()` or `CMAES()`, or a list of them, which is assigned
            to the islands in turn. The default depends on the space and the budget.
        constraints: Bounds on values that the fitness function returns, as in
            `{"stress": {"max": 250}}`; a function of the genome whose values must be at most 0;
            or a list of these.
        population: The number of genomes on each island. The default depends on the algorithm.
        islands: The number of islands, or `Islands(...)` to configure migration. The default is
            one island for each algorithm.
        initial: Genomes to start from: a list, an (n, size) array, the rows of an export, or an
            earlier result or its `population`. They are distributed over the islands in turn.
        prior_evaluations: Earlier evaluations, which guide the search, are not repeated and cost no
            budget: the path of a store or a table file, a DataFrame, a result, or a list. An item
            `{"source": ..., "values": {"dropout": 0.0}}` also gives the value of a parameter that
            was added or removed.
        seed: The random seed. With `concurrency`, it determines the result at any number of
            workers. By default, a seed is drawn and reported as `result.seed`.
        concurrency: The number of simultaneous evaluations, over all islands, for which the search
            is planned. The default is the number of workers that the run may use, or fewer for a
            small budget, and is reported as `result.concurrency`. `population` overrides it.
        vectorized: Whether the fitness function takes a batch of n genomes, as an (n, size) array,
            and returns n values.
        batch_size: The maximum number of genomes in one call of a vectorized function. By default,
            a generation is divided into at least `concurrency` calls.
        asynchronous: Whether to accept each result on arrival, without waiting for the slowest
            evaluation of a generation. The result then depends on timing.
        noisy: Whether the fitness is random, so that genomes are reevaluated and the best is
            reported with its mean.
        fidelity: Early stopping, as `Fidelity(low, high)` or the text "LOW:HIGH". Most genomes are
            evaluated only at a low fidelity, and `evaluations` counts the cost in full evaluations.
        generations: Stop after this many generations. The initial population is generation 0.
        evaluations: Stop after exactly this many evaluations, over all islands.
        seconds: Stop after this many seconds, within a generation if necessary.
        target: Stop when the best fitness is at least this good.
        patience: Stop after this many generations without an improvement.
        max_consecutive_failures: Raise `FitnessError` after this many consecutive failed
            evaluations.
        workers: The number of worker processes; 0 to evaluate in this process; or "auto" to start
            in this process and move to workers when that is faster.
        address: The Ray cluster to run on, as "host:port", "ray://host:port" or "auto". In a Ray
            job, the default is the job's cluster.
        files: Additional files and directories to send to a cluster's workers.
        resources: The resources of one evaluation, as in `{"cpus": 4, "gpus": 1, "memory": "4GB"}`.
        leases: Whether whole islands may be offloaded to workers if the fitness is inexpensive.
        evaluation_timeout: The number of seconds after which an evaluation is terminated and
            counts as failed.
        store: The path of a file for checkpoints and evaluations. The same call resumes the run.
        retry_failed: Whether a resumed run reevaluates the genomes that failed.
        accept_changes: Whether to resume although the fitness function has changed.
        callback: A function that receives the intermediate `Result` after each generation. It
            stops the run by returning True.
        progress: Whether to display progress. The default is to display it on a terminal and in a
            notebook.
    """

    algorithm: Algorithms | None = _keyword(None, fingerprint_key="algorithm", in_optimizer=True)
    constraints: Constraints | None = _keyword(
        None, fingerprint_key="constraints", in_optimizer=True
    )
    population: PositiveInt | None = _keyword(
        None,
        Flag(int, FlagGroup.SEARCH, "The number of genomes on each island."),
        fingerprint_key="chosen population",
        in_service=True,
        in_optimizer=True,
    )
    islands: IslandLayout | None = _keyword(
        None,
        Flag(int, FlagGroup.SEARCH, "The number of islands."),
        fingerprint_key="islands",
        in_service=True,
        request_type="PositiveInt",
        in_optimizer=True,
    )
    initial: object = _keyword(None, fingerprint_key="initial", in_optimizer=True)
    prior_evaluations: PriorSources | None = _keyword(
        None,
        Flag(Path, FlagGroup.SEARCH, "Reuse the evaluations in this store or table file."),
        fingerprint_key="prior evaluations",
        in_optimizer=True,
    )
    seed: NonNegativeInt | None = _keyword(
        None,
        Flag(int, FlagGroup.SEARCH, "The random seed. By default, one is drawn and reported."),
        fingerprint_key="seed",
        in_service=True,
        in_optimizer=True,
    )
    concurrency: PositiveInt | None = _keyword(
        None,
        Flag(
            int, FlagGroup.SEARCH, "Plan for this many evaluations at once. Default: the workers."
        ),
        in_service=True,
        in_optimizer=True,
    )
    vectorized: StrictBool = _keyword(False, fingerprint_key="vectorized")
    batch_size: PositiveInt | None = _keyword(None, fingerprint_key="batch_size")
    asynchronous: StrictBool = _keyword(
        False,
        Flag(bool, FlagGroup.SEARCH, "Do not wait for a generation's slowest evaluation."),
        fingerprint_key="asynchronous",
        in_service=True,
    )
    noisy: StrictBool = _keyword(
        False,
        Flag(bool, FlagGroup.SEARCH, "The fitness is random: reevaluate, and report a mean."),
        fingerprint_key="noisy",
        in_service=True,
        in_optimizer=True,
    )
    fidelity: FidelityRange | None = _keyword(
        None,
        Flag(str, FlagGroup.SEARCH, "Stop poor evaluations early: LOW:HIGH, as in 1:50 epochs."),
        fingerprint_key="fidelity",
        in_service=True,
        request_type="FidelityText",
        in_optimizer=True,
    )

    generations: NonNegativeInt | None = _keyword(
        None, Flag(int, FlagGroup.TERMINATION, "Stop after this many generations."), in_service=True
    )
    evaluations: PositiveInt | None = _keyword(
        None,
        Flag(int, FlagGroup.TERMINATION, "Stop after this many evaluations."),
        in_service=True,
        in_optimizer=True,
    )
    seconds: PositiveFloat | None = _keyword(
        None, Flag(float, FlagGroup.TERMINATION, "Stop after this many seconds."), in_service=True
    )
    target: FiniteFloat | None = _keyword(
        None,
        Flag(float, FlagGroup.TERMINATION, "Stop when the best fitness is at least this good."),
        in_service=True,
    )
    patience: PositiveInt | None = _keyword(
        None,
        Flag(int, FlagGroup.TERMINATION, "Stop after this many generations without improvement."),
        in_service=True,
    )
    max_consecutive_failures: PositiveInt | None = _keyword(
        None,
        Flag(int, FlagGroup.TERMINATION, "Fail after this many consecutive failed evaluations."),
        in_service=True,
    )

    workers: WorkerCount = _keyword(
        "auto",
        Flag(str, FlagGroup.WORKERS, "auto (the default), a count, or 0 for this process only."),
        in_service=True,
    )
    address: ClusterAddress | None = _keyword(
        None, Flag(str, FlagGroup.WORKERS, "The Ray cluster to run on, as host:port.")
    )
    files: FilePaths = _keyword(())
    resources: ResourceRequest | None = _keyword(None)
    leases: StrictBool = _keyword(
        True,
        Flag(
            bool,
            FlagGroup.WORKERS,
            "Offload whole islands to workers if the fitness is inexpensive. On by default.",
        ),
        in_service=True,
    )
    evaluation_timeout: PositiveFloat | None = _keyword(
        None,
        Flag(float, FlagGroup.WORKERS, "Terminate an evaluation after this many seconds."),
        in_service=True,
    )

    store: StorePath | None = _keyword(
        None,
        Flag(
            Path,
            FlagGroup.STORE,
            "The store to create or resume. By default, a new one in skerry-runs.",
        ),
        is_per_call=True,
        in_optimizer=True,
    )
    retry_failed: StrictBool = _keyword(
        False,
        Flag(bool, FlagGroup.STORE, "Reevaluate the genomes that failed.", is_negatable=False),
        is_per_call=True,
        in_service=True,
    )
    accept_changes: StrictBool = _keyword(
        False,
        Flag(
            bool,
            FlagGroup.STORE,
            "Resume although the fitness function has changed.",
            is_negatable=False,
        ),
        is_per_call=True,
        in_service=True,
    )

    callback: Callback | None = _keyword(None)
    progress: StrictBool | None = _keyword(
        None,
        Flag(bool, FlagGroup.OUTPUT, "Display progress on standard error. On by default."),
        is_per_call=True,
    )

    @property
    def store_path(self) -> Path | None:
        return None if self.store is None else Path(self.store)

    @property
    def fidelity_range(self) -> Fidelity | None:
        from skerry.shared.fidelity import parse_fidelity  # imports pydantic

        return None if self.fidelity is None else parse_fidelity(self.fidelity)

    @property
    def requires_ray(self) -> bool:
        """Whether a keyword other than `workers`, or a Ray job, calls for Ray from the start."""
        if self.address is not None or self.resources is not None:
            return True
        return self.workers != 0 and find_job_address() is not None


KEYWORDS: Mapping[str, Keyword] = {
    field.name: field.metadata["keyword"] for field in dataclasses.fields(RunConfig)
}
OPTIMIZER_KEYWORDS = tuple(name for name, keyword in KEYWORDS.items() if keyword.in_optimizer)


def validate_options(options: Mapping[str, object]) -> dict[str, Any]:
    """Return the keywords that are not None, converted to their types, or raise `InputError`."""
    # These import pydantic and the engine, which would slow down `skerry --help`.
    from skerry.api.config_types import validate_value
    from skerry.shared.validation import error_context, make_unknown_name_error

    for name in options:
        if name not in KEYWORDS:
            raise make_unknown_name_error("key", name, KEYWORDS)
    validated = {}
    for name, value in options.items():
        if value is not None:
            with error_context(name):
                validated[name] = validate_value(value, RunConfig.__annotations__[name])
    return validated


def replace_concurrency(config: RunConfig, concurrency: int) -> RunConfig:
    """Return a copy with `concurrency`, without validating the other keywords again."""
    config = copy.copy(config)
    object.__setattr__(config, "concurrency", concurrency)
    return config


def _add_validation(initialize: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialize)
    def validate_and_initialize(self: RunConfig, /, **options: object) -> None:
        initialize(self, **validate_options(options))

    return validate_and_initialize


# Static tools read the keywords from the generated constructor, so the class cannot define its own.
RunConfig.__init__ = _add_validation(RunConfig.__init__)  # type: ignore[method-assign]
