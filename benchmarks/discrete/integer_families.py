"""More problems over integer genes: nonsmooth, multimodal, wide, binary, and of two kinds."""

import numba
import numpy as np

import skerry as sk
from benchmarks.discrete.instance import HELD_OUT, TUNING, CompiledFitness, Instance
from benchmarks.discrete.integer_problems import count_conflicts
from benchmarks.discrete.moves import Move, create_relabeling, create_unit_step


@numba.njit(cache=True)
def compute_residual_norm(genes, optimum, transform, exponent):
    total = 0.0
    for axis in range(len(genes)):
        coordinate = 0.0
        for gene in range(len(genes)):
            coordinate += transform[axis, gene] * (genes[gene] - optimum[gene])
        total += abs(coordinate) ** exponent
    return total


@numba.njit(cache=True)
def compute_rastrigin(genes, optimum, transform):
    total = 0.0
    for axis in range(len(genes)):
        coordinate = 0.0
        for gene in range(len(genes)):
            coordinate += transform[axis, gene] * (genes[gene] - optimum[gene]) / 8
        total += coordinate**2 + 10 - 10 * np.cos(2 * np.pi * coordinate)
    return total


@numba.njit(cache=True)
def compute_rosenbrock(genes, order):
    total = 0.0
    for index in range(len(order) - 1):
        x, y = genes[order[index]] / 20, genes[order[index + 1]] / 20
        total += 100 * (y - x * x) ** 2 + (1 - x) ** 2
    return total


@numba.njit(cache=True)
def compute_knapsack_loss(counts, values, weights, capacity):
    value = weight = 0.0
    for item in range(len(counts)):
        value += counts[item] * values[item]
        weight += counts[item] * weights[item]
    return 3 * max(weight - capacity, 0.0) - value


@numba.njit(cache=True)
def compute_denoising_energy(levels, observed, edges):
    total = 0.0
    for pixel in range(len(levels)):
        total += abs(levels[pixel] - observed[pixel])
    for edge in range(len(edges)):
        total += 0.7 * min(abs(levels[edges[edge, 0]] - levels[edges[edge, 1]]), 4)
    return total


@numba.njit(cache=True)
def count_attacks(rows):
    count = 0.0
    for column in range(len(rows)):
        for other in range(column):
            distance = abs(rows[column] - rows[other])
            count += distance == 0 or distance == column - other
    return count


@numba.njit(cache=True)
def compute_load_imbalance(machines, durations):
    loads = np.zeros(durations.shape[1])
    for job in range(len(machines)):
        loads[machines[job]] += durations[job, machines[job]]
    return (loads**2).sum()


@numba.njit(cache=True)
def compute_production_cost(genes, order, targets, costs, edges):
    """Each line has a supplier, which sets its best quantity. Adjacent lines are coupled."""
    line_count = len(targets)
    suppliers, quantities = genes[order[:line_count]], genes[order[line_count:]]
    total = 20 * count_conflicts(suppliers, edges)
    for line in range(line_count):
        error = quantities[line] - targets[line, suppliers[line]]
        coupling = error + quantities[line - 1] - targets[line - 1, suppliers[line - 1]]
        total += costs[line, suppliers[line]] + 0.1 * error**2 + 0.3 * coupling**2
    return total


def create_rotated(name, half, size, bound, condition_number, temperatures, exponent=2.0):
    """A rotated function about a point between the integers. `exponent=None` is Rastrigin."""
    rng = np.random.default_rng(size)
    rotation = np.linalg.qr(rng.normal(size=(size, size))).Q
    transform = np.geomspace(1, condition_number**0.5, size)[:, None] * rotation
    data = rng.uniform(-0.7 * bound, 0.7 * bound, size), transform
    fitness = (
        CompiledFitness(compute_residual_norm, (*data, exponent))
        if exponent
        else CompiledFitness(compute_rastrigin, data)
    )
    move = create_unit_step(-bound, bound) if bound < 1000 else _create_log_uniform_step(bound)
    space = sk.Integers(-bound, bound, size)
    return Instance(f"{name} of {size}", half, space, fitness, move, temperatures)


