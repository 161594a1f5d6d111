"""The analysis process, behind the routes and the client."""

import psutil
import pytest

import skerry as sk
from skerry.service.analysis.analyzer import Analyzer, AnalyzerUnavailableError
from skerry.service.analysis.queries import ColumnsQuery


def test_analyzer_replaces_killed_process_and_idle_process(study_store, wait_until):
    other_children = set(psutil.Process().children())

    def list_processes():
        return set(psutil.Process().children()) - other_children

    analyzer = Analyzer(idle_timeout=0.1)
    analyzer.start()
    (process,) = list_processes()
    future = analyzer.submit_query(study_store, False, ColumnsQuery())
    process.kill()
    with pytest.raises(AnalyzerUnavailableError):
        future.result()
    future = analyzer.submit_query(study_store, False, ColumnsQuery())
    (process,) = list_processes()
    assert b"row_count" in future.result()
    wait_until(lambda: list_processes() - {process})
    assert not process.is_running()
    analyzer.close()
    wait_until(lambda: not list_processes())


def test_client_queries_evaluations_and_failures(static_service, study_store):
    exported = sk.export(study_store)
    run_id = static_service.add_stored_run("study", study_store).id
    queued_id = static_service.add_run("queued", "queued").id
    with sk.Client(static_service.link) as client:
        run = client.run(run_id)
        rows = run.query_evaluations({"model": "=tree"}, sort="x", descending=True, limit=3)
        assert rows.x.tolist() == exported.x[exported.model == "tree"].nlargest(3).tolist()
        assert rows.attrs["row_count"] == (exported.model == "tree").sum()
        counts = [group["count"] for group in run.list_failure_groups()]
        assert sum(counts) == exported.cause.count()
        with pytest.raises(sk.InputError, match="x: expected a condition"):
            run.query_evaluations({"x": "large"})
        with pytest.raises(sk.ServiceError, match="has not started"):
            client.run(queued_id).query_evaluations()
