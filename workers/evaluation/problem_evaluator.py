"""Evaluating a built-in `Problem`, which takes encoded genomes in batches."""

from dataclasses import dataclass

import numpy as np

from skerry.shared.errors import EvaluationError
from skerry.shared.evaluator import Evaluator
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import Array
from skerry.shared.problem import Problem
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.tasks import MetadataByRow
from skerry.workers.evaluation.callers import FitnessCaller
from skerry.workers.evaluation.score_writer import ScoreWriter


class ProblemBatchFunction:
    """`Problem.compute_fitness` as a fitness class, for a `SubprocessCaller`.

    The constructor evaluates one genome, so that compilation does not count toward the timeout.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        genomes = problem.space.allocate_genomes(1)
        problem.space.sample(Stream(0), genomes)
        self(genomes)

    def __call__(self, genomes: Array) -> Array:
        values = np.empty(len(genomes))
        self._problem.compute_fitness(genomes, values)
        return values


@dataclass(frozen=True)
class ProblemEvaluator(Evaluator):
    """Evaluates a batch in one call of `Problem.compute_fitness`.

    Attributes:
        problem: The built-in problem.
        objective_spec: Its single objective.
        caller: The caller of a `ProblemBatchFunction`, if the run has an `evaluation_timeout`.
    """

    problem: Problem
    objective_spec: ObjectiveSpec
    caller: FitnessCaller | None = None
    requires_full_batch = True  # a batch is too inexpensive to be worth splitting

    def evaluate(
        self, space: Space, genomes: Array, stream: Stream, scores: Array
    ) -> MetadataByRow:
        writer = ScoreWriter(self.objective_spec, scores)
        values = np.empty(len(genomes))
        if self.caller is None:
            self.problem.compute_fitness(genomes, values)
        else:
            try:
                values = self.caller.function(genomes)
            except EvaluationError as error:
                for row in range(len(genomes)):
                    writer.record_failure(row, error)
        return writer.write_scores(values)

    def close(self) -> None:
        if self.caller:
            self.caller.close()
