"""The routes that query a run's evaluations."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from skerry.service.analysis import queries
from skerry.service.analysis.analyzer import Analyzer, AnalyzerUnavailableError
from skerry.service.runs.run import Run
from skerry.service.web.dependencies import RunDependency
from skerry.service.web.responses import (
    describe_errors,
    make_json_response,
    translate_store_errors,
)

router = APIRouter(
    prefix="/api/runs/{id}/analysis",
    tags=["analysis"],
    responses=describe_errors(401, 403, 404, 409, 422, 503),
)

_ChartData = dict[str, object]


@router.get("/columns", response_model=queries.TableDescription)
async def describe_columns(request: Request, run: RunDependency) -> Response:
    """Describe the table that the other routes query: the export, with the index of each row."""
    return await _answer_query(request, run, queries.ColumnsQuery())


@router.get("/rows", response_model=queries.Page)
async def list_rows(
    request: Request, run: RunDependency, query: Annotated[queries.RowsQuery, Query()]
) -> Response:
    """Return a page of the filtered and sorted evaluations. Long texts are abbreviated."""
    return await _answer_query(request, run, query)


@router.get("/row", response_model=queries.Page)
async def get_row(
    request: Request, run: RunDependency, query: Annotated[queries.RowQuery, Query()]
) -> Response:
    """Return one evaluation, without abbreviations."""
    return await _answer_query(request, run, query)


@router.get("/top", response_model=queries.Page)
async def get_top(
    request: Request, run: RunDependency, query: Annotated[queries.TopQuery, Query()]
) -> Response:
    """Return the best distinct evaluations."""
    return await _answer_query(request, run, query)


@router.get("/importances", response_model=queries.Importances)
async def get_importances(request: Request, run: RunDependency) -> Response:
    """Return each parameter's share of the variation in each objective."""
    return await _answer_query(request, run, queries.ImportancesQuery())


@router.get("/failures", response_model=queries.Failures)
async def list_failures(request: Request, run: RunDependency) -> Response:
    """Return the 20 largest groups of failed evaluations, with their parameter values."""
    return await _answer_query(request, run, queries.FailuresQuery())


@router.get("/scatter", response_model=_ChartData)
async def get_scatter(
    request: Request, run: RunDependency, query: Annotated[queries.ScatterQuery, Query()]
) -> Response:
    """Return the points of the dashboard's scatter plots. The fields may change."""
    return await _answer_query(request, run, query)


@router.get("/parallel", response_model=_ChartData)
async def get_parallel(
    request: Request, run: RunDependency, query: Annotated[queries.ParallelQuery, Query()]
) -> Response:
    """Return the lines of the dashboard's parallel coordinates plot. The fields may change."""
    return await _answer_query(request, run, query)


@router.get("/timeline", response_model=_ChartData)
async def get_timeline(
    request: Request, run: RunDependency, query: Annotated[queries.TimelineQuery, Query()]
) -> Response:
    """Return the dashboard's timeline of the workers. The fields may change."""
    return await _answer_query(request, run, query)


async def _answer_query(request: Request, run: Run, query: queries.Query) -> Response:
    analyzer: Analyzer = request.app.state.analyzer
    with translate_store_errors(run):
        await asyncio.to_thread(run.check_started)
        try:
            arguments = (run.store_path, run.is_active, query)
            future = await asyncio.to_thread(analyzer.submit_query, *arguments)
            return make_json_response(await asyncio.wrap_future(future))
        except AnalyzerUnavailableError as error:
            raise HTTPException(503, str(error)) from None
