"""The arrays here have the interfaces of GPU arrays, which refuse an implicit copy to NumPy."""

import collections

import numpy as np
import pytest

import skerry as sk
from skerry.shared.tensors import convert_tensors


class DeviceArray:
    def __init__(self, values):
        self._values = np.asarray(values)
        self.ndim = self._values.ndim

    def __dlpack__(self):
        raise BufferError("the array is on a device")

    def __array__(self, *args, **kwargs):
        raise TypeError("the array is on a device")

    def __len__(self):
        return len(self._values)

    def item(self):
        return self._values.item()

    def tolist(self):
        return self._values.tolist()


class CupyArray(DeviceArray):
    def get(self):
        return self._values


class TorchTensor(DeviceArray):
    """A bfloat16 tensor with a gradient. `numpy` requires `detach`, `cpu` and `float`."""

    def __init__(self, values, calls=()):
        super().__init__(values)
        self._calls = calls

    def detach(self):
        return TorchTensor(self._values, (*self._calls, "detach"))

    def cpu(self):
        return TorchTensor(self._values, (*self._calls, "cpu"))

    def float(self):
        return TorchTensor(self._values, (*self._calls, "float"))

    def is_floating_point(self):
        return True

    def element_size(self):
        return 2

    def numpy(self):
        if set(self._calls) != {"detach", "cpu", "float"}:
            raise TypeError("the tensor cannot be converted")
        return self._values


SPACE = sk.Reals(-1, 1, size=3)
OPTIONS = {"evaluations": 60, "population": 10, "seed": 1, "workers": 0}
array_types = pytest.mark.parametrize("array_type", [CupyArray, TorchTensor])


def run_constrained(wrap, vectorized):
    def fitness(x):
        return {"fitness": wrap((x**2).sum(axis=-1)), "genes": wrap(x), "first": wrap(x[..., 0])}

    constraints = [
        {"genes": {"min": -0.9, "max": 0.9}},
        lambda x: [wrap(x[..., 0] - 0.5), wrap(-x[..., 1])],
    ]
    return sk.minimize(
        fitness, SPACE, algorithm=sk.GA(), constraints=constraints, vectorized=vectorized, **OPTIONS
    )


@array_types
@pytest.mark.parametrize("vectorized", [False, True])
def test_tensors_give_same_constrained_run_as_numpy(array_type, vectorized):
    expected = run_constrained(np.asarray, vectorized)

    result = run_constrained(array_type, vectorized)

    assert (result.failures, result.history) == (0, expected.history)
    assert result.best.extras == expected.best.extras


@array_types
@pytest.mark.parametrize("vectorized", [False, True])
def test_tensor_holds_several_objectives(array_type, vectorized):
    objectives = {"first": "min", "second": "max"}

    result = sk.evolve(
        lambda x: array_type(x[..., :2]),
        SPACE,
        objectives=objectives,
        algorithm=sk.NSGA2(),
        vectorized=vectorized,
        **OPTIONS,
    )

    assert np.array_equal(result.front.fitness, result.front.genomes[:, :2])


@array_types
def test_optimizer_accepts_tensors_as_genome_and_fitness(array_type):
    optimizer = sk.Optimizer(SPACE, algorithm=sk.DE(), seed=1)
    genome = optimizer.ask()

    optimizer.tell(array_type(genome), array_type(2.5))

    assert (optimizer.result.best.fitness, optimizer.pending) == (2.5, [])


def test_convert_tensors_keeps_named_tuple():
    pair_type = collections.namedtuple("Pair", "value label")

    converted = convert_tensors(pair_type({"loss": CupyArray(1.5)}, "a"))

    assert (converted.value, converted.label) == ({"loss": 1.5}, "a")


def test_convert_tensors_returns_value_without_tensors_itself():
    cyclic = [1.0]
    cyclic.append(cyclic)

    for value in (cyclic, {"a": [1, (2, 3)]}, np.ones(2), "text", None):
        assert convert_tensors(value) is value
