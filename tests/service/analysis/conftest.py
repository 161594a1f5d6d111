import json

import pytest

from skerry.service.analysis.process import QueryEngine


@pytest.fixture(scope="session")
def send_query():
    """Return a function that answers a query of a finished store, in this process."""
    engine = QueryEngine()
    return lambda store_path, query: json.loads(engine.answer_query(store_path, False, query))
