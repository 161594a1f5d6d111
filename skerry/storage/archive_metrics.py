"""The dashboard's heat maps of an archive of elites, whose size is bounded."""

import itertools
import math

import numpy as np

from skerry.results.archive import Archive
from skerry.results.heat_map import HeatMap, compute_color_range
from skerry.shared.json_utils import to_finite_or_none
from skerry.storage import format_v1

MAX_MAPPED_DESCRIPTORS = 6
MAX_VALUE_COUNT = 10_000
"""The limit for all heat maps together."""
MAX_BIN_COUNT = 400
_SIGNIFICANT_DIGITS = 4
"""The precision of a value, relative to the range of the color scale."""


def encode_archive(archive: Archive, sign: float) -> format_v1.StoredArchive:
    """Return a heat map for each pair of descriptors. `sign` is -1 for a maximized fitness."""
    names = list(archive.axes)[:MAX_MAPPED_DESCRIPTORS]
    pairs = list(itertools.combinations(names, min(len(names), 2)))
    max_bin_count = math.isqrt(MAX_VALUE_COUNT // len(pairs)) if len(names) > 1 else MAX_BIN_COUNT
    return {
        "elite_count": len(archive),
        "cell_count": archive.cell_count,
        "qd_score": to_finite_or_none(archive.compute_qd_score()),
        "baseline": archive.baseline,
        "maps": [
            _encode_map(archive.compute_heat_map(pair, max_bin_count), sign) for pair in pairs
        ],
    }


def _encode_map(heat_map: HeatMap, sign: float) -> format_v1.StoredHeatMap:
    low, high = compute_color_range(heat_map, sign)
    rows = np.atleast_2d(heat_map.fitness.T)
    if 1e-12 < high - low < 1e12 and np.nanmax(np.abs(rows)) < 1e12:
        rows = rows.round(_SIGNIFICANT_DIGITS - math.floor(math.log10(high - low)))
    return {
        "names": heat_map.names,
        "edges": [edges.tolist() for edges in heat_map.edges],
        "rows": [list(map(to_finite_or_none, row)) for row in rows.tolist()],
        "color_range": (low, high),
    }
