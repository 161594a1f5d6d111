"""The queries of the HTTP API under `/api/runs/ID/analysis/`, and their documented responses.

The service's own process imports this module, so it must not import pandas.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

MAX_PAGE_ROW_COUNT = 1000
MAX_TOP_COUNT = 100

MetadataRole = Literal[
    "status", "feasible", "pareto", "fidelity", "prior", "cause", "seconds", "worker", "finished"
]
Role = Literal[
    "index", "parameter", "objective", MetadataRole, "metadata", "extra", "failure_group"
]
Kind = Literal["number", "text", "boolean", "time"]
Cell = bool | int | float | str | None


class Query(BaseModel):
    """The query parameters of a route."""


class ColumnsQuery(Query):
    """The description of the table."""


class FilteredQuery(Query):
    filters: Annotated[
        str,
        Field(
            description="A JSON object with a condition for each column name, such as "
            '`{"rate": "<0.1", "model": "=svm"}`.'
        ),
    ] = "{}"


class RowsQuery(FilteredQuery):
    sort: Annotated[str | None, Field(description="A column; by default, the best first.")] = None
    descending: bool = False
    offset: Annotated[int, Field(ge=0)] = 0
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE_ROW_COUNT)] = 50
    anchor: Annotated[
        int | None, Field(description="The index of a row whose page replaces that of `offset`.")
    ] = None


class RowQuery(Query):
    index: Annotated[int, Field(ge=0, description="The position of the row in the export.")]


class TopQuery(Query):
    count: Annotated[int, Field(ge=1, le=MAX_TOP_COUNT)] = 10


class ImportancesQuery(Query):
    """The importances of the parameters."""


class FailuresQuery(Query):
    """The groups of failures."""


class ScatterQuery(FilteredQuery):
    x: str
    y: str
    color: str | None = None


class ParallelQuery(FilteredQuery):
    objective: str


class TimelineQuery(Query):
    start: Annotated[FiniteFloat | None, Field(description="Seconds after the first start.")] = None
    end: FiniteFloat | None = None


class ColumnDescription(BaseModel):
    """A column of the export, or the added column of row indices or of failure groups."""

    name: str
    role: Role
    kind: Kind
    direction: Annotated[str | None, Field(description='"min" or "max" for an objective.')]
    is_empty: Annotated[bool, Field(description="Whether every value is missing.")]


class TableDescription(BaseModel):
    """The columns and the size of a run's table of evaluations."""

    columns: list[ColumnDescription]
    row_count: int
    notice: Annotated[str | None, Field(description="Which evaluations the table lacks.")]


class Page(BaseModel):
    """Consecutive rows of a query's result. A missing or infinite number is null."""

    columns: list[str]
    rows: list[list[Cell]]
    offset: int
    row_count: Annotated[int, Field(description="The number of rows on all pages.")]


class Importances(BaseModel):
    """Each parameter's share of the variation in each objective."""

    parameters: list[str] = []
    objectives: list[str] = []
    shares: Annotated[list[list[float | None]], Field(description="One row per parameter.")] = []
    r_squared: Annotated[list[float | None], Field(description="The fit of each model.")] = []
    notice: Annotated[str | None, Field(description="Why there are no shares.")] = None


class ParameterRange(BaseModel):
    """The values of a parameter in a group of failures: a range of numbers, or a list of texts."""

    name: str
    low: float | None = None
    high: float | None = None
    values: list[str] | None = None
    coverage: Annotated[float, Field(description="The share of all rows with such a value.")]


class FailureGroup(BaseModel):
    """Failed evaluations with the same status, whose messages differ only in numbers."""

    id: Annotated[int, Field(description="Its value in the column of role `failure_group`.")]
    status: str
    count: int
    summary: Annotated[str, Field(description="The message of the first failure.")]
    cause: Annotated[str, Field(description="The traceback or output of the first failure.")]
    parameters: Annotated[list[ParameterRange], Field(description="The most specific first.")]


class Failures(BaseModel):
    """The largest groups of failed evaluations."""

    groups: list[FailureGroup]
    group_count: int
    failure_count: int
