"""Exact linkage learning: the terms of a `Polynomial`, found by group testing.

One sweep over the single moves measures the linear weights. After that, a sample is a random set of
moves. If its cost differs from the polynomial's prediction, bisection finds a minimal subset with
such a residual, and the residual is that term's weight. A term of order k in a sample of r moves
costs about k * log2(r) evaluations. Each row of a generation continues its own bisection, a lane.

The sample size adapts so that about half of the samples have a residual. The terms of a sample,
each divided by the probability that a sample contains it, estimate how many terms are missing.
That soon reveals a function that is no sparse polynomial.

References:
    Schapire and Sellie (1996), "Learning Sparse Multivariate Polynomials over a Field with Queries
    and Counterexamples".
"""

import math
from typing import NamedTuple

import numpy as np

from skerry.coordinator.linkage.costs import MIN_INFEASIBLE_COST
from skerry.coordinator.linkage.polynomial import (
    END_OF_TERM,
    MAX_TERM_ORDER,
    VALUE_BITS,
    VALUE_MASK,
    Polynomial,
    evaluate_polynomial,
)
from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, random_uniform

MAX_TERM_COUNT = 20_000
MIN_SAMPLE_SIZE = 4
"""Smaller samples would not reveal that a dense function has terms above order 2."""
ESTIMATE_DECAY = 0.95
RESIDUAL_TOLERANCE = 1e-4
"""Relative to the mean linear weight. It is above the rounding errors of a float32 fitness."""
MIN_CONFIRMATION_COUNT = 50
"""The consecutive samples without a residual after which the polynomial counts as exact."""

_SCALARS = np.dtype(
    [
        ("reference_cost", np.float64),
        ("sweep_position", np.int64),  # the index of the next single move
        ("tolerance", np.float64),
        ("sample_size", np.float64),
        ("confirmation_count", np.int64),
        ("missing_sum", np.float64),  # divided by "sample_sum", the missing terms
        ("sample_sum", np.float64),
        ("is_abandoned", np.int64),
    ]
)
_LANE = np.dtype(
    [
        ("sample_size", np.int64),  # 0 if the lane is idle
        ("sample_cost", np.float64),
        ("order", np.int64),  # the moves of the term that are known
        ("term", np.int32, MAX_TERM_ORDER),
        # With the known moves, the sample's first "high" moves have a residual, and the cost
        # "high_cost". Fewer than "low" have none.
        ("low", np.int64),
        ("high", np.int64),
        ("high_cost", np.float64),
    ]
)


class LearningMemory(NamedTuple):
    scalars: Array
    lanes: Array
    samples: Array
    """(len(lanes), gene_count) int32 moves, as in `Polynomial.terms`."""


def start_learning(reference_cost: float, gene_count: int) -> LearningMemory:
    scalars = np.zeros(1, _SCALARS)
    scalars["reference_cost"], scalars["sample_size"] = reference_cost, math.sqrt(gene_count)
    scalars["is_abandoned"] = reference_cost >= MIN_INFEASIBLE_COST
    return LearningMemory(scalars, np.zeros(0, _LANE), np.zeros((0, gene_count), np.int32))


def estimate_missing_terms(memory: LearningMemory) -> float:
    """Return the number of terms that are not learned yet, or infinity if they cannot be."""
    scalars = memory.scalars[0]
    if scalars["is_abandoned"]:
        return math.inf
    return float(scalars["missing_sum"] / (scalars["sample_sum"] + 1))


def is_exact(memory: LearningMemory) -> bool:
    """Return whether the polynomial has predicted all recent samples."""
    return bool(memory.scalars[0]["confirmation_count"] >= MIN_CONFIRMATION_COUNT)


def propose_tests(
    memory: LearningMemory, polynomial: Polynomial, value_counts: Array, key: int, out: Array
) -> tuple[LearningMemory, int]:
    """Write genomes to `out`, (n, gene_count) uint8. Return the new memory, and their number."""
    lanes, samples = memory.lanes.copy(), memory.samples.copy()
    if (new_count := len(out) - len(lanes)) > 0:
        lanes = np.concatenate([lanes, np.zeros(new_count, _LANE)])
        samples = np.concatenate([samples, np.zeros((new_count, samples.shape[1]), np.int32)])
    memory = LearningMemory(memory.scalars.copy(), lanes, samples)
    out[:] = polynomial.reference
    return memory, _write_tests(memory, value_counts, key, out)


