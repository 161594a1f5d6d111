"""YAHPO Gym's models of hyperparameter tuning (Pfisterer and others, 2022)."""

import json
from functools import cache
from pathlib import Path

import numpy as np

import skerry as sk

# Per scenario: the parameter that selects the task, the accuracy output, and the full fidelity.
SCENARIOS = {
    "lcbench": ("OpenML_task_id", "val_accuracy", {"epoch": 52}),
    "rbv2_super": ("task_id", "acc", {"trainsize": 1.0, "repl": 10}),
}


class YahpoTask:
    """A function from hyperparameters to the negated accuracy. It ignores inactive parameters.

    Attributes:
        space: The parameters, without their conditions.
        conditional_space: The same parameters, with `active_if`.
    """

    def __init__(self, data_directory: Path, scenario: str, task_id: str):
        directory = data_directory / "yahpo" / scenario
        description, self._columns, self._codes = (
            json.loads((directory / f"{name}.json").read_text())
            for name in ("config_space", "columns", "encoding")
        )
        task_parameter, output_name, full_fidelity = SCENARIOS[scenario]
        self._fixed_values = full_fidelity | {task_parameter: task_id}
        self._output_index = self._columns["output"].index(output_name)
        self._conditions = {
            condition["child"]: _parse_condition(condition)
            for condition in description["conditions"]
        }
        self._session = _load_model(directory / "model.onnx")
        parameters = {
            parameter["name"]: parameter
            for parameter in description["hyperparameters"]
            if parameter["name"] not in self._fixed_values
        }
        self.space = {name: _parse_parameter(parameters[name], None) for name in parameters}
        self.conditional_space = {
            name: _parse_parameter(parameters[name], self._conditions.get(name))
            for name in parameters
        }

    def __call__(self, parameters: dict, **fidelity: float) -> float:
        values = parameters | self._fixed_values | fidelity
        for name, condition in self._conditions.items():
            if any(parameters.get(parent) not in condition[parent] for parent in condition):
                values.pop(name, None)
        codes = [self._codes[name][values.get(name, "#na#")] for name in self._columns["x_cat"]]
        numbers = [values.get(name, 0) for name in self._columns["x_cont"]]
        inputs = {"x_cat": np.array([codes], np.int32), "x_cont": np.array([numbers], np.float32)}
        return -float(self._session.run(None, inputs)[0][0, self._output_index])


@cache
def _load_model(path: Path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _parse_parameter(parameter: dict, active_if: dict | None):
    if parameter["type"] == "categorical":
        return sk.Choice(parameter["choices"], active_if=active_if)
    parameter_class = sk.Integer if parameter["type"] == "uniform_int" else sk.Real
    return parameter_class(
        parameter["lower"], parameter["upper"], log=parameter["log"], active_if=active_if
    )


def _parse_condition(condition: dict) -> dict[str, list]:
    parts = condition["conditions"] if condition["type"] == "AND" else [condition]
    return {
        part["parent"]: part["values"] if part["type"] == "IN" else [part["value"]]
        for part in parts
    }
