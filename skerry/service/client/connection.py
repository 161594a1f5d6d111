"""Authenticated HTTP requests to a service, with failures translated to skerry's errors."""

import contextlib
import json
import os
import ssl
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs

import httpx

from skerry.service.data_directory import TOKEN_VARIABLE
from skerry.shared.errors import InputError, ServiceError, SkerryError

_PROXY_ERROR_STATUSES = (502, 503, 504)
_INPUT_ERROR_STATUSES = (413, 422)


class ServiceUnreachableError(ServiceError):
    """The service does not respond. A later attempt may succeed."""


class ServiceConnection:
    """A connection pool for the API of the service at `link`, a URL with an optional `#token=`."""

    def __init__(self, link: str, token: str | None) -> None:
        self.url, _, fragment = link.strip().partition("#")
        scheme = _parse_scheme(self.url)
        self._http_client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {_resolve_token(token, fragment)}"},
            timeout=httpx.Timeout(300, connect=10),
            verify=ssl.create_default_context(),
            trust_env=scheme == "https",  # without TLS, a proxy could read the token
        )

    def close(self) -> None:
        self._http_client.close()

    def request_json(self, method: str, path: str, **request_options: Any) -> Any:
        """Send a request, and return its decoded JSON body, or None if the body is empty."""
        with self.open_stream(method, path, **request_options) as response:
            return json.loads(response.read() or "null")

    @contextlib.contextmanager
    def open_stream(
        self, method: str, path: str, **request_options: Any
    ) -> Iterator[httpx.Response]:
        """Send a request to `/api/{path}`, and yield a successful response with its body unread."""
        try:
            with self._http_client.stream(method, f"api/{path}", **request_options) as response:
                if not response.is_success:
                    raise _translate_error_response(response)
                yield response
        except httpx.TransportError as error:
            message = f"the service at {self.url} cannot be reached: {error}"
            raise ServiceUnreachableError(message) from None
        except json.JSONDecodeError:
            raise ServiceError(f"the server at {self.url} is not a skerry service") from None


def _parse_scheme(url: str) -> str:
    """Return the scheme of `url`. Raise `InputError` unless it is an HTTP or HTTPS URL."""
    with contextlib.suppress(httpx.InvalidURL):
        parsed_url = httpx.URL(url)
        if parsed_url.scheme in ("http", "https") and parsed_url.host:
            return parsed_url.scheme
    raise InputError(f"url: expected a URL such as https://host:8642, got {url!r}")


def _resolve_token(token: str | None, fragment: str) -> str:
    """Return `token`, or else the one in the URL's `fragment`, or else the environment's."""
    # A token may contain "+", which `parse_qs` would decode as a space.
    fragment_token = parse_qs(fragment.replace("+", "%2B")).get("token", [""])[0]
    token = (token or fragment_token or os.environ.get(TOKEN_VARIABLE, "")).strip()
    if not token:
        raise InputError(f"token: missing; set {TOKEN_VARIABLE}, or use a URL with #token=")
    if not (token.isascii() and token.isprintable()):
        raise InputError(
            "token: expected printable ASCII, got another character, such as a curly quote"
        )
    return token


def _translate_error_response(response: httpx.Response) -> SkerryError:
    try:
        message = str(json.loads(response.read())["detail"])
    except (ValueError, KeyError, TypeError):
        message = f"the response was {response.status_code} {response.reason_phrase}"
    if response.status_code == HTTPStatus.UNAUTHORIZED:
        return ServiceError("the service rejected the token")
    if message == "Not Found":  # Starlette's message for an unknown route
        message = f"{response.url} was not found; pass the service's URL without a path"
    if response.status_code in _PROXY_ERROR_STATUSES:
        return ServiceUnreachableError(message)
    if response.status_code in _INPUT_ERROR_STATUSES:
        return InputError(message)
    return ServiceError(message)