def accept_tests(
    memory: LearningMemory, polynomial: Polynomial, genomes: Array, costs: Array
) -> tuple[LearningMemory, Polynomial]:
    """Return the memory and the polynomial after the evaluation of `propose_tests`' genomes."""
    memory = LearningMemory(memory.scalars.copy(), memory.lanes.copy(), memory.samples)
    scalars = memory.scalars[0]
    if costs.max() >= MIN_INFEASIBLE_COST:
        scalars["is_abandoned"] = 1
        return memory, polynomial
    if not memory.lanes[0]["sample_size"]:  # these are single moves
        rows, genes = (genomes != polynomial.reference).nonzero()
        weights = polynomial.linear_weights.copy()
        weights[genes, genomes[rows, genes]] = costs[rows] - scalars["reference_cost"]
        rounding_error = 1e-12 * abs(scalars["reference_cost"])
        scalars["tolerance"] = RESIDUAL_TOLERANCE * np.abs(weights).mean() + rounding_error
        return memory, polynomial._replace(linear_weights=weights)
    term_count = len(polynomial.weights)
    extended = polynomial._replace(
        terms=np.concatenate(
            [polynomial.terms, np.empty((len(costs), MAX_TERM_ORDER + 1), np.int32)]
        ),
        weights=np.concatenate([polynomial.weights, np.empty(len(costs))]),
    )
    labels = np.empty_like(polynomial.reference)
    term_count = _accept_tests(memory, extended, term_count, costs, labels)
    scalars["is_abandoned"] |= term_count > MAX_TERM_COUNT
    terms, weights = extended.terms[:term_count], extended.weights[:term_count]
    return memory, polynomial._replace(terms=terms, weights=weights)


@kernel_helper
def _get_test_length(memory: LearningMemory, index: int) -> int:
    """Return how many moves of its sample a lane tests next."""
    lane = memory.lanes[index]
    if lane["low"] == 0:  # the known moves are probably the whole term
        return 0
    # The last move of a term tends to be late in the sample.
    return int(lane["low"] + (lane["high"] - lane["low"]) * (0.5 if lane["order"] else 0.65))


@kernel_helper
def _apply_lane_moves(memory: LearningMemory, index: int, length: int, labels: Array) -> None:
    lane = memory.lanes[index]
    for move in memory.samples[index, :length]:
        labels[move >> VALUE_BITS] = move & VALUE_MASK
    for position in range(lane["order"]):
        labels[lane["term"][position] >> VALUE_BITS] = lane["term"][position] & VALUE_MASK


@kernel_helper
def _draw_sample(
    memory: LearningMemory, index: int, value_counts: Array, labels: Array, stream: np.uint64
) -> None:
    """Give a lane random moves of distinct genes. `labels` is the reference."""
    lane, sample, gene_count = memory.lanes[index], memory.samples[index], len(labels)
    size = memory.scalars[0]["sample_size"]
    if size >= gene_count:  # with one size, every sample of bits would be the same
        size = (1 + 2 * random_uniform(stream, -1)) * (gene_count + 1) / 3
    lane["sample_size"] = lane["low"] = lane["high"] = min(max(size, MIN_SAMPLE_SIZE), gene_count)
    lane["order"], lane["sample_cost"] = 0, np.nan
    for gene in range(gene_count):
        sample[gene] = gene
    for position in range(lane["sample_size"]):
        other = position + random_int(stream, 2 * position, gene_count - position)
        gene, sample[other] = sample[other], sample[position]
        offset = 1 + random_int(stream, 2 * position + 1, value_counts[gene] - 1)
        sample[position] = gene << VALUE_BITS | (labels[gene] + offset) % value_counts[gene]


@kernel
def _write_tests(memory: LearningMemory, value_counts: Array, key: int, out: Array) -> int:
    """Every row of `out` starts as the reference."""
    scalars, row = memory.scalars[0], 0
    while row < len(out) and scalars["sweep_position"] >> VALUE_BITS < len(value_counts):
        gene, value = divmod(scalars["sweep_position"], 2**VALUE_BITS)
        is_last = value + 1 == value_counts[gene]
        scalars["sweep_position"] = (scalars["sweep_position"] | is_last * VALUE_MASK) + 1
        if value != out[row, gene]:
            out[row, gene] = value
            row += 1
    if row:
        return row
    for index in range(len(out)):
        if not memory.lanes[index]["sample_size"]:
            _draw_sample(memory, index, value_counts, out[index], derive_substream(key, index))
        _apply_lane_moves(memory, index, _get_test_length(memory, index), out[index])
    return len(out)


