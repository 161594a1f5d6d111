"""The four families of problems, each with a tuning half and a held-out half."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

import skerry as sk
from benchmarks.model_based import bbob_variants
from benchmarks.model_based.designs import DESIGNS, Design
from benchmarks.model_based.scores import HypervolumeScore, TargetScore
from benchmarks.model_based.yahpo import SCENARIOS, YahpoTask

REFERENCES_PATH = Path(__file__).with_name("references.json")
BBOB_DIMENSION = 10
BBOB_SCORE = TargetScore(optimum=0, max_gap=100, decade_count=10, targets_per_decade=5)

HALVES = ("tuning", "held-out")
# A name is a key of DESIGNS, or a kind followed by its arguments.
PROBLEM_NAMES = {
    "fronts": {
        "tuning": [
            "four-bar truss",
            "welded beam",
            "crashworthiness",
            "side impact",
            "pair 9 14",
            "pair 13 21",
        ],
        "held-out": [
            "two-bar truss",
            "disc brake",
            "rocket injector",
            "speed reducer",
            "pair 10 17",
            "pair 6 13",
        ],
    },
    "constrained": {
        "tuning": ["pressure vessel", "welded beam cost", "g07", "constrained 14"],
        "held-out": ["spring", "speed reducer weight", "g09", "constrained 9"],
    },
    "mixed": {
        "tuning": ["lcbench 167168", "rbv2_super 1457", "mixed 14", "mixed 18"],
        "held-out": ["lcbench 189873", "rbv2_super 1053", "mixed 9", "mixed 13"],
    },
    "bbob": {
        "tuning": [f"bbob {function_id}" for function_id in range(6, 25, 2)],
        "held-out": [f"bbob {function_id}" for function_id in range(7, 25, 2)],
    },
}

Evaluation = dict[str, float]


@dataclass(frozen=True)
class Problem:
    """The arguments of `sk.evolve` for one problem, and the score of a run on it.

    Attributes:
        name: An entry of PROBLEM_NAMES.
        space: `sk.Reals`, or a dict of parameters.
        evaluate: The fitness function. It returns each objective and constraint value.
        objectives: The objectives, which are all minimized.
        constraints: The limits on returned values, which are all `{"max": 0}`.
    """

    name: str
    space: Any
    evaluate: Callable[[Any], Evaluation]
    objectives: dict[str, Literal["min"]] = field(default_factory=lambda: {"f0": "min"})
    constraints: dict[str, dict[str, float]] = field(default_factory=dict)

    @cached_property
    def score(self) -> HypervolumeScore | TargetScore:
        if self.name in list_names("bbob"):
            return BBOB_SCORE
        score_class = HypervolumeScore if len(self.objectives) > 1 else TargetScore
        return score_class(**json.loads(REFERENCES_PATH.read_text())[self.name])

    def stack_objectives(self, evaluations: Sequence[Evaluation]) -> np.ndarray:
        """Return a row of objective values per evaluation, with infinity where it is infeasible."""
        values = np.array([[row[name] for name in self.objectives] for row in evaluations])
        is_feasible = [all(row[name] <= 0 for name in self.constraints) for row in evaluations]
        return np.where(np.array(is_feasible)[:, None], values, np.inf)

    def compute_curve(self, evaluations: Sequence[Evaluation]) -> np.ndarray:
        """Return the score after each of `evaluations`, which are results of `evaluate`."""
        return self.score.compute_curve(self.stack_objectives(evaluations))


def list_names(family: str, halves: Sequence[str] = HALVES) -> list[str]:
    return [name for half in halves for name in PROBLEM_NAMES[family][half]]


def needs_data(name: str) -> bool:
    return name.split()[0] in SCENARIOS


def make_problem(name: str, seed: int = 0, data_directory: Path | None = None) -> Problem:
    """Build a problem of PROBLEM_NAMES. In the family "bbob", `seed` selects the instance."""
    if name in DESIGNS:
        return _convert_design(name, DESIGNS[name])
    match name.split():
        case ["pair", first_id, second_id]:
            return _convert_design(name, bbob_variants.make_pair(int(first_id), int(second_id)))
        case ["constrained", function_id]:
            return _convert_design(name, bbob_variants.make_constrained(int(function_id)))
        case ["mixed", function_id]:
            space, function = bbob_variants.make_mixed(int(function_id))
        case ["bbob", function_id]:
            space = sk.Reals(-5, 5, BBOB_DIMENSION)
            function, _ = bbob_variants.make_error_function(
                int(function_id), BBOB_DIMENSION, bbob_variants.INSTANCE + seed
            )
        case [scenario, task_id] if scenario in SCENARIOS:
            if data_directory is None:
                raise ValueError(f"--data: expected a directory for {name!r}, got none")
            function = YahpoTask(data_directory, scenario, task_id)
            space = function.space
        case _:
            raise ValueError(f"name: expected an entry of PROBLEM_NAMES, got {name!r}")
    return Problem(name, space, lambda genome: {"f0": function(genome)})


def _convert_design(name: str, design: Design) -> Problem:
    objectives, constraint_values = design.formula(*design.high)
    objective_names = [f"f{index}" for index in range(len(objectives))]
    constraint_names = [f"g{index}" for index in range(len(constraint_values))]
    output_names = objective_names + constraint_names

    def evaluate(genome):
        # With numpy scalars, a pole of a formula gives infinity and not an exception.
        with np.errstate(all="ignore"):
            objectives, constraint_values = design.formula(*np.asarray(genome, float))
        return dict(zip(output_names, map(float, [*objectives, *constraint_values]), strict=True))

    return Problem(
        name,
        sk.Reals(design.low, design.high),
        evaluate,
        objectives=dict.fromkeys(objective_names, "min"),
        constraints={name: {"max": 0} for name in constraint_names},
    )
