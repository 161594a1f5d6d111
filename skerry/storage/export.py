"""Export of a stored run's evaluations as a pandas DataFrame."""

import logging
from typing import TYPE_CHECKING

from skerry.shared.packages import require_extra
from skerry.shared.tasks import EXPENSIVE_SECONDS, PRIOR_WORKER
from skerry.storage.checkpoint import Checkpoint, read_last_checkpoint
from skerry.storage.reader import StorePath, load_summary, open_store

if TYPE_CHECKING:
    import pandas as pd

MAX_PAUSE_SECONDS = 0.02
"""If an inexpensive run's slow evaluations total less, they are attributed to process pauses."""

_logger = logging.getLogger("skerry")


def export(store: StorePath) -> "pd.DataFrame":
    """Export the evaluations of a stored run. This requires the extra `tables`.

    This needs none of the run's code, and the run may be in progress.

    Evaluations that take less than 1 ms are not stored individually. If most of a run's were
    that fast, a warning is logged, and the table holds the final population (with the genome,
    `island`, objective, `feasible` and `pareto` columns only), followed by any prior or slower
    evaluations. With `MAPElites`, it then holds the archive instead.

    Args:
        store: The path of the store file.

    Returns:
        A DataFrame with one row per stored evaluation, in the order of completion. Cache hits
        have no row. Where two columns would have the same name, the later one gets a trailing
        underscore. The columns are:

        - the genome: one column per parameter of a dict space, or `x0`, `x1`, ... for an array.
            A program, or an array of more than 1,000 genes, is one text column `genome`. An
            inactive parameter is a missing value;
        - one column per objective, with NaN where the evaluation failed;
        - `feasible`, if the run has constraints;
        - `pareto`, with several objectives: whether the row is feasible and non-dominated;
        - `status`: "ok", "pruned", "raised", "unusable", "crashed" or "timed out";
        - `fidelity`, if the run has one;
        - `island` and `generation`;
        - `cause`: the traceback or error message of a failure;
        - `seconds`, `worker` and `finished`: the duration, the worker's name, and the completion
            time in UTC;
        - `prior`, if the run has `prior_evaluations`: whether the row is one of them;
        - one column per extra value that the fitness function returned.

    Raises:
        StoreError: The file is missing, damaged, not a store or from a later release, or its run
            has not started.
        SkerryError: The extra `tables` is not installed.
    """
    require_extra("tables")
    # Imported here because pandas is optional, and slow to import.
    import pandas as pd

    from skerry.storage import dataframes

    with open_store(store) as run:
        rows = dataframes.read_evaluation_rows(run.database)
        checkpoint = read_last_checkpoint(run.database)
    is_prior = rows["worker"] == PRIOR_WORKER
    if checkpoint is None or has_most_evaluations(checkpoint, row_count=(~is_prior).sum()):
        return dataframes.build_evaluation_table(rows, run)

    result = load_summary(store)
    if run.objective_spec.grid and len(result.archive):
        _logger.warning("Most evaluations were too fast to be stored. The export is the archive.")
        return result.archive.to_dataframe()
    has_front = run.objective_spec.is_multi_objective and result.feasible
    front_fitness = result.front.fitness if has_front else None
    population_table = dataframes.build_population_table(result.population, run, front_fitness)
    is_expensive = rows["seconds"].astype(float) >= EXPENSIVE_SECONDS
    is_expensive &= rows["seconds"][is_expensive].sum() >= MAX_PAUSE_SECONDS
    stored_rows = rows[is_expensive | is_prior].reset_index(drop=True)
    if stored_rows.empty:
        _logger.warning(
            "This run's evaluations were too fast to be stored. The export is its last population."
        )
        return population_table
    _logger.warning("The export is the run's last population, then its stored evaluations.")
    evaluation_table = dataframes.build_evaluation_table(stored_rows, run, front_fitness)
    table = pd.concat([population_table, evaluation_table], ignore_index=True)
    if is_prior.any():  # the population's rows would otherwise make it a column of objects
        table["prior"] = table["prior"].eq(True)
    return table


def has_most_evaluations(checkpoint: Checkpoint, row_count: int) -> bool:
    """Return whether stored rows and cache hits account for at least half of the evaluations."""
    evaluation_count = checkpoint.history.latest_stats.evaluation_count
    return row_count + checkpoint.cache_hit_count >= evaluation_count / 2
