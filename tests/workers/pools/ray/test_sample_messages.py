import os
import time

import numpy as np

import skerry as sk
from benchmarks.neuroevolution.traffic import record_traffic

SPACE = sk.Reals(-1, 1, size=20_000)
OPTIONS = {"algorithm": sk.EvolutionStrategy(), "population": 9, "generations": 1, "seed": 1}


def compute_slowly(x):
    time.sleep(0.02)  # with a store, each evaluation is then a task
    return float(x.sum())


def test_sample_messages_take_under_100_bytes_and_one_broadcast_per_worker(tmp_path):
    with record_traffic() as traffic:
        sk.minimize(compute_slowly, SPACE, workers=2, store=tmp_path / "run.db", **OPTIONS)

    assert len(traffic.task_lengths) == 18
    assert max(traffic.task_lengths) + max(traffic.reply_lengths) < 100
    assert 2 <= len(traffic.broadcast_lengths) <= 4


def test_sample_messages_reach_worker_that_replaces_dead_one(tmp_path):
    marker = tmp_path / "marker"

    def exit_once(x):
        if x[0] > 0 and not marker.exists():
            marker.touch()
            os._exit(1)
        return {"fitness": compute_slowly(x), "first": x[0]}

    result = sk.minimize(exit_once, SPACE, workers=1, **OPTIONS)

    assert marker.exists()
    assert result.best.extras == {"first": result.best.genome[0]}
    assert np.array_equal(result.mean, sk.minimize(np.sum, SPACE, workers=0, **OPTIONS).mean)
