"""The compilation of user-defined functions for the interpreter."""

from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.search.user_functions import UserFunctionTable


def test_user_function_table_compiles_function_that_numba_supports_only_for_numbers():
    function_set = FunctionSet.parse([{"softsign": lambda x: x / (1 + abs(x))}])
    table = UserFunctionTable(function_set.user_functions)
    (c_function,) = table._c_functions
    assert c_function.address == table.addresses[0]  # a Python callback has no such attribute
