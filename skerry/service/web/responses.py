"""Helpers that build responses, and their descriptions in the OpenAPI schema."""

import contextlib
from collections.abc import Iterator

from fastapi import HTTPException, Response

from skerry.service.models import ErrorBody
from skerry.service.runs.run import Run
from skerry.shared.errors import StoreError

ResponseDescriptions = dict[int | str, dict[str, object]]
"""OpenAPI response objects by status code, as a route's `responses` argument takes them."""


def describe_errors(*status_codes: int) -> ResponseDescriptions:
    """Describe error responses. Without an explicit media type, they would inherit the route's."""
    content = {"application/json": {"schema": ErrorBody.model_json_schema()}}
    return {status_code: {"content": content} for status_code in status_codes}


def describe_success(*media_types: str) -> ResponseDescriptions:
    """Describe a successful response that is not JSON."""
    return {200: {"content": {media_type: {} for media_type in media_types}}}


def make_json_response(serialized_json: str | bytes, status_code: int = 200) -> Response:
    return Response(serialized_json, status_code, media_type="application/json")


@contextlib.contextmanager
def translate_store_errors(run: Run) -> Iterator[None]:
    """Report a missing or unreadable store as status 409, without its path on the server."""
    if not run.store_path.exists():
        if run.record.error:
            raise HTTPException(409, f"the run failed during startup: {run.record.error}")
        raise HTTPException(409, "the run has not started yet")
    try:
        yield
    except StoreError as error:
        raise HTTPException(409, str(error).removeprefix(f"{run.store_path}: ")) from None
