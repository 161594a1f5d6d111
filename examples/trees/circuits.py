"""Genetic programming of two Boolean circuits: the 11-multiplexer and even-5 parity.

Evaluation is bit-parallel. Each input is a Python int with one bit per row of the truth table, so
one call of a program evaluates every row.

    python examples/trees/circuits.py
"""

import operator

import skerry as sk


def nand(a, b):
    return ~(a & b)


def nor(a, b):
    return ~(a | b)


def if_then_else(condition, if_true, if_false):
    """Compute a bitwise if-then-else."""
    return (condition & if_true) | (~condition & if_false)


def pack_bits(bits):
    """Return the int whose bit `i` is `bits[i]`."""
    return sum(bit << index for index, bit in enumerate(bits))


def evolve_circuit(compute_output, input_names, functions, **options):
    """Evolve a circuit that matches a Boolean function on its entire truth table.

    Args:
        compute_output: Function from a list of input bits to the expected output bit.
        input_names: Names of the circuit's inputs.
        functions: Gates that the circuit may use.
        **options: Passed to `sk.minimize`.
    """
    input_count = len(input_names)
    rows = [
        [(row_index >> bit_index) & 1 for bit_index in range(input_count)]
        for row_index in range(2**input_count)
    ]
    inputs = [pack_bits(column) for column in zip(*rows, strict=True)]
    expected_outputs = pack_bits([compute_output(row) for row in rows])
    row_mask = 2 ** len(rows) - 1

    def compute_fitness(program):
        """Count the incorrect rows. A size penalty below 0.5 breaks ties."""
        incorrect_rows = (program(*inputs) ^ expected_outputs) & row_mask
        return incorrect_rows.bit_count() + program.size / 1000

    return sk.minimize(
        compute_fitness,
        sk.Trees(functions, input_names, max_size=400),
        algorithm=sk.GP(crossover_rate=0.8, mutation_rate=0.15),
        population=1500,
        # One population can converge to a local optimum. Three isolated ones rarely all do.
        islands=sk.Islands(3, every=5, migrants=0),
        target=0.5,  # Stop when no row is incorrect.
        **options,
    )


def evolve_multiplexer(**options):
    """Evolve the 11-multiplexer: 3 address bits select which of 8 data bits is the output."""

    def select_data_bit(bits):
        address_bits, data_bits = bits[:3], bits[3:]
        return data_bits[pack_bits(address_bits)]

    input_names = [f"a{index}" for index in range(3)] + [f"d{index}" for index in range(8)]
    functions = [operator.and_, operator.or_, operator.invert, if_then_else]
    return evolve_circuit(select_data_bit, input_names, functions, generations=200, **options)


def evolve_parity(**options):
    """Evolve even-5 parity without an XOR gate: 1 if an even number of the 5 inputs are set."""

    def compute_even_parity(bits):
        return 1 - sum(bits) % 2

    input_names = [f"b{index}" for index in range(5)]
    functions = [operator.and_, operator.or_, nand, nor, if_then_else]
    return evolve_circuit(compute_even_parity, input_names, functions, generations=400, **options)


if __name__ == "__main__":
    print(evolve_multiplexer(seed=5))
    print()
    print(evolve_parity(seed=5))
