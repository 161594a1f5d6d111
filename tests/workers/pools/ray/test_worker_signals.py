"""Signals that reach a Ray worker during an evaluation."""

import os
import signal
import time

import skerry as sk


def test_evaluation_interrupted_by_sigterm_is_repeated(tmp_path):
    """scancel, and the shutdown of a node or a pod, send SIGTERM to workers."""
    marker = tmp_path / "signaled"

    def fitness(genome):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(30)
        return sum(genome)

    options = {"seed": 1, "population": 4, "evaluations": 8}
    result = sk.minimize(fitness, sk.Bits(16), workers=1, **options)
    assert result.failures == 0
    assert result.history == sk.minimize(fitness, sk.Bits(16), workers=0, **options).history
