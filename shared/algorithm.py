"""The interface between the engine and an algorithm, built-in or user-defined."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeGuard, runtime_checkable

import numpy as np
from typing_extensions import TypeIs, TypeVar  # typing has both in this form from Python 3.13

from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError, OperatorError
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space

if TYPE_CHECKING:  # these import this module
    from skerry.shared.elite_archive import EliteArchive
    from skerry.shared.tasks import TaskResult

StoredMemory = Mapping[str, Any]
"""An algorithm's variables as a checkpoint holds them: numpy arrays and scalars by name."""

MemoryT = TypeVar("MemoryT", default=Any)


@dataclass(slots=True)
class State(Generic[MemoryT]):
    """The state of an algorithm on one island. It is replaced, and never modified.

    Attributes:
        population: The current genomes and their scores.
        memory: The algorithm's other variables: a dict of numpy arrays and scalars, or a
            `TypedMemory`.
    """

    population: Population
    memory: MemoryT = field(default_factory=dict)  # type: ignore[assignment]


@dataclass(slots=True)
class Proposal:
    """The offspring that an algorithm requests.

    Attributes:
        parents: (parent_count, ...) encoded genomes.
        mates: (offspring_count, arity) int64 row indices into `parents`. With arity 0, no
            variation is applied: the first offspring are `parents`, and the rest are random.
        context: Further inputs of the algorithm's `Variation`.
        local_state: Data for the algorithm's own `accept`. It is not sent to workers.
    """

    parents: Array
    mates: Array
    context: Mapping[str, Any] = field(default_factory=dict)
    local_state: Any = None

    @classmethod
    def fresh(cls, count: int) -> "Proposal":
        """Request random genomes.

        Args:
            count: The number of genomes.

        Returns:
            A proposal whose genomes are sampled from the space.
        """
        return cls(np.empty(0), np.empty((count, 0), np.int64))

    @classmethod
    def given(cls, genomes: Array, count: int, local_state: object = None) -> "Proposal":
        """Request the evaluation of explicit genomes.

        Args:
            genomes: (n, ...) encoded genomes.
            count: The number of offspring. Those after the first n are random.
            local_state: Data for the algorithm's own `accept`.

        Returns:
            A proposal to which no variation is applied.
        """
        return cls(genomes[:count], np.empty((count, 0), np.int64), local_state=local_state)

    def __len__(self) -> int:
        return len(self.mates)

    @property
    def is_initial(self) -> bool:
        """Whether the genomes are explicit or random, and not bred from parents."""
        return not self.mates.shape[1]

    def get_slice(self, start: int, stop: int) -> "Proposal":
        """Return a view of the offspring from `start` up to `stop`."""
        parents = self.parents[start:stop] if self.is_initial else self.parents
        return Proposal(parents, self.mates[start:stop], self.context, self.local_state)

    def with_local_state(self, local_state: object) -> "Proposal":
        """Return a copy with another `local_state`."""
        return Proposal(self.parents, self.mates, self.context, local_state)

    def with_initial_genomes(self, genomes: Array) -> "Proposal":
        """Return a copy of an initial proposal that starts with `genomes`, extended if needed."""
        remaining = self.parents[len(genomes) :]
        explicit = np.concatenate([genomes, remaining]) if len(remaining) else genomes
        return Proposal.given(explicit, max(len(self), len(explicit)), self.local_state)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the parents in use: in memory, a slice shares the whole population."""
        if self.is_initial:
            return Proposal, (self.parents, self.mates, self.context)
        used_rows, mates = np.unique(self.mates, return_inverse=True)
        parents = self.parents.take(used_rows, axis=0)
        return Proposal, (parents, mates.reshape(self.mates.shape), self.context)


class Variation(ABC):
    """The crossover and mutation of an algorithm. Workers run it on one batch at a time."""

    @abstractmethod
    def breed(self, space: Space, proposal: Proposal, stream: Stream, out: Array) -> None:
        """Create the offspring of a proposal.

        Args:
            space: The search space.
            proposal: The part of the algorithm's proposal that belongs to this batch.
            stream: The only source of random numbers; see `stream.generator()`.
            out: (len(proposal), ...) array to fill with encoded genomes of `space`.
        """

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:  # noqa: B027
        """Modify every genome in place before its evaluation."""

    def improve_initial_genomes(self, space: Space, genomes: Array, stream: Stream) -> None:  # noqa: B027
        """Modify random and explicit genomes in place, before `repair`."""


def validate_created_genomes(space: Space, genomes: Array) -> None:
    """Raise `OperatorError` if an algorithm's (n, ...) encoded genomes are not all in `space`."""
    try:
        space.encode(space.decode(genomes))
    except InputError as error:
        raise OperatorError(f"The algorithm created a genome outside the space: {error}") from None


