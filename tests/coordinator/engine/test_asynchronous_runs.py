"""Steady-state runs through the public API."""

from dataclasses import dataclass

import numpy as np
import pytest

import skerry as sk
from skerry.kit import AS_GIVEN, Proposal, State


@pytest.mark.parametrize(
    "criterion",
    [{"generations": 7}, {"target": 3}, {"patience": 2}, {"evaluations": 5}, {"seconds": 0.05}],
)
@pytest.mark.parametrize("vectorized", [False, True])
def test_asynchronous_run_meets_each_termination_criterion(criterion, vectorized):
    options = {"asynchronous": True, "vectorized": vectorized, "population": 20, "islands": 2}
    result = sk.minimize(lambda x: x.sum(axis=-1), sk.Bits(30), workers=0, **options | criterion)
    assert result.stopped in criterion
    assert result.best.genome.sum() == result.best.fitness
    assert result.history[-1].evaluations == result.evaluations
    if "generations" in criterion:
        assert result.evaluations == 8 * 40


def test_programs_evolve_asynchronously_on_ray_workers():
    space = sk.Trees([np.add, np.multiply], ["x"], max_size=15)
    options = {"asynchronous": True, "workers": 2, "population": 60, "target": 0, "seconds": 60}
    result = sk.minimize(lambda program: abs(program(3) - 39), space, **options)
    assert result.best.genome(3) == 39
    assert 0 < result.utilisation <= 1


@pytest.mark.parametrize("algorithm", [sk.GA(), sk.NSGA2(), sk.Surrogate()], ids=repr)
def test_asynchronous_population_holds_no_duplicates(algorithm):
    options = {"asynchronous": True, "population": 8, "evaluations": 80, "seed": 1, "workers": 0}
    result = sk.minimize(sum, sk.Integers(0, 4, 2), algorithm=algorithm, **options)
    assert len(np.unique(result.population.genomes, axis=0)) == 8


@dataclass(frozen=True)
class ReplaceFirstRow:
    """Proposes genomes near the origin, which may replace only row 0."""

    size: int = 6
    variation = AS_GIVEN

    def build(self, task):
        return self

    def start(self, empty):
        return State(empty)

    def propose(self, state, stream):
        return Proposal.given(stream.generator().normal(0, 1e-3, (self.size, 2)), self.size)

    def accept(self, state, proposal, offspring):
        return State(offspring)

    def rivals(self, state, proposal):
        return np.zeros(len(proposal), int)


def test_rivals_selects_the_replaced_row_for_given_genomes():
    options = {"asynchronous": True, "evaluations": 60, "seed": 1, "workers": 0}
    space = sk.Reals(-9, 9, 2)
    result = sk.minimize(lambda x: x @ x, space, algorithm=ReplaceFirstRow(), **options)
    assert (result.population.fitness < 1e-3).sum() == 1


@pytest.mark.parametrize("population", [2, 3, 8])
def test_noisy_asynchronous_run_reaches_its_target(population):
    options = {"asynchronous": True, "noisy": True, "target": 0.5, "evaluations": 1500}
    result = sk.minimize(
        lambda x, rng: x @ x + rng.normal(0, 0.1),
        sk.Reals(-5, 5, 2),
        algorithm=sk.GA(),
        population=population,
        seed=1,
        workers=0,
        **options,
    )
    assert result.stopped == "target"
