"""Inspection runs for every fitness function, so it must accept any object graph."""

import functools
import importlib
import os
import random

import numpy as np
import pytest
from numpy.random import default_rng

from skerry.workers.inspection.dependencies import find_dependencies
from skerry.workers.inspection.digests import digest_value


class Node:
    def __init__(self, weight):
        self.weight, self.neighbors = weight, []

    def scale(self, factor, x):
        return factor * x

    double = functools.partialmethod(scale, 2)


class Proxy:
    def __getattribute__(self, name):
        raise RuntimeError("not connected")


def create_ring(container_type, last_weight):
    nodes = [Node(1) for _ in range(499)] + [Node(last_weight)]
    for index, node in enumerate(nodes):
        node.neighbors = container_type([nodes[index - 1], nodes[index - 2]])
    return nodes


def import_locally(x):
    from numpy.random import normal

    return normal(x)  # noqa: NPY002


def digest_constants(function):
    return digest_value(find_dependencies({"fitness": function}).values)


WEIGHTS, CACHE, PROXY = np.arange(3.0), {}, Proxy()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: default_rng().normal(x),
        lambda x: np.random.default_rng().normal(x),
        lambda x: random.random(),
        lambda x: os.urandom(1)[0],
        lambda x: np.load("weights.npy") @ x,
        lambda x: Node.scale(CACHE, 1, x),
        lambda x: Node(1).double(x),
        lambda x: PROXY(x),
        import_locally,
    ],
)
def test_find_dependencies_marks_function_with_hidden_input_impure(function):
    assert not find_dependencies({"fitness": function}).is_pure


def test_find_dependencies_marks_arithmetic_on_constants_pure():
    assert find_dependencies({"fitness": lambda x: float(np.sin(x) @ WEIGHTS)}).is_pure


@pytest.mark.parametrize("container_type", [list, set])
def test_digest_value_compares_cyclic_graph_by_content(container_type):
    def create_function(last_weight):
        nodes = create_ring(container_type, last_weight)
        return lambda x: sum(node.weight for node in nodes)

    first, same, changed = (digest_constants(create_function(weight)) for weight in (1, 1, 2))
    assert first == same != changed


def test_find_dependencies_handles_deeply_nested_expression(write_file, tmp_path, monkeypatch):
    write_file("generated.py", "K = 3\ndef f(x):\n    return " + " + ".join(["K * x"] * 450))
    monkeypatch.syspath_prepend(tmp_path)
    function = importlib.import_module("generated").f
    assert 3 in find_dependencies({"fitness": function}).values.values()
