"""Well-typed program trees. Their encoding is in shared/trees/nodes.py."""

import ast
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from skerry.shared.errors import InputError
from skerry.shared.pickling import PortablePickle
from skerry.shared.population import Array
from skerry.shared.random_streams import SAMPLE, Stream
from skerry.shared.spaces.base import Space
from skerry.shared.trees.generation import Grammar, sample_ramped_half_and_half
from skerry.shared.trees.interpreter import PrimitiveSet
from skerry.shared.trees.nodes import NODE_DTYPE
from skerry.shared.trees.primitives import (
    Constant,
    Function,
    describe_primitive,
    format_type_name,
    read_primitives,
)
from skerry.shared.trees.program import Program
from skerry.shared.validation import (
    PositiveInt,
    StrictInt,
    construct_instance,
    error_context,
    report_expected,
    validated_dataclass,
)

# Python can compile and call a tree of this depth, with every argument on demand.
_Depth = Annotated[StrictInt, Field(ge=0, le=90), report_expected("a whole number from 0 to 90")]


@validated_dataclass
class _Limits:
    max_size: Annotated[
        StrictInt, Field(ge=1, le=100_000), report_expected("a whole number from 1 to 100,000")
    ]
    max_depth: _Depth
    start_depth: Annotated[tuple[_Depth, _Depth], report_expected("a pair of depths from 0 to 90")]
    max_steps: PositiveInt


