"""Resuming a store of version 0.1.0, which holds a source digest instead of a fingerprint."""

import shutil
import time
from pathlib import Path

import numpy as np

import skerry as sk

SPACE = {"rate": sk.Real(1e-4, 1, log=True), "n": sk.Integer(1, 9), "kind": sk.Choice(["=a", None])}


# format-1.db holds the digest of this class's source, including its names and its docstring.
class Paying:
    """An expensive fitness that lists its calls."""

    def __init__(self, interrupt_at=None, cost=0.0012, shift=0.0, down=range(0)):
        self.calls, self.interrupt_at, self.cost = [], interrupt_at, cost
        self.shift, self.down = shift, down

    def __call__(self, genome):
        if len(self.calls) == self.interrupt_at:
            raise KeyboardInterrupt
        self.calls.append(str(genome))
        if self.cost:
            time.sleep(self.cost)
        if len(self.calls) in self.down:
            raise OSError("the licence server is down")
        values = [genome["rate"], genome["n"]] if isinstance(genome, dict) else genome
        return {"fitness": np.sin(1.7 + np.cumsum(values)).sum() + self.shift, "first": values[0]}


def test_store_with_source_digest_loads_and_resumes(tmp_path):
    store = shutil.copy(Path(__file__).with_name("format-1.db"), tmp_path / "run.db")
    stored, table = sk.load(store), sk.export(store)
    assert (stored.evaluations, stored.stopped, stored.failures) == (48, "interrupted", 2)
    assert stored.best.fitness == table.fitness.min()
    assert len(table) == 48 - stored.reused

    fitness = Paying()
    options = {"population": 8, "evaluations": 100, "workers": 0, "islands": sk.Islands(2, every=2)}
    result = sk.minimize(fitness, SPACE, store=store, **options)
    assert result.evaluations == 100
    assert result.history[:2] == stored.history[:2]
    verification_call_count = len(table) + len(fitness.calls) - len(sk.export(store))
    assert 1 <= verification_call_count <= 4