class _IdentityVariation(Variation):
    storage_name = "_AsGiven"

    def breed(self, space: Space, proposal: Proposal, stream: Stream, out: Array) -> None:
        out[:] = proposal.parents[proposal.mates[:, 0]]


AS_GIVEN = _IdentityVariation()
"""The `variation` of an algorithm that creates its own genomes, and uses `Proposal.given`."""


class _BaseAlgorithm(Protocol):
    """What every algorithm has. It is immutable, and the coordinator runs it."""

    @property
    def variation(self) -> Variation: ...

    @property
    def size(self) -> int:
        """The initial population size."""

    def start(self, empty: Population) -> State:
        """Return the initial state. `empty` has no rows, and the run's dtypes and widths."""


@runtime_checkable
class Algorithm(_BaseAlgorithm, Protocol):
    """The selection and survival of an algorithm that advances by generations."""

    def propose(self, state: State, stream: Stream) -> Proposal:
        """Request the next generation, of at least one offspring."""

    def accept(self, state: State, proposal: Proposal, offspring: Population) -> State:
        """Return the state after a generation. It may keep and overwrite `offspring`'s arrays.

        At the end of the budget, `proposal` is only the first part of what `propose` returned.
        """


@runtime_checkable
class AlgorithmConfig(Protocol):
    """The value of the keyword `algorithm`, such as `GA()`."""

    def build(self, task: Task) -> "AnyAlgorithm":
        """Return the algorithm for one island, or raise `InputError` if `task` is unsupported."""


class RestartableAlgorithm(Algorithm, Protocol):
    """An algorithm with a restart criterion."""

    def has_converged(self, state: State) -> bool: ...


class SteadyStateAlgorithm(Protocol):
    """An algorithm whose survival applies to any number of offspring, in any order."""

    def accept_batch(self, state: State, offspring: Population) -> State:
        """Return the state after `offspring`, which may have been bred from an older state."""


class ReplacementAlgorithm(Protocol):
    """A steady-state algorithm in which each offspring competes with one row of the population."""

    def rivals(self, state: State, proposal: Proposal) -> Array:
        """Return the row that each offspring of `proposal` replaces unless it is worse."""


@runtime_checkable
class ModelBasedAlgorithm(_BaseAlgorithm, Protocol):
    """An algorithm that learns from every evaluation, and proposes any number of genomes.

    It needs no `propose` or `accept`. Only `observe` changes its population, which is the one that
    is reported. A proposed genome is not always observed: the budget can end, a user can round it,
    and `Optimizer` drops a duplicate.
    """

    @property
    def batch_size(self) -> int:
        """The genomes of one generation in a synchronous run."""

    def propose_batch(
        self, state: State, stream: Stream, count: int, pending: Array
    ) -> tuple[State, Proposal]:
        """Return the next state, and a `Proposal.given` of `count` genomes.

        Args:
            state: The current state.
            stream: The only source of random numbers. It differs in every call.
            count: The number of genomes.
            pending: (n, ...) encoded genomes that were proposed, and have no score yet.
        """

    def observe(self, state: State, offspring: Population, constraint_values: Array) -> State:
        """Return the state after any evaluations, whether or not the algorithm proposed them.

        Args:
            state: The current state.
            offspring: The evaluated genomes, including failed ones. They can repeat earlier ones:
                as a cache hit, a retried failure, or another sample of a random fitness.
            constraint_values: (len(offspring), k) the signed excess over each limit on a returned
                value, divided by the limit's magnitude unless that is 0. It is at most 0 where the
                limit holds, NaN where it is unknown, and can be infinite. k is 0 until the first
                row with values, and constant from then on.
        """


