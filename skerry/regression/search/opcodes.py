"""The opcodes of an expression tree, whose nodes are in prefix order.

A leaf is an input column multiplied by the node's value, which is called its weight. Column 0 holds
ones, so its leaves are constants. A function's arity follows from the subtree lengths.

A built-in function's opcode is its index in the table of `builtin_functions.py`. It needs a
constant here only if other code treats it specially.
"""

import numpy as np

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS

NAMES = tuple(function.name for function in BUILTIN_FUNCTIONS.values())
"""The names of the built-in functions, by opcode."""

ADD = NAMES.index("add")
SUB = NAMES.index("sub")
MUL = NAMES.index("mul")
DIV = NAMES.index("div")
SQUARE = NAMES.index("square")
SQRT = NAMES.index("sqrt")
EXP = NAMES.index("exp")
LOG = NAMES.index("log")
SIN = NAMES.index("sin")
COS = NAMES.index("cos")
ABS = NAMES.index("abs")
POW = NAMES.index("pow")
MIN = NAMES.index("min")
MAX = NAMES.index("max")

MAX_USER_FUNCTION_COUNT = 52
FIRST_USER = len(NAMES)
"""User-defined function i has the opcode `FIRST_USER + i`."""
LEAF = FIRST_USER + MAX_USER_FUNCTION_COUNT
"""A leaf that reads column i has the opcode `LEAF + i`."""

IS_HOMOGENEOUS = np.array(
    [opcode < FIRST_USER and bool(BUILTIN_FUNCTIONS[opcode].degrees) for opcode in range(LEAF)]
)
"""By opcode, whether multiplying an argument by a constant multiplies the result by a constant."""
