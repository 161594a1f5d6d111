"""Executing a tree of Python functions, with one handler per primitive, built once per space.

Trees are interpreted and not compiled, because many are called only once.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from skerry.shared.errors import StepLimit
from skerry.shared.pickling import make_portable
from skerry.shared.trees.primitives import Constant, Function, Input, Primitive

Frame = list[Any]
"""The state of one call: the inputs, followed by the three entries below. A list is fastest."""
_NODE_VALUES, _NODE_LENGTHS, _REMAINING_STEPS = -3, -2, -1

Handler = Callable[["Code", int, Frame], object]
"""Evaluates the subtree at a node index."""
Code = list[Handler]
"""The handler of each node of a tree."""


class PrimitiveSet:
    """The primitives and the step limit that all programs of a space share."""

    def __init__(self, primitives: Sequence[Primitive], max_steps: int) -> None:
        self.primitives = primitives
        self.max_steps = max_steps
        self.input_names = [
            primitive.name for primitive in primitives if isinstance(primitive, Input)
        ]

    def __getstate__(self) -> dict[str, object]:
        attributes = {name: value for name, value in vars(self).items() if name != "handlers"}
        return make_portable(attributes)

    @cached_property
    def handlers(self) -> list[Handler]:
        """The handler of each primitive."""
        return list(map(_create_handler, self.primitives))


def _create_handler(primitive: Primitive) -> Handler:
    if isinstance(primitive, Input):
        position = primitive.position
        return lambda code, index, frame: frame[position]
    if isinstance(primitive, Constant):
        decode_value = primitive.decode_value
        return lambda code, index, frame: decode_value(frame[_NODE_VALUES][index])
    return _create_function_handler(primitive)


def _create_function_handler(primitive: Function) -> Handler:
    function, lazy_flags = primitive.function, primitive.lazy_flags

    def call_unary(code: Code, index: int, frame: Frame) -> object:
        return function(code[index + 1](code, index + 1, frame))

    def call_binary(code: Code, index: int, frame: Frame) -> object:
        left = index + 1
        right = left + frame[_NODE_LENGTHS][left]
        return function(code[left](code, left, frame), code[right](code, right, frame))

    def call_general(code: Code, index: int, frame: Frame) -> object:
        arguments = []
        child = index + 1
        for is_lazy in lazy_flags:
            arguments.append(
                _create_thunk(code, child, frame) if is_lazy else code[child](code, child, frame)
            )
            child += frame[_NODE_LENGTHS][child]
        return function(*arguments)

    fast_paths: dict[tuple[bool, ...], Handler] = {
        (False,): call_unary,
        (False, False): call_binary,
    }
    return fast_paths.get(lazy_flags, call_general)


def _create_thunk(code: Code, index: int, frame: Frame) -> Callable[[], object]:
    """Return the function that evaluates a lazy argument. Every call of it counts as one step."""

    def evaluate_argument() -> object:
        frame[_REMAINING_STEPS] -= 1
        if frame[_REMAINING_STEPS] < 0:
            raise StepLimit("the program took more than max_steps steps")
        return code[index](code, index, frame)

    return evaluate_argument
