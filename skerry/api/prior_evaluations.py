"""Loading a run's prior evaluations, and adding them to its state, cache and store."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from skerry.api.config import RunConfig
from skerry.api.evaluator_factory import create_rejection_function
from skerry.api.fidelity_planning import create_run_space
from skerry.api.prior_sources import parse_prior_sources
from skerry.coordinator.engine.evaluation_cache import EvaluationCache
from skerry.coordinator.engine.prior_results import add_prior_results
from skerry.coordinator.engine.reevaluation import NO_ISLAND
from skerry.coordinator.engine.run_state import RunState
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.packages import require_extra
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.tasks import PRIOR_WORKER, EvaluationTask, TaskResult
from skerry.storage.restored_values import RestoredValues
from skerry.workers.inspection.digests import digest_bytes

if TYPE_CHECKING:
    from skerry.storage.checkpoint_manager import CheckpointManager


def load_prior_evaluations(
    space: Space, objective_spec: ObjectiveSpec, config: RunConfig, restored: RestoredValues
) -> tuple[TaskResult | None, RestoredValues]:
    """Read `config.prior_evaluations`, unless the store has results and therefore holds them."""
    if not config.prior_evaluations or restored.has_results:
        return None, restored
    require_extra("tables")
    from skerry.api.prior_scores import read_prior_results  # imports pandas

    compute_rejections = create_rejection_function(space, objective_spec, config)
    priors = read_prior_results(
        parse_prior_sources(config.prior_evaluations),
        create_run_space(space, config),
        objective_spec,
        compute_rejections,
        config.noisy,
    )
    count = len(priors.genomes)
    digest = digest_bytes(priors.genomes.tobytes() + priors.population.scores.tobytes())
    return priors if count else None, replace(restored, prior_count=count, prior_digest=digest)


def apply_prior_evaluations(
    priors: TaskResult | None,
    run_state: RunState,
    cache: EvaluationCache,
    manager: "CheckpointManager | None",
) -> None:
    """Add `priors` to a run that has not started. A store's first checkpoint includes them."""
    if priors is None or (manager and manager.initial_position.checkpoints):
        return
    priors = add_prior_results(run_state, priors)
    task = EvaluationTask(0, Stream(0), priors.genomes)
    keys = list(cache.compute_keys(task, -1, min_count=len(priors.genomes)))
    # A call that was killed before that checkpoint has already stored its rows.
    is_new = np.array([key not in cache for key in keys])
    for start, stop in np.flatnonzero(np.diff(np.r_[0, is_new, 0])).reshape(-1, 2).tolist():
        result = priors.get_slice(start, stop)
        cache.record_result(
            task.get_slice(start, stop), -1, result, None, PRIOR_WORKER, keys[start:stop]
        )
    if manager:
        records = cache.unsaved_records  # neither a replay nor a retry takes rows without an island
        records[:] = [record._replace(island_index=NO_ISLAND) for record in records]
        manager.save_start_point()
