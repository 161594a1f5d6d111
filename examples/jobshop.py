"""Job shop scheduling, with a decoder that turns a permutation into a schedule.

Each job is a sequence of operations, one on each machine. A machine processes one operation at a
time. The objective is the makespan: the time at which the last operation ends.

    python examples/jobshop.py [FILE]

FILE has the line `job_count machine_count`, then one line of `machine duration` pairs for each
job. Without FILE, the script solves a random instance.
"""

import sys
from pathlib import Path

import numba
import numpy as np

import skerry as sk


@numba.njit
def decode_schedule(genome, machines, durations):
    """Return the start time of every operation.

    Gene `g` stands for the next unscheduled operation of job `g % n_jobs`, so every permutation
    decodes to a feasible schedule. The operation takes the earliest idle interval of its machine
    that is long enough.

    Args:
        genome: (n_jobs * n_machines,) permutation.
        machines: (n_jobs, n_machines) machine of each job's operations, in processing order.
        durations: (n_jobs, n_machines) duration of each operation.

    Returns:
        (n_jobs, n_machines) start times.
    """
    job_count, machine_count = durations.shape
    start_times = np.zeros_like(durations)
    next_operation = np.zeros(job_count, np.int64)
    job_ready_time = np.zeros(job_count, np.int64)
    # The (start, end) intervals in which each machine is busy, in chronological order.
    busy_intervals = np.zeros((machine_count, job_count, 2), np.int64)
    interval_counts = np.zeros(machine_count, np.int64)

    for job in genome % job_count:
        operation = next_operation[job]
        machine = machines[job, operation]
        duration = durations[job, operation]
        interval_count = interval_counts[machine]

        # Find the first busy interval that the operation can precede.
        start = job_ready_time[job]
        index = 0
        while index < interval_count and start + duration > busy_intervals[machine, index, 0]:
            start = max(start, busy_intervals[machine, index, 1])
            index += 1

        # Insert the operation before that interval.
        for later_index in range(interval_count, index, -1):
            busy_intervals[machine, later_index] = busy_intervals[machine, later_index - 1]
        busy_intervals[machine, index] = start, start + duration
        interval_counts[machine] += 1

        start_times[job, operation] = start
        job_ready_time[job] = start + duration
        next_operation[job] += 1
    return start_times


def minimize_makespan(machines, durations, **options):
    """Run a genetic algorithm on an instance. `options` are passed to `sk.minimize`."""

    @numba.njit
    def compute_makespan(genome):
        return (decode_schedule(genome, machines, durations) + durations).max()

    algorithm = sk.GA(
        selection=sk.Tournament(2),
        crossover=sk.CycleCrossover(),
        mutation=sk.Insertion(rate=0.6),
        elites=2,
    )
    space = sk.Permutation(durations.size)
    return sk.minimize(compute_makespan, space, algorithm=algorithm, **options)


def read_instance(path):
    """Return the machines and durations in a file. Blank lines and # comments are ignored."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    data_lines = [line for line in lines if line.strip() and not line.startswith("#")]
    table = np.loadtxt(data_lines[1:], np.int64, ndmin=2)
    machines, durations = table[:, ::2].copy(), table[:, 1::2].copy()
    machine_count = machines.shape[1]
    for job, job_machines in enumerate(machines.tolist()):
        if sorted(job_machines) != list(range(machine_count)):
            sys.exit(
                f"{path}, job {job}: expected each of the machines 0 to {machine_count - 1} once, "
                f"got {job_machines}"
            )
    return machines, durations


def generate_instance(job_count, machine_count, seed):
    """Return the machines and durations of a random instance."""
    rng = np.random.default_rng(seed)
    machines = rng.random((job_count, machine_count)).argsort()
    durations = rng.integers(1, 100, (job_count, machine_count))
    return machines, durations


def main():
    if len(sys.argv) > 1:
        machines, durations = read_instance(Path(sys.argv[1]))
    else:
        machines, durations = generate_instance(job_count=8, machine_count=6, seed=1)
    result = minimize_makespan(
        machines,
        durations,
        islands=sk.Islands(4, every=200),
        patience=400,  # Stop after 400 generations without improvement.
        seed=1,
    )
    print(f"makespan {result.best.fitness:g}, with each job's steps starting at")
    print(decode_schedule(result.best.genome, machines, durations))


if __name__ == "__main__":
    main()
