"""Return values, exceptions and generators of elementwise, JIT and vectorized fitness functions."""

from fractions import Fraction

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk
from skerry.coordinator.selection.ranking import find_best_and_count_failures
from skerry.workers.evaluation.vectorized import find_first_objective_best

SPACE = sk.Reals(-1, 1, size=3)


def run_inline(fitness, space=SPACE, **options):
    return sk.minimize(fitness, space, **{"seed": 1, "generations": 5, "workers": 0} | options)


def get_first_gene(genome):
    return genome[0]


@pytest.mark.parametrize(
    "wrap", [float, Fraction, np.array, lambda v: (v,), lambda v: [v], lambda v: {"fitness": v}]
)
def test_elementwise_fitness_accepts_wrapped_number(wrap):
    assert run_inline(lambda x: wrap(x[0])).history == run_inline(get_first_gene).history


@pytest.mark.parametrize(
    "wrap", [list, lambda v: v[:, None], lambda v: (v,), lambda v: {"fitness": v}, np.ma.array]
)
def test_vectorized_fitness_accepts_wrapped_array(wrap):
    assert (
        run_inline(lambda x: wrap(x[:, 0]), vectorized=True).history
        == run_inline(get_first_gene).history
    )


def test_elementwise_fitness_may_reuse_output_array():
    buffer = np.zeros(1)

    def fitness(genome):
        buffer[0] = genome[0]
        return buffer

    assert run_inline(fitness).history == run_inline(get_first_gene).history


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "returned None; expected one number"),
        (np.nan, "returned NaN"),
        (-np.inf, "a penalty is inf"),
        ("1.5", "returned '1.5'; expected one number"),
        ((1, 2), r"returned \(1, 2\); expected one number"),
        (1j, "expected one number"),
        ({"cost": 1}, r"keys \['cost'\]; expected 'fitness'"),
    ],
)
def test_invalid_fitness_is_reported_and_never_best(returned, message):
    with pytest.raises(sk.FitnessError, match=message):
        run_inline(lambda x: returned)
    result = run_inline(lambda x: returned if x[0] < 0 else x[0])
    assert result.failures > 0
    assert result.best.fitness == result.best.genome[0] >= 0


@pytest.mark.parametrize(
    "masked_value",
    [np.ma.masked, np.ma.array([0], mask=True), {"fitness": np.ma.masked}],
    ids=["constant", "integer_array", "dict"],
)
def test_masked_fitness_is_a_failure(masked_value):
    options = {"algorithm": sk.Portfolio(), "evaluations": 100, "seed": 1, "workers": 0}
    result = sk.minimize(lambda x: masked_value if x[0] > 0 else 1 + x @ x, SPACE, **options)
    assert result.best.fitness >= 1
    assert set(result.failure_counts) == {"unusable"}


def test_infinite_penalty_is_valid_fitness():
    result = run_inline(lambda x: np.inf if x[0] < 0 else x[0], algorithm=sk.GA(sk.Roulette()))
    assert result.failures == 0
    assert 0 <= result.best.fitness < 0.1
    assert run_inline(lambda x: np.inf).best.fitness == np.inf


@pytest.mark.parametrize(
    "fitness", [np.sum, lambda x: x, lambda x: x[1:, 0], lambda x: None, lambda x: x[:, :1].T]
)
def test_vectorized_fitness_with_wrong_shape_raises(fitness):
    with pytest.raises(sk.FitnessError, match="expected one number for each row"):
        run_inline(fitness, vectorized=True)


def raise_above_half(genome):
    if genome[1] > 0.5:
        raise ValueError("too high")
    return genome[0]


@pytest.mark.parametrize(
    ("fitness", "vectorized"),
    [(numba.njit(raise_above_half), False), (lambda x: [raise_above_half(row) for row in x], True)],
)
def test_exception_fails_only_one_genome_in_jit_and_vectorized_evaluators(fitness, vectorized):
    expected, result = run_inline(raise_above_half), run_inline(fitness, vectorized=vectorized)
    assert result.failures == expected.failures > 0
    assert result.best.fitness == expected.best.fitness
    assert result.failure.endswith("ValueError: too high")
    assert "failures" in str(result)


@pytest.mark.parametrize(("vectorized", "max_call_count"), [(False, 25), (True, 40)])
def test_programming_error_stops_run_early_with_user_traceback(vectorized, max_call_count):
    calls = []

    def fitness(genome):
        calls.append(1)
        return genome.summ()

    with pytest.raises(sk.FitnessError) as caught:
        run_inline(fitness, population=1000, islands=3, vectorized=vectorized)
    assert len(calls) <= max_call_count
    assert "return genome.summ()" in str(caught.value)
    assert str(caught.value).count('File "') == 1


def test_fitness_error_carries_best_result_after_generation_fails():
    calls = iter(range(250))
    with pytest.raises(sk.FitnessError, match="StopIteration") as caught:
        run_inline(lambda x: -next(calls), generations=99)
    assert caught.value.result.best.fitness == -249


@pytest.mark.parametrize("space", [SPACE, sk.Bits(9), sk.Integers(0, 5, size=3), sk.Permutation(5)])
@pytest.mark.parametrize("vectorized", [False, True])
def test_fitness_modifying_genome_does_not_affect_population(space, vectorized):
    def read_genome(x):
        return x[..., 0] * 1.0

    def overwrite_genome(x):
        value = read_genome(x)
        x[:] = 1
        return value

    result, expected = (
        run_inline(fitness, space, vectorized=vectorized)
        for fitness in (overwrite_genome, read_genome)
    )
    assert np.array_equal(result.population.genomes, expected.population.genomes)


@pytest.mark.parametrize("space", [SPACE, sk.Bits(9), sk.Permutation(5)])
@pytest.mark.parametrize("signature", [None, "float64({}[:])"])
def test_jit_evaluator_uses_compiled_loop(space, signature, monkeypatch):
    expected = run_inline(get_first_gene, space)
    gene_type = {"f": "float64", "b": "boolean", "i": "int64"}[expected.best.genome.dtype.kind]
    compiled = numba.njit(signature and signature.format(gene_type))(get_first_gene)
    monkeypatch.delattr("skerry.workers.evaluation.elementwise.ElementwiseEvaluator.evaluate")
    assert run_inline(compiled, space).history == expected.history


def test_jit_evaluator_falls_back_for_tuple_return():
    assert run_inline(numba.njit(lambda x: (x[0],))).history == run_inline(get_first_gene).history


def test_rng_is_distinct_per_evaluation_and_deterministic():
    samples = []

    def fitness(genome, rng):
        samples.append(rng.random())
        return samples[-1]

    run_inline(fitness, islands=2)
    sample_count = len(samples)
    run_inline(fitness, islands=2)
    assert len(set(samples)) == sample_count
    assert sorted(samples[:sample_count]) == sorted(samples[sample_count:])


def test_batch_size_sets_rows_per_vectorized_call():
    batch_sizes = []
    run_inline(
        lambda x: batch_sizes.append(len(x)) or x[:, 0],
        vectorized=True,
        batch_size=7,
        population=20,
    )
    assert batch_sizes == [7, 7, 6] * 6


@given(st.lists(st.tuples(*[st.sampled_from([0.0, 1.0, np.inf])] * 4), min_size=1))
def test_find_first_objective_best_agrees_with_coordinator_ranking(rows):
    scores = np.array(rows)
    assert find_first_objective_best(scores) == find_best_and_count_failures(scores)[0]
