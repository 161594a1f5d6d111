"""Adapters for user-defined operators and variations, which validate the genomes they produce."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skerry.shared.algorithm import Proposal, Variation, validate_created_genomes
from skerry.shared.errors import InputError, OperatorError, call_operator
from skerry.shared.population import Array
from skerry.shared.random_streams import CROSS, MUTATE, REPAIR, Stream, has_rng_parameter
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.custom import Custom
from skerry.shared.spaces.mixed import MixedSpace
from skerry.workers.operators.base import Crossover, Mutation, Repair

_OBJECT_SPACES = (MixedSpace, Custom, Categories)
"""The spaces whose decoded genomes are not arrays of numbers. Encoding one is how it is copied."""


class _FunctionOperator:
    """An operator that calls a user's function on decoded genomes."""

    role: ClassVar[str]
    """The keyword under which the user passed the function, for error messages."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def _call_function(self, *args: object, **kwargs: object) -> object:
        return call_operator(self.role, self.function, *args, **kwargs)

    def _copy_genome(self, space: Space, genome: object) -> Array:
        """Copy a returned genome, because the function may reuse the object in its next call."""
        if isinstance(space, _OBJECT_SPACES):
            encoded: Array = self._encode_genomes(space, [genome])[0]
            return encoded
        try:
            copy = np.array(genome)
        except ValueError:  # a ragged sequence
            copy = np.array(None)
        if copy.shape != (space.gene_count,):
            raise self._make_error(f"expected {space.gene_count} genes, got {reprlib.repr(genome)}")
        return copy

    def _stack_copies(self, space: Space, copies: list[Array]) -> Array:
        """Combine results of `_copy_genome` into an (n, ...) array of encoded genomes."""
        if isinstance(space, _OBJECT_SPACES):
            return np.array(copies)
        return self._encode_genomes(space, copies)

    def _encode_genomes(self, space: Space, genomes: object) -> Array:
        try:
            return space.encode(genomes, clip=True)
        except InputError as error:
            raise self._make_error(str(error)) from None

    def _make_error(self, reason: str) -> OperatorError:
        return OperatorError(f"The {self.role} function returned an invalid genome: {reason}")


class CrossoverFunction(_FunctionOperator, Crossover):
    """Adapts `crossover(a, b, rng)`, which returns a pair of genomes."""

    role = "crossover"

    def cross(self, space: Space, genomes: Array, rows: Array, stream: Stream) -> None:
        parents = space.decode(genomes)
        rng = stream.generator(CROSS)
        children = []
        for row in rows:
            pair = self._call_function(parents[row], parents[row + 1], rng)
            if not (isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2):
                raise self._make_error(f"expected a pair of genomes, got {reprlib.repr(pair)}")
            children += [self._copy_genome(space, child) for child in pair]
        if children:
            child_rows = np.add.outer(rows, (0, 1)).ravel()
            genomes[child_rows] = self._stack_copies(space, children)


class MutationFunction(_FunctionOperator, Mutation):
    """Adapts `mutation(genome, rng)`, which returns a genome."""

    role = "mutation"

    def mutate(self, space: Space, genomes: Array, stream: Stream) -> None:
        rng = stream.generator(MUTATE)
        mutants = [
            self._copy_genome(space, self._call_function(genome, rng))
            for genome in space.decode(genomes)
        ]
        genomes[:] = self._stack_copies(space, mutants)


class RepairFunction(_FunctionOperator, Repair):
    """Adapts `repair(genome)` or `repair(genome, rng)`, which returns a genome."""

    role = "repair"

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._has_rng_parameter = has_rng_parameter(function)

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:
        keywords = {"rng": stream.generator(REPAIR)} if self._has_rng_parameter else {}
        repaired = [
            self._copy_genome(space, self._call_function(genome, **keywords))
            for genome in space.decode(genomes)
        ]
        genomes[:] = self._stack_copies(space, repaired)


@dataclass(frozen=True)
class ValidatedVariation(Variation):
    """Wraps the variation of a user-defined algorithm, and rejects genomes outside the space."""

    inner: Variation

    def breed(self, space: Space, proposal: Proposal, stream: Stream, out: Array) -> None:
        self.inner.breed(space, proposal, stream, out)

    def improve_initial_genomes(self, space: Space, genomes: Array, stream: Stream) -> None:
        self.inner.improve_initial_genomes(space, genomes, stream)

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:
        self.inner.repair(space, genomes, stream)
        validate_created_genomes(space, genomes)
