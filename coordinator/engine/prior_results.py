"""Starting a run from evaluations that were made before it. They are not counted."""

from dataclasses import replace

from skerry.coordinator.engine.epochs import finish_epoch
from skerry.coordinator.engine.fidelity_budget import remove_unused_fidelities
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.replacement import insert_offspring
from skerry.coordinator.selection.survival import select_survivors
from skerry.shared.algorithm import State, is_archive_based, is_model_based
from skerry.shared.errors import InputError
from skerry.shared.tasks import TaskResult


def add_prior_results(run_state: RunState, result: TaskResult) -> TaskResult:
    """Give `result` to a run that is before generation 0, and return the rows that it retains.

    A model observes all rows, and an archive of elites gets them all. Any other algorithm gets the
    best as half of its first population.
    Rows of a fidelity that the run does not use are only observed.
    """
    engine_config, islands = run_state.engine_config, run_state.islands
    fidelity, counted = engine_config.fidelity, replace(islands[0])
    retained = remove_unused_fidelities(result, fidelity) if fidelity else result
    run_state.count_offspring(counted, retained)
    islands[0].stats = islands[0].stats.replace_best(counted.stats)
    islands[0].archive = counted.archive
    islands[0].best_observed_score = counted.best_observed_score

    measured = result.population.take(ranking.are_measured(result.population.scores).nonzero()[0])
    count = min(len(measured), sum(map(engine_config.get_prior_capacity, range(len(islands)))))
    best = measured.take(select_survivors(measured.scores, count)) if count else measured[:0]
    for island, algorithm in zip(islands, engine_config.algorithms, strict=True):
        if is_model_based(algorithm):
            run_state.observe_result(island, result.copy())
            continue
        if is_archive_based(algorithm):
            island.elites = counted.elites
            continue
        rows = best[island.index :: len(islands)]
        rows = rows.take(ranking.best(rows.scores, len(rows)))
        if engine_config.is_asynchronous:
            island.state = insert_offspring(algorithm, island.state, rows, None)
        else:  # `RunState` joins them to generation 0
            island.state = State(rows, island.state.memory)
    if not run_state.termination.max_evaluations:  # they cover a grid, so they are generation 0
        if counted.stats.best_genome is None:
            raise InputError("prior_evaluations: every genome of the space has failed in them")
        run_state.finish_first_generation()
        finish_epoch(run_state)
    return retained
