"""Spaces and programs that hold lambdas can be pickled."""

import copy
import pickle

import cloudpickle

import skerry as sk


def test_program_with_lambdas_is_picklable_after_a_call():
    program = sk.Trees({"triple": lambda a: 3 * a}, ["x"]).parse("triple(triple(x))")
    assert program(1) == 9
    restored = pickle.loads(pickle.dumps(program))
    assert (restored(2), restored.depth) == (18, 2)


def test_custom_and_choice_with_lambdas_are_picklable():
    custom, choice = pickle.loads(pickle.dumps((sk.Custom(lambda _: 7), sk.Choice(lambda: 8, len))))
    assert (custom.create(None), choice.values[0](), choice.values[1]) == (7, 8, len)


def test_choice_copy_preserves_function_identity():
    choice = sk.Choice(lambda: 1, lambda: 2)
    assert copy.copy(choice).values == copy.deepcopy(choice).values == choice.values


def test_cloudpickle_preserves_state_shared_by_primitives_and_fitness():
    calls = []
    program = sk.Trees({"record": lambda a: calls.append(a)}, ["x"]).parse("record(x)")
    restored, get_calls = pickle.loads(cloudpickle.dumps((program, lambda: calls)))
    restored(5)
    assert (get_calls(), calls) == ([5], [])
