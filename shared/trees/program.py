"""`Program`, the decoded form of a tree, which users call, print, draw and export."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from skerry.shared.population import Array
from skerry.shared.trees.interpreter import Code, PrimitiveSet
from skerry.shared.trees.nodes import compute_subtree_depth
from skerry.shared.trees.plotting import LabeledTree, draw_tree
from skerry.shared.trees.primitives import Constant, Function, Primitive, get_argument_types

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ResultT = TypeVar("_ResultT")


class Program:
    """A genome of a `Trees` space: an immutable, callable expression tree.

    Programs come from a run or from `Trees.parse`, and are not constructed directly.
    `str(program)` gives text such as "add(x, 1.5)", which `Trees.parse` accepts. Two programs are
    equal if their texts are equal. Programs are hashable and can be pickled.
    """

    def __init__(self, nodes: Array, primitive_set: PrimitiveSet) -> None:
        self._nodes = nodes
        self._primitive_set = primitive_set
        self._unpacked_nodes: tuple[Code, list[float], list[int]] | None = None

    def get_instance_data(self) -> object:
        """Return what a store's fingerprint digests if a fitness function captures this object."""
        return str(self)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self._nodes)

    @property
    def depth(self) -> int:
        """The number of edges on the longest path from the root to a leaf."""
        return compute_subtree_depth(self._nodes, 0, np.empty(self.size, np.int64))

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """Execute the program.

        Args:
            *args: The values of the inputs, in the order of the space's `inputs`.
            **kwargs: The values of the remaining inputs, by name.

        Returns:
            The value of the root node.

        Raises:
            TypeError: If the arguments do not match the inputs.
            StepLimit: If lazy arguments are evaluated more than `max_steps` times.
        """
        input_names = self._primitive_set.input_names
        if kwargs or len(args) != len(input_names):
            remaining_names = input_names[len(args) :]
            if len(args) > len(input_names) or kwargs.keys() != set(remaining_names):
                raise TypeError(f"the program takes the inputs ({', '.join(input_names)})")
            args += tuple(kwargs[name] for name in remaining_names)
        if self._unpacked_nodes is None:
            handlers, nodes = self._primitive_set.handlers, self._nodes
            code = [handlers[op] for op in nodes["op"].tolist()]
            self._unpacked_nodes = code, nodes["value"].tolist(), nodes["length"].tolist()
        code, values, lengths = self._unpacked_nodes
        frame = [*args, values, lengths, self._primitive_set.max_steps]
        return code[0](code, 0, frame)

    def __str__(self) -> str:
        return self._format_expression(lazy_prefix="")

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[object, ...]:
        return Program, (self._nodes, self._primitive_set)

    def source(self, name: str = "program") -> str:
        """Export the program as a Python module that does not depend on skerry.

        The module includes the source of the functions that the program uses. It does not enforce
        `max_steps`.

        Args:
            name: The name of the function that the module defines for the program.

        Returns:
            The module's source code.

        Raises:
            InputError: If `name` is not an unused identifier, or if a function or one of its
                dependencies can be neither imported nor copied as source.
        """
        # Imported here to keep it out of the start of every run.
        from skerry.shared.trees.export import generate_module_source

        primitives = [self._primitive_set.primitives[op] for op in np.unique(self._nodes["op"])]
        functions = {
            primitive.name: primitive.function
            for primitive in primitives
            if isinstance(primitive, Function)
        }
        body = self._format_expression(lazy_prefix="lambda: ")
        return generate_module_source(name, self._primitive_set.input_names, body, functions)

    def draw(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the tree with matplotlib.

        Args:
            ax: The axes to draw on. By default, a new figure is sized to fit the tree.

        Returns:
            The axes.
        """

        def label_node(
            primitive: Primitive, value: float, children: list[LabeledTree]
        ) -> LabeledTree:
            return LabeledTree(_format_label(primitive, value), children)

        return draw_tree(self._fold_nodes(label_node), ax)

    def _format_expression(self, lazy_prefix: str) -> str:
        """Return the program as nested calls, with `lazy_prefix` before every lazy argument."""

        def format_node(primitive: Primitive, value: float, arguments: list[str]) -> str:
            if not isinstance(primitive, Function):
                return _format_label(primitive, value)
            pairs = zip(primitive.lazy_flags, arguments, strict=True)
            texts = [lazy_prefix + text if is_lazy else text for is_lazy, text in pairs]
            return f"{primitive.name}({', '.join(texts)})"

        return self._fold_nodes(format_node)

    def _fold_nodes(
        self, combine: Callable[[Primitive, float, list[_ResultT]], _ResultT]
    ) -> _ResultT:
        """Apply `combine(primitive, value, child_results)` from the leaves to the root."""
        stack: list[_ResultT] = []
        for value, op, length in self._nodes[::-1].tolist():
            primitive = self._primitive_set.primitives[op]
            children = [stack.pop() for _ in get_argument_types(primitive)] if length > 1 else []
            stack.append(combine(primitive, value, children))
        return stack[0]


def _format_label(primitive: Primitive, value: float) -> str:
    if isinstance(primitive, Constant):
        return repr(primitive.decode_value(value))
    return primitive.name