class ArchiveAlgorithm(_BaseAlgorithm, Protocol):
    """A quality-diversity algorithm. Its island adds every evaluation to an archive of elites."""

    def propose_from_archive(
        self, state: State, stream: Stream, archive: "EliteArchive"
    ) -> Proposal:
        """Request `size` offspring. An asynchronous run takes a slice of them."""

    def accept_result(
        self,
        state: State,
        stream: Stream,
        proposal: Proposal,
        result: "TaskResult",
        archives: "tuple[EliteArchive, EliteArchive]",
    ) -> State:
        """Return the state after any batch, given the `archives` before and after its `result`."""


AnyAlgorithm = Algorithm | ModelBasedAlgorithm | ArchiveAlgorithm


def is_built_in(algorithm: object) -> bool:
    """Return whether skerry defines `algorithm`, so that its genomes need no validation."""
    return type(algorithm).__module__.startswith("skerry.")


# These run for every result, for which `isinstance` with a protocol is too slow.
def is_model_based(algorithm: object) -> TypeIs[ModelBasedAlgorithm]:
    return hasattr(algorithm, "propose_batch")


def is_archive_based(algorithm: object) -> TypeIs[ArchiveAlgorithm]:
    return hasattr(algorithm, "propose_from_archive")


def learns_from_any_batch(algorithm: object) -> TypeIs[ModelBasedAlgorithm | ArchiveAlgorithm]:
    """Return whether `algorithm` takes any number of evaluations, whatever their origin."""
    return is_model_based(algorithm) or is_archive_based(algorithm)


def has_batch_survival(algorithm: object) -> TypeGuard[SteadyStateAlgorithm]:
    return hasattr(algorithm, "accept_batch")


def has_rivals(algorithm: object) -> TypeGuard[ReplacementAlgorithm]:
    return hasattr(algorithm, "rivals")


def supports_steady_state(algorithm: AnyAlgorithm) -> bool:
    """Return whether `algorithm` can accept results without waiting for a whole generation."""
    return (
        learns_from_any_batch(algorithm) or has_batch_survival(algorithm) or has_rivals(algorithm)
    )


class SamplingTraits(NamedTuple):
    """The attribute `sampling` of an algorithm that samples a distribution.

    Attributes:
        noise_group_size: The number of consecutive offspring that get the same `rng`.
        evaluates_mean: Whether the last offspring of a generation is the distribution's mean.
        is_lazy: Whether its genomes are `LazyGenomes`.
    """

    noise_group_size: int = 1
    evaluates_mean: bool = False
    is_lazy: bool = False


INDEPENDENT_SAMPLING = SamplingTraits()


def get_sampling_traits(algorithm: object) -> SamplingTraits:
    traits = getattr(algorithm, "sampling", None)  # a user's algorithm may have this name too
    return traits if isinstance(traits, SamplingTraits) else INDEPENDENT_SAMPLING


class TypedMemory(Protocol):
    """An algorithm's variables as a dataclass."""

    def to_stored(self) -> StoredMemory:
        """Return the variables under literal keys, which are part of the store format."""


@runtime_checkable
class TypedMemoryAlgorithm(Protocol):
    """An algorithm whose `State.memory` is a `TypedMemory`."""

    def restore_memory(self, stored: StoredMemory) -> TypedMemory | StoredMemory:
        """Invert `TypedMemory.to_stored`. A 0-dimensional array comes back as a Python scalar."""


def encode_memory(memory: TypedMemory | StoredMemory) -> StoredMemory:
    """Return a `State.memory` in its stored form."""
    return memory if isinstance(memory, Mapping) else memory.to_stored()


def decode_memory(algorithm: AnyAlgorithm, stored: StoredMemory) -> TypedMemory | StoredMemory:
    """Return a stored memory in the form that `algorithm` uses."""
    if isinstance(algorithm, TypedMemoryAlgorithm):
        return algorithm.restore_memory(stored)
    return stored


@runtime_checkable
class Selection(Protocol):
    """A method of parent selection."""

    def select(self, scores: Array, count: int, key: int) -> Array:
        """Draw `count` row indices with replacement. `key` comes from `Stream.derive_key`."""
