"""The flags for function costs and nesting limits."""

import pytest

from skerry.regression.commands.function_flags import parse_costs_flag, parse_limits_flag
from skerry.shared.errors import InputError


def test_flags_parse_to_parameters():
    assert parse_costs_flag("exp=3, /=2") == {"exp": 3, "/": 2}
    assert parse_limits_flag("1") == 1
    expected = {"sin": {"sin": 0, "cos": 1}, "exp": 2}
    assert parse_limits_flag("sin:sin=0,sin:cos=1,exp=2") == expected
    for flag_value in ["sin", "sin=-1", "sin=0,sin:cos=1", "sin:cos=1,sin=0"]:
        with pytest.raises(InputError, match="nesting_limits: expected"):
            parse_limits_flag(flag_value)
