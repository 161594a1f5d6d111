"""The assembly of a tree for the search's kernels, from the leaves up."""

Nodes = list[tuple[float, int, int]]
"""A tree in prefix order. Each node is (value, opcode, subtree length), as in NODE_DTYPE."""


def encode_call(opcode: int, *arguments: Nodes) -> Nodes:
    descendants = [node for argument in arguments for node in argument]
    return [(0.0, opcode, 1 + len(descendants)), *descendants]
