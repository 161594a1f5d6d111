"""The messages between the service and its analysis process."""

from pathlib import Path
from typing import NamedTuple

from skerry.service.analysis.queries import Query


class QueryRequest(NamedTuple):
    id: int
    store_path: Path
    is_active: bool
    query: Query


class QueryResponse(NamedTuple):
    """The JSON body of the response to the request `id`, or the error to raise."""

    id: int
    result: bytes | Exception
