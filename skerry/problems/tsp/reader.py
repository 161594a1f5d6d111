"""The reader of symmetric and asymmetric TSP instances in the TSPLIB format."""

import re
import reprlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skerry.problems.tsp.distances import MAX_CITY_COUNT
from skerry.problems.tsp.metrics import METRICS, convert_to_radians
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.text_files import parse_numbers, read_text
from skerry.shared.validation import error_context, make_unknown_name_error

MAX_CHARACTERS = 64_000_000

_KEYWORD_LINE = re.compile(r"^[ \t]*([A-Za-z_]{3,40})(?![A-Za-z_])[ \t]*:?(.*)$", re.MULTILINE)
_MAX_DISPLAYED_LENGTH = 40

_NODE_COORD_SECTION = "NODE_COORD_SECTION"
_EDGE_WEIGHT_SECTION = "EDGE_WEIGHT_SECTION"
_DISPLAY_DATA_SECTION = "DISPLAY_DATA_SECTION"
_SUPPORTED_SECTIONS = (_NODE_COORD_SECTION, _EDGE_WEIGHT_SECTION, _DISPLAY_DATA_SECTION)

_EDGE_WEIGHT_TYPES = ["EXPLICIT", *METRICS]
_EDGE_WEIGHT_FORMATS = [
    "FULL_MATRIX",
    "UPPER_ROW",
    "UPPER_COL",
    "UPPER_DIAG_ROW",
    "UPPER_DIAG_COL",
    "LOWER_ROW",
    "LOWER_COL",
    "LOWER_DIAG_ROW",
    "LOWER_DIAG_COL",
]


@dataclass(frozen=True)
class TSPInstance:
    """The contents of a TSPLIB file.

    Attributes:
        name: The file's `NAME`, or else its stem.
        distances: (n_cities, n_cities) float64 with a zero diagonal.
        coordinates: (n_cities, 2) float64 for plotting, or None if the file has none.
    """

    name: str
    distances: Array
    coordinates: Array | None


def read_tsplib(path: Path) -> TSPInstance:
    """Read a TSPLIB file, or raise an `InputError` that names the invalid keyword."""
    with error_context(path):
        return parse_tsplib(read_text(path, MAX_CHARACTERS), default_name=path.stem)


def parse_tsplib(text: str, default_name: str) -> TSPInstance:
    entries = _parse_entries(text)
    _parse_choice(entries, "TYPE", ["TSP", "ATSP"], default="TSP")
    city_count = _parse_dimension(entries.get("DIMENSION", ""))
    weight_type = _parse_choice(entries, "EDGE_WEIGHT_TYPE", _EDGE_WEIGHT_TYPES)
    if weight_type == "EXPLICIT":
        distances = _parse_explicit_distances(entries, city_count)
        coordinates = _parse_display_coordinates(entries, city_count)
    else:
        axis_count = 3 if weight_type.endswith("3D") else 2
        points = _parse_coordinates(entries, _NODE_COORD_SECTION, city_count, axis_count)
        distances = np.empty((city_count, city_count))
        for city, point in enumerate(points):
            distances[city] = METRICS[weight_type](point, points)
        if weight_type == "GEO":
            coordinates = np.degrees(convert_to_radians(points))[:, ::-1]  # longitude, latitude
        else:
            coordinates = points[:, :2]
    np.fill_diagonal(distances, 0)
    name = entries.get("NAME") or default_name
    return TSPInstance(name=name, distances=distances, coordinates=coordinates)


def _parse_entries(text: str) -> dict[str, str]:
    """Map each uppercase keyword to its value, or for a section to its data."""
    preamble, *parts = _KEYWORD_LINE.split(text)
    entries: dict[str, str] = {}
    for raw_keyword, value, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        keyword = raw_keyword.upper()
        if keyword == "EOF":
            break
        is_section = keyword.endswith("_SECTION")
        if is_section and keyword not in _SUPPORTED_SECTIONS:
            raise InputError(f"expected only {', '.join(_SUPPORTED_SECTIONS)}, got {keyword}")
        if keyword != "COMMENT":
            if keyword in entries:
                raise InputError(f"{keyword}: expected one occurrence, got a duplicate")
            if not is_section and body.strip():
                raise InputError(
                    f"{keyword}: expected a keyword on the next line, got data outside a section"
                )
        entries[keyword] = value + body if is_section else value.strip()
    if preamble.strip() or not entries:
        raise InputError(
            "expected the TSPLIB format, which starts with lines such as 'DIMENSION: 52'"
        )
    return entries


def _parse_dimension(text: str) -> int:
    if not (re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= MAX_CITY_COUNT):
        raise InputError(
            f"DIMENSION: expected from 1 to {MAX_CITY_COUNT:,} cities, got {reprlib.repr(text)}"
        )
    return int(text)


def _parse_choice(
    entries: dict[str, str], keyword: str, choices: list[str], default: str = ""
) -> str:
    """Return the first word of a keyword's value, which must be one of `choices`."""
    words = entries.get(keyword, default).upper().split(maxsplit=1)
    if not words:
        raise InputError(f"{keyword}: missing")
    if words[0] not in choices:
        raise make_unknown_name_error(keyword, words[0][:_MAX_DISPLAYED_LENGTH], choices)
    return words[0]


def _parse_section(entries: dict[str, str], keyword: str, expected_count: int) -> Array:
    with error_context(keyword):
        if keyword not in entries:
            raise InputError("missing")
        numbers = parse_numbers(entries[keyword])
        if len(numbers) != expected_count:
            raise InputError(
                f"expected {expected_count:,} numbers for this DIMENSION, got {len(numbers):,}"
            )
    return numbers


def _parse_coordinates(
    entries: dict[str, str], keyword: str, city_count: int, axis_count: int
) -> Array:
    """Return (city_count, axis_count), from rows in any order that start with the city's number."""
    rows = _parse_section(entries, keyword, city_count * (axis_count + 1)).reshape(city_count, -1)
    rows = rows[rows[:, 0].argsort()]
    if (rows[:, 0] != np.arange(1, city_count + 1)).any():
        raise InputError(
            f"{keyword}: expected each city from 1 to {city_count}, with {axis_count} coordinates"
        )
    return rows[:, 1:]


def _parse_display_coordinates(entries: dict[str, str], city_count: int) -> Array | None:
    for keyword in (_DISPLAY_DATA_SECTION, _NODE_COORD_SECTION):
        if keyword in entries:
            return _parse_coordinates(entries, keyword, city_count, axis_count=2)
    return None


def _parse_explicit_distances(entries: dict[str, str], city_count: int) -> Array:
    weight_format = _parse_choice(entries, "EDGE_WEIGHT_FORMAT", _EDGE_WEIGHT_FORMATS)
    if weight_format == "FULL_MATRIX":
        numbers = _parse_section(entries, _EDGE_WEIGHT_SECTION, city_count**2)
        return numbers.reshape(city_count, city_count)
    lower_triangle = np.tri(city_count, k=0 if "DIAG" in weight_format else -1, dtype=bool)
    # In a symmetric matrix, one triangle by columns equals the other by rows.
    is_lower_by_rows = weight_format.startswith("LOWER") == weight_format.endswith("ROW")
    triangle = lower_triangle if is_lower_by_rows else lower_triangle.T
    distances = np.zeros((city_count, city_count))
    distances[triangle] = _parse_section(entries, _EDGE_WEIGHT_SECTION, int(triangle.sum()))
    return distances + distances.T
