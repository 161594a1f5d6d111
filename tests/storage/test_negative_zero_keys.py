"""Version 0.1.0 stored cache keys that distinguish -0.0 from 0.0."""

import pytest

import skerry as sk


def test_resume_finds_stored_negative_zero_keys(tmp_path, monkeypatch):
    options = {"algorithm": sk.DE(), "population": 5, "seed": 3, "store": tmp_path / "run.db"}
    space = sk.Integers(-2, 2, 2)
    with monkeypatch.context() as patch:
        patch.setattr(sk.Integers, "get_cache_key", lambda _, genome: genome.tobytes())
        patch.setattr(sk.Integers, "_encode", lambda _, values, clip: values.astype(float))
        with sk.Optimizer(space, **options) as optimizer:
            optimizer.tell([-0.0, 1], 1.0)
    with sk.Optimizer(space, **options) as optimizer:
        with pytest.raises(sk.InputError, match="already told"):
            optimizer.tell([0, 1], 2.0)
        assert len(optimizer.ask(25)) == 24