def _create_log_uniform_step(bound: int) -> Move:
    def step_gene(genome: np.ndarray, gene_draw: float, length_draw: float) -> np.ndarray:
        gene = int(gene_draw * len(genome))
        step = int(np.copysign(bound ** abs(2 * length_draw - 1), length_draw - 0.5))
        neighbor = genome.copy()
        neighbor[gene] += step if abs(genome[gene] + step) <= bound else -step
        return neighbor

    return step_gene


def create_production(half, line_count, supplier_count, max_quantity, temperatures) -> Instance:
    """Labels and ordered genes, shuffled. Annealing is told which is which."""
    rng = np.random.default_rng(line_count)
    order = rng.permutation(2 * line_count)
    high = np.empty(2 * line_count, int)
    high[order] = np.repeat([supplier_count - 1, max_quantity], line_count)
    shape = line_count, supplier_count
    targets = rng.uniform(0.2, 0.8, (line_count, 1)) * max_quantity + rng.normal(size=shape)
    edges = np.array([rng.choice(line_count, 2, replace=False) for _ in range(2 * line_count)])
    data = order, targets, rng.uniform(0, 20, shape), edges
    moves = create_unit_step(0, max_quantity), create_relabeling(supplier_count)
    is_label = (order.argsort() < line_count).tolist()

    def move_gene(genome: np.ndarray, gene_draw: float, value_draw: float) -> np.ndarray:
        return moves[is_label[int(gene_draw * len(genome))]](genome, gene_draw, value_draw)

    name = f"production of {line_count} lines, {supplier_count} suppliers"
    fitness = CompiledFitness(compute_production_cost, data)
    return Instance(name, half, sk.Integers(0, high), fitness, move_gene, temperatures)


def _create_instance(name, half, low, high, size, temperatures, function, *data, has_labels=False):
    move = create_relabeling(high + 1) if has_labels else create_unit_step(low, high)
    space, fitness = sk.Integers(low, high, size), CompiledFitness(function, data)
    return Instance(f"{name} of {size}", half, space, fitness, move, temperatures)


def create_instances() -> list[Instance]:
    rng = np.random.default_rng(0)
    weights = rng.uniform(10, 100, 50)
    items = weights * rng.uniform(0.6, 1.4, 50), weights, 1.5 * weights.sum()
    pixels = rng.permutation(64).reshape(8, 8)
    neighbors = [np.column_stack([grid[1:].flat, grid[:-1].flat]) for grid in (pixels, pixels.T)]
    observed = np.empty(64)
    observed[pixels] = np.kron(rng.uniform(2, 13, (2, 2)), np.ones((4, 4)))
    image = observed + rng.normal(0, 3, 64), np.vstack(neighbors)
    graph = np.array([rng.choice(80, 2, replace=False) for _ in range(300)])
    durations, order = rng.uniform(1, 10, (60, 6)), rng.permutation(12)
    labels = {"has_labels": True}
    return [
        create_rotated("least squares", TUNING, 20, 20, 1e3, (0.015, 0.003)),
        create_rotated("least squares", HELD_OUT, 100, 5, 1e2, (0.03, 0.003)),
        create_rotated("least deviations", TUNING, 15, 30, 1e2, (0.25, 0.08), 1.0),
        create_rotated("wide quartic", HELD_OUT, 8, 10**9, 1e2, (0.003, 1e-36), 4.0),
        create_rotated("Rastrigin", TUNING, 10, 40, 1, (2, 0.3), None),
        _create_instance(
            "Rosenbrock", HELD_OUT, -40, 40, 12, (0.03, 3e-4), compute_rosenbrock, order
        ),
        _create_instance(
            "bounded knapsack", TUNING, 0, 4, 50, (0.25, 0.05), compute_knapsack_loss, *items
        ),
        _create_instance(
            "denoising", HELD_OUT, 0, 15, 64, (0.5, 0.05), compute_denoising_energy, *image
        ),
        _create_instance("queens", TUNING, 0, 29, 30, (0.25, 0.08), count_attacks, **labels),
        _create_instance(
            "load balancing",
            HELD_OUT,
            0,
            5,
            60,
            (0.12, 0.012),
            compute_load_imbalance,
            durations,
            **labels,
        ),
        _create_instance(
            "maximum cut", HELD_OUT, 0, 1, 80, (0.5, 0.1), count_conflicts, graph, **labels
        ),
        create_production(TUNING, 15, 5, 60, (0.25, 0.01)),
        create_production(HELD_OUT, 12, 10, 9, (0.5, 0.02)),
    ]