class Trees(Space, PortablePickle):
    """Programs built from `functions`, `inputs` and `constants`. The fitness function gets one.

    functions:   a list, or a dict by name. Their annotations are their types; with none, all
                 values are of one type. A parameter `Callable[[], T]` is a T evaluated on demand.
    inputs:      a dict of names and types, or a list of names if no function is annotated
    returns:     the type of a whole program; by default, the first function's
    constants:   a range (low, high), a list of values, a function that draws a number from
                 its parameter `rng`, or a dict of those by type
    start_depth: the least and greatest depth of the first generation's trees
    max_steps:   how many arguments one call may evaluate on demand
    """

    _generated: Mapping[int, Constant] = {}
    """The ephemeral random constants, by op. The default serves pickles of version 0.1.0."""

    def __init__(
        self,
        functions: Sequence[Callable[..., Any]] | Mapping[str, Callable[..., Any]],
        inputs: Sequence[str] | Mapping[str, Any] = (),
        returns: Any = ...,
        constants: Any = None,
        max_size: int = 200,
        max_depth: int = 17,
        start_depth: tuple[int, int] = (2, 6),
        max_steps: int = 10_000,
    ) -> None:
        with error_context("Trees"):
            self.limits: _Limits = construct_instance(
                _Limits, max_size, max_depth, start_depth, max_steps
            )
            self._primitives = read_primitives(
                functions, inputs, [] if constants is None else constants
            )
            self._language = PrimitiveSet(self._primitives, self.limits.max_steps)
            self._generated = {
                op: each
                for op, each in enumerate(self._primitives)
                if isinstance(each, Constant) and each.generate is not None
            }
            usual = self._primitives[0].returns
            returns = type(None) if returns is None else returns
            self._root = usual if returns is ... or usual is Any else returns
            self.grammar = Grammar.from_primitives(
                self._primitives, self._root, self.limits.max_depth, self.size
            )

    @property
    def size(self) -> int:
        return self.limits.max_size

    def __repr__(self) -> str:
        names = [each.name for each in self._primitives if not isinstance(each, Constant)]
        return f"Trees({', '.join(names)})"

    def allocate_genomes(self, count: int) -> Array:
        return np.zeros((count, self.size), NODE_DTYPE)

    def sample(self, stream: Stream, out: Array) -> None:
        least, most = sorted(min(each, self.limits.max_depth) for each in self.limits.start_depth)
        pending = np.empty((self.size, 2), np.int64)
        sample_ramped_half_and_half(
            out, self.grammar, least, most, stream.derive_key(SAMPLE), pending
        )
        self.generate_constants(stream, out)

    def generate_constants(self, stream: Stream, trees: Array) -> None:
        """Draw the ephemeral random constants that newly grown nodes still lack, in place."""
        if not self._generated:
            return
        missing = np.isnan(trees["value"])
        for row in np.flatnonzero(missing.any(axis=1)).tolist():
            rng, tree = stream.advance(row).generator(SAMPLE), trees[row]
            ops = tree["op"][missing[row]].tolist()
            tree["value"][missing[row]] = [self._generated[op].draw_value(rng) for op in ops]

    def decode(self, genomes: Array) -> Array:
        programs = np.empty(len(genomes), object)
        for row, size in enumerate(genomes["length"][:, 0].tolist()):
            programs[row] = Program(genomes[row, :size].copy(), self._language)
        return programs

    def get_cache_key(self, genome: Array) -> bytes:
        return genome[: genome[0]["length"]].tobytes()

    def compute_mean_distance(self, some: Array, others: Array) -> float:
        """The share of the places in the longer tree at which they differ."""
        longer = np.maximum(some["length"][:, :1], others["length"][:, :1])
        return float((((some != others) & (np.arange(self.size) < longer)) / longer).sum(1).mean())

    def describe(self) -> dict[str, Any]:
        primitives = list(map(describe_primitive, self._primitives))
        return super().describe() | {
            "max_size": self.limits.max_size,
            "max_depth": self.limits.max_depth,
            "start_depth": self.limits.start_depth,
            "max_steps": self.limits.max_steps,
            "primitives": primitives,
        }

    def get_functions(self) -> dict[str, Callable[..., Any]]:
        return {x.name: x.function for x in self._primitives if isinstance(x, Function)}

    def parse(self, text: str) -> Program:
        """The program that prints as `text`. Nothing in it is run."""
        program: Program = self.decode(self.encode([text]))[0]
        return program

    def encode(self, genomes: Any, *, clip: bool = False) -> Array:
        """From programs, or their text."""
        if not isinstance(genomes, list | tuple | np.ndarray):
            raise InputError(f"expected a list of programs, got {reprlib.repr(genomes)}")
        encoded = self.allocate_genomes(len(genomes))
        for tree, text in zip(encoded, map(str, genomes), strict=True):
            try:
                expression = ast.parse(text.strip(), mode="eval").body
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                raise InputError(f"expected a program, got {reprlib.repr(text)}") from None
            nodes = self._read(expression, self._root, self.limits.max_depth)
            if len(nodes) > self.size:
                raise InputError(f"the program has {len(nodes)} nodes; max_size is {self.size}")
            tree[: len(nodes)] = nodes
        return encoded

    def _read(self, expression: ast.expr, kind: Any, depth: int) -> list[tuple[float, int, int]]:
        if depth < 0:
            raise InputError(f"the program is deeper than max_depth, {self.limits.max_depth}")
        call = expression if isinstance(expression, ast.Call) and not expression.keywords else None
        name = getattr(call.func if call else expression, "id", None)
        for op, each in enumerate(self._primitives):
            if each.returns != kind:
                continue
            if isinstance(each, Constant):
                if (value := each.encode_value(_literal(expression))) is not None:
                    return [(value, op, 1)]
            elif each.name == name and not (call or isinstance(each, Function)):
                return [(0, op, 1)]
            elif each.name == name and call and isinstance(each, Function):
                if len(call.args) != len(each.arguments):
                    raise InputError(
                        f"{name} takes {len(each.arguments)} arguments, got {len(call.args)}"
                    )
                pairs = zip(call.args, each.arguments, strict=True)
                below = [node for pair in pairs for node in self._read(*pair, depth - 1)]
                return [(0, op, 1 + len(below)), *below]
        typed = "" if kind is Any else f" of type {format_type_name(kind)}"
        shown = name or getattr(expression, "value", "something else")
        shown = shown if isinstance(shown, str | int | float) else "something else"
        known = {each.name for each in self._primitives if not isinstance(each, Constant)}
        why = "is of another type or form" if name in known else "is not in this space"
        raise InputError(
            f"expected a function, input or constant{typed}, got {reprlib.repr(shown)}, which {why}"
        )


def _literal(expression: ast.expr) -> Any:
    try:
        return ast.literal_eval(expression)
    except (ValueError, TypeError, RecursionError):
        return object()
