"""The main module of the analysis process, which answers the service's queries."""

import contextlib
import gc
import importlib
import os
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pydantic_core

from skerry.service.analysis import charts, failures, pages, queries, timeline
from skerry.service.analysis.answers import compute_importances, compute_top
from skerry.service.analysis.messages import QueryRequest, QueryResponse
from skerry.service.analysis.store_cache import StoreCache, StoreVersion, read_version
from skerry.service.analysis.table import Table
from skerry.service.analysis.table_reader import read_table
from skerry.service.runs.child_process import ParentChannel
from skerry.shared.errors import InputError, StoreError

_THREAD_COUNT = 8
_MAX_PREFETCHED_PARAMETER_COUNT = 100
_COLLECTION_THRESHOLD = 100_000
_SWITCH_INTERVAL_SECONDS = 0.0005
"""After each NumPy call, a query waits this long for the GIL while another thread reads a store."""

_TABLE_HANDLERS: dict[type[queries.Query], Callable[[Table, Any], object]] = {
    queries.ColumnsQuery: pages.describe_table,
    queries.RowsQuery: pages.select_rows,
    queries.RowQuery: pages.select_row,
    queries.FailuresQuery: failures.list_failure_groups,
    queries.ScatterQuery: charts.build_scatter,
    queries.TimelineQuery: timeline.build_timeline,
}


class QueryEngine:
    """Answers queries from caches. Its methods may be called from several threads."""

    def __init__(self) -> None:
        self._tables = StoreCache(read_table, Table.measure_bytes)
        self._tops = StoreCache(compute_top)
        self._importances = StoreCache(compute_importances)

    def answer_query(self, store_path: Path, is_active: bool, query: queries.Query) -> bytes:
        """Return the JSON body of the response to `query`."""
        answer = self._compute_answer(read_version(store_path, is_active), query)
        return pydantic_core.to_json(answer, inf_nan_mode="null")

    def _compute_answer(self, version: StoreVersion, query: queries.Query) -> object:
        if isinstance(query, queries.ImportancesQuery):
            return self._importances.get_value(version)
        table = self._tables.get_value(version)
        if isinstance(query, queries.ParallelQuery):
            return charts.build_parallel(table, query, lambda: self._importances.get_value(version))
        if not isinstance(query, queries.TopQuery):
            return _TABLE_HANDLERS[type(query)](table, query)
        page = pages.select_top(table, self._tops.get_value(version).head(query.count))
        # A session starts with this query. Importances take a second, so compute them in advance.
        is_affordable = len(table.list_columns("parameter")) <= _MAX_PREFETCHED_PARAMETER_COUNT
        if is_affordable and not self._importances.has_value(version.path):
            self._importances.prefetch_value(version)
        return page


def _answer_request(engine: QueryEngine, request: QueryRequest) -> QueryResponse:
    try:
        body = engine.answer_query(request.store_path, request.is_active, request.query)
        return QueryResponse(request.id, body)
    except (InputError, StoreError) as error:
        return QueryResponse(request.id, error)
    except Exception:  # the service logs it, and responds with status 500
        return QueryResponse(request.id, RuntimeError(traceback.format_exc()))


def main() -> None:
    importlib.import_module("moocore")  # or else the first query of a front would wait for it
    gc.freeze()  # with the next line, this keeps collections from slowing the decoding of rows
    gc.set_threshold(_COLLECTION_THRESHOLD)
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    engine, executor = QueryEngine(), ThreadPoolExecutor(_THREAD_COUNT)

    def send_response(request: QueryRequest) -> None:
        channel.send_message(_answer_request(engine, request))

    def queue_request(request: QueryRequest) -> None:
        executor.submit(send_response, request)

    with contextlib.suppress(KeyboardInterrupt, EOFError):
        channel = ParentChannel[QueryRequest, QueryRequest]()
        queue_request(channel.config)
        channel.start_listener(queue_request)
        threading.Event().wait()
    os._exit(0)  # without waiting for the executor's threads, which only read


if __name__ == "__main__":
    main()
