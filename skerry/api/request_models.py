"""Pydantic models for the keywords in the service's HTTP requests, derived from `RunConfig`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from skerry.api.config import KEYWORDS, RunConfig
from skerry.api.config_types import resolve_annotation


def build_request_model(model_name: str, description: str, *, is_resume: bool) -> type[BaseModel]:
    """Return a model with an optional field for each keyword that the service accepts.

    Args:
        model_name: The model's name in the OpenAPI schema.
        description: Its description in the OpenAPI schema.
        is_resume: Whether to omit the keywords that are fixed on resume.
    """
    fields: dict[str, Any] = {}
    for name, keyword in KEYWORDS.items():
        if keyword.in_service and not (is_resume and keyword.is_fixed_on_resume):
            annotation = keyword.request_type or RunConfig.__annotations__[name]
            # An omitted field is None, and not the keyword's default, so the spec's key applies.
            fields[name] = (resolve_annotation(f"{annotation} | None"), None)
    return create_model(
        model_name, __config__=ConfigDict(extra="forbid"), __doc__=description, **fields
    )
