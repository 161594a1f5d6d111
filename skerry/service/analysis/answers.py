"""The best evaluations and the importances of a stored run, from the methods of its `Result`."""

import functools
import threading

import pandas as pd

from skerry.results.importances import R_SQUARED_ATTRIBUTE
from skerry.results.result import Result
from skerry.service.analysis.queries import MAX_TOP_COUNT, Importances
from skerry.service.analysis.store_cache import StoreVersion
from skerry.shared.errors import SkerryError, StoreError
from skerry.storage.reader import load

_load_lock = threading.Lock()


def load_result(version: StoreVersion) -> Result | None:
    """Return the run's result, or None if no evaluation has succeeded. The last one is cached."""
    with _load_lock:
        return _load_cached_result(version)


@functools.lru_cache(maxsize=1)
def _load_cached_result(version: StoreVersion) -> Result | None:
    try:
        return load(version.path)
    except StoreError as error:
        if "no evaluation has succeeded" in str(error):
            return None
        raise


def compute_top(version: StoreVersion) -> pd.DataFrame:
    result = load_result(version)
    return pd.DataFrame() if result is None else tabulate_top(result, MAX_TOP_COUNT)


def tabulate_top(result: Result, count: int) -> pd.DataFrame:
    """Return `result.get_top(count)`, without converting large genomes to text."""
    return result._analysis.get_top(count, keeps_arrays=True)


def compute_importances(version: StoreVersion) -> Importances:
    result = load_result(version)
    if result is None:
        return Importances(notice="No evaluation has succeeded yet.")
    try:
        shares = result.get_importances()
    except SkerryError as error:
        return Importances(notice=str(error))
    if shares.isna().all(axis=None):
        return Importances(notice="The run has too few distinct evaluations.")
    return Importances(
        parameters=shares.index.tolist(),
        objectives=shares.columns.tolist(),
        shares=shares.to_numpy().tolist(),
        r_squared=[shares.attrs[R_SQUARED_ATTRIBUTE][name] for name in shares],
    )
