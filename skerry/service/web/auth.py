"""Authentication, request size limits and security headers.

A request is authorized before any of its body is read. The token is never a cookie, so a browser
does not send it on behalf of another site, even after DNS rebinding.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skerry.service.models import MAX_UPLOAD_BYTES

STATIC_PREFIX = "/static/"
_PUBLIC_PATHS = ("/", "/health", "/docs", "/openapi.json")
"""These paths, and those under `STATIC_PREFIX`, expose no run data and need no token."""
_UPLOAD_PATH = "/api/runs"
_MAX_BODY_BYTES = 100_000
"""The limit on a request body, not counting an uploaded archive."""

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src {script_sources}; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)


class AuthMiddleware:
    """ASGI middleware that rejects cross-site, unauthenticated and oversized requests."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        path = scope["path"]
        headers = Headers(scope=scope)
        max_bytes = _MAX_BODY_BYTES + (MAX_UPLOAD_BYTES if path == _UPLOAD_PATH else 0)
        size_error = HTTPException(413, f"the request body exceeds {max_bytes / 1e6:.3g} MB")
        received_bytes = 0

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                _add_security_headers(MutableHeaders(scope=message), path)
            await send(message)

        async def receive_with_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > max_bytes:  # a chunked request has no Content-Length
                raise size_error
            return message

        error = self._find_authorization_error(scope, headers)
        if not error and int(headers.get("content-length", 0)) > max_bytes:
            error = size_error
        if error:
            response = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            await response(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive_with_limit, send_with_headers)

    def _find_authorization_error(self, scope: Scope, headers: Headers) -> HTTPException | None:
        is_public = scope["path"] in _PUBLIC_PATHS or scope["path"].startswith(STATIC_PREFIX)
        is_navigation = scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
        if _is_cross_origin(headers) and not (is_public and is_navigation):
            return HTTPException(403, "cross-origin requests are not accepted")
        if not (is_public or self._has_valid_token(headers)):
            message = "expected the service's token, as `Authorization: Bearer TOKEN`"
            return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return None

    def _has_valid_token(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(token.encode(), self._token)


def _is_cross_origin(headers: Headers) -> bool:
    # Prefer Sec-Fetch-Site, which stays correct if a proxy rewrites Host. Browsers send it only
    # over TLS and to loopback.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _add_security_headers(headers: MutableHeaders, path: str) -> None:
    # FastAPI's documentation page has an inline script.
    sources = "'self' 'unsafe-inline'" if path == "/docs" else "'self'"
    headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY.format(script_sources=sources)
    headers["X-Content-Type-Options"] = "nosniff"
    headers["Referrer-Policy"] = "same-origin"
    headers["Cache-Control"] = "no-cache" if path.startswith(STATIC_PREFIX) else "no-store"
