"""The arguments of a function node in an expression tree."""

from skerry.shared.jit import inline_kernel_helper
from skerry.shared.population import Array


@inline_kernel_helper
def find_arguments(tree: Array, node_index: int) -> tuple[int, int]:
    """Return the indices of a function's two arguments. They are equal for a unary function."""
    first = node_index + 1
    second = first + tree[first].length
    return first, second if second < node_index + tree[node_index].length else first
