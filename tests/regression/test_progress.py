"""The progress display of a fit."""

from skerry.regression import progress


def test_fit_progress_counts_generations_of_all_searches(monkeypatch, capsys):
    times = iter([0.0, 0.01, 0.02, 1.0])
    monkeypatch.setattr(progress, "read_work_clock", lambda: next(times))
    with progress.open_fit_progress({"progress": True, "generations": 10}) as on_generation:
        for _ in range(3):
            on_generation()
    assert capsys.readouterr().err.endswith(" 30%  generation 3\n")
