"""The metrics that a run records in its store for the dashboard."""

import contextlib
import time

import skerry as sk
from skerry.storage.database import Database
from skerry.storage.writer import StoreWriter


def read_metrics(store):
    with contextlib.closing(Database(store)) as database:
        metadata = database.read_metadata()
    return metadata.get("progress", {}), metadata.get("detail", {})


def run_search(store, fitness=lambda x: x @ x, **options):
    options = {"population": 10, "evaluations": 30, "seed": 1, "workers": 0} | options
    return sk.minimize(fitness, sk.Reals(-5, 5, 3), store=store, **options)


def test_metrics_of_best_genome_match_printed_summary(tmp_path):
    result = run_search(tmp_path / "run.db", constraints=lambda x: [1.0], noisy=True)
    summary = result.format_summary_fields()
    best = read_metrics(tmp_path / "run.db")[1]["best"]
    assert best["infeasible"] == summary["INFEASIBLE"]
    assert best["samples"] == summary.get("samples", "")


def test_metrics_are_written_while_inline_evaluation_blocks(tmp_path):
    store, call_count, observed = tmp_path / "run.db", 0, []

    def fail_twice_then_block(x):
        nonlocal call_count
        call_count += 1
        if call_count <= 2:
            time.sleep(0.03)  # long enough for each evaluation to be a separate task
            raise ValueError("no license")
        deadline = time.monotonic() + 20
        while call_count == 3 and time.monotonic() < deadline:
            observed[:] = read_metrics(store)
            if observed[0].get("seconds", 0) > 1.5:
                break
            time.sleep(0.05)
        return x @ x

    result = run_search(store, fail_twice_then_block)
    progress, detail = observed
    assert (progress["evaluations"], progress["best"], progress["stopped"]) == (2, None, None)
    assert progress["seconds"] > 1.5 and "no license" in detail["failures"][0]
    assert read_metrics(store)[0]["evaluations"] == result.evaluations


def test_resume_marks_earlier_causes_and_drops_them_after_retry(tmp_path):
    store, call_count = tmp_path / "run.db", 0

    def fail_on_third_call(x):
        nonlocal call_count
        call_count += 1
        time.sleep(0.003)  # evaluations under 1 ms are not stored
        if call_count == 3:
            raise ValueError("outage")
        return x @ x

    run_search(store, fail_on_third_call)
    assert read_metrics(store)[1]["inherited_failures"] == [False]
    run_search(store, fail_on_third_call, evaluations=40)
    assert read_metrics(store)[1]["inherited_failures"] == [True]
    run_search(store, fail_on_third_call, evaluations=50, retry_failed=True)
    progress, detail = read_metrics(store)
    assert (progress["failures"], detail["failures"]) == (0, [])


def test_metrics_keep_seconds_and_lost_workers_after_resume(tmp_path):
    store = tmp_path / "run.db"
    run_search(store)
    progress, detail = read_metrics(store)
    with contextlib.closing(StoreWriter(store)) as writer:  # as after a kill between checkpoints
        progress["seconds"], detail["workers_lost"] = 100.0, 2
        writer.set_metadata({"progress": progress, "detail": detail})
    run_search(store, evaluations=40)
    progress, detail = read_metrics(store)
    assert progress["seconds"] > 100 and detail["workers_lost"] == 2