@kernel_helper
def _compute_residual(
    memory: LearningMemory,
    polynomial: Polynomial,
    term_count: int,
    index: int,
    length: int,
    cost: float,
    labels: Array,
) -> float:
    """Return the prediction error for a lane's first `length` moves, or 0 if it is negligible."""
    scalars = memory.scalars[0]
    for gene in range(len(labels)):
        labels[gene] = polynomial.reference[gene]
    _apply_lane_moves(memory, index, length, labels)
    difference = cost - scalars["reference_cost"]
    residual = difference - evaluate_polynomial(polynomial, term_count, labels)
    return float(residual) if abs(residual) > scalars["tolerance"] + 1e-9 * abs(difference) else 0.0


@kernel_helper
def _record_sample(memory: LearningMemory, has_residual: bool) -> None:
    scalars, gene_count = memory.scalars[0], memory.samples.shape[1]
    size = scalars["sample_size"] * (0.92 if has_residual else 1.1)
    scalars["sample_size"] = min(max(size, MIN_SAMPLE_SIZE), gene_count)
    scalars["confirmation_count"] = 0 if has_residual else scalars["confirmation_count"] + 1
    scalars["missing_sum"] *= ESTIMATE_DECAY
    scalars["sample_sum"] = ESTIMATE_DECAY * scalars["sample_sum"] + 1


@kernel_helper
def _add_term(
    memory: LearningMemory, polynomial: Polynomial, term: int, index: int, weight: float
) -> None:
    lane, gene_count, rarity = memory.lanes[index], memory.samples.shape[1], 1.0
    for position in range(lane["order"]):
        polynomial.terms[term, position] = lane["term"][position]
        rarity *= (gene_count - position) / (lane["sample_size"] - position)
        rarity *= polynomial.linear_weights.shape[1] - 1
    polynomial.terms[term, lane["order"]], polynomial.weights[term] = END_OF_TERM, weight
    memory.scalars[0]["missing_sum"] += rarity


@kernel_helper
def _collect_known_moves(memory: LearningMemory, index: int) -> bool:
    """Move what the bisection has isolated to the lane's term. Return whether that is complete."""
    lane = memory.lanes[index]
    while lane["high"] and lane["low"] >= lane["high"]:
        if lane["order"] == MAX_TERM_ORDER:
            memory.scalars[0]["is_abandoned"] = 1
            return True
        lane["high"] -= 1
        lane["term"][lane["order"]] = memory.samples[index, lane["high"]]
        lane["order"] += 1
        lane["low"] = lane["order"] < 2  # no single move has a residual
    return not lane["high"]


@kernel
def _accept_tests(
    memory: LearningMemory, polynomial: Polynomial, term_count: int, costs: Array, labels: Array
) -> int:
    """Advance each lane, and return the new term count. `labels` is a buffer."""
    for index in range(len(costs)):
        lane, length, cost = memory.lanes[index], _get_test_length(memory, index), costs[index]
        is_new_sample = math.isnan(lane["sample_cost"])
        if is_new_sample:
            lane["sample_cost"] = cost
        else:
            if _compute_residual(memory, polynomial, term_count, index, length, cost, labels):
                lane["high"], lane["high_cost"] = length, cost
            else:
                lane["low"] = length + 1
            # The residual is 0 if another lane has found this term.
            length, cost = lane["high"], lane["high_cost"]
            weight = _compute_residual(memory, polynomial, term_count, index, length, cost, labels)
            if weight:
                if not _collect_known_moves(memory, index):
                    continue
                _add_term(memory, polynomial, term_count, index, weight)
                term_count += 1
        # Bisect the whole sample, unless the polynomial now predicts it.
        size, cost = lane["sample_size"], lane["sample_cost"]
        lane["order"], lane["low"], lane["high"], lane["high_cost"] = (
            0,
            min(2, size - 1),
            size,
            cost,
        )
        residual = _compute_residual(memory, polynomial, term_count, index, size, cost, labels)
        if is_new_sample:
            _record_sample(memory, residual != 0)
        if not residual:
            lane["sample_size"] = 0
    return term_count
