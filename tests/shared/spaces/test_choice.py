"""The validation of the values of a `Choice`."""

import dataclasses
import functools

import pytest

import skerry as sk


class Model:
    def __init__(self, setting):
        self.setting = setting


@dataclasses.dataclass(slots=True)
class Config:
    setting: object


@pytest.mark.parametrize(
    "value",
    [
        sk.Integer(1, 3),
        sk.Choice("a", "b"),
        {"layers": [("dense", {sk.Bits(3)})]},
        functools.partial(Model, setting=sk.Reals(0, 1, 2)),
        Config(sk.Permutation(3)),
        Model([("step", Model(sk.Real(0, 1)))]),
    ],
)
def test_choice_rejects_a_nested_parameter_or_space(value):
    with pytest.raises(sk.InputError, match="would not be searched"):
        sk.Choice("fixed", value)


def test_choice_accepts_cycles_and_objects_that_have_a_space():
    cycle = []
    cycle.append(cycle)
    values = [cycle, Model(sk.Bits(3)), Model({"rate": sk.Real(0, 1)}), sk.Real]
    assert sk.Choice(values).get_cardinality() == 4
